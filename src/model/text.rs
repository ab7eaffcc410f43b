//! Text from outside, made safe to print.

use std::borrow::Cow;

/// Whether `c` could end a line, drive a terminal or reorder what it shows.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` on one line, with each such character spelled as an escape such as `\n`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unprintable(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// JSON or YAML with `\uXXXX` for what its writer left unescaped. That must be inside double quotes.
pub fn escape_unprintable(document: String) -> String {
    let needs_escape = |c: char| c != '\n' && is_unprintable(c);
    if !document.contains(needs_escape) {
        return document;
    }
    document.chars().map(|c| if needs_escape(c) { format!("\\u{:04x}", c as u32) } else { c.into() }).collect()
}

/// The start of a text of any length, for quoting in a message.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 200;
    match text.char_indices().nth(LONGEST) {
        Some((cut, _)) => format!("{}…", printable(&text[..cut])),
        None => printable(text).into_owned(),
    }
}

/// Whether this is HTML or XML, as a proxy's error page is. A name such as `<2 vCPU> 4 GB` is not.
pub fn is_markup(bytes: &[u8]) -> bool {
    let Some(rest) = bytes.trim_ascii_start().strip_prefix(b"<") else { return false };
    let starts_with = |tag: &str| rest.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()));
    ["!", "?", "html", "head", "body", "meta "].into_iter().any(starts_with)
        || rest.windows(2).any(|pair| pair == b"</" || pair == b"/>")
}

/// `a, b, c`
pub fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The choice that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    choices
        .into_iter()
        // The distance takes memory in proportion to both lengths.
        .filter(|choice| typed.len() <= 4 * choice.len())
        .map(|choice| (strsim::damerau_levenshtein(typed, choice), choice))
        .filter(|(distance, choice)| *distance <= (choice.len() / 3).max(1))
        .min()
        .map(|(_, choice)| choice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unprintable_characters_are_spelled_out() {
        assert_eq!(printable("华东 1"), "华东 1");
        assert_eq!(printable("a\nb\u{1b}[2J\u{9b}\u{202e}"), r"a\nb\u{1b}[2J\u{9b}\u{202e}");
    }

    #[test]
    fn only_near_misses_are_suggested() {
        assert_eq!(closest("zoen", ["zone", "region"]), Some("zone"));
        assert_eq!(closest("colour", ["zone", "region"]), None);
    }
}
