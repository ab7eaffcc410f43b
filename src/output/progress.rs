//! A count on stderr while a long job runs, for a terminal only.

use std::cell::Cell;
use std::io::{IsTerminal, Write, stderr};

/// A shorter job shows nothing.
const STEP: usize = 100;

/// Its line is erased when it is dropped.
pub struct Counter {
    label: &'static str,
    count: Cell<usize>,
}

impl Counter {
    pub fn new(label: &'static str) -> Self {
        Self { label, count: Cell::new(0) }
    }

    pub fn increment(&self) {
        self.count.update(|count| count + 1);
        if self.count.get().is_multiple_of(STEP) {
            show(&self.line());
        }
    }

    fn line(&self) -> String {
        format!("{}: {}", self.label, self.count.get())
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        if self.count.get() >= STEP {
            show(&" ".repeat(self.line().len()));
        }
    }
}

/// The cursor goes back to the start of the line, so that a log line overwrites it.
fn show(line: &str) {
    if stderr().is_terminal() {
        write!(stderr(), "{line}\r").ok();
    }
}
