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
    let (mut rest, mut items, separators) = (Some(text), Vec::new(), if is_list { &[','][..] } else { &[] });
    while let Some(text) = rest {
        let (quoted, after) = split_quoted(text).ok_or_else(|| format!("{name}: a quote is never closed"))?;
        let (bare, after) = split_bare(after, separators);
        if quoted.is_some() && !bare.is_empty() {
            let advice = if is_list { USE_COMMAS } else { "inside quotes, write a quote twice" };
            return Err(format!("{name}: text follows the closing quote; {advice}"));
        }
        // The name of a tag or a network may have a blank, so this cannot be an error.
        if is_list && bare.split('=').any(|side| side.trim().contains(char::is_whitespace)) {
            layer.warn(format!("{origin}: an item has a blank; {USE_COMMAS}, or quotes around this one"));
        }
        items.push(quoted.unwrap_or_else(|| bare.to_owned()));
        rest = after.strip_prefix(separators);
    }
    layer.add(setting, &items.join(","), origin);
    Ok(())
}

/// The trimmed text before a comment or one of `ends`, and the rest.
fn split_bare<'a>(text: &'a str, ends: &[char]) -> (&'a str, &'a str) {
    let is_end = |(at, c): &(usize, char)| {
        ends.contains(c) || (COMMENT_MARKS.contains(c) && text[..*at].ends_with(char::is_whitespace))
    };
    let (bare, rest) = text.split_at(text.char_indices().find(is_end).map_or(text.len(), |(at, _)| at));
    (bare.trim(), rest)
}

/// The text inside the quotes that `text` starts with, if it does, and the rest. `None` if they are never closed.
fn split_quoted(text: &str) -> Option<(Option<String>, &str)> {
    let (mut rest, mut parts) = (text.trim_start(), Vec::new());
    let Some(quote) = rest.get(..1).filter(|first| first.contains(QUOTES)) else { return Some((None, text)) };
    while let Some(inside) = rest.strip_prefix(quote) {
        let part;
        (part, rest) = inside.split_once(quote)?;
        parts.push(part);
    }
    Some((Some(parts.join(quote)), rest))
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
                prop_assert!(layer.warnings.is_empty());
            }
        }
    }
}
