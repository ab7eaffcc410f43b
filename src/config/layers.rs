//! Settings as they were given, before they are checked.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::catalog::{Kind, Setting};
use super::{ConfigError, parse_switch, printed};
use crate::model::text::{closest, excerpt};

const MAX_ITEMS: usize = 1000;
const MAX_WARNINGS: usize = 5;
pub(super) const USE_COMMAS: &str = "put commas between items";

/// One occurrence of a setting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Given {
    pub value: String,
    /// Such as `--zone`, `NODEMETA_ZONE` or a file's line.
    pub origin: String,
}

/// The settings from one place, or from several laid over each other.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Layer {
    given: BTreeMap<Setting, Vec<Given>>,
    /// What may have been meant otherwise than it is read.
    pub warnings: Vec<String>,
}

impl Layer {
    pub fn add(&mut self, setting: Setting, value: &str, origin: String) {
        self.given.entry(setting).or_default().push(Given { value: value.to_owned(), origin });
    }

    /// Only the first few are kept.
    pub(super) fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(warning);
        }
    }

    /// Empty variables count as unset. One that looks like a mistyped setting gets a warning.
    pub fn from_environment(variables: impl Iterator<Item = (OsString, OsString)>) -> Result<Self, ConfigError> {
        let mut layer = Self::default();
        let variables = Vec::from_iter(variables);
        let printed = variables.iter().find(|(variable, _)| variable == printed::VARIABLE);
        let printed = printed.and_then(|(_, list)| list.to_str()).unwrap_or_default();
        for (variable, value) in &variables {
            let variable = variable.to_string_lossy();
            if value.to_str().is_some_and(|value| printed::is_in(printed, &variable, value)) {
                continue;
            }
            let Some(name) = variable.strip_prefix("NODEMETA_").filter(|_| !value.is_empty()) else { continue };
            let name = name.to_ascii_lowercase().replace('_', "-");
            if let Ok(setting) = name.parse() {
                let value = value.to_str().ok_or_else(|| ConfigError(format!("{variable} is not UTF-8")))?;
                layer.add(setting, value, variable.to_string());
            } else if let Some(meant) = closest_setting(&name).filter(|_| !is_output(&name)) {
                layer.warn(format!("{} is not a setting; did you mean {}?", excerpt(&variable), meant.variable()));
            }
        }
        Ok(layer)
    }

    /// This layer, with `lower` supplying each setting that it does not give.
    pub fn over(mut self, lower: Self) -> Self {
        for (setting, given) in lower.given {
            self.given.entry(setting).or_insert(given);
        }
        self.warnings.extend(lower.warnings);
        self
    }

    /// Each setting with its values: all of a list's, else the last.
    pub fn values(&self) -> impl Iterator<Item = (Setting, Vec<&str>)> {
        self.given.iter().map(|(setting, given)| {
            let from = if matches!(setting.kind(), Kind::List(_)) { 0 } else { given.len().saturating_sub(1) };
            (*setting, given[from..].iter().map(|given| given.value.as_str()).collect())
        })
    }

    fn given_or_default(&self, setting: Setting) -> Vec<Given> {
        let default = || vec![Given { value: setting.default().to_owned(), origin: setting.to_string() }];
        self.given.get(&setting).cloned().unwrap_or_else(default)
    }

    /// The last value. An empty one stands for the default.
    pub fn one<T>(
        &self,
        setting: Setting,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError> {
        let last = |layer: &Self| layer.given_or_default(setting).pop().filter(|given| !given.value.trim().is_empty());
        last(self)
            .or_else(|| last(&Self::default()))
            .map(|given| checked(&given, given.value.trim(), &parse))
            .transpose()
    }

    pub fn list<T>(&self, setting: Setting, parse: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, ConfigError> {
        let all = self.given_or_default(setting);
        let items = all.iter().flat_map(|given| given.value.split(',').map(move |item| (given, item.trim())));
        let items = items.filter(|(_, item)| !item.is_empty());
        if let Some((given, _)) = items.clone().nth(MAX_ITEMS) {
            return Err(ConfigError(format!(
                "{}: the list is over the limit of 1,000 items; shorten it",
                given.origin
            )));
        }
        let parse = |item: &str| if item.contains(';') { Err(USE_COMMAS.into()) } else { parse(item) };
        items.map(|(given, item)| checked(given, item, &parse)).collect()
    }

    pub fn switch(&self, setting: Setting) -> Result<bool, ConfigError> {
        Ok(self.one(setting, parse_switch)?.unwrap_or(false))
    }

    /// Where the setting was last given, for an error about it.
    pub fn origin(&self, setting: Setting) -> String {
        self.given_or_default(setting).pop().map(|given| given.origin).unwrap_or_default()
    }
}

pub(super) fn closest_setting(typed: &str) -> Option<Setting> {
    closest(typed, Setting::ALL.iter().map(|setting| setting.name()))?.parse().ok()
}

/// Variables that nodemeta itself prints, and that are close to a setting's name.
fn is_output(name: &str) -> bool {
    name == "labels" || crate::model::Field::from_name(name).is_some()
}

fn checked<T>(given: &Given, value: &str, parse: &impl Fn(&str) -> Result<T, String>) -> Result<T, ConfigError> {
    parse(value).map_err(|why| {
        // A URL may hold a password or a token.
        let shown = if value.contains(['@', '?']) { String::new() } else { format!(" \"{}\"", excerpt(value)) };
        ConfigError(format!("{}: bad value{shown}: {why}", given.origin))
    })
}
