//! All that is particular to a cloud. Each has a folder and a line in [`ALL`]; `common` holds the parts they share.

mod api;
pub mod cloudstack;
pub mod common;
mod configs;
pub mod detect;
pub mod openstack;
pub mod ovirt;
pub mod proxmox;
pub mod qingcloud;
pub mod vsphere;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::config::{CloudConfig, ConfigError, Settings};
use crate::context::Context;
use crate::host::drive::Drive;
use crate::host::{Host, Root, read_given};
use crate::model::{Answer, Conventions, Facts, Failure, Scope, SourceName};
use crate::net::Net;
use crate::net::Requests;
pub use api::{Api, Page, Wanted};
use common::dmi::Dmi;
pub use configs::CloudConfigs;

pub static ALL: [&Cloud; 6] =
    [&openstack::CLOUD, &cloudstack::CLOUD, &qingcloud::CLOUD, &ovirt::CLOUD, &proxmox::CLOUD, &vsphere::CLOUD];

/// The limit for a cloud config and each file that it names.
pub const CONFIG_LIMIT: u64 = 1 << 20;

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|cloud| cloud.name).collect()
}

pub fn named(name: &str) -> Option<&'static Cloud> {
    ALL.into_iter().find(|cloud| cloud.name == name)
}

pub struct Cloud {
    pub name: &'static str,
    pub marks: Marks,
    pub config: ConfigFile,
    /// An instance id in its canonical spelling, if the text has this cloud's shape.
    pub parse_id: fn(&str) -> Option<String>,
    /// What an id looks like, for messages.
    pub id_shape: &'static str,
    /// The instance that a provider ID names, in any form that this cloud's tools write.
    pub parse_provider_id: fn(&str) -> Option<String>,
    /// Whether the text has the form of [`Facts::other_provider_id`], which is searched for as a name is.
    pub is_other_provider_id: fn(&str) -> bool,
    /// The sources that need no credentials. This only reads the config.
    pub configure: fn(&CloudContext) -> Result<Provider, ConfigError>,
    /// `None` without credentials. This sends nothing, and is called only when the API is needed.
    pub api: Connect,
    /// Where credentials are looked for, for messages.
    pub credentials: &'static str,
}

impl Cloud {
    /// Whether a cloud controller can ask the API for a VM's addresses.
    pub fn api_knows_addresses(&self) -> bool {
        self.name != proxmox::CLOUD.name
    }
}

pub type Connect = fn(&CloudContext) -> Result<Option<Box<dyn Api>>, ConfigError>;

pub type FirmwareMark = fn(&Dmi) -> Option<String>;

/// The traces that a cloud leaves on its machines.
pub struct Marks {
    /// All of them in a few words, for the message that no cloud was found.
    pub summary: &'static str,
    /// The firmware string that names this cloud, if one does.
    pub firmware: FirmwareMark,
    /// For a cloud whose firmware other clouds' guests have too. Then its only evidence is that firmware together
    /// with its config, and any evidence of another cloud beats that.
    pub shared_firmware: Option<FirmwareMark>,
    pub drive_files: &'static [&'static str],
    /// Whether this cloud, and no other, wrote the config drive.
    pub wrote_drive: fn(&Drive) -> bool,
    /// The same for a config drive's `meta_data.json`, as cloud-init copied it.
    pub wrote_drive_copy: fn(&Value) -> bool,
    /// cloud-init's datasource for this cloud alone, in lower case.
    pub datasource: Option<&'static str>,
    pub files: &'static [&'static str],
}

impl Marks {
    pub const NONE: Self = Self {
        summary: "",
        firmware: |_| None,
        shared_firmware: None,
        drive_files: &[],
        wrote_drive: |_| false,
        wrote_drive_copy: |_| false,
        datasource: None,
        files: &[],
    };
}

/// The config file of the cloud's Kubernetes provider. Keys are `section.key`, in lower case.
pub struct ConfigFile {
    /// Keys that only this cloud's file has.
    pub marks: &'static [&'static str],
    /// Keys that `configure` reads. A capture keeps these and no others, so none may be secret.
    pub public: &'static [&'static str],
    /// Default paths that only this cloud's file has.
    pub paths: &'static [&'static str],
    pub may_be_yaml: bool,
}

/// What a cloud is given to work with.
#[derive(Clone)]
pub struct CloudContext {
    pub host: Arc<Host>,
    pub net: Arc<Net>,
    pub settings: Arc<Settings>,
    pub config: CloudConfig,
    /// Whether the command is of no use without credentials, which are then sought in more places.
    pub needs_credentials: bool,
}

impl CloudContext {
    pub fn new(context: &Context, config: CloudConfig, needs_credentials: bool) -> Self {
        let Context { host, net, settings } = context.clone();
        Self { host, net, settings, config, needs_credentials }
    }

    /// Reads a file that the cloud config names. It lies under the root if the config does, unless it starts with `~/`.
    pub fn read_named(&self, path: &str) -> Result<Vec<u8>, Failure> {
        if let Some((below, home)) = path.strip_prefix("~/").and_then(|below| Some((below, std::env::home_dir()?))) {
            return read_given(&home.join(below.trim_start_matches('/')), CONFIG_LIMIT);
        }
        match self.settings.cloud_config {
            Some(_) => read_given(Path::new(path), CONFIG_LIMIT),
            None => self.host.root.read(path, CONFIG_LIMIT),
        }
    }

    /// The names in a folder that the cloud config names. It lies under the root if the config does.
    pub fn list_named(&self, path: &Path) -> Vec<String> {
        match self.settings.cloud_config {
            Some(_) => Root::new("/").list(Path::new(".").join(path)),
            None => self.host.root.list(path),
        }
    }
}

pub struct Provider {
    pub sources: Vec<Arc<dyn Source>>,
    /// A region or zone in the cloud config.
    pub overrides: Facts,
    pub conventions: Conventions,
    pub warnings: Vec<String>,
}

/// One try at a source.
#[derive(Debug, Default)]
pub struct Attempt {
    /// Counts discoveries, from 0. Attempts in one round may build on each other.
    pub round: u64,
    /// Whether this machine's addresses differ from the last round's.
    pub addresses_changed: bool,
    pub scope: Scope,
    pub requests: Requests,
    /// The id so far, and whether it is sure.
    pub instance: Option<(String, bool)>,
    /// Whether the API is to check that id against this machine, sure or not.
    pub id_is_provisional: bool,
}

/// Makes one attempt. Retries and deadlines belong to the caller.
#[async_trait]
pub trait Source: Send + Sync {
    fn name(&self) -> SourceName;

    async fn read(&self, attempt: &Attempt) -> Result<Answer, Failure>;

    /// What an attempt that was given up had learnt by then.
    fn so_far(&self, _attempt: &Attempt) -> Option<Answer> {
        None
    }

    /// What to report of an attempt that was given up with nothing learnt.
    fn silence(&self) -> Failure {
        Failure::silent()
    }
}
