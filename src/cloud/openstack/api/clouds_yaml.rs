//! Finding one cloud's entry in clouds.yaml, with secure.yaml over it and its profile under it.

use std::collections::{BTreeMap, BTreeSet};

use super::options::Given;
use super::yaml_mapping::{Mapping, Region};
use crate::cloud::CloudContext;
use crate::config::{ConfigError, typed_text, yaml};
use crate::model::Failure;
use crate::model::text::{excerpt, join};

/// By their names in the file.
type Values = BTreeMap<String, Given>;

#[derive(Clone, Default)]
pub struct Entry {
    pub path: String,
    values: Values,
    auth: Values,
    regions: Vec<(Given, Entry)>,
}

impl Entry {
    fn new(mapping: &Mapping, file: &Given) -> Self {
        let given = |key: &str, text: &String| Given {
            text: text.clone(),
            origin: format!("{key} in {}", file.text),
            under_root: file.under_root,
        };
        let values = |texts: &BTreeMap<String, String>| {
            texts.iter().map(|(key, text)| (key.clone(), given(key, text))).collect()
        };
        let region = |Region(region): &Region| {
            let overrides = region.overrides.as_ref().map(|overrides| Self::new(overrides, file));
            (given("regions", &region.name), overrides.unwrap_or_default())
        };
        Self {
            path: file.text.clone(),
            values: values(&mapping.values),
            auth: values(&mapping.auth),
            regions: mapping.regions.iter().filter(|Region(region)| !region.name.is_empty()).map(region).collect(),
        }
    }

    fn under(mut self, upper: Self) -> Self {
        self.values.extend(upper.values);
        self.auth.extend(upper.auth);
        if !upper.regions.is_empty() {
            self.regions = upper.regions;
        }
        self
    }

    /// The values for one region, with `auth` over the rest. The arguments are the region that cloud.conf
    /// names, and the one in a variable. If nothing chooses among several regions, there is a warning too.
    pub fn in_region(
        mut self,
        context: &CloudContext,
        above: Option<&Given>,
        below: Option<&Given>,
    ) -> (Values, Option<String>) {
        let mut listed = std::mem::take(&mut self.regions);
        let mut own = self.auth.remove("region_name").or(self.values.remove("region_name"));
        // The old way to write `regions`.
        if let Some(list) = own.take_if(|own| own.text.contains(',')) {
            let named =
                |name: &str| Given { text: name.trim().to_owned(), origin: list.origin.clone(), under_root: false };
            listed.extend(list.text.split(',').map(|name| (named(name), Self::default())));
        }
        let mut names = listed.iter().map(|(name, _)| name);
        let by_setting = names.clone().find(|name| Some(&name.text) == context.settings.region.as_ref());
        let chosen = by_setting.or(above).or(own.as_ref()).or(below);
        let Some(region) = chosen.or_else(|| names.next()).cloned() else { return (self.flatten(), None) };
        let warning = (chosen.is_none() && names.next().is_some())
            .then(|| format!("{}: the first, {}, is used; set region to choose", region.origin, excerpt(&region.text)));
        if let Some((_, overrides)) = listed.into_iter().find(|(name, _)| name.text == region.text) {
            self = self.under(overrides);
        }
        self.auth.insert("region_name".into(), region);
        (self.flatten(), warning)
    }

    fn flatten(self) -> Values {
        self.values.into_iter().chain(self.auth).collect()
    }
}

/// Unless it is asked for, the file is read only when nothing else says where Keystone is.
pub fn entry(
    context: &CloudContext,
    url_in_cloud_conf: bool,
    url_in_variables: bool,
) -> Result<Option<Entry>, ConfigError> {
    let use_clouds = context.config.boolean("global.use-clouds")?;
    let name = Given::of_cloud_conf(context, "cloud")?.or_else(|| Given::of_variable(context, "OS_CLOUD"));
    // To openstacksdk, the variables are a cloud of this name.
    let variables_name = context.host.variable("OS_CLOUD_NAME").unwrap_or_else(|| "envvars".into());
    let name = name.filter(|name| name.text != variables_name || !url_in_variables);
    let named_file = Given::of_cloud_conf(context, "clouds-file")?;
    let asked_for = use_clouds || (!url_in_cloud_conf && (name.is_some() || named_file.is_some()));
    if !asked_for && (url_in_cloud_conf || url_in_variables) {
        return Ok(None);
    }
    let mut folders = usual_folders(context, asked_for || context.needs_credentials);
    let named =
        |path: Given| File::read(context, &path)?.ok_or_else(|| path.error(&format!("{} does not exist", path.text)));
    let main = match named_file.or_else(|| Given::of_variable(context, "OS_CLIENT_CONFIG_FILE")) {
        Some(path) => Some(named(path)?),
        None => File::find(context, &folders, "clouds")?,
    };
    if let Some(File { path, .. }) = &main {
        let beside = path.text.rsplit_once('/').map_or(".", |(folder, _)| folder);
        folders.insert(0, Given { text: beside.to_owned(), ..path.clone() });
    }
    let secure = match Given::of_variable(context, "OS_CLIENT_SECURE_FILE") {
        Some(path) => Some(named(path)?),
        None => File::find(context, &folders, "secure")?,
    };
    let files: Vec<File> = main.into_iter().chain(secure).collect();
    let Some(first) = files.first() else {
        let places = join(folders.iter().map(|folder| &folder.text), ", ");
        let missing = format!("there is no clouds.yaml in {places}; name it with clouds-file or OS_CLIENT_CONFIG_FILE");
        return if asked_for { Err(ConfigError(missing)) } else { Ok(None) };
    };

    let names: BTreeSet<&String> = files.iter().flat_map(|file| file.clouds.keys()).collect();
    let listed = if names.is_empty() { "no entry under \"clouds:\"".into() } else { excerpt(&join(&names, ", ")) };
    let has = format!("{} has {listed}", first.path.text);
    let name = match (&name, Vec::from_iter(first.clouds.keys()).as_slice()) {
        (Some(name), _) if names.contains(&name.text) => &name.text,
        (Some(name), _) => return Err(name.error(&format!("no cloud is named {}; {has}", excerpt(&name.text)))),
        (None, [only]) => *only,
        (None, _) if !asked_for && !context.needs_credentials => return Ok(None),
        (None, _) => return Err(ConfigError(format!("{has}; name one with OS_CLOUD, or cloud in the cloud config"))),
    };

    let mut entry = files.iter().map(|file| file.entry(name)).fold(Entry::default(), Entry::under);
    if let Some(profile) = entry.values.get("profile").or(entry.values.get("cloud"))
        && let Some(public) = File::find(context, &folders, "clouds-public")?
    {
        entry = public.entry(&profile.text).under(entry);
    }
    Ok(Some(Entry { path: first.path.text.clone(), ..entry }))
}

/// A stray file in the working folder must not decide a node's region, so that folder is not always searched.
fn usual_folders(context: &CloudContext, with_working_folder: bool) -> Vec<Given> {
    let folder = |text: String, under_root| Given { text, origin: String::new(), under_root };
    let variable = |name| context.host.variable(name);
    let personal = [variable("XDG_CONFIG_HOME"), variable("HOME").map(|home| home + "/.config")];
    let shared = variable("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".into()) + ":/etc";
    let mut folders = Vec::from_iter(with_working_folder.then(|| folder(".".into(), false)));
    folders.extend(personal.iter().flatten().map(|config| folder(format!("{config}/openstack"), false)));
    folders.extend(shared.split(':').map(|config| folder(format!("{config}/openstack"), true)));
    folders
}

struct File {
    path: Given,
    clouds: BTreeMap<String, Option<Mapping>>,
}

impl File {
    fn find(context: &CloudContext, folders: &[Given], stem: &str) -> Result<Option<Self>, ConfigError> {
        let paths = folders.iter().flat_map(|folder| {
            ["yaml", "yml", "json"]
                .map(|ending| Given { text: format!("{}/{stem}.{ending}", folder.text), ..folder.clone() })
        });
        // A user's own clouds.yaml may need nothing of the secure.yaml that only root can read.
        let mut paths = paths.filter(|path| stem == "clouds" || !path.is_forbidden(context));
        paths.find_map(|path| Self::read(context, &path).transpose()).transpose()
    }

    fn read(context: &CloudContext, path: &Given) -> Result<Option<Self>, ConfigError> {
        let bytes = match path.read(context) {
            Ok(bytes) => bytes,
            Err(Failure::Absent(_)) => return Ok(None),
            Err(failure) => return Err(ConfigError(failure.to_string())),
        };
        let top: Mapping =
            typed_text(&bytes).and_then(yaml::parse).map_err(|why| ConfigError(format!("{}: {why}", path.text)))?;
        Ok(Some(Self { path: path.clone(), clouds: top.clouds }))
    }

    fn entry(&self, cloud: &str) -> Entry {
        self.clouds
            .get(cloud)
            .into_iter()
            .flatten()
            .next()
            .map(|entry| Entry::new(entry, &self.path))
            .unwrap_or_default()
    }
}
