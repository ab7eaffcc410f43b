//! From the settings and a discovery to what the Node should say.

use std::collections::{BTreeMap, BTreeSet};

use super::{Desired, Options};
use crate::cloud::common::dmi::machine_uuid;
use crate::context::Context;
use crate::discover::Discoverer;
use crate::kubelet::NodeAccess;
use crate::model::{Identity, Report, SourceName};

impl Options {
    pub fn new(context: &Context) -> Self {
        let Context { host, settings, .. } = context;
        let sync = &settings.sync;
        let (kubeconfig, name) =
            NodeAccess::after_setup(context).map(|found| (found.kubeconfig, found.node_name)).unzip();
        Self {
            node_name: sync.node_name.clone(),
            host_name: name.flatten().or_else(|| host.hostname()).unwrap_or_default(),
            kubeconfig: sync.kubeconfig.clone().or(kubeconfig),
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
    /// `None` without an instance id, since then no Node can be told from another's.
    pub fn new(discoverer: &Discoverer, reports: &[Report], identity: &Identity) -> Option<Self> {
        let (host, settings) = (&discoverer.context().host, &discoverer.context().settings);
        let (instance_id, standing) = (identity.instance_id.clone()?, identity.label_certainty.clone());
        let mut skipped: BTreeSet<String> = settings.node.skip_labels.iter().cloned().collect();
        let mut labels = identity.labels.clone();
        if !settings.publish.labels {
            // Workloads may select on those that we wrote earlier, so they are handed over, not removed.
            skipped.extend(std::mem::take(&mut labels).into_keys().chain(standing.undecided.iter().cloned()));
        }
        // An id that is too uncertain for a provider ID must not steer a load balancer either.
        let id_annotation = discoverer.conventions().id_annotation.filter(|_| identity.provider_id.is_some());
        let outage = reports.iter().any(|report| report.source.is_live() && report.error().is_some());
        let is_current = |report: &Report| report.source.is_live() || report.source == SourceName::State;
        let interfaces = settings.sync.initialize.then(|| host.interfaces().ok()).flatten().unwrap_or_default();
        Some(Self {
            provider_id: identity.provider_id.clone().filter(|_| settings.publish.provider_id),
            parse_provider_id: discoverer.cloud().parse_provider_id,
            machine_uuid: machine_uuid(host).ok(),
            labels,
            fill_only: standing.fill_only,
            undecided: standing.undecided,
            skipped,
            annotations: BTreeMap::from_iter(id_annotation.map(|key| (key.to_owned(), instance_id.clone()))),
            addresses: if settings.publish.node_ip { identity.addresses.clone() } else { Vec::new() },
            addresses_may_be_stale: outage
                && !reports.iter().any(|report| is_current(report) && report.answer().is_some()),
            held_ips: interfaces.usable_ips().filter(|ip| !settings.node.excludes(*ip)).collect(),
            zone_pending: identity.zone.is_none() && outage,
            instance_id,
        })
    }
}
