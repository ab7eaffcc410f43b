//! Rendering an identity, and writing the output files. Text from a cloud stays text in every format.

mod env;
mod files;
mod foreign_labels;
mod json;
mod list;
pub mod progress;
mod stale;
pub mod style;
pub mod table;

pub use crate::config::yaml::to_string as yaml;
pub use env::env;
pub use files::write_files;
pub use foreign_labels::ForeignLabels;
pub use json::{json, json_line};
pub use list::{json_list, yaml_list};
pub use stale::StaleFiles;
