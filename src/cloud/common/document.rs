//! Metadata documents, cut down on arrival to the fields that are used. The rest may hold passwords.
//!
//! A path is keys joined by dots. Hyphens and underscores in it match each other, as cloud-init has used both.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Map, Value};

use crate::config::typed_text;
use crate::host::json_size;
use crate::model::text::is_markup;

const JSON_LIMIT: u64 = 1 << 20;
const TEXT_LIMIT: u64 = 4 << 10;
/// The last key of a path that stands for the tags that the operator asked for.
const WANTED_TAGS: &str = "*";

/// By path on the drive or the service. One that is not there is left out.
pub type Documents = BTreeMap<String, Value>;

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    /// One line.
    Text,
    /// An object, of which these paths are kept. A path leads through arrays.
    Json(&'static [&'static str]),
}

impl Shape {
    pub fn limit(self) -> u64 {
        if matches!(self, Self::Text) { TEXT_LIMIT } else { JSON_LIMIT }
    }

    pub fn extract(self, bytes: &[u8], wanted_tags: &[String]) -> Result<Value, String> {
        match self {
            Self::Json(paths) => Ok(keep(&parse_object(bytes)?, paths, wanted_tags)),
            Self::Text => match typed_text(bytes).as_deref().map(str::trim) {
                Ok(text) if is_markup(text.as_bytes()) => Err(MARKUP.into()),
                Ok(text) if !text.contains('\n') && text.len() as u64 <= TEXT_LIMIT && parse_object(bytes).is_err() => {
                    Ok(text.into())
                }
                _ => Err("it is not the single line of text that is expected".into()),
            },
        }
    }
}

const MARKUP: &str = "it is an HTML page, not metadata";

/// The error gives only a position, never the content.
pub fn parse_object(bytes: &[u8]) -> Result<Value, String> {
    if is_markup(bytes) {
        return Err(MARKUP.into());
    }
    let text = typed_text(bytes).map_err(|_| "it is not valid JSON: it is not UTF-8")?;
    if let Some(excess) = json_size::excess(text.as_bytes(), json_size::DOCUMENT_BUDGET) {
        return Err(format!("it is too large: it holds {excess}"));
    }
    match serde_json::from_str::<Value>(&text) {
        Ok(object) if object.is_object() => Ok(object),
        Ok(_) => Err("it is not a JSON object".into()),
        Err(error) => Err(format!("it is not valid JSON: {error}")),
    }
}

/// A copy of `value` with only these paths.
pub fn keep(value: &Value, paths: &[&str], wanted_tags: &[String]) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| keep(item, paths, wanted_tags)).collect(),
        Value::Object(fields) => {
            let mut kept = Map::new();
            for (key, field) in fields {
                let heads = paths.iter().map(|path| path.split_once('.').unwrap_or((path, "")));
                let matches = |head: &str| same_key(head, key) || (head == WANTED_TAGS && wanted_tags.contains(key));
                let tails: Vec<&str> = heads.filter(|(head, _)| matches(head)).map(|(_, tail)| tail).collect();
                if tails.contains(&"") || (!tails.is_empty() && (field.is_object() || field.is_array())) {
                    kept.insert(key.clone(), keep(field, &tails, wanted_tags));
                }
            }
            kept.into()
        }
        scalar => scalar.clone(),
    }
}

fn same_key(a: &str, b: &str) -> bool {
    let fold = |byte: u8| if byte == b'-' { b'_' } else { byte };
    a.len() == b.len() && a.bytes().map(fold).eq(b.bytes().map(fold))
}

pub trait Lookup {
    /// Null if it is not there.
    fn at(&self, path: &str) -> &Value;

    /// A string that is not blank.
    fn text(&self, path: &str) -> Option<&str> {
        self.at(path).as_str().filter(|text| !text.trim().is_empty() && *text != "redacted for non-root user")
    }

    fn each(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    /// The addresses in a string, or in a list of them. Anything else in there is passed over.
    fn ips(&self, path: &str) -> Vec<IpAddr> {
        let texts = self.text(path).into_iter().chain(self.each(path).iter().filter_map(Value::as_str));
        texts.filter_map(|text| text.split('/').next()?.trim().parse().ok()).collect()
    }
}

impl Lookup for Value {
    fn at(&self, path: &str) -> &Value {
        let step =
            |value, key| Value::as_object(value)?.iter().find_map(|(name, field)| same_key(name, key).then_some(field));
        path.split('.').try_fold(self, step).unwrap_or(&Value::Null)
    }
}

/// The document at `path`, or null.
pub fn document<'a>(documents: &'a Documents, path: &str) -> &'a Value {
    documents.get(path).unwrap_or(&Value::Null)
}

/// The documents in one folder as an object, keyed by file name without `suffix`.
pub fn folder(documents: &Documents, prefix: &str, suffix: &str) -> Value {
    let named = |(path, value): (&String, &Value)| {
        Some((path.strip_prefix(prefix)?.strip_suffix(suffix)?.to_owned(), value.clone()))
    };
    Value::Object(documents.iter().filter_map(named).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_named_scalars_and_wanted_tags_are_kept() {
        let whole = json!({"admin_pass": "x", "a-b": 1, "name": {"secret": "x"}, "links": [{"mac": "m", "id": "x"}], "meta": {"pool": "p", "token": "x"}});
        let kept = keep(&whole, &["a_b", "name", "links.mac", "meta.*"], &["pool".into()]);
        assert_eq!(kept, json!({"a-b": 1, "name": {}, "links": [{"mac": "m"}], "meta": {"pool": "p"}}));
    }

    #[test]
    fn an_error_page_is_no_value() {
        for body in ["<html>503</html>", "{\"error\": 1}", "404 Not Found\n\nsorry"] {
            assert!(Shape::Text.extract(body.as_bytes(), &[]).is_err(), "{body}");
        }
        assert_eq!(Shape::Text.extract(b"Big Memory (8 GB)\n", &[]), Ok("Big Memory (8 GB)".into()));
    }
}
