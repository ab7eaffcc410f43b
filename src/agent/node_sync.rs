//! Watches this machine's Node, and carries out what `node` decides about it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::runtime::reflector::{self, ObjectRef};
use kube::runtime::watcher;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::sleep;

use crate::daemon::LogOnce;
use crate::host::FileLock;
use crate::kube::credentials::Credentials;
use crate::kube::{CachedNode, Client, Error, Events, MAX_OBJECT, Options, Queue, Status, Update, watch, write_result};
use crate::node::{Desired, Locks, Node, OwnNode, Request, Write, WriteError};

/// While a watch is open. This is most of what an idle agent costs.
const FILE_POLL: Duration = Duration::from_secs(6);
const MISSING_FILE_POLL: Duration = Duration::from_secs(1);
const LOCK_POLL: Duration = Duration::from_secs(2);

/// Topics of the log: why the Node cannot be watched, that there is none, and a lock that cannot be taken.
const WATCH: &str = "watch";
const ABSENT: &str = "absent";
const LOCK_FAILURE: &str = "lock failure";

struct NodeSync<'a> {
    options: &'a Options,
    client: &'a Client,
    events: Events,
    desired: Receiver<Option<Desired>>,
    status: &'a Sender<Status>,
    own_node: RefCell<OwnNode>,
    /// They are two, or the unit, which may not remove the taint, would keep the DaemonSet from ever doing so.
    locks: RefCell<[FileLock; 2]>,
    log: LogOnce,
}

/// Keeps the Node as `desired` says, until the future is dropped.
pub(super) async fn run(options: Options, desired: Receiver<Option<Desired>>, status: Sender<Status>) {
    let client = Client::new(options.access(), MAX_OBJECT);
    let count =
        |created| status.send_modify(|status| status.count_write("event", if created { "ok" } else { "error" }));
    let (events, send_events) = Events::new(&client, count);
    let locks = RefCell::new(["sync.lock", "initialize.lock"].map(|name| FileLock::new(options.lock_dir.join(name))));
    let (own_node, log) = Default::default();
    let sync = NodeSync { options: &options, client: &client, events, desired, status: &status, own_node, locks, log };
    tokio::join!(sync.follow_credentials(), send_events);
}

impl NodeSync<'_> {
    /// Syncs the Node that the credentials name, and starts afresh when they change.
    async fn follow_credentials(&self) {
        let access = self.options.access();
        loop {
            match Credentials::load(&access) {
                Ok(credentials) => {
                    let (name, fingerprint) = (self.options.name_of_node(&credentials), credentials.fingerprint);
                    let changed = async {
                        while Credentials::load(&access).is_ok_and(|now| now.fingerprint == fingerprint) {
                            sleep(FILE_POLL).await;
                        }
                    };
                    tokio::select! {
                        () = self.sync(&name) => {}
                        () = changed => {}
                    }
                    continue;
                }
                // These are expected while a node joins its cluster.
                Err(error @ (Error::NoKubeconfig(_) | Error::Bootstrapping)) => {
                    self.log.info(WATCH, [error.to_string()])
                }
                Err(error) => self.log.warn(WATCH, [error.to_string()]),
            };
            self.publish(false, None);
            sleep(MISSING_FILE_POLL).await;
        }
    }

    async fn sync(&self, name: &str) {
        let ((cache, writer), (queue, names)) = (reflector::store::<CachedNode>(), Queue::new());
        // The server ends the watch after this time, as it does the kubelet's.
        let config =
            watcher::Config::default().fields(&format!("metadata.name={name}")).timeout(fastrand::u32(300..600));
        let mut has_failed = false;
        let on_update = |update: Update<CachedNode>| {
            match update {
                Update::Failed(error) => {
                    has_failed |= !self.log.warn(WATCH, [format!("cannot watch the Node: {error}")])
                }
                Update::Works => {
                    self.log.warn(WATCH, None);
                    if std::mem::take(&mut has_failed) {
                        tracing::info!("Node {name}: the watch works again");
                    }
                }
                Update::Listed => return self.own_node.borrow_mut().forget_version(),
                Update::Changed(_) | Update::Deleted(_) => {}
            }
            let (works, exists) = (self.log.first(&[WATCH]).is_none(), cache.get(&ObjectRef::new(name)).is_some());
            self.log
                .info(ABSENT, (works && !exists).then(|| format!("waiting for the Node {name:?} to be registered")));
            if works && exists {
                return queue.add([name]);
            } else if works {
                self.update(|status| status.foreign_labels = Some(BTreeSet::new()));
            }
            self.publish(false, None);
        };
        let follow_desired = async {
            let mut desired = self.desired.clone();
            while desired.changed().await.is_ok() {
                queue.add([name]);
            }
            pending::<()>().await;
        };
        tokio::select! {
            _ = watch(self.client, config, writer, on_update) => {}
            () = follow_desired => {}
            () = names.reconcile(cache.clone(), 1, |cached| self.reconcile(cached.object.clone())) => {}
        }
    }

    async fn reconcile(&self, node: Arc<Node>) -> Option<Instant> {
        let name = self.own_node.borrow_mut().observe(node).name().to_owned();
        loop {
            let (Some(desired), None) = (self.desired.borrow().clone(), self.log.first(&[WATCH, ABSENT])) else {
                self.publish(false, None);
                return None;
            };
            let (locks, waits_for_lock) = (!self.options.dry_run).then(|| self.take_locks()).unzip();
            let now = Instant::now();
            let (step, progress) = self.own_node.borrow_mut().reconcile(&desired, &self.options.planning(), locks, now);
            self.events.say(&name, step.messages);
            self.update(|status| {
                status.foreign_labels = Some(progress.foreign_labels);
                status.internal_ips = progress.node.first_internal_ips();
                status.open_differences = progress.open_differences as u64;
                status.differences += progress.new_differences as u64;
            });
            self.publish(progress.in_sync, progress.problem);
            let Some(Request::Write(node, write)) = step.request else {
                tracing::debug!("Node {name}: reconciled version {}", progress.node.metadata.resource_version);
                // Agents that failed together must not all come back together.
                let spread =
                    |time: Instant| now + time.saturating_duration_since(now).mul_f64(1.0 + fastrand::f64() / 2.0);
                return step.wake.map(spread).into_iter().chain(waits_for_lock?.then(|| now + LOCK_POLL)).min();
            };
            self.write(&node, &write).await;
        }
    }

    async fn write(&self, node: &Node, write: &Write) {
        let result = self.client.write(node, write, None).await;
        let error = result.as_ref().err().map(WriteError::from);
        let messages = self.own_node.borrow_mut().wrote(node, write, error.as_ref(), Instant::now());
        self.update(|status| {
            status.count_write(write.kind().into(), write_result(error.as_ref()));
            status.changes += messages.len() as u64;
        });
        self.events.say(node.name(), messages);
        // After a conflict the watch may be behind, or dead.
        let is_outdated = error.is_some_and(|error| error.is_conflict());
        if let Ok(Some(latest)) = if is_outdated { self.client.read_node(node.name(), None).await } else { result } {
            self.own_node.borrow_mut().observe(latest);
        }
    }

    /// Also says whether a lock is still to be waited for.
    fn take_locks(&self) -> (Locks, bool) {
        let Options { unit_owns_labels, initialize, .. } = *self.options;
        let (mut waits, mut failures) = (Vec::new(), Vec::new());
        let mut hold = |lock: &mut FileLock| {
            let is_held = lock.hold().map_err(|why| failures.push(why));
            let wait = || format!("another agent holds {}; this one takes over when it stops", lock.path.display());
            waits.extend((is_held == Ok(false)).then(wait));
            is_held == Ok(true)
        };
        let [sync_lock, initialize_lock] = &mut *self.locks.borrow_mut();
        let (syncs, initializes) = (!unit_owns_labels && hold(sync_lock), initialize && hold(initialize_lock));
        let is_waiting = !waits.is_empty() || !failures.is_empty();
        waits.extend(unit_owns_labels.then(|| "nodemeta.service is set up here, so the labels are left to it".into()));
        self.log.info("locks", waits);
        self.log.warn(LOCK_FAILURE, failures);
        (Locks { syncs, initializes, stands_in_for_unit: unit_owns_labels }, is_waiting)
    }

    fn publish(&self, in_sync: bool, problem: Option<String>) {
        let problem = self.log.first(&[WATCH, ABSENT, LOCK_FAILURE]).or(problem);
        self.update(|status| (status.in_sync, status.problem) = (in_sync, problem));
    }

    fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_if_modified(|status| {
            let before = status.clone();
            change(status);
            *status != before
        });
    }
}
