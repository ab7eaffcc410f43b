//! The two paths that the generator and its drop-ins are made for.

use std::path::Path;

use crate::config::{ConfigError, OUTPUT_DIR};

const PROGRAM: &str = "/usr/bin/nodemeta";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Paths {
    pub(super) program: String,
    pub(super) output_dir: String,
}

impl Paths {
    pub fn new(program: &Path, output_dir: Option<&Path>) -> Result<Self, ConfigError> {
        let output_dir = for_systemd("output-dir", output_dir.unwrap_or(OUTPUT_DIR.as_ref()))?;
        if !output_dir.starts_with("/run/") || output_dir.contains("..") {
            let why = "a folder that outlasts a boot would give a clone its template's identity";
            return Err(ConfigError(format!("output-dir: for setup, give a folder under /run; {why}")));
        }
        Ok(Self { program: for_systemd("nodemeta's own path", program)?.to_owned(), output_dir: output_dir.to_owned() })
    }

    /// A file of `systemd/`, with these paths in place of the default ones.
    pub fn fill(&self, template: &str) -> String {
        let parts = template.split(PROGRAM).map(|part| part.replace(OUTPUT_DIR, &self.output_dir));
        Vec::from_iter(parts).join(&self.program)
    }
}

/// A path, if it means the same in a unit, in tmpfiles.d, in a shell and to us.
pub fn for_systemd<'a>(what: &str, path: &'a Path) -> Result<&'a str, ConfigError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    let text = path.to_str().map(|text| text.trim_end_matches('/'));
    text.filter(|text| text.starts_with('/') && text.chars().all(is_plain))
        .ok_or_else(|| ConfigError(format!("{what}: for setup, give a full path of letters, digits and / . _ -")))
}
