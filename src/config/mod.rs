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
    // It stops at the first bad byte, since replacing millions of them is slow.
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0));
    let (end, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    match text.find('\0').or((end != encoding_rs::DecoderResult::InputEmpty).then_some(text.len())) {
        Some(at) => Err(format!("line {}: not UTF-8; save the file as UTF-8", text[..at].matches('\n').count() + 1)),
        None => Ok(text),
    }
}
