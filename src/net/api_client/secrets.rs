//! Keeping secrets out of a server's messages, which may repeat a request in escaped form.

use std::collections::BTreeSet;
use std::sync::Mutex;

use secrecy::{ExposeSecret, SecretString};

use crate::host::lock;
use crate::model::text::{excerpt, join};

/// The credentials, and room for tokens as they are renewed.
const MOST_SECRETS: usize = 32;
/// More than `excerpt` shows, so the rest of a message need not be searched.
const ENOUGH_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Secrets(Mutex<Vec<SecretString>>);

impl Secrets {
    pub fn add(&self, secret: &str) {
        let mut secrets = lock(&self.0);
        if !secret.is_empty() && !secrets.iter().any(|known| known.expose_secret() == secret) {
            if secrets.len() == MOST_SECRETS {
                secrets.remove(MOST_SECRETS / 2);
            }
            secrets.push(secret.into());
        }
    }

    /// The start of `text`, with `[secret]` in place of each secret.
    pub fn excerpt(&self, mut text: &str) -> String {
        let (secrets, mut shown) = (lock(&self.0), String::new());
        while let Some(next) = text.chars().next().filter(|_| shown.len() < ENOUGH_BYTES) {
            if let Some(length) = secrets.iter().filter_map(|secret| match_length(text, secret.expose_secret())).max() {
                shown.push_str("[secret]");
                text = &text[length..];
            } else {
                shown.push(next);
                text = &text[next.len_utf8()..];
            }
        }
        excerpt(&shown)
    }
}

/// How many bytes at the start of `text` spell `secret`. Encoders differ on which characters they escape,
/// so each character may have any of its spellings.
fn match_length(text: &str, secret: &str) -> Option<usize> {
    /// Only a long run of backslashes has more readings.
    const MOST_READINGS: usize = 16;
    let mut ends = BTreeSet::from([0]);
    for c in secret.chars() {
        let spellings = spellings(c);
        let after = |at: usize, spelling: &String| {
            let found = text.get(at..at + spelling.len())?;
            // Escapes come in either case.
            (found == spelling || (found.len() > 1 && found.eq_ignore_ascii_case(spelling))).then(|| at + found.len())
        };
        let readings = ends.iter().take(MOST_READINGS).chain(ends.iter().rev().take(MOST_READINGS));
        ends = readings.flat_map(|at| spellings.iter().filter_map(|spelling| after(*at, spelling))).collect();
        ends.first()?;
    }
    ends.pop_last()
}

/// As it is, and as JSON, Python, a URL and XML may write it.
fn spellings(c: char) -> Vec<String> {
    if c.is_ascii_alphanumeric() {
        return vec![c.into()];
    }
    let code = u32::from(c);
    let bytes = |prefix: &str| join(c.to_string().bytes().map(|byte| format!("{prefix}{byte:02x}")), "");
    let backslashed = [
        format!("\\{c}"),
        c.escape_default().to_string(),
        join(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")), ""),
        format!("\\U{code:08x}"),
        format!("\\x{code:02x}"),
        bytes("\\x"),
    ];
    // A request's JSON, quoted in a message, is escaped twice.
    let twice = backslashed.clone().map(|once| once.replace('\\', "\\\\"));
    let named = match c {
        ' ' => "+".into(),
        '"' => "&quot;".into(),
        '\'' => "&apos;".into(),
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        _ => c.to_string(),
    };
    let others = [c.into(), named, format!("\\\\\\{c}"), bytes("%"), bytes("%25")];
    let numbered = [format!("&#{code};"), format!("&#{code:03};"), format!("&#x{code:x};")];
    [&backslashed[..], &twice, &others, &numbered].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_concealed_in_each_spelling() {
        let secrets = Secrets::default();
        secrets.add(r#"a"'\ <&é😀/%z"#);
        for spelling in [
            r#"a"'\ <&é😀/%z"#,
            r#"a\"'\\ <&\u00e9\ud83d\ude00\/%z"#,
            r#"a\"'\\ \u003c\u0026é😀/%z"#,
            r#"a\\\"'\\\\ <&\\u00E9\\uD83D\\uDE00/%z"#,
            r#"a"\'\\ <&\xe9\U0001f600/%z"#,
            r#"a\\"\'\\\\ <&\xc3\xa9\xf0\x9f\x98\x80/%z"#,
            "a%22%27%5C+%3C%26%C3%A9%F0%9F%98%80%2F%25z",
            "a%22'%5c%20%3c%26%c3%a9%f0%9f%98%80/%25z",
            r"a&quot;&apos;\ &lt;&amp;&#233;&#x1F600;/%z",
            r"a&#34;&#039;\ &lt;&amp;é😀/%z",
        ] {
            assert_eq!(secrets.excerpt(&format!("no a{spelling}, {spelling}")), "no a[secret], [secret]");
        }
    }

    #[test]
    fn a_secret_is_concealed_where_the_excerpt_would_cut_it_and_inside_another() {
        let secrets = Secrets::default();
        let long = "ab".repeat(2000);
        ["ab", &long].into_iter().for_each(|secret| secrets.add(secret));
        assert_eq!(secrets.excerpt(&format!("{} {long}", "x".repeat(190))), "x".repeat(190) + " [secret]");
    }
}
