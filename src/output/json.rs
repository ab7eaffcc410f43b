//! JSON.

use std::fmt::Write;

use serde::Serialize;

use crate::model::text::is_unprintable;

/// Indented, with a final newline.
pub fn json(value: &impl Serialize) -> String {
    escape_unprintable(serde_json::to_string_pretty(value).unwrap_or_default()) + "\n"
}

pub fn json_line(value: &impl Serialize) -> String {
    escape_unprintable(serde_json::to_string(value).unwrap_or_default())
}

/// JSON itself escapes only the ASCII controls. The others can stand only inside strings.
fn escape_unprintable(json: String) -> String {
    let needs_escape = |c: char| c != '\n' && is_unprintable(c);
    if !json.contains(needs_escape) {
        return json;
    }
    json.chars().fold(String::new(), |mut safe, c| {
        if needs_escape(c) {
            write!(safe, "\\u{:04x}", c as u32).ok();
        } else {
            safe.push(c);
        }
        safe
    })
}
