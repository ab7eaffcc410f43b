//! From the settings and a discovery to what the Node should say.

use super::Options;
use crate::cloud::common::dmi::machine_uuid;
use crate::context::Context;
use crate::discover::Discoverer;
use crate::kubelet::{GivenLabels, NodeAccess};
use crate::model::{Identity, Report, SourceName};
use crate::node::Desired;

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
