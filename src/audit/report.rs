//! What `audit` prints, and how it exits.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::daemon;
use crate::error::Error;
use crate::model::text::{join, printable};
use crate::node::{Answers, Cluster, Finding, FindingKind, State};
use crate::output::style::{Style, Tone};
use crate::output::table::Table;

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    schema_version: u32,
    cloud: &'static str,
    region: Option<String>,
    time: String,
    /// Kinds of finding that the credentials show too little for.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    not_checked: BTreeSet<FindingKind>,
    nodes: Vec<Entry>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    instance_id: Option<String>,
    instance: State,
    cloud_status: Option<String>,
    ready: &'static str,
    #[serde(skip)]
    host: Option<String>,
    /// Why the instance is unknown.
    error: Option<String>,
    findings: Vec<Finding>,
}

impl Report {
    pub(super) fn new(cluster: &Cluster, answers: &Answers, cloud: &'static str, region: Option<String>) -> Self {
        let (now, mut not_checked) = (daemon::now(), BTreeSet::new());
        let entry = |name: &String| {
            let (lookup, review) = (cluster.lookup(name, answers)?, cluster.review(name, answers, now)?);
            not_checked.extend(review.host_is_unknown.then_some(FindingKind::ControlPlaneOnOneHost));
            let error = || lookup.fault.map_or("the cloud gave no answer".into(), |fault| fault.message.clone());
            Some(Entry {
                name: name.clone(),
                instance_id: lookup.id.map(str::to_owned),
                instance: lookup.state(),
                cloud_status: lookup.instance().map(|instance| instance.status.clone()),
                ready: cluster.node(name)?.ready.into(),
                host: lookup.instance().and_then(|instance| instance.host.clone()),
                error: (lookup.state() == State::Unknown).then(error),
                findings: review.findings,
            })
        };
        let nodes = cluster.names().filter_map(entry).collect();
        Self { schema_version: 1, cloud, region, time: format!("{:.0}", jiff::Timestamp::now()), not_checked, nodes }
    }

    fn findings(&self) -> impl Iterator<Item = (&Entry, &Finding)> {
        self.nodes.iter().flat_map(|entry| entry.findings.iter().map(move |finding| (entry, finding)))
    }

    /// Logs each Node that could not be checked, and gives the command's result.
    pub fn outcome(&self) -> Result<(), Error> {
        let mut unknown = 0;
        for (name, why) in self.nodes.iter().filter_map(|entry| Some((&entry.name, entry.error.as_ref()?))) {
            tracing::warn!("Node {name} was not checked: {why}");
            unknown += 1;
        }
        let is_all_foreign = !self.nodes.is_empty() && self.nodes.iter().all(|entry| entry.instance == State::Foreign);
        match self.findings().count() {
            0 if is_all_foreign => Err(Error::Failed(format!(
                "these credentials see the VM of no Node; check that they are for the cluster's project and region on {}",
                self.cloud
            ))),
            0 if unknown == 0 => Ok(()),
            0 => Err(Error::Failed(format!("{} could not be checked", count(unknown, "Node")))),
            findings => Err(Error::Findings(format!("there are differences: {}", count(findings, "finding")))),
        }
    }

    /// The cloud, the findings by kind, a count, and the remedies. `is_wide` adds a table of every Node.
    pub fn table(&self, style: Style, is_wide: bool) -> String {
        let region = self.region.as_ref().map(|region| format!(", region {}", printable(region))).unwrap_or_default();
        let mut parts = vec![format!("{}{region}, {}\n", self.cloud, self.time)];
        parts.extend(is_wide.then(|| self.node_table().render(style)));

        let mut findings: Vec<_> = self.findings().collect();
        findings.sort_by_key(|(_, finding)| (finding.kind, &finding.key));
        let mut table = Table::with_header(&["FINDING", "NODE", "KEY", "ON THE NODE", "IN THE CLOUD"]);
        for (entry, finding) in &findings {
            let values = [&finding.key, &finding.node, &finding.cloud].map(cell);
            table.row([(Tone::Warning, finding.kind.name()), (Tone::Plain, &entry.name)].into_iter().chain(values));
        }
        parts.extend((!findings.is_empty()).then(|| table.render(style)));
        parts.push(self.summary(findings.len()));
        parts.extend((!findings.is_empty()).then(|| self.remedies().render(style)));
        parts.join("\n")
    }

    /// Each remedy once. Where a kind of finding has several, each starts with its Nodes.
    fn remedies(&self) -> Table {
        let mut nodes = BTreeMap::<_, BTreeMap<&str, BTreeSet<&str>>>::new();
        for (entry, finding) in self.findings() {
            nodes.entry(finding.kind).or_default().entry(&finding.remedy).or_default().insert(&entry.name);
        }
        let mut table = Table::default();
        for (kind, remedies) in &nodes {
            for (remedy, names) in remedies {
                let first = names.first().unwrap_or(&"");
                let text = match (remedies.len(), names.len()) {
                    (1, _) => (*remedy).to_owned(),
                    (_, 1) => format!("{first}: {remedy}"),
                    (_, all) => format!("{first} and {}: {remedy}", count(all - 1, "other")),
                };
                table.row([(Tone::Warning, kind.name()), (Tone::Plain, &text)]);
            }
        }
        table
    }

    fn node_table(&self) -> Table {
        let mut table = Table::with_header(&["NODE", "READY", "INSTANCE", "STATUS", "ID", "HOST"]);
        for entry in &self.nodes {
            let known = [entry.name.as_str(), entry.ready, entry.instance.into()].map(|text| (Tone::Plain, text));
            table.row(known.into_iter().chain([&entry.cloud_status, &entry.instance_id, &entry.host].map(cell)));
        }
        table
    }

    fn summary(&self, findings: usize) -> String {
        let mut states = BTreeMap::<&str, usize>::new();
        self.nodes.iter().for_each(|entry| *states.entry(entry.instance.into()).or_default() += 1);
        let states = join(states.iter().map(|(state, number)| format!(", {number} {state}")), "");
        let unchecked = |kind: &FindingKind| {
            format!("{} was not checked: these credentials do not show every member's host\n", kind.name())
        };
        let unchecked = join(self.not_checked.iter().map(unchecked), "");
        format!("{} in {}{states}\n{unchecked}", count(findings, "finding"), count(self.nodes.len(), "Node"))
    }
}

fn cell(value: &Option<String>) -> (Tone, &str) {
    value.as_deref().map_or((Tone::Faint, "-"), |text| (Tone::Plain, text))
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
