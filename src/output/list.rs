//! A list in pieces, so that a long one is never in memory whole.

use serde::Serialize;

use super::{json, yaml};

/// The same text as [`json`] gives for the whole list.
pub fn json_list(items: impl Iterator<Item = impl Serialize>) -> impl Iterator<Item = String> {
    let mut items = items.peekable();
    let end = if items.peek().is_some() { "\n]\n" } else { "[]\n" };
    let piece = |(index, item)| {
        let alone = json(&[item]);
        let indented = alone.trim_start_matches('[').trim_end_matches("\n]\n");
        format!("{}{indented}", if index == 0 { '[' } else { ',' })
    };
    items.enumerate().map(piece).chain([end.to_owned()])
}

/// The same text as [`yaml`] gives for the whole list.
pub fn yaml_list(items: impl Iterator<Item = impl Serialize>) -> impl Iterator<Item = String> {
    let mut items = items.peekable();
    let empty = items.peek().is_none().then(|| "[]\n".to_owned());
    items.map(|item| yaml(&[item])).chain(empty)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_make_the_whole() {
        for count in 0..3 {
            let items = vec![serde_json::json!({"a": ["]\n", {"b": []}]}); count];
            assert_eq!(String::from_iter(json_list(items.iter())), json(&items));
            assert_eq!(String::from_iter(yaml_list(items.iter())), yaml(&items));
        }
    }
}
