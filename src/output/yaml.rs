//! YAML. Every string is quoted as in JSON, so no reader can take `no` or `0123` for anything else.

use serde::Serialize;
use serde_json::Value;

use super::json_line;

pub fn yaml(value: &impl Serialize) -> String {
    lines(&serde_json::to_value(value).unwrap_or_default()).into_iter().map(|line| line + "\n").collect()
}

fn is_block(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| !fields.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

fn lines(value: &Value) -> Vec<String> {
    let mut all = Vec::new();
    match value {
        Value::Object(fields) if is_block(value) => {
            for (key, field) in fields {
                if is_block(field) {
                    all.push(format!("{}:", spell_key(key)));
                    all.extend(lines(field).into_iter().map(|line| format!("  {line}")));
                } else {
                    all.push(format!("{}: {}", spell_key(key), json_line(field)));
                }
            }
        }
        Value::Array(items) if is_block(value) => {
            for item in items {
                all.extend(
                    lines(item)
                        .into_iter()
                        .enumerate()
                        .map(|(n, line)| format!("{} {line}", if n == 0 { '-' } else { ' ' })),
                );
            }
        }
        scalar => all.push(json_line(scalar)),
    }
    all
}

fn spell_key(key: &str) -> String {
    const NOT_STRINGS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "./_+-".contains(c))
        && !NOT_STRINGS.iter().any(|word| key.eq_ignore_ascii_case(word));
    if plain { key.to_owned() } else { json_line(&key) }
}
