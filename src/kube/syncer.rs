//! Carries out plans, one write at a time, when the locks and the back-off allow.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::api::Api;
use super::backoff::{Backoff, Damper};
use super::follow::{Sight, View};
use super::plan::{Kind, PAUSED, Plan, Write, plan};
use super::report::{Notice, Reporter};
use super::{Desired, Node, Options, Status};
use crate::host::FileLock;

const LOCK_POLL: Duration = Duration::from_secs(2);
const MAX_WAIT_AFTER_FAULT: Duration = Duration::from_secs(20);
/// A refusal lasts until someone changes the cluster's rules.
const MAX_WAIT_AFTER_REFUSAL: Duration = Duration::from_secs(300);
/// How long the watch gets to deliver a version that we know to exist.
const WATCH_LAG: Duration = Duration::from_secs(5);

pub struct Syncer<'a> {
    options: &'a Options,
    api: &'a Api,
    view: &'a View,
    status: watch::Sender<Status>,
    reporter: Reporter<'a>,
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
    backoff: Backoff,
    retry_at: Instant,
    /// `None` for a lost race, which is no fault.
    message: Option<String>,
}

/// The result of looking at the Node once.
#[derive(Default)]
struct Round {
    in_sync: bool,
    problem: Option<String>,
    notices: Vec<Notice>,
    /// When to look again even if nothing changes.
    wake: Option<Instant>,
}

impl Round {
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
    pub fn new(options: &'a Options, api: &'a Api, view: &'a View, status: watch::Sender<Status>) -> Self {
        let mut reporter = Reporter::new(api);
        // Carries the counters, and what the kubelet must not be given, across a reload.
        reporter.status = status.borrow().clone();
        Self {
            options,
            api,
            view,
            status,
            reporter,
            sync_lock: FileLock::new(options.lock_dir.join("sync.lock")),
            initialize_lock: FileLock::new(options.lock_dir.join("initialize.lock")),
            history: History::default(),
        }
    }

    pub async fn run(mut self, mut desired: watch::Receiver<Option<Desired>>) {
        let mut sights = self.view.subscribe();
        let mut was_blind = false;
        loop {
            let sight = sights.borrow_and_update().clone();
            let wanted = desired.borrow_and_update().clone();
            let mut round = Round::default();
            if let (Sight::Node(node), true) = (&sight, was_blind) {
                tracing::info!("Node {}: the watch works again", node.metadata.name);
            }
            was_blind = matches!(sight, Sight::Failed(_));
            match (sight, wanted) {
                (Sight::NoKubeconfig(reason), _) => round.wait(reason),
                (Sight::Failed(why), _) => round.fail(why),
                (Sight::Absent(name), _) => {
                    self.reporter.status.foreign_labels = Some(BTreeSet::new());
                    round.wait(format!("waiting for the Node {name:?} to be registered"));
                }
                (Sight::Node(node), Some(wanted)) => self.step(&node, &wanted, &mut round).await,
                (Sight::NotYet, _) | (Sight::Node(_), None) => {}
            }
            let wake = round.wake;
            self.publish(round);
            tokio::select! {
                _ = sights.changed() => {}
                Ok(()) = desired.changed() => {}
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
        }
    }

    fn publish(&mut self, round: Round) {
        self.reporter.notices(round.notices);
        let new = &mut self.reporter.status;
        (new.in_sync, new.problem) = (round.in_sync, round.problem);
        if *self.status.borrow() != *new {
            self.status.send_replace(new.clone());
        }
    }

    /// Plans afresh and makes at most one write, since each needs the version left by the last.
    async fn step(&mut self, node: &Node, desired: &Desired, round: &mut Round) {
        if self.history.uid != node.metadata.uid {
            self.history = History::default();
            self.history.uid.clone_from(&node.metadata.uid);
        }
        let plan = plan(node, desired, self.options);
        self.reporter.status.foreign_labels = Some(plan.foreign_labels.clone());
        if let Some(refusal) = plan.refusal {
            return round.fail(refusal);
        }
        round.in_sync = plan.writes.is_empty();
        let pending = |kind: &Kind| plan.writes.iter().any(|write| write.kind == *kind);
        self.history.failures.retain(|kind, _| pending(kind));

        if self.options.dry_run || plan.paused {
            let (name, why) = match (&node.metadata.name, self.options.dry_run) {
                (name, true) => (name, "dry run".to_owned()),
                (name, false) => (name, format!("paused by {PAUSED}")),
            };
            let mut say = |text| round.notices.push(Notice::Info(text));
            say(format!("Node {name}: {why}: nothing is written"));
            for change in plan.writes.iter().flat_map(|write| &write.changes) {
                say(format!("Node {name}: {why}: would {change}"));
            }
            return self.reporter.differences(node, &plan.differences, false).await;
        }

        let syncs = round.holds(&mut self.sync_lock);
        let initializes = self.options.initialize && round.holds(&mut self.initialize_lock);
        if syncs || initializes {
            self.reporter.differences(node, &plan.differences, true).await;
        }
        if let Some(write) = self.choose(node, &plan, (syncs, initializes), round) {
            self.write(node, write).await;
            round.wake_by(Instant::now());
        }
        let failures = self.history.failures.values();
        for message in failures.filter_map(|failure| failure.message.clone()) {
            round.fail(message);
        }
    }

    /// The first write that is ours to make, and due.
    fn choose<'p>(
        &mut self,
        node: &Node,
        plan: &'p Plan,
        (syncs, initializes): (bool, bool),
        round: &mut Round,
    ) -> Option<&'p Write> {
        let now = Instant::now();
        if let Some((version, patience)) = &mut self.history.stale
            && *version == node.metadata.resource_version
        {
            if *patience <= now {
                self.view.doubt();
                *patience = now + MAX_WAIT_AFTER_REFUSAL;
            }
            round.wake_by(*patience);
            return None;
        }
        // The taint keeps pods away until everything before it has been written once.
        let mut unfinished = false;
        for write in &plan.writes {
            let ours = match write.kind {
                Kind::ProviderId | Kind::Labels => syncs,
                Kind::Addresses => initializes,
                Kind::Taint => initializes && !unfinished,
            };
            if !ours {
                // The other agent may want other labels than we do.
                unfinished |= write.kind != Kind::Labels || !plan.labelled;
                continue;
            }
            let failure = self.history.failures.get(&write.kind);
            let repeat_at = self.history.damper.due(&acts(write), now);
            let due = failure.map_or(repeat_at, |failure| failure.retry_at.max(repeat_at));
            if due <= now {
                return Some(write);
            }
            unfinished |= failure.is_some();
            round.wake_by(due);
            if repeat_at > now + Duration::from_secs(10) {
                round.fail(format!(
                    "Node {}: another writer keeps undoing our change of {}, so repairs are \
                     slowing down; stop that writer, or see skip-label and publish",
                    node.metadata.name,
                    subjects(write)
                ));
            }
        }
        None
    }

    async fn write(&mut self, node: &Node, write: &Write) {
        let (name, kind) = (&node.metadata.name, write.kind);
        let result = self.api.patch(name, kind == Kind::Addresses, &write.patch).await;
        let now = Instant::now();
        let earlier = self.history.failures.remove(&kind);
        let error = match result {
            Ok(patched) => {
                self.reporter.count_write(kind.name(), "ok");
                self.history.damper.record(&acts(write), now);
                self.view.patched(patched);
                return self.reporter.changes(node, &write.changes).await;
            }
            Err(error) => error,
        };

        let outdated = matches!(error.code(), Some(404 | 409));
        if outdated {
            self.history.stale = Some((node.metadata.resource_version.clone(), now + WATCH_LAG));
        }
        let result = if outdated { "conflict" } else { "error" };
        self.reporter.count_write(kind.name(), result);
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
        let message = format!("Node {name}: cannot change {}: {error}{remedy}", subjects(write));
        let mut backoff = earlier.map(|failure| failure.backoff).unwrap_or_default();
        let failure = Failure {
            retry_at: now + backoff.next(limit, error.retry_after()),
            backoff,
            message: (!outdated).then_some(message),
        };
        self.history.failures.insert(kind, failure);
    }
}

/// What a write does, such that a repeat is recognised and a new value is not one.
fn acts(write: &Write) -> Vec<String> {
    if write.changes.is_empty() {
        return vec![write.patch["metadata"]["annotations"].to_string()];
    }
    let changes = write.changes.iter();
    changes.map(|c| format!("{}={:?}", c.subject, c.new)).collect()
}

fn subjects(write: &Write) -> String {
    if write.changes.is_empty() {
        return "the record of managed labels".to_owned();
    }
    let subjects: Vec<_> = write.changes.iter().map(|c| c.subject.as_str()).collect();
    subjects.join(", ")
}
