//! Keeps this machine's Node up to date.
//!
//! `watch` observes the Node, `plan` decides what should change, and `syncer` decides when to write it.

pub mod client;
mod connection;
pub mod credentials;
pub mod damper;
mod desired;
mod error;
pub mod events;
pub mod node;
pub mod plan;
mod report;
mod syncer;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;

use tokio::sync::watch::{Receiver, Sender};

use crate::model::NodeAddress;
pub use client::Client;
use credentials::{Access, Credentials};
pub use error::Error;
pub use node::Node;
pub use plan::{Plan, plan};

/// How to reach the Node, and how far to go in changing it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub node_name: Option<String>,
    /// Names the Node when neither `node_name` nor a kubelet's certificate does.
    pub host_name: String,
    /// Without one, the pod's service account is used.
    pub kubeconfig: Option<PathBuf>,
    pub api_server: Option<url::Url>,
    /// Prefix for the paths named in a kubeconfig that lies under it.
    pub root: PathBuf,
    pub initialize: bool,
    pub overwrite_labels: bool,
    pub writer: plan::Writer,
    pub dry_run: bool,
    /// Agents that share this folder take turns: a second waits, and takes over.
    pub lock_dir: PathBuf,
    /// This agent is a second one beside the unit, and only initialises the Node.
    pub unit_owns_labels: bool,
}

impl Options {
    fn access(&self) -> Access {
        Access {
            kubeconfigs: Vec::from_iter(self.kubeconfig.clone()),
            api_server: self.api_server.clone(),
            root: self.root.clone(),
        }
    }

    fn name_of_node(&self, credentials: &Credentials) -> String {
        let name = self.node_name.clone().or_else(|| credentials.node_name());
        name.unwrap_or_else(|| self.host_name.trim().to_lowercase())
    }
}

/// What the Node should say.
#[derive(Clone, Debug, PartialEq)]
#[allow(unpredictable_function_pointer_comparisons, reason = "a false difference only costs one more plan")]
pub struct Desired {
    pub instance_id: String,
    /// `None` when unknown or not published.
    pub provider_id: Option<String>,
    /// The instance that a provider ID names, or `None` if it is not this cloud's.
    pub parse_provider_id: fn(&str) -> Option<String>,
    /// DMI's product UUID, which the kubelet reports as `systemUUID`.
    pub machine_uuid: Option<String>,
    /// Already valid.
    pub labels: BTreeMap<String, String>,
    /// Keys whose value came from a snapshot or the saved state: it may fill a gap, but replaces nothing.
    pub fill_only: BTreeSet<String>,
    /// Keys that are still wanted, but whose value is unknown now.
    pub undecided: BTreeSet<String>,
    /// The values that our own flags may have put on the Node.
    pub given_to_kubelet: BTreeMap<String, Vec<String>>,
    /// What an earlier release made of the same name. It stays until `overwrite-labels`.
    pub former_values: BTreeMap<String, String>,
    /// Keys that are left to someone else.
    pub skipped: BTreeSet<String>,
    pub annotations: BTreeMap<String, String>,
    pub addresses: Vec<NodeAddress>,
    /// The live sources are down and nothing is remembered of them, so `addresses` may be short or old.
    pub addresses_may_be_stale: bool,
    /// Those of this machine's interfaces that may be published.
    pub held_ips: BTreeSet<IpAddr>,
    /// Addresses that stood in for the node IP, and have given way again.
    pub former_node_ips: Vec<IpAddr>,
    /// The zone is unknown, and a failing source could still give it.
    pub zone_pending: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// The Node has been read, and nothing remains to be written.
    pub in_sync: bool,
    /// What keeps the agent from its work. A pause, a dry run and waiting for the lock are none.
    pub problem: Option<String>,
    /// Labels that the kubelet must not be given, as it would overwrite the Node's value.
    /// `None` until the Node has been looked for.
    pub foreign_labels: Option<BTreeSet<String>>,
    /// Requests that write, by kind and result.
    pub writes: BTreeMap<(&'static str, &'static str), u64>,
    /// Changes made so far.
    pub changes: u64,
    /// Differences reported so far.
    pub differences: u64,
    /// Those that hold now.
    pub open_differences: u64,
}

impl Status {
    fn count_write(&mut self, kind: &'static str, result: &'static str) {
        *self.writes.entry((kind, result)).or_default() += 1;
    }
}

/// Keeps the Node as `desired` says, until the future is dropped.
pub async fn sync(options: Options, desired: Receiver<Option<Desired>>, status: Sender<Status>) {
    let (client, cache) = (Client::new(options.access(), client::MAX_OBJECT), watch::Cache::default());
    let count =
        |created| status.send_modify(|status| status.count_write("event", if created { "ok" } else { "error" }));
    let (events, send_events) = events::Events::new(&client, count);
    let syncer = syncer::Syncer::new(&options, &client, &cache, report::Reporter::new(events, status.clone()));
    tokio::join!(watch::run(&client, &options, &cache), syncer.run(desired), send_events);
}

/// Reads the Node once.
pub async fn read_node(options: &Options) -> Result<Node, String> {
    let name = options.name_of_node(&Credentials::load(&options.access()).map_err(|error| error.to_string())?);
    let listed = watch::list(&Client::new(options.access(), client::MAX_OBJECT), &name).await;
    listed.map_err(|error| error.to_string())?.0.ok_or_else(|| format!("there is no Node named {name:?}"))
}
