//! A process that is running, and what it printed.

use std::fmt;
use std::fs::File;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{eventually, sys, temp_dir};

#[derive(Clone, Copy)]
pub enum Signal {
    Hup = libc::SIGHUP as isize,
    Int = libc::SIGINT as isize,
    Term = libc::SIGTERM as isize,
    Kill = libc::SIGKILL as isize,
}

/// Killed on drop.
pub struct Running {
    child: Child,
    command: String,
    logs: TempDir,
}

impl Running {
    /// Starts any program, with its output kept.
    pub fn start(command: Command) -> Self {
        Self::start_wired(command, |command| command)
    }

    pub(crate) fn start_wired(mut command: Command, wire: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let logs = temp_dir();
        let log = |name| File::create(logs.path().join(name)).unwrap();
        wire(command.stdout(log("stdout")).stderr(log("stderr")));
        let child = (command.stdin(Stdio::null()).spawn()).unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let args: Vec<_> = command.get_args().collect();
        let command = format!("{:?} {args:?}", command.get_program());
        Self { child, command, logs }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        // Once it has been reaped, its pid may be someone else's.
        assert!(self.is_running(), "already ended:\n{}", self.stderr());
        sys::kill(self.pid(), signal as i32);
    }

    pub fn stdout(&self) -> String {
        self.log("stdout")
    }

    pub fn stderr(&self) -> String {
        self.log("stderr")
    }

    fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.logs.path().join(name)).unwrap()).into_owned()
    }

    /// Like [`crate::wait_until`], but a failure shows the process's log.
    #[track_caller]
    pub fn wait_until(&self, what: &str, done: impl FnMut() -> bool) {
        let happened = eventually(done);
        assert!(happened, "gave up waiting for {what}:\n{}", self.stderr());
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        self.wait_until(text, || self.stderr().contains(text));
    }

    /// Waits for the exit. No run may end in a panic, whatever else the test expects.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        let ended = eventually(|| !self.is_running());
        assert!(ended, "{} did not end:\n{}", self.command, self.stderr());
        let output = Output {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
            command: self.command.clone(),
        };
        assert!(!output.stderr.contains("panicked at"), "{output}");
        output
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn stop(mut self) -> Output {
        self.signal(Signal::Term);
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A finished run. The assertions chain, and show the whole run when they fail.
pub struct Output {
    /// None after a fatal signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code}\n{self}");
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// A failure with this code, which printed no result.
    #[track_caller]
    pub fn fails(self, code: i32) -> Self {
        assert!(self.stdout.is_empty(), "expected no result\n{self}");
        self.exits(code)
    }

    /// Stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?}\n{self}");
        self
    }

    /// Neither stream holds `text`.
    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        let shown = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(!shown, "expected no {text:?}\n{self}");
        self
    }

    /// Stdout, which must be one line, without its newline.
    #[track_caller]
    pub fn line(&self) -> &str {
        let line = self.stdout.strip_suffix('\n');
        (line.filter(|line| !line.contains('\n'))).unwrap_or_else(|| panic!("expected one line\n{self}"))
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\nexit: {:?}", self.command, self.code)?;
        write!(f, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr)
    }
}
