//! The leader's work: it carries out each step that `node` decides on. All that it has counted ends with its term.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use kube::runtime::reflector::Store;

use super::{CERTIFICATES, CLOUD, Controller, serving_certs, surroundings};
use crate::daemon;
use crate::inventory::{Listener, ListingEnd, News};
use crate::kube::{CachedNode, Queue, write_result};
use crate::node::{Approver, Cluster, Heartbeat, NODE_LEASES, Node, Request, Write, WriteError};

const NODES_AT_ONCE: u16 = 16;
/// The name under which the API server records our writes, apart from the agent's.
pub(super) const FIELD_MANAGER: &str = "nodemeta-controller";

pub struct Leader {
    pub cluster: RefCell<Cluster>,
    pub approver: RefCell<Approver>,
    pub queue: Queue,
}

/// One term of office.
struct Term<'a> {
    controller: &'a Controller,
    leader: Rc<Leader>,
}

pub(super) async fn lead(controller: &Controller) {
    tracing::info!("this replica is the leader");
    controller.nodes.wait_until_ready().await.ok();
    let (queue, names) = Queue::new();
    let leader = Rc::new(Leader {
        cluster: RefCell::new(Cluster::new(controller.rules.clone())),
        approver: RefCell::default(),
        queue,
    });
    controller.leader.replace(Some(leader.clone()));
    let term = Term { controller, leader };
    term.leader.observe_all(&controller.nodes);
    let follow_surroundings = surroundings::follow(controller, &term.leader).await;
    tokio::select! {
        _ = controller.inventory.run(&term) => {}
        () = names.reconcile(controller.nodes.clone(), NODES_AT_ONCE, |cached| term.reconcile(cached)) => {}
        () = follow_surroundings => {}
        () = serving_certs::follow(controller, &term.leader) => {}
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.controller.leader.take();
        self.controller.inventory.clear();
        self.controller.log.warn(CLOUD, None);
        self.controller.log.warn(CERTIFICATES, None);
    }
}

impl Leader {
    /// Takes a version of a Node, or its deletion.
    pub fn observe(&self, name: &str, node: Option<Arc<Node>>) {
        self.take(name, node);
        self.queue.add([name]);
    }

    fn take(&self, name: &str, node: Option<Arc<Node>>) {
        let mut cluster = self.cluster.borrow_mut();
        self.queue.add(match node {
            Some(node) => cluster.observe(node, Instant::now()),
            None => cluster.forget(name),
        });
    }

    pub fn observe_all(&self, nodes: &Store<CachedNode>) {
        self.cluster.borrow_mut().observe_all(nodes.state().iter().map(|cached| cached.object.clone()), Instant::now());
        self.reconcile_all();
    }

    /// The Nodes that wait to be initialised go first.
    pub fn reconcile_all(&self) {
        let cluster = self.cluster.borrow();
        let (joining, others): (Vec<_>, Vec<_>) =
            cluster.names().partition(|name| cluster.node(name).is_some_and(Node::is_joining));
        self.queue.add(joining.into_iter().chain(others));
    }
}

impl Listener for Term<'_> {
    fn wants(&self, id: &str) -> bool {
        self.leader.cluster.borrow().wants(id)
    }

    fn hear(&self, news: News) {
        news.ids.iter().for_each(|id| self.leader.queue.add(self.leader.cluster.borrow().concerned_by(id)));
        let (Controller { log, counters, .. }, Some(listing)) = (self.controller, news.listing) else { return };
        counters.listing(matches!(listing, ListingEnd::Complete(_)));
        match listing {
            ListingEnd::Failed(error) => _ = log.warn(CLOUD, [format!("cannot list the instances: {error}")]),
            ListingEnd::Complete(skipped) => {
                if log.warn(CLOUD, None) {
                    tracing::info!("listing the instances works again");
                }
                log.warn("skipped", skipped.iter().map(|why| format!("the listing leaves out some VMs: {why}")));
            }
        }
        self.leader.reconcile_all();
        tracing::debug!("a listing has ended");
    }
}

impl Term<'_> {
    async fn reconcile(&self, cached: Arc<CachedNode>) -> Option<Instant> {
        let (Controller { inventory, events, client, .. }, name) = (self.controller, cached.object.name());
        self.leader.cluster.borrow_mut().share(&cached.object);
        loop {
            let step = self.leader.cluster.borrow_mut().reconcile(name, &inventory.answers(), daemon::now());
            inventory.ask(step.questions, step.wants_listing);
            events.say(name, step.messages);
            match step.request {
                Some(Request::Write(node, write)) => self.write(&node, &write).await,
                Some(Request::ReadLease(asked)) => {
                    let heartbeat = match client.lease_renewal(NODE_LEASES, name).await {
                        Ok(renewed) => renewed.map_or(Heartbeat::Never, Heartbeat::At),
                        Err(error) => {
                            tracing::warn!("Node {name}: cannot read its Lease: {error}");
                            Heartbeat::Unknown
                        }
                    };
                    self.leader.cluster.borrow_mut().lease_read(name, asked, heartbeat);
                }
                None => {
                    let wake = serving_certs::reconcile(self.controller, &self.leader, name).await;
                    let cluster = self.leader.cluster.borrow();
                    tracing::debug!(
                        "Node {name}: reconciled version {}",
                        cluster.node(name)?.metadata.resource_version
                    );
                    return step.wake.into_iter().chain(wake).min();
                }
            }
        }
    }

    async fn write(&self, node: &Node, write: &Write) {
        let Controller { client, counters, events, context, .. } = self.controller;
        let result = match write.needs_leadership() {
            true => self.controller.election.while_leading(client.write(node, write, Some(FIELD_MANAGER))).await,
            false => client.write(node, write, Some(FIELD_MANAGER)).await,
        };
        let error = result.as_ref().err().map(WriteError::from);
        counters.write(write.kind().into(), write_result(error.as_ref()));
        write.action().filter(|_| error.is_none()).into_iter().for_each(|action| counters.action(action));
        let messages = self.leader.cluster.borrow_mut().wrote(node, write, error.as_ref(), Instant::now());
        events.say(node.name(), messages);
        // After a conflict the watch may be behind, or dead.
        if error.is_some_and(|error| error.is_conflict()) {
            if let Ok(latest) = client.read_node(node.name(), context.settings.cluster.node_selector.clone()).await {
                self.take_if_known(node.name(), latest);
            }
        } else if let Ok(Some(patched)) = result {
            self.take_if_known(node.name(), Some(patched));
        }
    }

    /// The watch may have told of the Node's deletion meanwhile.
    fn take_if_known(&self, name: &str, node: Option<Arc<Node>>) {
        let known = self.leader.cluster.borrow().node(name).map(|known| known.metadata.uid.clone());
        if known.is_some_and(|uid| node.as_ref().is_none_or(|node| node.metadata.uid == uid)) {
            self.leader.take(name, node);
        }
    }
}
