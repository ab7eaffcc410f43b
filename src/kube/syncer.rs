//! Carries out plans, one write at a time, when the locks and the back-off allow.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::damper::Damper;
use super::plan::{Kind, PAUSED, Plan, Write, plan};
use super::report::{Notice, Reporter};
use super::watch::{Cache, Observation};
use super::{Client, Desired, Node, Options};
use crate::host::FileLock;
use crate::net::backoff::backoff;

const LOCK_POLL: Duration = Duration::from_secs(2);
const MAX_WAIT_AFTER_FAULT: Duration = Duration::from_secs(30);
/// A refusal lasts until someone changes the cluster's rules.
const MAX_WAIT_AFTER_REFUSAL: Duration = Duration::from_secs(480);
/// How long the watch gets to deliver a version that we know to exist.
const WATCH_LAG: Duration = Duration::from_secs(5);

pub struct Syncer<'a> {
    options: &'a Options,
    client: &'a Client,
    cache: &'a Cache,
    reporter: Reporter,
    sync_lock: FileLock,
    /// Apart from the other, or the unit, which may not remove the taint, would keep the
    /// DaemonSet from ever doing so.
    initialize_lock: FileLock,
    history: History,
}

/// What has happened to our writes on one Node object.
#[derive(Default)]
struct History {
    uid: String,
    damper: Damper,
    failures: BTreeMap<Kind, Failure>,
    /// A version that the server called stale, and when to stop waiting for the next.
    stale: Option<(String, Instant)>,
}

struct Failure {
    count: u32,
    retry_at: Instant,
    /// `None` for a lost race, which is no fault.
    message: Option<String>,
}

/// The result of looking at the Node once.
#[derive(Default)]
struct Outcome {
    in_sync: bool,
    problem: Option<String>,
    notices: Vec<Notice>,
    /// When to look again even if nothing changes.
    wake: Option<Instant>,
}

impl Outcome {
    fn fail(&mut self, problem: String) {
        self.problem.get_or_insert_with(|| problem.clone());
        self.notices.push(Notice::Warning(problem));
    }

    fn wait(&mut self, reason: String) {
        self.problem.get_or_insert_with(|| reason.clone());
        self.notices.push(Notice::Info(reason));
    }

    fn wake_by(&mut self, time: Instant) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    /// Whether we hold `lock`. If not, says so and comes back for it.
    fn holds(&mut self, lock: &mut FileLock) -> bool {
        match lock.hold() {
            Ok(true) => return true,
            Ok(false) => self.notices.push(Notice::Info(format!(
                "another agent holds {}; this one takes over when it stops",
                lock.path.display()
            ))),
            Err(why) => self.fail(why),
        }
        self.wake_by(Instant::now() + LOCK_POLL);
        false
    }
}

impl<'a> Syncer<'a> {
    pub fn new(options: &'a Options, client: &'a Client, cache: &'a Cache, reporter: Reporter) -> Self {
        Self {
            options,
            client,
            cache,
            reporter,
            sync_lock: FileLock::new(options.lock_dir.join("sync.lock")),
            initialize_lock: FileLock::new(options.lock_dir.join("initialize.lock")),
            history: History::default(),
        }
    }

    pub async fn run(mut self, mut desired: watch::Receiver<Option<Desired>>) {
        let mut observations = self.cache.latest.subscribe();
        let mut was_failing = false;
        loop {
            let observation = observations.borrow_and_update().clone();
            let wanted = desired.borrow_and_update().clone();
            let mut outcome = Outcome::default();
            if let (Observation::Node(node), true) = (&observation, was_failing) {
                tracing::info!("Node {}: the watch works again", node.metadata.name);
            }
            was_failing = matches!(observation, Observation::Failed(_));
            match (observation, wanted) {
                (Observation::NoKubeconfig(reason), _) => outcome.wait(reason),
                (Observation::Failed(why), _) => outcome.fail(why),
                (Observation::Absent(name), _) => {
                    self.reporter.update(|status| status.foreign_labels = Some(BTreeSet::new()));
                    outcome.wait(format!("waiting for the Node {name:?} to be registered"));
                }
                (Observation::Node(node), Some(wanted)) => {
                    self.reconcile(&node, &wanted, &mut outcome).await;
                    if outcome.wake.is_none_or(|wake| wake > Instant::now()) {
                        tracing::debug!(
                            "Node {}: reconciled version {}",
                            node.metadata.name,
                            node.metadata.resource_version
                        );
                    }
                }
                (Observation::NotYet, _) | (Observation::Node(_), None) => {}
            }
            let wake = outcome.wake;
            self.reporter.notices(outcome.notices);
            self.reporter.update(|status| (status.in_sync, status.problem) = (outcome.in_sync, outcome.problem));
            tokio::select! {
                _ = observations.changed() => {}
                Ok(()) = desired.changed() => {}
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
        }
    }

    /// Plans afresh and makes at most one write, since each needs the version left by the last.
    async fn reconcile(&mut self, node: &Node, desired: &Desired, outcome: &mut Outcome) {
        if self.history.uid != node.metadata.uid {
            self.history = History::default();
            self.history.uid.clone_from(&node.metadata.uid);
        }
        let plan = plan(node, desired, self.options);
        self.reporter.update(|status| status.foreign_labels = Some(plan.foreign_labels.clone()));
        if let Some(refusal) = plan.refusal {
            return outcome.fail(refusal);
        }
        outcome.in_sync = plan.writes.is_empty();
        let pending = |kind: &Kind| plan.writes.iter().any(|write| write.kind == *kind);
        self.history.failures.retain(|kind, _| pending(kind));

        if self.options.dry_run || plan.paused {
            let (name, why) = match (&node.metadata.name, self.options.dry_run) {
                (name, true) => (name, "dry run".to_owned()),
                (name, false) => (name, format!("paused by {PAUSED}")),
            };
            let mut say = |text| outcome.notices.push(Notice::Info(text));
            say(format!("Node {name}: {why}: nothing is written"));
            for change in plan.writes.iter().flat_map(|write| &write.changes) {
                say(format!("Node {name}: {why}: would {change}"));
            }
            return self.reporter.differences(node, &plan.differences, false);
        }

        if self.options.unit_owns_labels {
            outcome.notices.push(Notice::Info("nodemeta.service is set up here, so the labels are left to it".into()));
        }
        let syncs = !self.options.unit_owns_labels && outcome.holds(&mut self.sync_lock);
        let initializes = self.options.initialize && outcome.holds(&mut self.initialize_lock);
        if syncs || initializes {
            self.reporter.differences(node, &plan.differences, true);
        }
        if let Some(write) = self.choose(node, &plan, (syncs, initializes), outcome) {
            self.write(node, write).await;
            outcome.wake_by(Instant::now());
        }
        let failures = self.history.failures.values();
        for message in failures.filter_map(|failure| failure.message.clone()) {
            outcome.fail(message);
        }
    }

    /// The first write that is ours to make, and due.
    fn choose<'p>(
        &mut self,
        node: &Node,
        plan: &'p Plan,
        (syncs, initializes): (bool, bool),
        outcome: &mut Outcome,
    ) -> Option<&'p Write> {
        let now = Instant::now();
        if let Some((version, deadline)) = &mut self.history.stale
            && *version == node.metadata.resource_version
        {
            if *deadline <= now {
                self.cache.request_list();
                *deadline = now + MAX_WAIT_AFTER_REFUSAL;
            }
            outcome.wake_by(*deadline);
            return None;
        }
        // The taint keeps pods away until everything before it has been written once.
        let mut unfinished = false;
        // A unit that is not working must not leave a new Node tainted.
        let stands_in = initializes && self.options.unit_owns_labels;
        for write in &plan.writes {
            let ours = match write.kind {
                Kind::ProviderId => syncs || stands_in,
                Kind::Labels => syncs || (stands_in && !plan.labelled),
                Kind::Addresses => initializes,
                Kind::Taint => initializes && !unfinished,
            };
            if !ours {
                // The other agent may want other labels than we do.
                unfinished |= write.kind != Kind::Labels || !plan.labelled;
                continue;
            }
            let failure = self.history.failures.get(&write.kind);
            let repeat_at = self.history.damper.due(&write.keys(), now);
            let due = failure.map_or(repeat_at, |failure| failure.retry_at.max(repeat_at));
            if due <= now {
                return Some(write);
            }
            unfinished |= failure.is_some();
            outcome.wake_by(due);
            if repeat_at > now + Duration::from_secs(10) {
                outcome.fail(format!(
                    "Node {}: another writer keeps undoing our change of {}, so repairs are \
                     slowing down; stop that writer, or see skip-label and publish",
                    node.metadata.name,
                    write.subjects()
                ));
            }
        }
        None
    }

    async fn write(&mut self, node: &Node, write: &Write) {
        let (name, kind) = (&node.metadata.name, write.kind);
        let result = self.client.patch(name, write, None).await;
        let now = Instant::now();
        let earlier = self.history.failures.remove(&kind);
        let error = match result {
            Ok(patched) => {
                self.reporter.update(|status| status.count_write(kind.name(), "ok"));
                self.history.damper.record(&write.keys(), now);
                self.cache.patched(patched);
                return self.reporter.changes(node, &write.changes);
            }
            Err(error) => error,
        };

        let outdated = matches!(error.code(), Some(404 | 409));
        if outdated {
            self.history.stale = Some((node.metadata.resource_version.clone(), now + WATCH_LAG));
        }
        let result = if outdated { "conflict" } else { "error" };
        self.reporter.update(|status| status.count_write(kind.name(), result));
        let limit = match error.code() {
            Some(400 | 403 | 422) => MAX_WAIT_AFTER_REFUSAL,
            _ => MAX_WAIT_AFTER_FAULT,
        };
        let remedy = match (kind, error.code()) {
            (Kind::Taint, Some(403)) => {
                "; a kubelet's credential may not remove taints, so run initialize-node in the \
                 DaemonSet, and only there"
            }
            _ => "",
        };
        let message = format!("Node {name}: cannot change {}: {error}{remedy}", write.subjects());
        let count = earlier.map_or(1, |failure| failure.count + 1);
        let failure = Failure {
            retry_at: now + backoff(Duration::from_millis(750), limit, count),
            count,
            message: (!outdated).then_some(message),
        };
        self.history.failures.insert(kind, failure);
    }
}
