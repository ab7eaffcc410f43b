//! JSON.

use serde::Serialize;

use crate::model::text::escape_unprintable;

/// Indented, with a final newline.
pub fn json(value: &impl Serialize) -> String {
    escape_unprintable(serde_json::to_string_pretty(value).unwrap_or_default()) + "\n"
}

pub fn json_line(value: &impl Serialize) -> String {
    escape_unprintable(serde_json::to_string(value).unwrap_or_default())
}
