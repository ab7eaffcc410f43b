//! The syntax of cloud.conf, as Go's gcfg reads it. An INI parser would alter passwords.
//!
//! Errors never quote the text, since any part of it may be a secret.

use std::iter::Peekable;
use std::str::Chars;

use super::Entry;

const MAX_KEYS: usize = 10_000;
pub(super) const LONGEST_NAME: usize = 256;
const NO_BREAK_SPACE: char = '\u{a0}';

/// The entries in order, with section and key names in lower case. Unlike in gcfg, a CR alone ends a line too.
pub fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut scanner = Scanner { chars: text.chars().peekable(), line: 1 };
    scanner.entries().map_err(|why| format!("line {}: {why}", scanner.line))
}

struct Scanner<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
}

type Scanned<T> = Result<T, &'static str>;

const BAD_NAME: &str =
    "a name is a letter followed by letters, digits and hyphens (not underscores), and a key is followed by =";
const OPEN_QUOTE: &str = "a double quote is never closed; write a literal one as \\\"";

impl Scanner<'_> {
    fn entries(&mut self) -> Scanned<Vec<Entry>> {
        let (mut entries, mut place) = (Vec::new(), None);
        loop {
            self.skip_blanks();
            match self.chars.peek() {
                None => return Ok(entries),
                Some('\n' | '#' | ';') => {}
                _ if entries.len() == MAX_KEYS => {
                    return Err("over the limit of 10,000 keys; check that this is the right file");
                }
                Some('[') => {
                    let (section, subsection) = place.insert(self.header()?).clone();
                    // A subsection says something even if it is empty.
                    let header = |name| Entry { section, value: Some(name), line: self.line, ..Entry::default() };
                    entries.extend(subsection.map(header));
                }
                Some(_) => {
                    let entry = self.entry()?;
                    let (section, subsection) = place
                        .clone()
                        .ok_or("a key comes before any section; put a header such as [Global] above it")?;
                    entries.push(Entry { section, subsection, ..entry });
                }
            }
            while self.chars.next().is_some_and(|c| c != '\n') {}
            self.line += 1;
        }
    }

    /// The names of the section and its subsection.
    fn header(&mut self) -> Scanned<(String, Option<String>)> {
        self.chars.next();
        self.skip_blanks();
        let mut place = (self.name()?, None);
        if self.take('"') {
            let mut name = String::new();
            self.quoted(&mut name)?;
            if name.is_empty() || name.len() > LONGEST_NAME {
                return Err("a subsection's name is empty, or over the limit of 256 bytes");
            }
            place.1 = Some(name);
            self.skip_blanks();
        }
        if !self.take(']') {
            return Err("a section header is a name of letters, digits and hyphens between [ and ]");
        }
        self.skip_blanks();
        if self.at_line_end() { Ok(place) } else { Err("only a comment may follow a section header; start a new line") }
    }

    fn entry(&mut self) -> Scanned<Entry> {
        let mut entry = Entry { line: self.line, key: self.name()?, ..Entry::default() };
        if self.take('=') {
            self.skip_blanks();
            let (value, cut_by_comment) = self.value()?;
            (entry.value, entry.cut_by_comment) = (Some(value), cut_by_comment);
        } else if !self.at_line_end() {
            return Err(BAD_NAME);
        }
        Ok(entry)
    }

    fn name(&mut self) -> Scanned<String> {
        let mut name = String::from(self.chars.next_if(|c| c.is_alphabetic()).ok_or(BAD_NAME)?);
        name.extend(std::iter::from_fn(|| self.chars.next_if(|c| c.is_alphanumeric() || *c == '-')));
        if name.len() > LONGEST_NAME {
            return Err("a section's or key's name is over the limit of 256 bytes; shorten it");
        }
        self.skip_blanks();
        Ok(name.to_lowercase())
    }

    /// The value, and whether a comment mark touches it.
    fn value(&mut self) -> Scanned<(String, bool)> {
        let (mut value, mut kept, mut after_bare_text) = (String::new(), 0, false);
        while !self.at_line_end() {
            let Some(c) = self.chars.next() else { break };
            match c {
                '"' => self.quoted(&mut value)?,
                '\\' => {
                    if self.take('"') {
                        value.push('"');
                    } else if self.take('\n') {
                        self.line += 1;
                    } else {
                        return Err(
                            "a backslash outside quotes; put the value in double quotes and write the backslash twice",
                        );
                    }
                }
                _ => value.push(c),
            }
            if !is_blank(c) {
                kept = value.len();
            }
            after_bare_text = !is_blank(c) && c != '"';
        }
        value.truncate(kept);
        let cut = matches!(self.chars.peek(), Some('#' | ';')) && (after_bare_text || value.is_empty());
        Ok((value, cut))
    }

    fn quoted(&mut self, value: &mut String) -> Scanned<()> {
        while !self.take('"') {
            match self.quoted_char()? {
                '\\' => value.push(match self.quoted_char()? {
                    c @ ('\\' | '"') => c,
                    'n' => '\n',
                    't' => '\t',
                    _ => return Err("an unknown escape inside quotes; write a literal backslash twice"),
                }),
                c => value.push(c),
            }
        }
        Ok(())
    }

    fn quoted_char(&mut self) -> Scanned<char> {
        self.chars.next_if(|c| *c != '\n').ok_or(OPEN_QUOTE)
    }

    fn take(&mut self, expected: char) -> bool {
        self.chars.next_if_eq(&expected).is_some()
    }

    /// Unlike gcfg, also the no-break spaces that a web page puts around a name and its `=`.
    fn skip_blanks(&mut self) {
        while self.chars.next_if(|c| is_blank(*c) || *c == NO_BREAK_SPACE).is_some() {}
    }

    fn at_line_end(&mut self) -> bool {
        matches!(self.chars.peek(), None | Some('\n' | '#' | ';'))
    }
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_what_gcfg_gives() {
        for (line, value) in [
            ("k=a#b", "a"),
            ("K = a;b", "a"),
            ("k=\"a#b;c\"", "a#b;c"),
            ("k=\" a \"", " a "),
            ("k= a \"b c\" d ", "a b c d"),
            ("k='a b'", "'a b'"),
            ("k=a=b$X%y", "a=b$X%y"),
            (r#"k="\\ \" \n \t""#, "\\ \" \n \t"),
            (r#"k=a\"b"#, "a\"b"),
            ("k=a\\\n  b", "a  b"),
            ("k=a\\\r\n  b\r\n", "a  b"),
            ("k=", ""),
            ("k=\"\u{a0}a\"\u{a0}", "\u{a0}a\u{a0}"),
        ] {
            let entries = parse(&format!("[ gLOBAL ] ; note\n{line}")).unwrap();
            let read: Vec<_> =
                entries.iter().map(|e| (e.section.as_str(), e.key.as_str(), e.value.as_deref())).collect();
            assert_eq!(read, [("global", "k", Some(value))], "{line}");
        }
    }

    #[test]
    fn errors_give_the_line_and_none_of_its_text() {
        for line in [
            "auth_url=CANARY",
            "[Foo.bar]",
            "password: CANARY",
            "[Global] k=CANARY",
            "[Foo \"\"]",
            r#"k="CANARY\b""#,
            r"k=CANARY\\b",
            "k=CANARY\"b",
            "k=CANARY\\",
            "k=\"CANARY\\\nb\"",
        ] {
            let error = parse(&format!("[Global]\n# note\n{line}")).unwrap_err();
            assert!(error.starts_with("line 3: ") && !error.contains("CANARY"), "{line}: {error}");
        }
        assert!(parse("k=v").unwrap_err().contains("before any section"));
    }
}
