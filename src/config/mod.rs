//! Settings from flags, environment and file, and the dialects of the clouds' own config files.

pub mod catalog;
mod cloud_config;
mod duration;
pub mod gcfg;
mod layers;
mod settings;
pub mod settings_file;
pub mod yaml;

pub use cloud_config::{CloudConfig, Entry};
pub use duration::parse_duration;
pub use layers::{Given, Layer};
pub use settings::{ApiMode, LogFormat, NodeSync, Settings, Target};

pub const OUTPUT_DIR: &str = "/run/nodemeta";
pub const STATE_DIR: &str = "/var/lib/nodemeta";

/// Bad usage or configuration. The text names the place, the cause and the remedy, and never a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

/// The text of a file that a person typed, without its byte order mark.
pub fn typed_text(bytes: &[u8]) -> Result<&str, String> {
    let line_of = |at: usize| bytes[..at].iter().filter(|b| **b == b'\n').count() + 1;
    if bytes.starts_with(&[0xff, 0xfe]) || bytes.starts_with(&[0xfe, 0xff]) {
        return Err("line 1: the file is UTF-16; save it as UTF-8".into());
    }
    let text = std::str::from_utf8(bytes)
        .map_err(|e| format!("line {}: not UTF-8; save the file as UTF-8", line_of(e.valid_up_to())))?;
    if let Some(at) = text.find('\0') {
        return Err(format!("line {}: a NUL byte; save the file as UTF-8 text", line_of(at)));
    }
    if let Some((at, _)) =
        text.match_indices('\r').find(|_| !text.contains('\n')).filter(|(at, _)| !text[*at..].trim().is_empty())
    {
        return Err(format!("line {}: lines end in a bare CR; save the file with LF or CRLF", line_of(at)));
    }
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}
