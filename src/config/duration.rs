//! Durations as Go writes them, since cloud.conf is shared with Go programs.

use std::time::Duration;

const UNITS: [(&str, f64); 8] =
    [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("μs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
/// Go's own limit, about 292 years.
const LONGEST_SECONDS: f64 = i64::MAX as f64 / 1e9;

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let malformed = || "it is not a duration; write a number with a unit, such as 500ms, 30s or 1m30s".to_owned();
    if text.starts_with('-') {
        return Err("a duration cannot be negative".into());
    }
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut seconds = 0.0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(malformed)?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(malformed)?;
        seconds += number.parse::<f64>().map_err(|_| malformed())? * scale;
        rest = after;
        if seconds > LONGEST_SECONDS {
            return Err("that duration is too long".into());
        } else if rest.is_empty() {
            return Ok(Duration::from_secs_f64(seconds));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_reads() {
        for (text, nanos) in
            [("0", 0), ("1µs", 1_000), (".5s", 500_000_000), ("1m30s", 90_000_000_000), ("+1.h", 3_600_000_000_000)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_nanos(nanos)), "{text}");
        }
        for text in ["", "5", "s", ".s", "1d", "1M", "1 s", "-1s", "1.2.3s", "1s5", "9999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
