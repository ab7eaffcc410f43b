//! Settings from flags, environment and file, and the dialects of the clouds' own config files.

pub mod catalog;
mod cloud_config;
mod cluster;
pub mod gcfg;
mod layers;
pub mod printed;
mod settings;
pub mod settings_file;
mod values;
pub mod yaml;

use std::borrow::Cow;

pub use catalog::Setting;
pub use cloud_config::{CloudConfig, Entry};
pub use cluster::{ClusterSettings, LeaseName, Lifecycle};
pub use layers::{Given, Layer};
pub use settings::{ApiMode, LogFormat, NodeSync, Settings, Target};
pub use values::{parse_duration, parse_switch};

pub const OUTPUT_DIR: &str = "/run/nodemeta";
pub const STATE_DIR: &str = "/var/lib/nodemeta";

/// Bad usage or configuration. The text names the place, the cause and the remedy, and never a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

/// The text of a file: UTF-8, or what its byte order mark says. Any other byte becomes U+FFFD.
pub fn lossy_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The same for a file of settings or secrets, in which no byte may be guessed. A NUL is the sign of UTF-16.
pub fn typed_text(bytes: &[u8]) -> Result<String, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let is_bad = |c: char| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER);
    match text.lines().position(|line| line.contains(is_bad)) {
        Some(index) => Err(format!("line {}: not UTF-8; save the file as UTF-8", index + 1)),
        None => Ok(text.into_owned()),
    }
}
