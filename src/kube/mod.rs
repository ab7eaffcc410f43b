//! Keeps this machine's Node object true.
//!
//! `follow` watches the Node, `plan` decides what should change, and `syncer`
//! decides when to write it. Only `api` talks to the server.

pub mod api;
mod backoff;
mod credentials;
mod follow;
mod goal;
mod node;
mod plan;
mod report;
mod syncer;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;

use tokio::sync::watch;

use crate::model::NodeAddress;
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
    pub dry_run: bool,
    /// Agents that share this folder take turns: a second waits, and takes over.
    pub lock_dir: PathBuf,
}

/// What the Node should say.
#[derive(Clone, Debug)]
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
    /// Keys whose value came from a snapshot: it may fill a gap, but replaces nothing.
    pub fill_only: BTreeSet<String>,
    /// Keys that are still wanted, but whose value is unknown now.
    pub undecided: BTreeSet<String>,
    /// Keys that are left to someone else.
    pub skipped: BTreeSet<String>,
    pub annotations: BTreeMap<String, String>,
    pub addresses: Vec<NodeAddress>,
    /// The live sources are down and nothing is remembered of them, so `addresses` may be short or old.
    pub addresses_may_be_stale: bool,
    /// Those of this machine's interfaces that may be published.
    pub held_ips: Vec<IpAddr>,
    /// The zone is unknown, and a failing source could still give it.
    pub zone_pending: bool,
}

/// Leaves out the parser, because function pointers do not compare reliably.
impl PartialEq for Desired {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            instance_id,
            provider_id,
            parse_provider_id: _,
            machine_uuid,
            labels,
            fill_only,
            undecided,
            skipped,
            annotations,
            addresses,
            addresses_may_be_stale,
            held_ips,
            zone_pending,
        } = self;
        *instance_id == other.instance_id
            && *provider_id == other.provider_id
            && *machine_uuid == other.machine_uuid
            && *labels == other.labels
            && *fill_only == other.fill_only
            && *undecided == other.undecided
            && *skipped == other.skipped
            && *annotations == other.annotations
            && *addresses == other.addresses
            && *addresses_may_be_stale == other.addresses_may_be_stale
            && *held_ips == other.held_ips
            && *zone_pending == other.zone_pending
    }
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
}

/// Keeps the Node as `desired` says, until the future is dropped.
pub async fn sync(options: Options, desired: watch::Receiver<Option<Desired>>, status: watch::Sender<Status>) {
    let api = api::Api::new(options.clone());
    let view = follow::View::default();
    let syncer = syncer::Syncer::new(&options, &api, &view, status);
    tokio::join!(follow::follow(&api, &view), syncer.run(desired));
}

/// Reads the Node once.
pub async fn read_node(options: &Options) -> Result<Node, String> {
    let api = api::Api::new(options.clone());
    let listing = api.list().await.map_err(|error| error.to_string())?;
    let name = listing.cursor.name;
    listing.node.ok_or_else(|| format!("there is no Node named {name:?}"))
}
