//! What the agent knows now. Each piece of news goes on from here to the files, the Node, the log and systemd.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::watch;

use super::change_log::ChangeLog;
use super::metrics::Metrics;
use super::systemd;
use crate::context::Context;
use crate::discover::{Discoverer, Discovery};
use crate::error::Error;
use crate::host::FileLock;
use crate::kube::{self, Desired};
use crate::model::Identity;
use crate::model::text::join;
use crate::output::{ForeignLabels, write_files};

pub(super) struct Status {
    context: Context,
    /// The last good one. A failed discovery takes nothing away.
    identity: Option<Identity>,
    node: kube::Status,
    troubles: Troubles,
    journal: ChangeLog,
    files_lock: FileLock,
    status_line: String,
    pub metrics: Metrics,
    pub listen: watch::Sender<Option<SocketAddr>>,
    pub node_options: watch::Sender<Option<kube::Options>>,
    pub desired: watch::Sender<Option<Desired>>,
}

/// How the latest try of each step failed.
#[derive(Default)]
struct Troubles {
    setup: Option<String>,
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
            troubles: Troubles::default(),
            journal: ChangeLog::default(),
            files_lock: files_lock(&context),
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

    pub fn move_to(&mut self, context: Context) {
        if !Arc::ptr_eq(&context.net, &self.context.net) {
            self.metrics.earlier_api_requests += self.context.net.api_requests();
        }
        if context.settings != self.context.settings {
            tracing::info!("the settings have changed");
        }
        let lock = files_lock(&context);
        if lock.path != self.files_lock.path {
            self.files_lock = lock;
        }
        self.context = context;
        send_if_new(&self.listen, self.context.settings.listen);
    }

    /// How reading the settings and detecting the cloud went.
    pub fn record_setup(&mut self, outcome: Result<(), Error>) {
        let consequence = if self.identity.is_some() { "the earlier settings stay in force: " } else { "" };
        self.troubles.setup = trouble(outcome).map(|why| format!("{consequence}{why}"));
        self.report();
    }

    pub fn record(&mut self, discoverer: &Discoverer, discovery: &Discovery) {
        self.journal.sources(&discovery.reports);
        self.troubles.discovery = discovery.result.as_ref().err().map(Error::on_one_line);
        if let Ok(identity) = &discovery.result {
            self.journal.identity(self.identity.as_ref(), identity);
            self.identity = Some(identity.clone());
            self.write(Some(discoverer));
            send_if_new(&self.desired, Desired::new(discoverer, &discovery.reports, identity));
            // Only now, so that a reloaded overwrite-labels never acts on the labels from before.
            let syncs = self.context.settings.sync.enabled;
            send_if_new(&self.node_options, syncs.then(|| kube::Options::new(&self.context)));
        } else if !self.context.settings.sync.enabled || self.context.settings.dry_run {
            send_if_new(&self.node_options, None);
        }
        self.report();
    }

    pub fn record_node(&mut self, status: kube::Status) {
        let foreign_labels_changed = status.foreign_labels != self.node.foreign_labels;
        self.node = status;
        if foreign_labels_changed {
            self.write(None);
        }
        self.report();
    }

    /// Whether the Node is to be synced, and the first try at reading it has not ended.
    pub fn awaits_node(&self) -> bool {
        self.desired.borrow().is_some()
            && self.node().is_some_and(|node| node.foreign_labels.is_none() && node.problem.is_none())
    }

    pub fn cannot_write(&self) -> bool {
        self.troubles.files.is_some()
    }

    /// A one-line account, as an error if the agent has not done its job.
    pub fn readiness(&self) -> Result<String, String> {
        let Troubles { setup, discovery, files, .. } = &self.troubles;
        let Some(identity) = &self.identity else {
            return Err(discovery.as_ref().or(setup.as_ref()).map_or("discovering", String::as_str).to_owned());
        };
        let node = self.node();
        if let Some(problem) = files.as_ref().or(node.and_then(|node| node.problem.as_ref())) {
            return Err(problem.clone());
        } else if node.is_some_and(|node| node.foreign_labels.is_none()) {
            return Err("reading the Node".into());
        }
        let who = identity.provider_id.as_deref().or(identity.instance_id.as_deref()).unwrap_or(identity.cloud);
        let node = node.map(|node| if node.in_sync { "the Node is in sync" } else { "the Node differs" });
        let trouble = setup.as_ref().or(discovery.as_ref()).or(identity.warnings.first());
        Ok(join([Some(who), node, trouble.map(String::as_str)].into_iter().flatten(), "; "))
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

    fn write(&mut self, discoverer: Option<&Discoverer>) {
        if self.context.settings.dry_run || !self.owns_files() {
            return;
        }
        let (context, Some(identity)) = (&self.context, &self.identity) else { return };
        let seen = self.node().and_then(|node| node.foreign_labels.clone());
        let withheld = seen.clone().unwrap_or_else(|| ForeignLabels::load(context, identity));
        let written = write_files(context, identity, &withheld);
        written.iter().flatten().for_each(|path| tracing::debug!("wrote {}", path.display()));
        self.troubles.files = trouble(written);
        let labels_saved = seen.map_or(Ok(()), |keys| ForeignLabels::save(context, identity, &keys));
        self.troubles.state = match discoverer {
            Some(discoverer) => trouble(discoverer.save_state().and(labels_saved)),
            None => trouble(labels_saved).or(self.troubles.state.take()),
        };
    }

    /// The kubelet starts from the unit's files, so an agent beside it, whose settings may differ, leaves them alone.
    fn owns_files(&mut self) -> bool {
        if systemd::is_supervising() {
            self.files_lock.hold().ok();
            return true;
        }
        !self.files_lock.path.exists() || FileLock::new(self.files_lock.path.clone()).hold() != Ok(false)
    }

    fn report(&mut self) {
        let Troubles { setup, discovery, files, state } = &self.troubles;
        let warnings = self.identity.iter().flat_map(|identity| &identity.warnings).chain(state);
        self.journal.troubles([setup, discovery, files].into_iter().flatten(), warnings);
        let (Ok(line) | Err(line)) = self.readiness();
        if line != self.status_line {
            systemd::status(&line);
            self.status_line = line;
        }
    }
}

fn files_lock(context: &Context) -> FileLock {
    FileLock::new(context.output_dir().join("files.lock"))
}

fn trouble<T>(outcome: Result<T, Error>) -> Option<String> {
    outcome.err().as_ref().map(Error::on_one_line)
}

fn send_if_new<T: PartialEq>(sender: &watch::Sender<T>, value: T) {
    if *sender.borrow() != value {
        sender.send_replace(value);
    }
}
