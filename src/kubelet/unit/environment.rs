//! A unit's variables, and its command once they are filled in.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use super::Unit;
use crate::config::lossy_text;
use crate::host::Root;
use crate::kubelet::FILE_LIMIT;
use crate::kubelet::flags::VARIABLE_PREFIX;
use crate::kubelet::layout::LayoutError;
use crate::model::Failure;

/// Without nodemeta's own variables, so that our values are never taken for the operator's.
#[derive(Debug, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// Any file beats `Environment=`, and among files the last wins.
    pub fn read(root: &Root, unit: &Unit) -> Result<Self, LayoutError> {
        let mut variables = BTreeMap::new();
        for line in unit.values("Environment") {
            for word in unit.words(line)? {
                variables.extend(word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())));
            }
        }
        for line in unit.values("EnvironmentFile") {
            let path = unit.fill_specifiers(line.value.trim_start_matches('-'));
            if path.contains(['*', '?', '[', '%']) {
                return Err(LayoutError::Pattern { path });
            }
            match root.read(&path, FILE_LIMIT) {
                Ok(bytes) => variables.extend(assignments(&lossy_text(&bytes))),
                Err(Failure::Absent(_)) => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        variables.retain(|name, _| !name.starts_with(VARIABLE_PREFIX));
        Ok(Self(variables))
    }

    /// Unless it is empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The first variable among these words that no file sets.
    pub fn unset<'a>(&self, words: &'a [String]) -> Option<&'a str> {
        let names = words.iter().filter_map(|word| word.strip_prefix('$')).map(|name| name.trim_matches(['{', '}']));
        names.into_iter().find(|name| !self.0.contains_key(*name))
    }

    /// As systemd does it: the word `$NAME` becomes any number of words, and `${NAME}` stays within its word.
    pub fn expand(&self, words: &[String]) -> Result<Vec<String>, LayoutError> {
        let names = words.iter().flat_map(|word| word.split('$').skip(1));
        let names = names.filter_map(|rest| rest.trim_start_matches('{').split('}').next());
        if names.filter_map(|name| self.get(name)).map(|value| value.len() as u64).sum::<u64>() > FILE_LIMIT {
            return Err(LayoutError::LongCommand);
        }
        let mut expanded = Vec::new();
        for word in words {
            match word.strip_prefix('$').filter(|name| is_name(name)) {
                Some(name) => {
                    let words = shlex::split(self.get(name).unwrap_or_default());
                    expanded.extend(words.ok_or_else(|| LayoutError::OpenQuote { place: word.clone() })?);
                }
                None => expanded.push(word.split("$$").map(|part| self.fill(part)).collect::<Vec<_>>().join("$")),
            }
        }
        Ok(expanded)
    }

    fn fill(&self, text: &str) -> String {
        let mut parts = text.split("${");
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match part.split_once('}').filter(|(name, _)| is_name(name)) {
                Some((name, rest)) => filled.extend([self.get(name).unwrap_or_default(), rest]),
                None => filled.extend(["${", part]),
            }
        }
        filled
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// An `EnvironmentFile`. Unlike in a shell or a `.env` file, a bare value may hold blanks, and `$` is plain text.
fn assignments(text: &str) -> Vec<(String, String)> {
    let (mut all, mut chars) = (Vec::new(), text.chars().peekable());
    while let Some(first) = chars.find(|c| !c.is_whitespace()) {
        let mut name = String::from(first);
        let is_comment = matches!(first, '#' | ';');
        while let Some(c) = chars.next_if(|c| *c != '\n' && (is_comment || *c != '=')) {
            name.push(c);
        }
        if chars.next() == Some('=') {
            all.push((name.trim_end().to_owned(), value(&mut chars)));
        }
    }
    all
}

/// Quoted parts, then a bare rest in which quotes are plain text.
fn value(chars: &mut Peekable<Chars>) -> String {
    let mut value = String::new();
    loop {
        while chars.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
        let Some(quote) = chars.next_if(|c| matches!(c, '"' | '\'')) else { break };
        while let Some(c) = chars.next().filter(|c| *c != quote) {
            match chars.next_if(|next| c == '\\' && quote == '"' && "\"\\`$\n".contains(*next)) {
                Some('\n') => {}
                escaped => value.push(escaped.unwrap_or(c)),
            }
        }
    }
    let mut bare = String::new();
    while let Some(c) = chars.next().filter(|c| !matches!(c, '\n' | '\r')) {
        match chars.next_if(|_| c == '\\') {
            Some('\n' | '\r') => {}
            escaped => bare.push(escaped.unwrap_or(c)),
        }
    }
    value + bare.trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_systemd_reads_it() {
        for (text, expected) in [
            ("A=--a --b  \nB=2", "--a --b"),
            ("  A = \"--a \\\n--b\"\r\n", "--a --b"),
            ("A='one\ntwo \\n'", "one\ntwo \\n"),
            ("A=\"a \\\"b\\\" \\x $C\" 'd'", "a \"b\" \\x $Cd"),
            ("A=--a=\"b c\" # no comment", "--a=\"b c\" # no comment"),
            ("A=one \\\ntwo", "one two"),
            ("# A=no\n; it's A=no\nnothing\nA=\n", ""),
            ("A=\"open", "open"),
        ] {
            assert_eq!(assignments(text)[0], ("A".to_owned(), expected.to_owned()), "{text:?}");
        }
    }

    #[test]
    fn only_a_bare_variable_is_split() {
        let environment = Environment([("A".to_owned(), "--a '--b c'".to_owned())].into());
        let words = ["$A", "$UNSET", "x${A}y", "${UNSET}", "a$A", "$${A}", "${B:-${UNSET}}"].map(str::to_owned);
        let expected = ["--a", "--b c", "x--a '--b c'y", "", "a$A", "${A}", "${B:-}"];
        assert_eq!(environment.expand(&words).unwrap(), expected);
    }
}
