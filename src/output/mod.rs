//! Rendering an identity, and writing the output files. Text from a cloud stays text in every format.

mod env;
mod files;
mod foreign_labels;
mod json;
mod kubelet;
pub mod style;
pub mod table;
pub mod target;
mod yaml;

pub use env::env;
pub use files::{DEFAULT_DIR, output_dir, rewrite_target, write_files};
pub use foreign_labels::ForeignLabels;
pub use json::{json, json_line};
pub use kubelet::KubeletFlags;
pub use yaml::yaml;
