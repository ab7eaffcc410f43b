//! JSON.

use std::fmt::Write;

use serde::Serialize;

use crate::model::text::is_hazard;

/// Indented, with a final newline.
pub fn json(value: &impl Serialize) -> String {
    escape_hazards(serde_json::to_string_pretty(value).unwrap_or_default()) + "\n"
}

pub fn json_line(value: &impl Serialize) -> String {
    escape_hazards(serde_json::to_string(value).unwrap_or_default())
}

/// JSON itself escapes only the ASCII controls. The others can stand only inside strings.
fn escape_hazards(json: String) -> String {
    let needs_escape = |c: char| c != '\n' && is_hazard(c);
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
