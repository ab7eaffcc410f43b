//! What the agent knows now. Each change goes on from here to the Node, the log and systemd.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use tokio::sync::watch;

use super::change_log::ChangeLog;
use super::files::{Content, Outcome};
use super::metrics::Metrics;
use super::{kubelet, systemd};
use crate::context::Context;
use crate::discover::{Discoverer, Discovery, State};
use crate::error::Error;
use crate::kube;
use crate::model::text::join;
use crate::model::{Identity, Warning};
use crate::node::Desired;

pub(super) struct Status {
    context: Context,
    /// The last good one. A failed discovery takes nothing away.
    identity: Option<Identity>,
    state: Option<State>,
    has_run_before: bool,
    files_written: bool,
    node: kube::Status,
    internal_ips_of_node: Option<Vec<IpAddr>>,
    errors: Errors,
    log: ChangeLog,
    status_line: String,
    pub metrics: Metrics,
    pub listen: watch::Sender<Option<SocketAddr>>,
    pub node_options: watch::Sender<Option<kube::Options>>,
    pub desired: watch::Sender<Option<Desired>>,
}

/// How the latest try of each step failed.
#[derive(Default)]
struct Errors {
    settings: Option<String>,
    discovery: Option<String>,
    files: Option<String>,
    /// The state serves only a later boot, so this does not make the agent unready.
    state: Option<String>,
}

impl Status {
    pub fn new(context: Context) -> Self {
        Self {
            identity: None,
            node: kube::Status::default(),
            internal_ips_of_node: None,
            state: None,
            has_run_before: State::exists(&context),
            files_written: false,
            errors: Errors::default(),
            log: ChangeLog::default(),
            status_line: String::new(),
            metrics: Metrics::default(),
            listen: watch::Sender::new(context.settings.listen),
            node_options: watch::Sender::new(None),
            desired: watch::Sender::new(None),
            context,
        }
    }

    pub fn context(&self) -> Context {
        self.context.clone()
    }

    pub fn set_context(&mut self, context: Context) {
        if !Arc::ptr_eq(&context.net, &self.context.net) {
            self.metrics.earlier_api_requests += self.context.net.api_requests();
        }
        if context.settings != self.context.settings {
            tracing::info!("the settings have changed");
        }
        self.context = context;
        send_if_new(&self.listen, self.context.settings.listen);
    }

    /// How reading the settings and detecting the cloud went.
    pub fn record_settings(&mut self, outcome: Result<(), Error>) {
        let consequence = if self.identity.is_some() { "the earlier settings stay in force: " } else { "" };
        self.errors.settings = error_text(outcome).map(|why| format!("{consequence}{why}"));
        self.report();
    }

    /// Returns whether the identity is a new one.
    pub fn record_discovery(&mut self, discoverer: &Discoverer, discovery: &Discovery) -> bool {
        self.log.sources(&discovery.reports);
        self.errors.discovery = discovery.result.as_ref().err().map(Error::on_one_line);
        let mut is_new = false;
        if let Ok(identity) = &discovery.result {
            self.log.identity(self.identity.as_ref(), identity);
            is_new = self.identity.replace(identity.clone()).as_ref() != Some(identity);
            self.state = discoverer.state().cloned();
        }
        self.report();
        is_new
    }

    /// Tells the syncer what the Node should say.
    pub fn sync_node(&self, discoverer: &Discoverer, discovery: &Discovery) {
        let settings = &self.context.settings;
        if let Ok(identity) = &discovery.result {
            send_if_new(&self.desired, Desired::new(discoverer, &discovery.reports, identity));
            // Only now, so that a reloaded overwrite-labels never acts on the labels from before.
            send_if_new(&self.node_options, settings.sync.enabled.then(|| kubelet::node_options(&self.context)));
        } else if !settings.sync.enabled || settings.dry_run {
            send_if_new(&self.node_options, None);
        }
    }

    /// Returns whether the files must be written again.
    pub fn record_node(&mut self, node: kube::Status) -> bool {
        let foreign_labels_changed = node.foreign_labels != self.node.foreign_labels;
        self.node = node;
        self.report();
        foreign_labels_changed
    }

    /// A Node that has no InternalIP yet is to get our node IP. Returns those that must stay.
    pub fn record_internal_ips_of_node(&mut self, found: Vec<IpAddr>) -> Vec<IpAddr> {
        let ours = self.identity.iter().flat_map(|identity| identity.node_ips.clone());
        self.internal_ips_of_node.insert(if found.is_empty() { ours.collect() } else { found }).clone()
    }

    pub fn file_content(&self) -> Option<Content> {
        let has_joined = |options: &kube::Options| options.kubeconfig.as_ref().is_some_and(|path| path.exists());
        Some(Content {
            expects_node: self.has_run_before && self.node_options.borrow().as_ref().is_some_and(has_joined),
            context: self.context.clone(),
            identity: self.identity.clone()?,
            state: self.state.clone(),
            internal_ips_of_node: self.internal_ips_of_node.clone(),
            foreign_labels: self.node().and_then(|node| node.foreign_labels.clone()),
        })
    }

    pub fn record_files(&mut self, outcome: Outcome) {
        (self.errors.files, self.errors.state) = (error_text(outcome.files), error_text(outcome.state));
        self.files_written = true;
        self.report();
    }

    pub fn syncs_node(&self) -> bool {
        self.desired.borrow().is_some() && self.node().is_some()
    }

    pub fn has_node_problem(&self) -> bool {
        self.node().is_some_and(|node| node.problem.is_some())
    }

    pub fn cannot_write(&self) -> bool {
        self.errors.files.is_some()
    }

    /// A one-line account, as an error if the agent has not done its job.
    pub fn readiness(&self) -> Result<String, String> {
        let Errors { settings, discovery, files, .. } = &self.errors;
        let Some(identity) = &self.identity else {
            return Err(discovery.as_ref().or(settings.as_ref()).map_or("discovering", String::as_str).to_owned());
        };
        let node = self.node();
        if let Some(problem) = files.as_ref().or(node.and_then(|node| node.problem.as_ref())) {
            return Err(problem.clone());
        } else if node.is_some_and(|node| node.foreign_labels.is_none()) {
            return Err("reading the Node".into());
        } else if !self.files_written {
            return Err("writing the files".into());
        }
        let who = identity.provider_id.as_deref().or(identity.instance_id.as_deref()).unwrap_or(identity.cloud);
        let node = node.map(|node| if node.in_sync { "the Node is in sync" } else { "the Node differs" });
        let problem = settings.clone().or(discovery.clone()).or(identity.warnings.first().map(Warning::to_string));
        Ok(join([Some(who), node, problem.as_deref()].into_iter().flatten(), "; "))
    }

    pub fn metrics_page(&self) -> String {
        self.metrics.render(
            self.readiness().is_ok(),
            self.identity.as_ref(),
            self.context.net.api_requests(),
            self.node(),
        )
    }

    fn node(&self) -> Option<&kube::Status> {
        self.context.settings.sync.enabled.then_some(&self.node)
    }

    fn report(&mut self) {
        let Errors { settings, discovery, files, state } = &self.errors;
        let warnings =
            self.identity.iter().flat_map(|identity| &identity.warnings).map(Warning::to_string).chain(state.clone());
        self.log.problems([settings, discovery, files].into_iter().flatten().cloned(), warnings);
        let (Ok(line) | Err(line)) = self.readiness();
        if line != self.status_line {
            systemd::status(&line);
            self.status_line = line;
        }
    }
}

fn error_text<T>(outcome: Result<T, Error>) -> Option<String> {
    outcome.err().as_ref().map(Error::on_one_line)
}

fn send_if_new<T: PartialEq>(sender: &watch::Sender<T>, value: T) {
    if *sender.borrow() != value {
        sender.send_replace(value);
    }
}
