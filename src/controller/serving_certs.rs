//! The leader watches the requests for serving certificates, and carries out what `node` decides about them.
//!
//! They are reconciled with their Node, so each Node has one place in the queue, however many it sends.

use std::future::pending;
use std::time::Instant;

use kube::runtime::{reflector, watcher};

use super::leader::FIELD_MANAGER;
use super::{CERTIFICATES, Controller, Leader, WATCH_SECONDS};
use crate::daemon;
use crate::kube::{CachedRequest, Update, watch, write_result};
use crate::model::text::excerpt;
use crate::node::{SERVING_SIGNER, ServingRequest, WriteError};

/// Any node can make requests of the largest size, and a page of those must still fit into an answer.
const PAGE_SIZE: u32 = 8;

pub(super) async fn follow(controller: &Controller, leader: &Leader) {
    if !controller.context.settings.cluster.approve_serving_certs {
        return pending().await;
    }
    let config = watcher::Config::default().fields(&format!("spec.signerName={SERVING_SIGNER}"));
    let ((cache, writer), log) = (reflector::store::<CachedRequest>(), &controller.log);
    let take = |update: Update<CachedRequest>| {
        let mut approver = leader.approver.borrow_mut();
        match update {
            Update::Failed(error) => {
                log.warn(CERTIFICATES, [format!("cannot watch the requests for certificates: {error}")]);
            }
            Update::Works => {
                if log.warn(CERTIFICATES, None) {
                    tracing::info!("watching the requests for certificates works again");
                }
            }
            Update::Listed => {
                approver.observe_all(cache.state().iter().map(|it| it.object.clone()).collect(), Instant::now());
                leader.queue.add(approver.names());
            }
            Update::Changed(CachedRequest { object: request, .. }) => {
                let is_only_one = approver.observe(request, Instant::now());
                if is_only_one || (request.node().is_none() && request.pending.is_some()) {
                    say_if_not_ours(request, controller);
                }
                leader.queue.add(request.node());
            }
            Update::Deleted(cached) => approver.forget(&cached.object),
        }
    };
    match watch(&controller.client, config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS), writer, take).await {}
}

fn say_if_not_ours(request: &ServingRequest, controller: &Controller) {
    let node = request.node().and_then(|name| controller.nodes.get(&reflector::ObjectRef::new(name)));
    if node.is_none() {
        let requester = excerpt(&request.requester);
        let text = format!("requests of {requester} for a serving certificate stay pending: it is none of our Nodes");
        controller.log.info("requester", [text]);
    }
}

/// Makes at most one approval, and says when to look again.
pub(super) async fn reconcile(controller: &Controller, leader: &Leader, name: &str) -> Option<Instant> {
    let Controller { inventory, events, client, counters, election, .. } = controller;
    let step =
        leader.approver.borrow_mut().reconcile(name, &leader.cluster.borrow(), &inventory.answers(), daemon::now());
    inventory.ask(Vec::from_iter(step.question), false);
    events.say(name, step.messages);
    let Some(approval) = step.approval else { return step.wake };
    let result = election.while_leading(client.approve(&approval, FIELD_MANAGER)).await;
    match &result {
        Ok(false) => {}
        Ok(true) => counters.approval(),
        Err(error) => counters.write("approval", write_result(Some(&WriteError::from(error)))),
    }
    let result = result.map_err(|error| error.to_string());
    events.say(name, Vec::from_iter(leader.approver.borrow_mut().wrote(&approval, result, Instant::now())));
    Some(Instant::now())
}
