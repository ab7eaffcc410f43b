//! The controller's `/readyz` and `/metrics`.

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use strum::VariantArray;

use super::{CERTIFICATES, CLOUD, Controller, LEASE, NODES};
use crate::daemon::http::Pages;
use crate::daemon::metrics::{Labelled, flag, new_page, render};
use crate::node::{Action, Answers, Cluster};

#[derive(Clone, Default)]
pub struct Counters {
    writes: Labelled<2, Counter>,
    actions: Labelled<1, Counter>,
    listings: Labelled<1, Counter>,
    failed_events: Counter,
    approvals: Counter,
}

impl Counters {
    pub fn write(&self, kind: &'static str, result: &'static str) {
        self.writes.get_or_create(&[("kind", kind), ("result", result)]).inc();
    }

    pub fn event(&self, is_created: bool) {
        self.write("event", if is_created { "ok" } else { "error" });
        self.failed_events.inc_by(u64::from(!is_created));
    }

    pub fn action(&self, action: Action) {
        self.actions.get_or_create(&[("action", action.into())]).inc();
    }

    pub fn approval(&self) {
        self.write("approval", "ok");
        self.approvals.inc();
    }

    pub fn listing(&self, succeeded: bool) {
        self.listings.get_or_create(&[("result", if succeeded { "ok" } else { "failed" })]).inc();
    }
}

/// How often each variant occurs, zero included.
fn tally<T: VariantArray + Copy + Into<&'static str>>(
    label: &'static str,
    items: impl Iterator<Item = T>,
) -> Labelled<1, Gauge> {
    let gauges = Labelled::<1, Gauge>::default();
    T::VARIANTS.iter().for_each(|variant| _ = gauges.get_or_create(&[(label, (*variant).into())]));
    items.for_each(|item| _ = gauges.get_or_create(&[(label, item.into())]).inc());
    gauges
}

impl Pages for Controller {
    fn readiness(&self) -> Result<String, String> {
        match self.log.first(&[NODES, LEASE, CLOUD, CERTIFICATES]) {
            Some(problem) => Err(problem),
            None if !self.has_listed_nodes.get() => Err("listing the Nodes".into()),
            None => Ok(String::new()),
        }
    }

    fn metrics_page(&self) -> String {
        let Counters { writes, actions, listings, failed_events, approvals } = self.counters.clone();
        // A series that starts at zero lets a query see its first increase.
        Action::VARIANTS.iter().for_each(|action| _ = actions.get_or_create(&[("action", action.into())]));
        let mut page = new_page("nodemeta_controller", self.readiness().is_ok());
        page.register("leader", "Whether this replica leads", flag(self.leader().is_some()));
        let api_requests = ConstCounter::new(self.context.net.api_requests());
        page.register("api_requests", "Requests to the cloud's API", api_requests);
        page.register("listings", "Listings of the instances, by result", listings);
        page.register("writes", "Requests that write to the cluster, by kind and result", writes);
        page.register("actions", "Lifecycle actions taken", actions);
        let dropped = ConstCounter::new(self.events.dropped() + failed_events.get());
        page.register("events_dropped", "Events that were refused, or found their queue full", dropped);
        page.register("serving_certs_approved", "Requests for a serving certificate that were approved", approvals);
        if let Some(leader) = self.leader() {
            let (approver, now) = (leader.approver.borrow(), crate::daemon::now());
            let pending = approver.pending(&leader.cluster.borrow(), &self.inventory.answers(), now);
            let help = "Pending requests for a serving certificate, of the last 20 minutes";
            page.register("serving_certs_pending", help, ConstGauge::new(pending as i64));
            register_cluster(&mut page, &leader.cluster.borrow(), &self.inventory.answers());
        }
        render(&page)
    }
}

fn register_cluster(page: &mut Registry, cluster: &Cluster, answers: &Answers) {
    if let Some((_, ended)) = answers.latest_listing() {
        let age = ConstGauge::new(ended.elapsed().as_secs_f64());
        page.register("listing_age_seconds", "Time since the last good listing", age);
    }
    let lookups = cluster.names().filter_map(|name| cluster.lookup(name, answers));
    let states = lookups.filter(|lookup| !lookup.is_pending()).map(|lookup| lookup.state());
    page.register("nodes", "Nodes, by the state of their instance", tally("state", states));
    let reported = || cluster.names().map(|name| cluster.reported(name));
    let kinds = reported().flat_map(|(kinds, _)| kinds.iter().copied());
    page.register("findings", "Nodes with each kind of finding", tally("kind", kinds));
    let reasons = reported().filter_map(|(_, reason)| reason);
    page.register("withheld", "Nodes on which an action is withheld", tally("reason", reasons));
    page.register("cloud_controller", "Whether a cloud controller runs too", flag(cluster.cloud_controller_runs));
}
