//! Finding one cloud's entry in clouds.yaml, with secure.yaml over it and its profile under it.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use strum::IntoEnumIterator;

use super::options::{Given, Key};
use crate::cloud::CloudContext;
use crate::config::{ConfigError, typed_text, yaml};
use crate::model::Failure;
use crate::model::text::{excerpt, join};

pub struct Entry {
    pub path: String,
    /// By their names in the file, whether they stand under `auth` or beside it.
    pub values: BTreeMap<String, Given>,
}

/// Unless it is asked for, the file is read only when nothing else says where Keystone is.
pub fn entry(
    context: &CloudContext,
    url_in_cloud_conf: bool,
    url_in_variables: bool,
) -> Result<Option<Entry>, ConfigError> {
    let use_clouds = context.config.boolean("global.use-clouds")?;
    let name = Given::of_cloud_conf(context, "cloud")?.or_else(|| Given::of_variable(context, "OS_CLOUD"));
    let named_file = Given::of_cloud_conf(context, "clouds-file")?;
    let asked_for = use_clouds || (!url_in_cloud_conf && (name.is_some() || named_file.is_some()));
    if !asked_for && (url_in_cloud_conf || url_in_variables) {
        return Ok(None);
    }
    let mut folders = usual_folders(context, asked_for || context.is_query);
    let found = match named_file.or_else(|| Given::of_variable(context, "OS_CLIENT_CONFIG_FILE")) {
        Some(path) => {
            Some(File::read(context, &path)?.ok_or_else(|| path.error(&format!("{} does not exist", path.text)))?)
        }
        None => File::find(context, &folders, "clouds")?,
    };
    let Some(file) = found else {
        let places = join(folders.iter().map(|folder| &folder.text), ", ");
        let missing = format!("there is no clouds.yaml in {places}; name it with clouds-file or OS_CLIENT_CONFIG_FILE");
        return if asked_for { Err(ConfigError(missing)) } else { Ok(None) };
    };

    let has = format!("{} has {}", file.path.text, names(&file));
    let name = match (&name, Vec::from_iter(file.clouds.keys()).as_slice()) {
        (Some(name), _) if file.clouds.contains_key(&name.text) => &name.text,
        (Some(name), _) => return Err(name.error(&format!("no cloud is named {}; {has}", excerpt(&name.text)))),
        (None, [only]) => *only,
        (None, _) if !asked_for && !context.is_query => return Ok(None),
        (None, _) => return Err(ConfigError(format!("{has}; name one with OS_CLOUD, or cloud in the cloud config"))),
    };

    let beside = file.path.text.rsplit_once('/').map_or(".", |(folder, _)| folder);
    folders.insert(0, Given { text: beside.to_owned(), ..file.path.clone() });
    let mut values = file.values(name);
    values.extend(File::find(context, &folders, "secure")?.iter().flat_map(|secure| secure.values(name)));
    if let Some(profile) = values.get("profile").or(values.get("cloud")).map(|profile| profile.text.clone()) {
        let defaults = File::find(context, &folders, "clouds-public")?.map(|public| public.values(&profile));
        values = defaults.into_iter().flatten().chain(values).collect();
    }
    if let Some(verify) = values
        .remove("verify")
        .filter(|verify| ["false", "no", "off"].iter().any(|no| verify.text.eq_ignore_ascii_case(no)))
    {
        values.insert("insecure".into(), Given { text: "true".into(), ..verify });
    }
    Ok(Some(Entry { path: file.path.text.clone(), values }))
}

fn names(file: &File) -> String {
    if file.clouds.is_empty() { "no entry under \"clouds:\"".into() } else { excerpt(&join(file.clouds.keys(), ", ")) }
}

/// A stray file in the working folder must not decide a node's region, so that folder is not always searched.
fn usual_folders(context: &CloudContext, with_working_folder: bool) -> Vec<Given> {
    let folder = |text: String, under_root| Given { text, origin: String::new(), under_root };
    let variable = |name| context.host.variable(name);
    let personal = variable("XDG_CONFIG_HOME").or_else(|| Some(format!("{}/.config", variable("HOME")?)));
    [
        with_working_folder.then(|| folder(".".into(), false)),
        personal.map(|config| folder(format!("{config}/openstack"), false)),
        Some(folder("/etc/openstack".into(), true)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

struct File {
    path: Given,
    clouds: BTreeMap<String, Option<Mapping>>,
}

impl File {
    fn find(context: &CloudContext, folders: &[Given], stem: &str) -> Result<Option<Self>, ConfigError> {
        let paths = folders.iter().flat_map(|folder| {
            ["yaml", "yml"].map(|ending| Given { text: format!("{}/{stem}.{ending}", folder.text), ..folder.clone() })
        });
        paths.into_iter().find_map(|path| Self::read(context, &path).transpose()).transpose()
    }

    fn read(context: &CloudContext, path: &Given) -> Result<Option<Self>, ConfigError> {
        let bytes = match path.read(context) {
            Ok(bytes) => bytes,
            Err(Failure::Absent(_)) => return Ok(None),
            Err(failure) => return Err(ConfigError(failure.to_string())),
        };
        let top: Option<Mapping> =
            typed_text(&bytes).and_then(yaml::parse).map_err(|why| ConfigError(format!("{}: {why}", path.text)))?;
        Ok(Some(Self { path: path.clone(), clouds: top.unwrap_or_default().clouds }))
    }

    fn values(&self, cloud: &str) -> BTreeMap<String, Given> {
        let given = |(key, text): (&String, &String)| {
            let origin = format!("{key} in {}", self.path.text);
            (key.clone(), Given { text: text.clone(), origin, under_root: self.path.under_root })
        };
        self.clouds.get(cloud).into_iter().flatten().flat_map(|entry| &entry.values).map(given).collect()
    }
}

/// What is used of a mapping at any level. Values are read as text, so that a password such as `0123` survives.
#[derive(Default)]
struct Mapping {
    clouds: BTreeMap<String, Option<Mapping>>,
    values: BTreeMap<String, String>,
}

impl<'de> Deserialize<'de> for Mapping {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Mapping {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let key = key.to_ascii_lowercase().replace('-', "_");
            match key.as_str() {
                "clouds" | "public_clouds" => self.clouds = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "auth" => self.values.extend(map.next_value::<Option<Self>>()?.unwrap_or_default().values),
                name if is_option(name) => {
                    let text = map.next_value::<Option<String>>()?.filter(|text| !text.is_empty());
                    self.values.extend(text.map(|text| (key, text)));
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

fn is_option(name: &str) -> bool {
    ["profile", "cloud", "verify"].contains(&name) || Key::iter().flat_map(Key::client_names).any(|known| known == name)
}
