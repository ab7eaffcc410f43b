//! Log lines on stderr, for a terminal, journald or a collector of JSON.

use std::fmt::{self, Write as _};
use std::io::Write;
use std::os::fd::AsFd;
use std::sync::Mutex;

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};

use crate::PROGRESS;
use crate::config::LogFormat;
use crate::error::Error;
use crate::host::lock;
use crate::model::text::{join, printable};
use crate::output::json_line;
use crate::output::style::{Style, Tone};

static CHOICE: Mutex<(LevelFilter, LogFormat)> = Mutex::new((LevelFilter::WARN, LogFormat::Text));

/// May be called again, as when the settings are reloaded.
pub fn start(level: LevelFilter, format: LogFormat) {
    let format = match format {
        LogFormat::Auto if stderr_is_journal() => LogFormat::Journald,
        format => format,
    };
    *lock(&CHOICE) = (level, format);
    tracing::subscriber::set_global_default(Logger).ok();
}

/// The error that ends a command. Its own line breaks are kept for a person.
pub fn failure(error: &Error) {
    let format = lock(&CHOICE).1;
    let text =
        if matches!(format, LogFormat::Json | LogFormat::Journald) { error.on_one_line() } else { error.to_string() };
    write_line(format, Level::ERROR, false, &join(text.lines().map(printable), "\n"));
}

/// A child of a service inherits the variable, though its stderr may go elsewhere.
fn stderr_is_journal() -> bool {
    let stream =
        || nix::sys::stat::fstat(std::io::stderr().as_fd()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|journal| stream() == Ok(journal))
}

fn write_line(format: LogFormat, level: Level, is_progress: bool, message: &str) {
    let (word, tone, priority) = match level {
        _ if is_progress => ("info", Tone::Faint, 5),
        Level::ERROR => ("error", Tone::Bad, 3),
        Level::WARN => ("warning", Tone::Warning, 4),
        Level::INFO => ("info", Tone::Good, 6),
        _ => ("debug", Tone::Faint, 7),
    };
    let line = match format {
        LogFormat::Journald => format!("<{priority}>{message}\n"),
        LogFormat::Json => {
            let (time, level) = (format!("{:.3}", jiff::Timestamp::now()), word.trim_end_matches("ing"));
            json_line(&serde_json::json!({"time": time, "level": level, "message": message})) + "\n"
        }
        LogFormat::Text | LogFormat::Auto => {
            format!("{} {message}\n", Style::for_stream(&std::io::stderr()).paint(tone, &format!("{word}:")))
        }
    };
    // There is nowhere left to report a log that cannot be written.
    std::io::stderr().write_all(line.as_bytes()).ok();
}

struct Logger;

impl Subscriber for Logger {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    /// The libraries' events are never shown: they may hold a header or a URL with a secret.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target().starts_with("nodemeta") && *metadata.level() <= lock(&CHOICE).0
    }

    fn event(&self, event: &Event<'_>) {
        let mut words = Words::default();
        event.record(&mut words);
        let format = lock(&CHOICE).1;
        write_line(format, *event.metadata().level(), event.metadata().target() == PROGRESS, &printable(&words.0));
    }

    // Spans are never enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[derive(Default)]
struct Words(String);

impl Visit for Words {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => write!(self.0, "{value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        }
        .ok();
    }
}
