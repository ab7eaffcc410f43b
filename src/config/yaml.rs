//! Reading and writing YAML.

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::granit_parser::ErrorKind::{RecursionLimitExceeded, UnexpectedCharacter};
use serde_saphyr::{
    DoubleQuoted, DuplicateKeyPolicy, Error, ExternalMessageSource, MessageFormatter, UserMessageFormatter,
};

use crate::model::text::escape_unprintable;

const MAX_VALUES: usize = 50_000;
const MAX_TEXT: usize = 4 << 20;
const TOO_LARGE: &str = "with its aliases expanded, the YAML is over the limit of 50,000 values, 4 MiB or 64 levels; \
    use fewer aliases, or remove what is not needed";
const ADVICE: &str = "indent with plain spaces, quote values with special characters, \
    and remove any no-break space or ``` that came from a web page";

/// Reads as kubectl does: the first document, in which a repeated key replaces the earlier one. An empty file
/// gives the default. Parse into typed `String`s: an untyped `0123` would become a number.
pub fn parse<T: DeserializeOwned + Default>(text: impl AsRef<str>) -> Result<T, String> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT,
            max_recorded_anchor_events: 2 * MAX_VALUES,
            max_recorded_anchor_bytes: 2 * MAX_TEXT,
            // It would refuse a hundred clouds that share one anchor.
            enforce_alias_anchor_ratio: false,
        },
    };
    let first = serde_saphyr::read_with_options(&mut text.as_ref().as_bytes(), options).next();
    first.unwrap_or_else(|| Ok(T::default())).map_err(|error| {
        let line = error.location().map(|at| format!("line {}: ", at.line())).unwrap_or_default();
        line + &cause(error.original_error())
    })
}

/// The parser's own words, for the errors that quote nothing: any value may be a password.
fn cause(error: &Error) -> String {
    let own_words = || format!("not valid YAML: {}; {ADVICE}", UserMessageFormatter.format_message(error));
    match error {
        Error::Budget { .. } => TOO_LARGE.into(),
        Error::ExternalMessage { source, .. } if let ExternalMessageSource::Parser(error) = &**source => {
            match error.kind() {
                RecursionLimitExceeded => TOO_LARGE.into(),
                UnexpectedCharacter { .. } => format!("not valid YAML: unexpected character; {ADVICE}"),
                _ => own_words(),
            }
        }
        Error::Message { msg, .. } if msg.starts_with("duplicate field") => {
            format!("{msg}; remove one, or put - before each entry of a list")
        }
        Error::Eof { .. }
        | Error::Unexpected { .. }
        | Error::InvalidScalar { .. }
        | Error::NullIntoString { .. }
        | Error::UnknownAnchor { .. }
        | Error::SerdeMissingField { .. } => own_words(),
        _ => format!("the value is not of the kind that is expected here; {ADVICE}"),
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
    fn an_error_gives_the_line_and_never_a_value() {
        #[derive(Debug, Default, serde::Deserialize)]
        #[expect(dead_code)]
        struct File {
            text: Option<String>,
            switch: Option<bool>,
            address: Option<std::net::IpAddr>,
            mode: Option<kube::config::ExecInteractiveMode>,
            list: Option<Vec<Value>>,
        }
        let values = ["*CANARY", "@CANARY", "\"CANARY", "[CANARY", "CANARY: b", "{CANARY: b}", "\"\\qCANARY\""];
        let others = ["switch: CANARY", "address: CANARY", "mode: CANARY", "list: CANARY", "list: [1e999]"];
        for line in values.map(|value| format!("text: {value}")).into_iter().chain(others.map(String::from)) {
            let error = parse::<File>(format!("# note\n{line}")).unwrap_err();
            assert!(error.starts_with("line 2: "), "{line}: {error}");
            assert!(!["CANARY", "@", "999"].iter().any(|part| error.contains(part)), "{line}: {error}");
        }
    }

    #[test]
    fn strings_stay_strings_as_keys_and_as_values() {
        for text in ["no", "y", "0123", "1e3", "1:30", "2001-01-01", "<<", "=", "~", ""] {
            assert_eq!(to_string(&json!({text: [text]})), format!("\"{text}\":\n  - \"{text}\"\n"));
        }
        assert_eq!(to_string(&json!({"a": "\u{2066}"})), "a: \"\\u2066\"\n");
    }
}
