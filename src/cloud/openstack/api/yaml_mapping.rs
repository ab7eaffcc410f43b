//! The syntax of clouds.yaml and its companions.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_with::{As, OneOrMany, Same};
use strum::IntoEnumIterator;

use super::options::Key;

/// What is used of a mapping at any level. Values are read as text, so that a password such as `0123` survives.
#[derive(Default)]
pub struct Mapping {
    pub clouds: BTreeMap<String, Option<Mapping>>,
    pub values: BTreeMap<String, String>,
    pub auth: BTreeMap<String, String>,
    pub regions: Vec<Region>,
    /// Of an item of `regions`: its name, and what holds in that region alone.
    pub name: String,
    pub overrides: Option<Box<Mapping>>,
}

/// A name, or a mapping of `name` and `values`.
pub struct Region(pub Mapping);

#[derive(Deserialize)]
struct Words(#[serde(with = "As::<OneOrMany<Same>>")] Vec<String>);

impl<'de> Deserialize<'de> for Mapping {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Deserialize<'de> for Region {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Mapping::default()).map(Self)
    }
}

impl<'de> Visitor<'de> for Mapping {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self, E> {
        Ok(Self { name: name.to_owned(), ..self })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let key = key.to_ascii_lowercase().replace('-', "_");
            let is = |option: Key| option.client_names().contains(&key.as_str());
            let mut text = None;
            match key.as_str() {
                "clouds" | "public_clouds" => self.clouds = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "auth" => self.auth = map.next_value::<Option<Self>>()?.unwrap_or_default().values,
                "regions" => self.regions = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "name" => self.name = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "values" => self.overrides = map.next_value()?,
                _ if is(Key::OsEndpointType) || is(Key::ComputeInterface) => {
                    text = map.next_value::<Option<Words>>()?.map(|Words(words)| words.join(","));
                }
                // `cloud` is the old name of `profile`.
                _ if key == "cloud" || Key::iter().any(is) => text = map.next_value()?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
            self.values.extend(text.filter(|text| !text.is_empty()).map(|text| (key, text)));
        }
        Ok(self)
    }
}
