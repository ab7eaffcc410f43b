//! Setup's block in nodemeta.conf. The operator's lines are all kept, so that `--undo` can give the file back.

use super::{Change, Wanted};
use crate::cloud;
use crate::config::catalog::{Kind, Setting};
use crate::config::settings_file::{self, DEFAULT_PATH, line};
use crate::config::{ConfigError, Layer, Settings, typed_text};
use crate::host::Root;
use crate::kubelet::FILE_LIMIT;
use crate::model::Failure;

const BEGIN: &str = "# BEGIN nodemeta setup. It keeps the values in this block, and --undo removes it.";
const END: &str = "# END nodemeta setup";
/// Before an operator's line that a setting given to setup has replaced.
const REPLACED: &str = "# Replaced by nodemeta setup: ";

/// The operator's own settings, as if setup had not run. Each keeps the number of its line.
pub fn without_block(path: &str, bytes: &[u8]) -> Result<Layer, ConfigError> {
    let text = typed_text(bytes).map_err(|why| ConfigError(format!("{path}: {why}")))?;
    let (mut own, mut in_block) = (String::new(), false);
    for line in settings_file::lines(&text) {
        in_block = line.trim() == BEGIN || (in_block && line.trim() != END);
        own += if in_block { "#\n" } else { line.trim_start_matches(REPLACED) };
    }
    if in_block { Err(missing_end(path)) } else { settings_file::parse(path, own.as_bytes()) }
}

fn missing_end(path: &str) -> ConfigError {
    ConfigError(format!("{path}: the line \"{END}\" is missing; put it back"))
}

/// The file, taken apart.
#[derive(Default)]
pub(super) struct SettingsFile {
    block: String,
    rest: String,
}

impl SettingsFile {
    /// It reads no setting, so a mistake in one does not stand in the way of `--undo`.
    pub fn read(root: &Root) -> Result<Self, ConfigError> {
        let bytes = match root.read(DEFAULT_PATH, FILE_LIMIT) {
            Err(Failure::Absent(_)) => Vec::new(),
            read => read.map_err(|failure| ConfigError(failure.to_string()))?,
        };
        let text = typed_text(&bytes).map_err(|why| ConfigError(format!("{DEFAULT_PATH}: {why}")))?;
        let (mut file, mut in_block) = (Self::default(), false);
        for line in text.split_inclusive('\n') {
            match line.trim() {
                BEGIN => in_block = true,
                END => in_block = false,
                _ if in_block => file.block += line,
                _ => file.rest += line,
            }
        }
        if in_block {
            return Err(missing_end(DEFAULT_PATH));
        }
        Ok(file)
    }

    /// Takes in the settings that setup was given.
    pub fn save(&mut self, given: &Layer) -> Result<(), ConfigError> {
        let lasting = |setting: Setting| !setting.locates_settings() && setting != Setting::DryRun;
        for (setting, values) in given.values().filter(|(setting, _)| lasting(*setting)) {
            let is_path = matches!(setting.kind(), Kind::One("FILE" | "DIR" | "PATH"));
            if is_path && values.iter().any(|path| !path.is_empty() && !path.starts_with('/')) {
                return Err(ConfigError(format!("{}: give the full path", given.origin(setting))));
            }
            let lines = values.iter().map(|value| line(setting, value)).collect::<Option<String>>();
            let unsavable = || format!("{}: this value cannot stand in {DEFAULT_PATH}", given.origin(setting));
            self.set(setting, &lines.ok_or_else(|| ConfigError(unsavable()))?);
            // Left in force, it would win over the block, or add to its list.
            let retire = |line| if sets(line, setting) { format!("{REPLACED}{line}") } else { line.to_owned() };
            self.rest = settings_file::lines(&self.rest).map(retire).collect();
        }
        Ok(())
    }

    /// Gives a setting this value, unless it has one.
    pub fn suggest(&mut self, name: Setting, value: &str) {
        if !self.block.lines().chain(settings_file::lines(&self.rest)).any(|line| sets(line, name)) {
            self.set(name, &line(name, value).unwrap_or_default());
        }
    }

    /// Drops this value, if an earlier setup suggested it.
    pub fn forget(&mut self, name: Setting, value: &str) {
        let stale = format!("{name} = {value}");
        self.block = self.block.split_inclusive('\n').filter(|line| line.trim() != stale).collect();
    }

    pub fn settings(&self) -> Result<Settings, ConfigError> {
        Settings::from_layer(&settings_file::parse(DEFAULT_PATH, self.text().as_bytes())?, &cloud::names())
    }

    pub fn change(&self) -> Change {
        Change::new(DEFAULT_PATH, Wanted::Text(self.text()))
    }

    /// The change back to the operator's own file, if setup has touched it.
    pub fn undo(&self, root: &Root) -> Option<Change> {
        let own: String = settings_file::lines(&self.rest).map(|line| line.trim_start_matches(REPLACED)).collect();
        let touched = !self.block.is_empty() || own != self.rest;
        let is_all_ours = own.is_empty() && !root.resolve_folder(DEFAULT_PATH).is_symlink();
        touched.then(|| Change::new(DEFAULT_PATH, if is_all_ours { Wanted::Gone } else { Wanted::Text(own) }))
    }

    /// The block stands first, so that a line which the operator adds later wins.
    fn text(&self) -> String {
        if self.block.is_empty() { self.rest.clone() } else { format!("{BEGIN}\n{}{END}\n{}", self.block, self.rest) }
    }

    /// Where the setting stood, so that the same call gives the same file.
    fn set(&mut self, name: Setting, lines: &str) {
        let mut block: Vec<&str> = self.block.split_inclusive('\n').collect();
        let at = block.iter().position(|line| sets(line, name)).unwrap_or(block.len());
        block.retain(|line| !sets(line, name));
        block.insert(at, lines);
        self.block = block.concat();
    }
}

fn sets(line: &str, name: Setting) -> bool {
    settings_file::parse(DEFAULT_PATH, line.as_bytes()).is_ok_and(|layer| layer.values().any(|(set, _)| set == name))
}
