//! Colour, for a terminal only.

use std::io::IsTerminal;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Style {
    coloured: bool,
}

impl Style {
    pub fn for_stream(stream: &impl IsTerminal) -> Self {
        let is =
            |name, unwanted: fn(&std::ffi::OsStr) -> bool| std::env::var_os(name).is_some_and(|value| unwanted(&value));
        Self {
            coloured: stream.is_terminal()
                && !is("NO_COLOR", |value| !value.is_empty())
                && !is("TERM", |value| value == "dumb"),
        }
    }

    pub fn paint(self, tone: Tone, text: &str) -> String {
        let code = match tone {
            _ if !self.coloured || text.is_empty() => return text.to_owned(),
            Tone::Plain => return text.to_owned(),
            Tone::Strong => "1",
            Tone::Faint => "2",
            Tone::Good => "32",
            Tone::Warning => "33",
            Tone::Bad => "1;31",
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}
