//! The result of one check.

use crate::error::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    /// It could not be checked from here.
    Skipped,
    /// Worth knowing, but a healthy node may have it.
    Warning,
    Problem,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub verdict: Verdict,
    /// May have several lines.
    pub text: String,
    pub remedy: Option<String>,
}

impl Finding {
    pub fn new(verdict: Verdict, text: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { verdict, text: text.into(), remedy: Some(remedy.into()) }
    }

    pub fn ok(text: impl Into<String>) -> Self {
        Self::from_message(Verdict::Ok, &text.into())
    }

    /// For a message that brings its own remedy.
    pub fn from_message(verdict: Verdict, message: &str) -> Self {
        Self { verdict, text: message.to_owned(), remedy: None }
    }

    pub fn from_error(error: &Error) -> Self {
        Self::from_message(Verdict::Problem, &error.to_string())
    }
}
