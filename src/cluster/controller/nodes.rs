//! A current copy of every Node, from kube's watcher.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{Controller, Part};
use crate::cluster::PAGE_SIZE;
use crate::kube::Node;
use crate::net::backoff::backoff;

const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// The watcher does not say when it works again. While it fails, it says so more often than this.
const QUIET: Duration = Duration::from_secs(35);

#[derive(Default)]
pub struct Nodes {
    pub all: RefCell<BTreeMap<String, Rc<Node>>>,
    pub is_listed: Cell<bool>,
    /// The names of those that came, changed or went, until the leader takes them.
    pub changed: RefCell<BTreeSet<String>>,
    pub wake: Notify,
}

impl Nodes {
    pub fn get(&self, name: &str) -> Option<Rc<Node>> {
        self.all.borrow().get(name).cloned()
    }

    pub fn mark_all_changed(&self) {
        self.changed.borrow_mut().extend(self.all.borrow().keys().cloned());
        self.wake.notify_one();
    }

    /// Takes the answer to a patch, unless the watch is already past it.
    pub fn patched(&self, node: Node) {
        if self.get(&node.metadata.name).is_some_and(|known| known.metadata.uid == node.metadata.uid) {
            self.apply(node);
        }
    }

    /// The watch replays what led up to our own patch, and that must not be acted on.
    fn apply(&self, node: Node) {
        if !self.get(&node.metadata.name).is_some_and(|known| node.precedes(&known)) {
            self.set(node.metadata.name.clone(), Some(node));
        }
    }

    fn set(&self, name: String, node: Option<Node>) {
        match node {
            Some(node) => self.all.borrow_mut().insert(name.clone(), Rc::new(node)),
            None => self.all.borrow_mut().remove(&name),
        };
        self.changed.borrow_mut().insert(name);
        self.wake.notify_one();
    }
}

impl Controller {
    pub(super) async fn watch_nodes(&self) {
        let label_selector = self.context.settings.cluster.node_selector.clone();
        let config = watcher::Config { label_selector, ..watcher::Config::default() }.page_size(PAGE_SIZE);
        let mut events = pin!(watcher(self.client.nodes(), config));
        let (nodes, mut unlisted, mut failures) = (&self.nodes, BTreeSet::new(), 0);
        loop {
            match timeout(QUIET, events.next()).await {
                Ok(Some(Ok(Event::Init))) => {
                    unlisted = nodes.all.borrow().keys().cloned().collect();
                    continue;
                }
                Ok(Some(Ok(Event::InitApply(node)))) => {
                    let node = Node::from(node);
                    unlisted.remove(&node.metadata.name);
                    nodes.set(node.metadata.name.clone(), Some(node));
                }
                Ok(Some(Ok(Event::InitDone))) => {
                    std::mem::take(&mut unlisted).into_iter().for_each(|name| nodes.set(name, None));
                    nodes.is_listed.set(true);
                    nodes.wake.notify_one();
                }
                Ok(Some(Ok(Event::Apply(node)))) => nodes.apply(node.into()),
                Ok(Some(Ok(Event::Delete(node)))) => nodes.set(node.metadata.name.unwrap_or_default(), None),
                Ok(Some(Err(error))) => {
                    if let Some(why) = self.watch_failure(error) {
                        self.set_problem(Part::Nodes, Some(format!("cannot watch the Nodes: {why}")));
                        failures += 1;
                    }
                    sleep(backoff(Duration::from_millis(500), LONGEST_PAUSE, failures)).await;
                    continue;
                }
                Ok(None) => return,
                Err(_quiet) => {}
            }
            failures = 0;
            self.set_problem(Part::Nodes, None);
        }
    }

    /// `None` for what is routine: a connection that was cut, or a version that has expired.
    fn watch_failure(&self, error: watcher::Error) -> Option<crate::kube::Error> {
        use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
        let error = match error {
            WatchFailed(kube::Error::ReadEvents(_)) => return None,
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => self.client.explain(error),
            WatchError(status) => self.client.explain(kube::Error::Api(status)),
            NoResourceVersion => crate::kube::Error::Malformed,
        };
        (error.code() != Some(410)).then_some(error)
    }
}
