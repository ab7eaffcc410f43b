//! Rendering an identity, and writing the output files. Text from a cloud stays text in every format.

mod env;
mod files;
mod foreign_labels;
mod json;
mod list;
mod node_ips;
pub mod progress;
mod stale;
pub mod style;
pub mod table;

pub use crate::config::yaml::to_string as yaml;
pub use env::env;
pub use files::{kubelet_flags, write_files, write_provider_id_alone};
pub use foreign_labels::ForeignLabels;
pub use json::{json, json_line};
pub use list::{json_list, yaml_list};
pub use node_ips::NodeIps;
pub use stale::StaleFiles;
