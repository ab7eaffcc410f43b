//! How to reach this machine's Node, and how the agent's work on it stands.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use super::credentials::{Access, Credentials};
use super::{Client, MAX_OBJECT};
use crate::cloud::common::dmi::machine_uuid;
use crate::context::Context;
use crate::discover::Discoverer;
use crate::kubelet::{GivenLabels, NodeAccess};
use crate::model::{Identity, Report, SourceName};
use crate::node::{self, Desired, Node};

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
    /// This agent is a second one beside the unit, and only initialises the Node.
    pub unit_owns_labels: bool,
}

impl Options {
    pub fn new(context: &Context) -> Self {
        let Context { host, settings, .. } = context;
        let sync = &settings.sync;
        let found = NodeAccess::after_setup(context);
        let found = found.as_ref();
        Self {
            node_name: sync.node_name.clone().or_else(|| found?.hostname_override.clone()),
            host_name: found.and_then(|found| found.node_name.clone()).or_else(|| host.hostname()).unwrap_or_default(),
            kubeconfig: sync.kubeconfig.clone().or_else(|| Some(found?.kubeconfig.clone())),
            api_server: sync.api_server.clone(),
            root: host.root.path().to_owned(),
            initialize: sync.initialize,
            overwrite_labels: sync.overwrite_labels,
            dry_run: settings.dry_run,
            lock_dir: context.output_dir(),
            unit_owns_labels: false,
        }
    }

    pub fn access(&self) -> Access {
        Access {
            kubeconfigs: Vec::from_iter(self.kubeconfig.clone()),
            api_server: self.api_server.clone(),
            root: self.root.clone(),
        }
    }

    pub fn planning(&self) -> node::Options {
        node::Options { initialize: self.initialize, overwrite_labels: self.overwrite_labels, ..Default::default() }
    }

    pub fn name_of_node(&self, credentials: &Credentials) -> String {
        let name = self.node_name.clone().or_else(|| credentials.node_name());
        name.unwrap_or_else(|| self.host_name.trim().to_lowercase())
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
    /// The Node's first InternalIP of each family.
    pub internal_ips: Vec<IpAddr>,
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
    pub fn count_write(&mut self, kind: &'static str, result: &'static str) {
        *self.writes.entry((kind, result)).or_default() += 1;
    }
}

/// Reads the Node once.
pub async fn read_node(options: &Options) -> Result<Arc<Node>, String> {
    let name = options.name_of_node(&Credentials::load(&options.access()).map_err(|error| error.to_string())?);
    let node = Client::new(options.access(), MAX_OBJECT).read_node(&name, None).await;
    node.map_err(|error| error.to_string())?.ok_or_else(|| format!("there is no Node named {name:?}"))
}

impl Desired {
    /// For this machine. `None` without an instance id, since then no Node can be told from another's.
    pub fn new(discoverer: &Discoverer, reports: &[Report], identity: &Identity) -> Option<Self> {
        let (host, settings) = (&discoverer.context().host, &discoverer.context().settings);
        let outage = reports.iter().any(|report| report.source.is_live() && report.error().is_some());
        let is_current = |report: &Report| report.source.is_live() || report.source == SourceName::State;
        let interfaces = host.interfaces().unwrap_or_default();
        Some(Self {
            machine_uuid: machine_uuid(host).ok(),
            addresses_may_be_stale: outage
                && !reports.iter().any(|report| is_current(report) && report.answer().is_some()),
            held_ips: interfaces.usable_ips().filter(|ip| !settings.node.excludes(*ip)).collect(),
            given_to_kubelet: GivenLabels::load(discoverer.context(), identity).values,
            former_node_ips: discoverer
                .node_ips_so_far()
                .iter()
                .filter(|ip| !identity.node_ips.contains(ip))
                .copied()
                .collect(),
            zone_pending: identity.zone.is_none() && outage,
            ..Self::of(identity, discoverer.cloud().parse_provider_id, discoverer.conventions(), settings)?
        })
    }
}
