//! Settings from flags, environment and file, and the dialects of the clouds' own config files.

pub mod catalog;
mod cloud_config;
mod cluster;
mod duration;
pub mod gcfg;
mod layers;
pub mod printed;
mod settings;
pub mod settings_file;
pub mod yaml;

pub use catalog::Setting;
pub use cloud_config::{CloudConfig, Entry};
pub use cluster::{ClusterSettings, LeaseName, Lifecycle};
pub use duration::parse_duration;
pub use layers::{Given, Layer};
pub use settings::{ApiMode, LogFormat, NodeSync, Settings, Target};

pub const OUTPUT_DIR: &str = "/run/nodemeta";
pub const STATE_DIR: &str = "/var/lib/nodemeta";

/// Bad usage or configuration. The text names the place, the cause and the remedy, and never a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

/// The text of a file that a person typed: UTF-8, or what its byte order mark says.
pub fn typed_text(bytes: &[u8]) -> Result<String, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line = text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER).filter(|c| *c == '\n').count() + 1;
        return Err(format!("line {line}: not UTF-8; save the file as UTF-8"));
    }
    Ok(text.into_owned())
}
