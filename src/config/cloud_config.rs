//! The file that a cloud's Kubernetes provider already uses.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ConfigError, gcfg, parse_duration, parse_switch, typed_text, yaml};
use crate::model::text::excerpt;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub section: String,
    /// As in `[Section "subsection"]`.
    #[serde(skip)]
    pub subsection: Option<String>,
    pub key: String,
    /// `None` for a key without `=`.
    pub value: Option<String>,
    /// 0 when not known.
    pub line: usize,
    #[serde(skip)]
    pub cut_by_comment: bool,
}

impl Entry {
    /// `name` is `section.key`, in lower case.
    fn is(&self, name: &str) -> bool {
        self.subsection.is_none() && name.split_once('.') == Some((&self.section, &self.key))
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{} on line {}", self.section, self.key, self.line)
    }
}

/// Keys are named `section.key`, in lower case. A subsection's header is the key `section.`, with its name as the
/// value. A YAML file's top-level keys count as the section `global`, and each mapping among them as a section too.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CloudConfig {
    /// Empty when there is no file.
    pub path: String,
    pub is_yaml: bool,
    entries: Vec<Entry>,
    #[serde(skip)]
    yaml: Option<YamlText>,
}

/// The whole file, for a cloud whose keys are nested.
#[derive(Clone, PartialEq, Eq)]
struct YamlText(String);

impl fmt::Debug for YamlText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

impl CloudConfig {
    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self, ConfigError> {
        let parse = || {
            let text = &typed_text(bytes)?;
            let is_yaml = looks_like_yaml(text);
            let entries = if is_yaml { yaml_entries(text)? } else { gcfg::parse(text)? };
            Ok(Self { path: path.to_owned(), is_yaml, entries, yaml: is_yaml.then(|| YamlText(text.to_string())) })
        };
        parse().map_err(|why: String| ConfigError(format!("{path}: {why}")))
    }

    /// The whole file, if it is YAML.
    pub fn yaml<T: DeserializeOwned>(&self) -> Result<Option<T>, ConfigError> {
        self.yaml.as_ref().map_or(Ok(None), |text| yaml::parse(&text.0).map_err(|why| self.error("", &why)))
    }

    /// The name of each `[section "name"]`, with a config in which its keys are those of `section`.
    pub fn subsections(&self, section: &str) -> BTreeMap<String, Self> {
        let empty = || Self { path: self.path.clone(), ..Self::default() };
        let mut found = BTreeMap::new();
        for entry in self.entries.iter().filter(|entry| entry.section == section) {
            if let Some(name) = entry.subsection.as_ref().or(entry.value.as_ref().filter(|_| entry.key.is_empty())) {
                found
                    .entry(name.clone())
                    .or_insert_with(empty)
                    .entries
                    .push(Entry { subsection: None, ..entry.clone() });
            }
        }
        found
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.is(name))
    }

    /// The last value given, unless it is empty.
    pub fn string(&self, name: &str) -> Result<Option<String>, ConfigError> {
        let mut last = None;
        for entry in self.entries.iter().filter(|entry| entry.is(name)) {
            last = Some(entry.value.as_ref().ok_or_else(|| self.error_at(entry, "it needs = and a value"))?);
        }
        Ok(last.filter(|value| !value.is_empty()).cloned())
    }

    /// Each value given since the key was last given without `=`.
    pub fn list(&self, name: &str) -> Vec<String> {
        let values: Vec<_> =
            self.entries.iter().filter(|entry| entry.is(name)).map(|entry| entry.value.clone()).collect();
        values.rsplit(Option::is_none).next().unwrap_or_default().iter().flatten().cloned().collect()
    }

    pub fn boolean(&self, name: &str) -> Result<bool, ConfigError> {
        let is_null = |entry: &Entry| self.is_yaml && entry.value.as_deref() == Some("");
        self.entries.iter().filter(|entry| entry.is(name) && !is_null(entry)).try_fold(false, |_, entry| {
            entry.value.as_deref().map_or(Ok(true), parse_switch).map_err(|why| self.error_at(entry, &why))
        })
    }

    pub fn duration(&self, name: &str) -> Result<Option<Duration>, ConfigError> {
        let given = self.string(name)?.or(self.has(name).then(String::new));
        given.map(|text| parse_duration(&text).map_err(|why| self.error(name, &why))).transpose()
    }

    /// The key's last line.
    pub fn line(&self, name: &str) -> Option<usize> {
        self.entries.iter().rfind(|entry| entry.is(name)).map(|entry| entry.line).filter(|line| *line > 0)
    }

    /// An error that points at the key's last line.
    pub fn error(&self, name: &str, why: &str) -> ConfigError {
        match self.entries.iter().rfind(|entry| entry.is(name)) {
            Some(entry) => self.error_at(entry, why),
            None if self.path.is_empty() => ConfigError(why.to_owned()),
            None => ConfigError(format!("{}: {why}", self.path)),
        }
    }

    fn error_at(&self, entry: &Entry, why: &str) -> ConfigError {
        let line = if entry.line == 0 { String::new() } else { format!(" line {}:", entry.line) };
        ConfigError(format!("{}:{line} {}: {why}", self.path, entry.key))
    }

    /// A warning for each of the first few values that a `#` or `;` seems to have cut short, and for a further cloud.
    pub fn warnings(&self) -> Vec<String> {
        const MAX_WARNINGS: usize = 5;
        let advice =
            "the value ends at # or ;, which starts a comment; if that is part of the value, put it in double quotes";
        let mut cut = self.entries.iter().filter(|entry| entry.cut_by_comment);
        let mut warnings = Vec::from_iter(cut.by_ref().take(MAX_WARNINGS).map(|entry| self.error_at(entry, advice).0));
        if let more @ 1.. = cut.count() {
            warnings.push(format!("{}: {more} more values end at # or ;", self.path));
        }
        let further_cloud =
            |entry: &Entry| entry.subsection.as_deref().filter(|_| entry.section == "global").map(excerpt);
        warnings.extend(self.entries.iter().find_map(further_cloud).map(|name| {
            format!(
                "{}: [Global \"{name}\"] is not read, and neither is any other named [Global]; \
                 for several clouds or regions, see docs/guide/mixed-clusters.md",
                self.path
            )
        }));
        warnings
    }

    /// A copy with the `public` keys, and the `names_only` keys without their values.
    pub fn without_secrets(&self, public: &[&str], names_only: &[&str]) -> Self {
        let among = |names: &[&str], entry: &Entry| names.iter().any(|name| entry.is(name));
        let keep = |entry: &Entry| match (among(public, entry), among(names_only, entry)) {
            (true, _) => Some(entry.clone()),
            (_, true) => Some(Entry { value: Some(String::new()), ..entry.clone() }),
            _ => None,
        };
        Self { entries: self.entries.iter().filter_map(keep).collect(), yaml: None, ..self.clone() }
    }
}

fn looks_like_yaml(text: &str) -> bool {
    let mut lines = text.split(['\r', '\n']).map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    first.is_some_and(|line| {
        line.starts_with("---") || line.split(['=', '[']).next().is_some_and(|start| start.contains([':', '{']))
    })
}

fn yaml_entries(text: &str) -> Result<Vec<Entry>, String> {
    let keys: Option<BTreeMap<String, Value>> = yaml::parse(text)?;
    let entry = |section: &str, key: &str, value: &Value| {
        let value = match value {
            Value::String(text) => text.clone(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            _ => String::new(),
        };
        Entry { section: section.to_lowercase(), key: key.to_lowercase(), value: Some(value), ..Entry::default() }
    };
    let mut entries = Vec::new();
    for (key, value) in keys.iter().flatten() {
        entries.push(entry("global", key, value));
        let inner = value.as_object().into_iter().flatten().filter(|_| key.len() <= gcfg::LONGEST_NAME);
        entries.extend(inner.map(|(inner_key, value)| entry(key, inner_key, value)));
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> CloudConfig {
        CloudConfig::parse("cloud.conf", format!("\u{feff}[S]\n{text}").as_bytes()).unwrap()
    }

    #[test]
    fn repeated_and_bare_keys_follow_their_type() {
        assert_eq!(config("k=a\nk=b").string("s.k"), Ok(Some("b".into())));
        assert!(config("k").string("s.k").unwrap_err().0.contains("line 2"));
        assert_eq!(config("k=x\nk\nk=a,b\nk=").list("s.k"), ["a,b", ""]);
        assert_eq!(config("k=OFF\nk").boolean("s.k"), Ok(true));
        assert!(config("k=").boolean("s.k").is_err() && config("k=t").boolean("s.k").is_err());
    }

    #[test]
    fn subsections_and_nested_keys_can_be_read() {
        let ini = config("k=a\n[S \"x\"]\nk=b\n[S \"empty\"]\n[S \"x\"]\nk=c");
        let values = ini.subsections("s").into_iter().map(|(name, keys)| (name, keys.string("s.k").unwrap()));
        assert_eq!(Vec::from_iter(values), [("empty".into(), None), ("x".into(), Some("c".into()))]);
        assert_eq!((ini.string("s.k"), ini.has("s.")), (Ok(Some("a".into())), true));
        let yaml = CloudConfig::parse("cloud.conf", b"S: {someKey: a}").unwrap();
        assert_eq!((yaml.string("s.somekey"), yaml.has("global.s")), (Ok(Some("a".into())), true));
    }

    #[test]
    fn a_cut_value_is_warned_about_without_being_shown() {
        let warnings = config("a = b # note\npassword = CANARY#1\nc = \"d\";note").warnings();
        assert!(
            matches!(&warnings[..], [only] if only.contains("line 3: password") && !only.contains("CANARY")),
            "{warnings:?}"
        );
    }
}
