//! Reading and writing YAML.

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::granit_parser::ErrorKind::{
    RecursionLimitExceeded, TabInBlockIndentation, TabInIndentation, TabInPlainScalar,
};
use serde_saphyr::{DoubleQuoted, DuplicateKeyPolicy, Error, ExternalMessageSource};

use super::gcfg::{CODE_FENCE, NO_BREAK_SPACE};
use crate::model::text::escape_unprintable;

const MOST_VALUES: usize = 50_000;
const MOST_TEXT: usize = 4 << 20;
const TOO_LARGE: &str = "with its aliases expanded, the YAML is over the limit of 50,000 values, 4 MiB or 64 levels; \
    use fewer aliases, or remove what is not needed";
const MALFORMED: &str =
    "not the YAML that is expected here; check the indentation, and quote values with special characters";

/// Parse into typed `String`s: an untyped `0123` would become a number.
pub fn parse<T: DeserializeOwned>(text: impl AsRef<str>) -> Result<T, String> {
    parse_with(text, DuplicateKeyPolicy::Error)
}

/// For a file whose own tools let a repeated key replace the earlier one.
pub fn parse_keeping_last<T: DeserializeOwned>(text: impl AsRef<str>) -> Result<T, String> {
    parse_with(text, DuplicateKeyPolicy::LastWins)
}

/// The first document, if there is one. `T` sees every key, even a repeated one.
pub fn parse_first<T: DeserializeOwned>(text: &str) -> Result<Option<T>, String> {
    let (mut input, options) = (text.as_bytes(), options(DuplicateKeyPolicy::PassThrough));
    serde_saphyr::read_with_options(&mut input, options).next().transpose().map_err(|error| describe(&error, text))
}

fn parse_with<T: DeserializeOwned>(text: impl AsRef<str>, duplicate_keys: DuplicateKeyPolicy) -> Result<T, String> {
    let text = text.as_ref();
    serde_saphyr::from_str_with_options(text, options(duplicate_keys)).map_err(|error| describe(&error, text))
}

fn options(duplicate_keys: DuplicateKeyPolicy) -> serde_saphyr::Options {
    serde_saphyr::options! {
        duplicate_keys: duplicate_keys,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MOST_VALUES,
            max_total_scalar_bytes: MOST_TEXT,
            max_recorded_anchor_events: 2 * MOST_VALUES,
            max_recorded_anchor_bytes: 2 * MOST_TEXT,
            // It would refuse a hundred clouds that share one anchor.
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn describe(error: &Error, text: &str) -> String {
    let cause = cause(error.original_error());
    let at_its_line = || error.location().map(|at| format!("line {}: ", at.line())).unwrap_or_default() + cause;
    pasting_fault(text).filter(|_| cause == MALFORMED).unwrap_or_else(at_its_line)
}

/// What comes along from a web page. The parser stumbles over it only later, and the eye not at all.
fn pasting_fault(text: &str) -> Option<String> {
    (1..).zip(text.lines()).find_map(|(number, line)| {
        let content = line.trim_start_matches([' ', '-']);
        let after_key = content.split_once(':').filter(|_| !content.starts_with('#')).map_or("", |(_, rest)| rest);
        let has_no_break_space = [content, after_key].iter().any(|part| part.starts_with(NO_BREAK_SPACE));
        if line.starts_with("```") {
            Some(format!("line {number}: {CODE_FENCE}"))
        } else {
            has_no_break_space.then(|| format!("line {number}: a no-break space (U+00A0); type a plain space there"))
        }
    })
}

/// The parser's own message can quote a value, such as a password that starts with `*`.
fn cause(error: &Error) -> &'static str {
    match error {
        Error::Budget { .. } => TOO_LARGE,
        Error::DuplicateMappingKey { .. } => "a key is given twice; remove one",
        Error::ExternalMessage { source, .. } if let ExternalMessageSource::Parser(error) = &**source => {
            match error.kind() {
                TabInBlockIndentation | TabInIndentation | TabInPlainScalar => {
                    "YAML cannot be indented with tabs; use spaces"
                }
                RecursionLimitExceeded => TOO_LARGE,
                _ => MALFORMED,
            }
        }
        _ => MALFORMED,
    }
}

pub fn to_string(value: &impl Serialize) -> String {
    let value = serde_json::to_value(value).unwrap_or_default();
    let options = serde_saphyr::ser_options! { compact_list_indent: false };
    escape_unprintable(serde_saphyr::to_string_with_options(&Quoted(&value), options).unwrap_or_default())
}

/// Puts each string value in double quotes, where no reader takes `no` for a boolean and escapes are allowed.
struct Quoted<'a>(&'a Value);

impl Serialize for Quoted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) => DoubleQuoted(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Quoted)),
            Value::Object(fields) => serializer.collect_map(fields.iter().map(|(key, value)| (key, Quoted(value)))),
            other => other.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn strings_stay_strings_as_keys_and_as_values() {
        for text in ["no", "y", "0123", "1e3", "1:30", "2001-01-01", "<<", "=", "~", ""] {
            assert_eq!(to_string(&json!({text: [text]})), format!("\"{text}\":\n  - \"{text}\"\n"));
        }
        assert_eq!(to_string(&json!({"a": "\u{2066}"})), "a: \"\\u2066\"\n");
    }
}
