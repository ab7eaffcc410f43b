//! YAML, read so that no error shows what the file holds.

use serde::de::DeserializeOwned;

/// Parse into typed `String`s: an untyped `0123` would become a number.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false }).map_err(|error| {
        // The parser's own words can quote a value, such as a password that starts with `*`.
        let line = error.location().map_or(0, |at| at.line());
        let tabbed = text.lines().nth((line as usize).saturating_sub(1)).is_some_and(|line| line.trim_start_matches(' ').starts_with('\t'));
        let cause = if tabbed {
            "YAML cannot be indented with tabs; use spaces"
        } else if error.to_string().contains("duplicate") {
            "a key stands twice; remove one"
        } else {
            "not the YAML that is expected here; check the indentation, and put values with special characters in quotes"
        };
        if line == 0 { cause.to_owned() } else { format!("line {line}: {cause}") }
    })
}
