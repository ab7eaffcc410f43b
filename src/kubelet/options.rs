//! The options that the operator gave a program.

use std::collections::{BTreeMap, BTreeSet};

use super::selection::Reason;

/// Each option's values, in the order in which they were given.
#[derive(Debug, Default)]
pub(super) struct Options(BTreeMap<String, Vec<String>>);

impl Options {
    /// Which options are switches is not known, so each takes the next word as its value.
    pub fn from_words(words: &[impl AsRef<str>]) -> Self {
        let mut options = Self::default();
        options.add_words(words);
        options
    }

    pub fn add_words(&mut self, words: &[impl AsRef<str>]) {
        for (at, word) in words.iter().map(AsRef::as_ref).enumerate().filter(|(_, word)| word.starts_with('-')) {
            let (word, next) = (word.trim_start_matches('-'), words.get(at + 1).map_or("", AsRef::as_ref));
            let (name, value) = word.split_once('=').unwrap_or((word, next));
            self.add(name, value);
        }
    }

    pub fn add(&mut self, name: &str, value: &str) {
        // The kubelet reads `--node_ip` as `--node-ip`.
        self.0.entry(name.replace('_', "-")).or_default().push(value.to_owned());
    }

    pub fn clear(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Those that are not empty.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.get(name).into_iter().flatten().map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn last(&self, name: &str) -> Option<&str> {
        self.values(name).last()
    }

    pub fn is_on(&self, switch: &str) -> bool {
        self.0.get(switch).and_then(|values| values.last()).is_some_and(|value| value != "false")
    }

    /// The keys in an option's lists of `KEY=VALUE`.
    pub fn keys(&self, name: &str) -> BTreeSet<String> {
        let items = self.values(name).flat_map(|list| list.split(','));
        items.map(|item| item.split_once('=').map_or(item, |(key, _)| key).trim().to_owned()).collect()
    }

    /// A reason to leave a value out, if one of these options is set.
    pub fn decided_by(&self, names: &[&str]) -> Option<Reason> {
        names.iter().find(|name| self.last(name).is_some()).map(|name| Reason::Option((*name).to_owned()))
    }
}
