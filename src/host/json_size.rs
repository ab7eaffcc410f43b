//! A short JSON text can parse into a huge tree, so it is weighed first.

/// What an API's reply and its tree may take together, leaving room for the rest of the process in 64 MiB.
pub const REPLY_BUDGET: usize = 40 << 20;
/// The same for a document, of which several are held and copied at once.
pub const DOCUMENT_BUDGET: usize = 12 << 20;
/// A value's share of a `serde_json::Value`, with its key and the slack of a growing list.
const BYTES_A_VALUE: usize = 200;
/// Text that becomes a fact is copied several times.
const LONGEST_STRING: usize = 1 << 20;

/// Why `json` must not be parsed, if so. It need not be valid.
pub fn excess(json: &[u8], budget: usize) -> Option<&'static str> {
    let (mut values, mut string_start, mut escaped) = (0, None, false);
    for (at, byte) in json.iter().enumerate() {
        match (string_start, byte) {
            (Some(start), _) if at - start > LONGEST_STRING => return Some("a string of over 1 MiB"),
            (Some(_), _) if escaped => escaped = false,
            (Some(_), b'\\') => escaped = true,
            (Some(_), b'"') => string_start = None,
            (None, b'"') => string_start = Some(at),
            (None, b',') => values += 1,
            // A list or a map begins with room for four.
            (None, b'[' | b'{') => values += 3,
            _ => {}
        }
    }
    (2 * json.len() + values * BYTES_A_VALUE > budget).then_some("more values than fit in memory")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_count_and_punctuation_in_strings_does_not() {
        let excess = |json: &[u8]| excess(json, REPLY_BUDGET);
        assert!(excess(format!("[{}0]", "0,".repeat(300_000)).as_bytes()).is_some());
        assert_eq!(excess(format!(r#"["\\", "\"{}"]"#, "[,".repeat(300_000)).as_bytes()), None);
        assert!(excess(format!("\"{}\"", "a".repeat(2 << 20)).as_bytes()).is_some());
    }
}
