//! `/metrics`, in Prometheus' text format.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use tokio::time::Instant;

use crate::daemon::metrics::{Labelled, flag, new_page, render};
use crate::discover::Discovery;
use crate::kube;
use crate::model::{Identity, Report};

#[derive(Default)]
pub(super) struct Metrics {
    refreshes: Labelled<1, Counter>,
    source_results: Labelled<2, Counter>,
    source_up: Labelled<1, Gauge>,
    source_seconds: Labelled<1, Gauge<f64, AtomicU64>>,
    last_live_answer: Option<Instant>,
    /// Those sent before the settings were last reloaded.
    pub earlier_api_requests: u64,
}

impl Metrics {
    pub fn count(&mut self, discovery: &Discovery) {
        self.refreshes.get_or_create(&[("result", if discovery.result.is_ok() { "ok" } else { "failed" })]).inc();
        self.source_up.clear();
        self.source_seconds.clear();
        for report in &discovery.reports {
            let source = ("source", report.source.name());
            let failed = report.error().is_some();
            let ok = !failed && report.answer().is_some();
            for (result, happened) in [("ok", ok), ("absent", !ok && !failed), ("failed", failed)] {
                self.source_results.get_or_create(&[source, ("result", result)]).inc_by(happened.into());
            }
            if ok || failed {
                self.source_up.get_or_create(&[source]).set(ok.into());
                self.source_seconds.get_or_create(&[source]).set(report.elapsed.as_secs_f64());
            }
        }
        let is_live_answer = |report: &Report| report.source.is_live() && discovery.accepted.contains(&report.source);
        if discovery.reports.iter().any(is_live_answer) {
            self.last_live_answer = Some(Instant::now());
        }
    }

    pub fn render(
        &self,
        ready: bool,
        identity: Option<&Identity>,
        api_requests: u64,
        node: Option<&kube::Status>,
    ) -> String {
        // A series that starts at zero lets a query see its first increase.
        for result in ["ok", "failed"] {
            self.refreshes.get_or_create(&[("result", result)]).inc_by(0);
        }
        let mut page = new_page("nodemeta", ready);
        let warnings = identity.map_or(0, |identity| identity.warnings.len() as u64);
        page.register("warnings", "Warnings in the identity", ConstGauge::new(warnings));
        page.register("refreshes", "Discoveries, by result", self.refreshes.clone());
        page.register("source_results", "Each source's results", self.source_results.clone());
        page.register(
            "source_up",
            "Whether the source answered in full in the latest discovery",
            self.source_up.clone(),
        );
        page.register("source_duration_seconds", "Its time in the latest discovery", self.source_seconds.clone());
        if let Some(age) = self.last_live_answer.map(|time| ConstGauge::new(time.elapsed().as_secs_f64())) {
            page.register("live_answer_age_seconds", "Time since the metadata service or the API last answered", age);
        }
        let api_requests = ConstCounter::new(self.earlier_api_requests + api_requests);
        page.register("api_requests", "Requests to the cloud's API", api_requests);

        if let Some(node) = node {
            let writes = Labelled::<2, Counter>::default();
            for (&(kind, result), count) in &node.writes {
                writes.get_or_create(&[("kind", kind), ("result", result)]).inc_by(*count);
            }
            page.register("node_in_sync", "Whether nothing remains to be written", flag(node.in_sync));
            page.register("node_writes", "Requests that write to the cluster, by kind and result", writes);
            let open = ConstGauge::new(node.open_differences);
            page.register("node_open_differences", "Differences that are left alone now", open);
            page.register("node_changes", "Changes made to the Node", ConstCounter::new(node.changes));
            page.register("node_differences", "Differences reported, not changed", ConstCounter::new(node.differences));
        }
        render(&page)
    }
}
