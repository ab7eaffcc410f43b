//! One comparison of every Node with the cloud. It writes nothing.

mod report;

use std::cell::RefCell;
use std::time::Instant;

use kube::api::ListParams;
pub use report::Report;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::context::Context;
use crate::controller::connect;
use crate::daemon;
use crate::error::Error;
use crate::inventory::{Inventory, Listener, ListingEnd, News};
use crate::kube::Client;
use crate::net::ApiError;
use crate::node::{Cluster, State};
use crate::output::progress::Counter;

/// A Node's provider ID, its `systemUUID` in each byte order, and one more try after a failure.
const ROUNDS_OF_LOOKUPS: usize = 4;

struct Survey<'a> {
    cluster: &'a Cluster,
    inventory: &'a Inventory,
    /// Why the latest listing failed.
    listing_error: RefCell<Option<ApiError>>,
    has_news: Notify,
    instances_read: Counter,
}

pub async fn run(mut context: Context) -> Result<Report, Error> {
    let (client, inventory, rules) = connect(&mut context).await?;
    let mut cluster = Cluster::new(rules);
    let selector = &context.settings.cluster.node_selector;
    let read = read_nodes(&client, selector, &mut cluster).await;
    read.map_err(|error| Error::Failed(format!("cannot list the Nodes: {error}")))?;

    let (listing_error, has_news, instances_read) = (RefCell::default(), Notify::new(), Counter::new("instances read"));
    let survey = Survey { cluster: &cluster, inventory: &inventory, listing_error, has_news, instances_read };
    let asked = tokio::select! {
        never = inventory.run(&survey) => match never {},
        asked = survey.ask_the_cloud() => asked,
    };
    drop(survey);
    let connection = inventory.connection();
    asked.map_err(|error| Error::Failed(format!("cannot ask {}: {error}", connection.cloud().name)))?;
    if cluster.names().next().is_none() {
        let cause = selector.as_ref().map_or("the cluster has no Nodes".into(), |it| format!("no Node matches {it:?}"));
        tracing::warn!("nothing was compared: {cause}");
    }
    Ok(Report::new(&cluster, &inventory.answers(), connection.cloud().name, connection.region()))
}

async fn read_nodes(
    client: &Client,
    selector: &Option<String>,
    cluster: &mut Cluster,
) -> Result<(), crate::kube::Error> {
    let (params, read) =
        (ListParams { label_selector: selector.clone(), ..Default::default() }, Counter::new("Nodes read"));
    cluster.observe_all(client.list_nodes(params, || read.increment()).await?.into_iter(), Instant::now());
    if selector.is_some() && cluster.has_control_plane() {
        cluster.observe_control_plane(client.control_plane_nodes().await?, Instant::now());
    }
    Ok(())
}

impl Survey<'_> {
    /// One VM's failure costs only its Node. It is an error if the cloud answers nothing at all.
    async fn ask_the_cloud(&self) -> Result<(), ApiError> {
        let (inventory, listing_error) = (self.inventory, || self.listing_error.borrow().clone());
        self.wait_until(|| inventory.answers().has_tried_listing()).await;
        let retries = self.wait_until(|| listing_error().is_none_or(|error| !error.is_transient()));
        timeout(inventory.connection().settings().timeout, retries).await.ok();
        if let Some(error) = listing_error().filter(ApiError::affects_endpoint) {
            return Err(error);
        }
        for _ in 0..ROUNDS_OF_LOOKUPS {
            for name in self.cluster.names() {
                let questions = self.cluster.open_questions(name, &inventory.answers(), daemon::now());
                inventory.ask(questions, false);
            }
            self.wait_until(|| inventory.is_settled()).await;
        }
        let Some(error) = listing_error() else { return Ok(()) };
        let answers = inventory.answers();
        let is_answered =
            |name| self.cluster.lookup(name, &answers).is_some_and(|it| it.has_ids() && it.state() != State::Unknown);
        if !self.cluster.names().any(|name| is_answered(name)) {
            return Err(error);
        }
        tracing::warn!("cannot list the instances, so each was asked for by id: {error}");
        Ok(())
    }

    async fn wait_until(&self, is_done: impl Fn() -> bool) {
        while !is_done() {
            self.has_news.notified().await;
        }
    }
}

impl Listener for Survey<'_> {
    fn wants(&self, id: &str) -> bool {
        self.instances_read.increment();
        self.cluster.wants(id)
    }

    fn hear(&self, news: News) {
        match news.listing {
            Some(ListingEnd::Failed(error)) => _ = self.listing_error.replace(Some(error)),
            Some(ListingEnd::Complete(skipped)) => {
                skipped.iter().for_each(|why| tracing::warn!("the listing leaves out some VMs: {why}"));
                self.listing_error.take();
            }
            None => {}
        }
        self.has_news.notify_one();
    }
}
