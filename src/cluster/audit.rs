//! One comparison of every Node with the cloud. It writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ListParams;
use serde::Serialize;

use super::compare::{Finding, State, compare, state};
use super::lookup::{Answer, Listing, look_up};
use super::{PAGE_SIZE, connect};
use crate::context::Context;
use crate::error::Error;
use crate::kube::{Client, Node};
use crate::model::Failure;
use crate::model::text::join;
use crate::output::progress::Counter;
use crate::output::style::{Style, Tone};
use crate::output::table::Table;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    schema_version: u32,
    nodes: Vec<Entry>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    instance_id: Option<String>,
    instance: State,
    /// Why the instance is unknown.
    error: Option<String>,
    findings: Vec<Finding>,
}

pub async fn run(mut context: Context) -> Result<Report, Error> {
    let (client, inventory) = connect(&mut context).await?;
    let settings = &context.settings;
    let nodes = list_nodes(&client, settings.cluster.node_selector.clone()).await?;
    let failed = |failure: &Failure| Error::Failed(format!("cannot ask {}: {failure}", inventory.cloud().name));
    let ids = Listing::ids(&inventory, nodes.iter());
    let read = Counter::new("instances read");
    let listing =
        Listing::fetch(&inventory, &ids, move || read.increment()).await.map_err(|failure| failed(&failure))?;

    let (mut lookups, checked) = (Vec::with_capacity(nodes.len()), Counter::new("Nodes checked"));
    for node in &nodes {
        checked.increment();
        let lookup = match listing.find(&inventory, node) {
            Some(lookup) => lookup,
            None => look_up(&inventory, node, settings.timeout).await,
        };
        if let Answer::Unknown(failure @ (Failure::Unreachable(_) | Failure::Retry { .. })) = &lookup.answer {
            return Err(failed(failure));
        }
        lookups.push(lookup);
    }
    let mut names = BTreeMap::<_, Vec<&str>>::new();
    for (node, lookup) in nodes.iter().zip(&lookups).filter(|(_, lookup)| lookup.id.is_some()) {
        names.entry(&lookup.id).or_default().push(&node.metadata.name);
    }
    let entries = nodes.iter().zip(&lookups).map(|(node, lookup)| {
        let name = node.metadata.name.clone();
        let duplicate = names.get(&lookup.id).and_then(|names| names.iter().copied().find(|other| *other != name));
        Entry {
            findings: compare(node, lookup, duplicate, &settings.node),
            instance_id: lookup.id.clone(),
            instance: state(&lookup.answer),
            error: if let Answer::Unknown(failure) = &lookup.answer { Some(failure.to_string()) } else { None },
            name,
        }
    });
    Ok(Report { schema_version: 1, nodes: entries.collect() })
}

async fn list_nodes(client: &Client, label_selector: Option<String>) -> Result<Vec<Node>, Error> {
    let (mut nodes, mut params) = (Vec::new(), ListParams { label_selector, ..ListParams::default() }.limit(PAGE_SIZE));
    let read = Counter::new("Nodes read");
    loop {
        let page = client.nodes().list(&params).await;
        let page = page.map_err(|error| Error::Failed(format!("cannot list the Nodes: {}", client.explain(error))))?;
        nodes.extend(page.items.into_iter().map(Node::from).inspect(|_| read.increment()));
        let next = page.metadata.continue_.filter(|token| !token.is_empty());
        if next.is_none() {
            return Ok(nodes);
        } else if next == params.continue_token {
            return Err(Error::Failed(
                "the list of Nodes does not end; check for a proxy that mangles its paging".into(),
            ));
        }
        params.continue_token = next;
    }
}

impl Report {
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
        match self.findings().count() {
            0 if unknown == 0 => Ok(()),
            0 => Err(Error::Failed(format!("{} could not be checked", count(unknown, "Node")))),
            findings => Err(Error::Findings(format!("there are differences: {}", count(findings, "finding")))),
        }
    }

    /// The findings by kind, then a count, then the remedies.
    pub fn table(&self, style: Style) -> String {
        let mut findings: Vec<_> = self.findings().collect();
        findings.sort_by_key(|(_, finding)| (finding.kind, &finding.key));
        let mut table = Table::with_header(&["FINDING", "NODE", "KEY", "ON THE NODE", "IN THE CLOUD"]);
        for (entry, finding) in &findings {
            let values = [&finding.key, &finding.node, &finding.cloud];
            let values = values.map(|value| value.as_deref().map_or((Tone::Faint, "-"), |text| (Tone::Plain, text)));
            table.row([(Tone::Warning, finding.kind.name()), (Tone::Plain, &entry.name)].into_iter().chain(values));
        }
        let mut states = BTreeMap::<&str, usize>::new();
        self.nodes.iter().for_each(|entry| *states.entry(entry.instance.into()).or_default() += 1);
        let states = join(states.iter().map(|(state, number)| format!(", {number} {state}")), "");
        let summary = format!("{} in {}{states}\n", count(findings.len(), "finding"), count(self.nodes.len(), "Node"));
        if findings.is_empty() {
            return summary;
        }
        let mut remedies = Table::default();
        for kind in BTreeSet::from_iter(findings.iter().map(|(_, finding)| finding.kind)) {
            remedies.row([(Tone::Warning, kind.name()), (Tone::Plain, kind.remedy())]);
        }
        format!("{}\n{summary}\n{}", table.render(style), remedies.render(style))
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
