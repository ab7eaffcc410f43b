//! The controller's `/readyz` and `/metrics`.

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use strum::VariantArray;

use super::Controller;
use crate::agent::http::Pages;
use crate::cluster::compare::state;
use crate::cluster::lifecycle::Action;

type Labelled<const N: usize, Metric> = Family<[(&'static str, &'static str); N], Metric>;

#[derive(Clone, Default)]
pub struct Counters {
    writes: Labelled<2, Counter>,
    actions: Labelled<1, Counter>,
    listings: Labelled<1, Counter>,
}

impl Counters {
    pub fn write(&self, kind: &'static str, result: &'static str) {
        self.writes.get_or_create(&[("kind", kind), ("result", result)]).inc();
    }

    pub fn action(&self, action: Action) {
        self.actions.get_or_create(&[("action", action.into())]).inc();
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
        match self.problems.borrow().values().next() {
            Some(problem) => Err(problem.clone()),
            None if !self.nodes.is_listed.get() => Err("listing the Nodes".into()),
            None => Ok(String::new()),
        }
    }

    fn metrics_page(&self) -> String {
        let flag = |is_set: bool| ConstGauge::new(i64::from(is_set));
        let Counters { writes, actions, listings } = self.counters.clone();
        // A series that starts at zero lets a query see its first increase.
        Action::VARIANTS.iter().for_each(|action| _ = actions.get_or_create(&[("action", action.into())]));
        let mut page = Registry::with_prefix("nodemeta_controller");
        page.register("build", "The version that runs", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        page.register("ready", "Whether /readyz succeeds", flag(self.readiness().is_ok()));
        page.register("leader", "Whether this replica leads", flag(self.is_leader.get()));
        page.register(
            "api_requests",
            "Requests to the cloud's API",
            ConstCounter::new(self.context.net.api_requests()),
        );
        page.register("listings", "Listings of the instances, by result", listings);
        page.register("writes", "Requests that write to the cluster, by kind and result", writes);
        page.register("actions", "Lifecycle actions taken", actions);
        if let Some(time) = self.last_listing.get() {
            page.register(
                "listing_age_seconds",
                "Time since the last good listing",
                ConstGauge::new(time.elapsed().as_secs_f64()),
            );
        }
        if self.is_leader.get() {
            let tracker = self.tracker.borrow();
            let nodes = || tracker.nodes.values();
            let states = nodes().filter_map(|node| Some(state(&node.lookup()?.answer)));
            page.register("nodes", "Nodes, by the state of their instance", tally("state", states));
            let kinds =
                nodes().flat_map(|node| node.findings.chunk_by(|a, b| a.kind == b.kind).map(|same| same[0].kind));
            page.register("findings", "Nodes with each kind of finding", tally("kind", kinds));
            page.register(
                "withheld",
                "Nodes on which an action is withheld",
                tally("reason", nodes().filter_map(|node| node.withheld)),
            );
            page.register(
                "cloud_controller",
                "Whether a cloud controller runs too",
                flag(self.cloud_controller_runs.get()),
            );
        }
        let mut text = String::new();
        prometheus_text::encode(&mut text, &page).ok();
        text
    }
}
