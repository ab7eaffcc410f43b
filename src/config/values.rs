//! The forms of a switch and a duration, for settings and the clouds' files alike.

use std::time::Duration;

/// Go's own limit, about 292 years. A deadline that far ahead can still be computed.
const MAX_DURATION: Duration = Duration::from_nanos(i64::MAX as u64);

pub fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("write true or false".into()),
    }
}

/// As Go writes it, since cloud.conf is shared with Go programs.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match text.parse::<kube::core::Duration>() {
        Ok(parsed) if parsed.is_negative() => Err("a duration cannot be negative".into()),
        Ok(parsed) if Duration::from(parsed) > MAX_DURATION => Err("that duration is too long".into()),
        Ok(parsed) if text.contains(|c: char| c.is_ascii_digit()) => Ok(parsed.into()),
        _ => Err("it is not a duration; write a number with a unit, such as 500ms, 30s or 1m30s".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_what_go_reads() {
        for (text, nanos) in
            [("0", 0), ("1µs", 1_000), (".5s", 500_000_000), ("1m30s", 90_000_000_000), ("+1.h", 3_600_000_000_000)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_nanos(nanos)), "{text}");
        }
        for text in ["", "+", "5", "s", ".s", "1d", "1M", "1 s", "-1s", "1.2.3s", "1s5", "9999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
