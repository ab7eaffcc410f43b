//! Log lines on stderr, for a terminal, journald or a collector of JSON.

use std::fmt;
use std::sync::{LazyLock, Mutex};

use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Registry, reload};

use crate::PROGRESS;
use crate::config::LogFormat;
use crate::error::Error;
use crate::host::lock;
use crate::model::text::{join, printable};
use crate::output::json_line;
use crate::output::style::{Style, Tone};

/// The log target of the error that ends a command. It alone may span lines.
const FAILURE: &str = "nodemeta::failure";

static FORMAT: Mutex<LogFormat> = Mutex::new(LogFormat::Text);
static FILTER: LazyLock<reload::Handle<Targets, Registry>> = LazyLock::new(|| {
    let (filter, handle) = reload::Layer::new(Targets::new());
    let fields = debug_fn(|writer, field, value| match field.name() {
        "message" => write!(writer, "{value:?}"),
        name => write!(writer, " {name}={value:?}"),
    });
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    Registry::default().with(filter).with(lines.fmt_fields(fields).event_format(Line)).try_init().ok();
    handle
});

/// May be called again, as when the settings are reloaded.
pub fn start(level: LevelFilter, format: LogFormat) {
    *lock(&FORMAT) = if format == LogFormat::Auto && stderr_is_journal() { LogFormat::Journald } else { format };
    // The libraries' events are never shown: they may hold a header or a URL with a secret.
    FILTER.reload(Targets::new().with_target("nodemeta", level)).ok();
}

pub fn failure(error: &Error) {
    let for_a_program = matches!(*lock(&FORMAT), LogFormat::Json | LogFormat::Journald);
    tracing::error!(target: FAILURE, "{}", if for_a_program { error.on_one_line() } else { error.to_string() });
}

/// A child of a service inherits the variable, though its stderr may go elsewhere.
fn stderr_is_journal() -> bool {
    let stream = || nix::sys::stat::fstat(std::io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|journal| stream() == Ok(journal))
}

struct Line;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Line {
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let (target, mut text) = (event.metadata().target(), String::new());
        context.format_fields(Writer::new(&mut text), event)?;
        let message = if target == FAILURE { join(text.lines().map(printable), "\n") } else { printable(&text).into() };
        let (word, tone, priority) = match *event.metadata().level() {
            _ if target == PROGRESS => ("info", Tone::Faint, 5),
            Level::ERROR => ("error", Tone::Bad, 3),
            Level::WARN => ("warning", Tone::Warning, 4),
            Level::INFO => ("info", Tone::Good, 6),
            _ => ("debug", Tone::Faint, 7),
        };
        match *lock(&FORMAT) {
            LogFormat::Journald => writeln!(writer, "<{priority}>{message}"),
            LogFormat::Json => {
                let (time, level) = (format!("{:.3}", jiff::Timestamp::now()), word.trim_end_matches("ing"));
                writeln!(
                    writer,
                    "{}",
                    json_line(&serde_json::json!({"time": time, "level": level, "message": message}))
                )
            }
            LogFormat::Text | LogFormat::Auto => {
                writeln!(writer, "{} {message}", Style::for_stream(&std::io::stderr()).paint(tone, &format!("{word}:")))
            }
        }
    }
}
