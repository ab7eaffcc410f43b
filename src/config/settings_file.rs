//! The grammar of nodemeta.conf, for reading and writing.
//!
//! A line is `NAME = VALUE`, or a switch's name alone. A value, or each item of a list, is bare or in single or
//! double quotes. Inside quotes, the quote itself is written twice.

use super::catalog::{Kind, Setting};
use super::layers::{USE_COMMAS, closest_setting};
use super::{ConfigError, Layer, typed_text};
use crate::model::text::excerpt;

pub const DEFAULT_PATH: &str = "/etc/nodemeta/nodemeta.conf";

const QUOTES: [char; 2] = ['"', '\''];
const COMMENT_MARKS: [char; 2] = ['#', ';'];

pub fn parse(path: &str, bytes: &[u8]) -> Result<Layer, ConfigError> {
    let text = typed_text(bytes).map_err(|why| ConfigError(format!("{path}: {why}")))?;
    let mut layer = Layer::default();
    for (number, line) in (1..).zip(lines(&text)) {
        let place = format!("{path}: line {number}");
        add_line(&mut layer, line.trim(), &place).map_err(|why| ConfigError(format!("{place}: {why}")))?;
    }
    Ok(layer)
}

/// The line that gives a setting this value. `None` if the value does not fit on one line.
pub fn line(setting: Setting, value: &str) -> Option<String> {
    let value = value.trim();
    let is_bare = !value.contains(|c: char| c.is_whitespace() || QUOTES.contains(&c) || COMMENT_MARKS.contains(&c));
    let spelled = if is_bare { value.to_owned() } else { format!("\"{}\"", value.replace('"', "\"\"")) };
    (!value.contains(['\r', '\n', '\0'])).then(|| format!("{setting} = {spelled}\n"))
}

/// Each line with its end, which may be LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let line = rest.split_inclusive(['\r', '\n']).next()?;
        let crlf = line.ends_with('\r') && rest[line.len()..].starts_with('\n');
        let (line, after) = rest.split_at(line.len() + usize::from(crlf));
        rest = after;
        Some(line)
    })
}

fn add_line(layer: &mut Layer, line: &str, place: &str) -> Result<(), String> {
    const NOT_A_SETTING: &str = "write each setting as NAME = VALUE, and start a comment with #";
    let (key, rest) = split_bare(line, &['=', ':']);
    if line.is_empty() || line.starts_with(COMMENT_MARKS) || key.replace(' ', "").eq_ignore_ascii_case("[nodemeta]") {
        return Ok(());
    } else if key.starts_with('[') {
        return Err("this file has no sections; remove the header, or give a cloud's own file as cloud-config".into());
    }
    let name = key.trim_start_matches("--").to_ascii_lowercase().replace('_', "-");
    let (setting, text) = match (name.parse::<Setting>(), rest.strip_prefix(['=', ':'])) {
        (Ok(setting), Some(text)) => (setting, text),
        (Ok(setting), None) if setting.kind() == Kind::Switch => (setting, "true"),
        (Err(_), Some(_)) if !name.is_empty() => {
            let hint = closest_setting(&name).map(|meant| format!("did you mean {meant}?"));
            let hint = hint.as_deref().unwrap_or("nodemeta --help lists them");
            return Err(format!("{} is not a setting; {hint}", excerpt(key)));
        }
        _ => return Err(NOT_A_SETTING.into()),
    };
    if setting.locates_settings() {
        return Err(format!("{name} decides which file is read, so give it as --{name} or {}", setting.variable()));
    }
    let (origin, is_list) = (format!("{place}: {name}"), matches!(setting.kind(), Kind::List(_)));
    let items = items(text, is_list).map_err(|why| format!("{name}: {why}"))?;
    // The name of a tag or a network may have a blank, so this cannot be an error.
    if is_list && items.iter().any(|item| !item.is_quoted && has_two_words(&item.text)) {
        layer.warn(format!(
            "{origin}: a blank does not end an item; put commas between items, or quotes around one that has a blank"
        ));
    }
    layer.add(setting, &Vec::from_iter(items.into_iter().map(|item| item.text)).join(","), origin);
    Ok(())
}

fn has_two_words(item: &str) -> bool {
    item.split('=').any(|side| side.trim().contains(char::is_whitespace))
}

struct Item {
    text: String,
    is_quoted: bool,
}

fn items(mut rest: &str, is_list: bool) -> Result<Vec<Item>, &'static str> {
    let separators: &[char] = if is_list { &[','] } else { &[] };
    let mut items = Vec::new();
    loop {
        let quote = rest.trim_start().chars().next().filter(|c| QUOTES.contains(c));
        let (text, after) = match quote {
            Some(quote) => split_quoted(rest.trim_start(), quote).ok_or("a quote is never closed")?,
            None => {
                let (text, after) = split_bare(rest, separators);
                (text.to_owned(), after)
            }
        };
        items.push(Item { text, is_quoted: quote.is_some() });
        let after = after.trim_start();
        match after.strip_prefix(separators) {
            Some(next) => rest = next,
            // In `"a";"b"`, the mark would hide an item.
            None if is_list && after.strip_prefix(';').is_some_and(|next| next.trim_start().starts_with(QUOTES)) => {
                return Err(USE_COMMAS);
            }
            None if after.is_empty() || after.starts_with(COMMENT_MARKS) => return Ok(items),
            None if is_list => return Err(USE_COMMAS),
            None => return Err("text follows the closing quote; inside quotes, write a quote twice"),
        }
    }
}

/// The trimmed text before a comment or one of `ends`, and the rest.
fn split_bare<'a>(text: &'a str, ends: &[char]) -> (&'a str, &'a str) {
    let is_end = |(at, c): &(usize, char)| {
        ends.contains(c) || (COMMENT_MARKS.contains(c) && text[..*at].ends_with(char::is_whitespace))
    };
    let (bare, rest) = text.split_at(text.char_indices().find(is_end).map_or(text.len(), |(at, _)| at));
    (bare.trim(), rest)
}

/// The text inside the quotes that `text` starts with, and the rest.
fn split_quoted(mut text: &str, quote: char) -> Option<(String, &str)> {
    let mut parts = Vec::new();
    while let Some(inside) = text.strip_prefix(quote) {
        let part;
        (part, text) = inside.split_once(quote)?;
        parts.push(part);
    }
    Some((parts.join(&quote.to_string()), text))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_written_line_reads_back_as_its_value(value in "[a ,;#=:'\"\\\\\t\u{a0}华]{0,8}") {
            for setting in [Setting::Zone, Setting::NodeIpFrom] {
                let layer = parse("", line(setting, &value).unwrap().as_bytes()).unwrap();
                prop_assert_eq!(Vec::from_iter(layer.values()), [(setting, vec![value.trim()])]);
                prop_assert!(layer.warnings().is_empty());
            }
        }
    }
}
