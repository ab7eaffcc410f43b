//! `/metrics`, in Prometheus' text format. Label values are our own words, so none needs escaping.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use tokio::time::Instant;

use crate::discover::Discovery;
use crate::kube;
use crate::model::{Identity, Report, SourceName};

const RESULTS: [&str; 3] = ["ok", "absent", "failed"];

#[derive(Default)]
pub(super) struct Metrics {
    good_refreshes: u64,
    failed_refreshes: u64,
    sources: BTreeMap<SourceName, SourceFigures>,
    last_live_answer: Option<Instant>,
    /// Those sent before the settings were last reloaded.
    pub earlier_api_requests: u64,
}

#[derive(Default)]
struct SourceFigures {
    /// In the order of [`RESULTS`].
    results: [u64; 3],
    /// Whether it answered, and in how many seconds. `None` if the latest discovery found it absent or did not need it.
    latest: Option<(bool, f64)>,
}

impl Metrics {
    pub fn count(&mut self, discovery: &Discovery) {
        *if discovery.result.is_ok() { &mut self.good_refreshes } else { &mut self.failed_refreshes } += 1;
        self.sources.values_mut().for_each(|figures| figures.latest = None);
        for report in &discovery.reports {
            let figures = self.sources.entry(report.source).or_default();
            let (result, up) = match (report.error(), report.answer()) {
                (None, Some(_)) => (0, Some(true)),
                (None, None) => (1, None),
                (Some(_), _) => (2, Some(false)),
            };
            figures.results[result] += 1;
            figures.latest = up.map(|up| (up, report.elapsed.as_secs_f64()));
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
        let mut page = Page::default();
        let version = concat!("{version=\"", env!("CARGO_PKG_VERSION"), "\"}");
        page.family("build_info", "The version that runs.").sample(version, 1);
        page.family("ready", "Whether /readyz succeeds.").sample("", u8::from(ready));
        page.family("warnings", "Warnings in the identity.").sample("", identity.map_or(0, |it| it.warnings.len()));
        page.family("refreshes_total", "Discoveries, by result.");
        page.sample("{result=\"ok\"}", self.good_refreshes).sample("{result=\"failed\"}", self.failed_refreshes);

        page.family("source_results_total", "How each source turned out in each discovery.");
        for (source, figures) in &self.sources {
            for (result, count) in RESULTS.iter().zip(figures.results) {
                page.sample(&format!("{{source=\"{source}\",result=\"{result}\"}}"), count);
            }
        }
        let latest = || {
            self.sources.iter().filter_map(|(name, figures)| Some((format!("{{source=\"{name}\"}}"), figures.latest?)))
        };
        page.family("source_up", "Whether the source answered in full in the latest discovery.");
        for (source, (up, _)) in latest() {
            page.sample(&source, u8::from(up));
        }
        page.family("source_duration_seconds", "How long the source took in the latest discovery, with retries.");
        for (source, (_, seconds)) in latest() {
            page.sample(&source, seconds);
        }
        page.family("live_answer_age_seconds", "Time since the metadata service or the API last answered.");
        if let Some(time) = self.last_live_answer {
            page.sample("", time.elapsed().as_secs_f64());
        }
        page.family("api_requests_total", "Requests to the cloud's API.");
        page.sample("", self.earlier_api_requests + api_requests);

        if let Some(node) = node {
            page.family("node_in_sync", "Whether nothing remains to be written.").sample("", u8::from(node.in_sync));
            page.family("node_writes_total", "Requests that write to the cluster, by kind and result.");
            for ((kind, result), count) in &node.writes {
                page.sample(&format!("{{kind=\"{kind}\",result=\"{result}\"}}"), count);
            }
            page.family("node_changes_total", "Changes made to the Node.").sample("", node.changes);
            page.family("node_differences_total", "Differences reported and left alone.").sample("", node.differences);
        }
        page.text
    }
}

#[derive(Default)]
struct Page {
    text: String,
    name: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, help: &str) -> &mut Self {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(self.text, "# HELP nodemeta_{name} {help}\n# TYPE nodemeta_{name} {kind}").ok();
        self.name = name;
        self
    }

    fn sample(&mut self, labels: &str, value: impl Display) -> &mut Self {
        writeln!(self.text, "nodemeta_{}{labels} {value}", self.name).ok();
        self
    }
}
