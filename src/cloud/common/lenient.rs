//! Field types for replies whose fields vary between a cloud's versions. A field that is missing, null or
//! of another type reads as its default, and does not spoil the rest.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Deref;

use serde::Deserialize;
use serde_with::{As, DefaultOnError, MapSkipError, Same, VecSkipError};

use crate::model::Known;

/// Declares structs all of whose fields are read in that way.
macro_rules! lenient_structs {
    ($($definition:item)*) => {$(
        #[serde_with::apply(_ => #[serde(default, with = "serde_with::As::<serde_with::DefaultOnError>")])]
        #[derive(Clone, Default, serde::Deserialize)]
        $definition
    )*};
}
pub(crate) use lenient_structs;

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Text(String);

impl Text {
    /// `None` if it is blank.
    pub fn get(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|text| !text.trim().is_empty())
    }

    pub fn owned(&self) -> Option<String> {
        self.get().map(str::to_owned)
    }

    pub fn known(&self) -> Known<String> {
        Known::text(self.get())
    }
}

/// A list without the items that are of another type.
#[derive(Debug, Clone, Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
pub struct List<T>(#[serde(with = "As::<VecSkipError<Same>>")] Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// A list that keeps its length, for paging: an item of another type reads as an empty one.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(bound = "T: Deserialize<'de> + Default")]
pub struct Records<T>(#[serde(with = "As::<Vec<DefaultOnError>>")] pub Vec<T>);

/// An object without the values that are of another type.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
pub struct Map<T>(#[serde(with = "As::<MapSkipError<Same, Same>>")] pub BTreeMap<String, T>);

/// An object's entries in the order in which they were written.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(bound = "T: Deserialize<'de> + Default")]
pub struct OrderedMap<T>(#[serde(with = "As::<serde_with::Map<Same, DefaultOnError>>")] pub Vec<(String, T)>);

/// Addresses in a list, or in one string with commas or spaces between, each with or without a prefix length.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(untagged)]
pub enum Addresses {
    One(Text),
    Many(List<Text>),
    #[default]
    None,
}

impl Addresses {
    pub fn get(&self) -> Vec<IpAddr> {
        let texts = match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(texts) => texts,
            Self::None => &[],
        };
        let words = texts.iter().flat_map(|text| text.0.split(|c: char| c == ',' || c.is_whitespace()));
        words.filter_map(|word| word.split('/').next()?.parse().ok()).collect()
    }
}
