//! Gathers the evidence for a lifecycle decision, and carries it out.

use std::rc::Rc;
use std::time::Duration;

use kube::api::{DeleteParams, Preconditions};
use tokio::time::{Instant, timeout};

use super::checks::NODE_LEASES;
use super::{Controller, FIELD_MANAGER, lease};
use crate::cluster::lifecycle::{
    Action, Decision, Evidence, Heartbeat, OUT_OF_SERVICE, SEEN_BY, SHUTDOWN, View, Withheld, as_after, decide,
    taint_patch,
};
use crate::cluster::lookup::{Answer, Listing, Lookup};
use crate::config::Lifecycle;
use crate::kube::node::Ready;
use crate::kube::plan::{Kind, Write};
use crate::kube::{Error, Node};

/// How old a look-up may be when it is acted on.
const FRESH: Duration = Duration::from_secs(20);
/// For the check of the Lease and the write together. The Lease lasts at least twice as long.
const WRITE_LIMIT: Duration = Duration::from_secs(5);

impl Controller {
    /// Acts on a look-up that began at `asked`, and says whether the Node was written.
    pub(super) async fn judge(&self, node: &Node, lookup: &Lookup, asked: Instant) -> Option<bool> {
        let settings = &self.context.settings;
        let pretended = self.track(node, |tracked| tracked.pretended.clone())?;
        let node = &pretended.into_iter().fold(node.clone(), as_after);
        let may_be_evicted =
            settings.cluster.lifecycle >= Lifecycle::Evict && node.ready == Ready::Unknown && !lookup.is_running();
        let heartbeat = if may_be_evicted { self.heartbeat(node).await } else { Heartbeat::Unknown };
        let view = if may_be_evicted { self.view(node, lookup).await } else { View::default() };
        let own_node = settings.sync.node_name.clone().or_else(|| Some(self.context.host.hostname()?.to_lowercase()));
        let evidence = Evidence {
            node,
            lookup,
            heartbeat,
            view,
            is_own_node: own_node.as_ref() == Some(&node.metadata.name),
            may_delete: self.last_deletion.get().is_none_or(|time| time.elapsed() >= self.deletion_gap()),
            now: asked,
            clock: jiff::Timestamp::now().as_second(),
        };
        let decision = self.track(node, |tracked| decide(&settings.cluster, &evidence, &mut tracked.confirmation))?;
        let withheld = if let Decision::Withhold(reason) = decision { Some(reason) } else { None };
        let before = self.track(node, |tracked| std::mem::replace(&mut tracked.withheld, withheld))?;
        match decision {
            Decision::Act(action) if settings.dry_run => {
                self.carry_out(node, action).await;
                return self.track(node, |tracked| tracked.pretended.push(action)).map(|()| true);
            }
            Decision::Act(action) if asked.elapsed() < FRESH => return Some(self.carry_out(node, action).await),
            Decision::Withhold(reason) if withheld != before => self.report_withheld(node, lookup, reason),
            _ => {}
        }
        Some(false)
    }

    pub(super) fn deletion_gap(&self) -> Duration {
        Duration::from_secs(10).min(self.context.settings.cluster.confirm_for)
    }

    fn report_withheld(&self, node: &Node, lookup: &Lookup, reason: Withheld) {
        let cause = if let Answer::Unknown(failure) = &lookup.answer { format!(": {failure}") } else { String::new() };
        let message = format!("it is not Ready, but nothing more is done, as {reason}{cause}");
        tracing::info!("Node {}: {message}", node.metadata.name);
        self.event(node, "Warning", "ActionWithheld", &message);
    }

    async fn heartbeat(&self, node: &Node) -> Heartbeat {
        match lease::read(&self.client, NODE_LEASES, &node.metadata.name).await {
            Ok(lease) => lease
                .and_then(|lease| lease.renew_time)
                .map_or(Heartbeat::Never, |time| Heartbeat::At(time.0.as_second())),
            Err(error) => {
                tracing::warn!("Node {}: cannot read its Lease: {error}", node.metadata.name);
                Heartbeat::Unknown
            }
        }
    }

    async fn view(&self, node: &Node, lookup: &Lookup) -> View {
        if !matches!(lookup.answer, Answer::Unseen) || !self.was_seen(node, lookup) {
            return View::default();
        }
        let remembered = self.view_of_others(|_, lookup| Some(lookup.clone()));
        if !remembered.sees_others || remembered.misses_too_many() {
            return remembered;
        }
        // What we remember of the others may be older than the loss of rights that hides this one.
        let inventory = self.inventory();
        let ids = Listing::ids(&inventory, self.nodes.all.borrow().values().map(Rc::as_ref));
        match timeout(FRESH, Listing::fetch(&inventory, &ids, || ())).await {
            Ok(Ok(listing)) => self.view_of_others(|node, _| listing.find(&inventory, node)),
            _ => View { sees_others: false, ..remembered },
        }
    }

    fn was_seen(&self, node: &Node, lookup: &Lookup) -> bool {
        let record = lookup.id.as_ref().and_then(|id| self.view_record(id));
        record.is_some() && node.annotation(SEEN_BY) == record.as_deref()
    }

    /// `now` gives what is known of a Node that was looked up earlier, and `None` if its instance is not found.
    fn view_of_others(&self, now: impl Fn(&Node, &Lookup) -> Option<Lookup>) -> View {
        let (mut view, mut is_blind) = (View { saw_it: true, ..View::default() }, false);
        for (name, tracked) in &self.tracker.borrow().nodes {
            let earlier = tracked.lookup().filter(|lookup| !matches!(lookup.answer, Answer::Foreign));
            let (Some(other), Some(earlier)) = (self.nodes.get(name), earlier) else { continue };
            let lookup = now(&other, earlier).filter(|lookup| !matches!(lookup.answer, Answer::Unseen));
            let is_ready = other.ready == Ready::True;
            view.own_nodes += 1;
            view.unseen_nodes += usize::from(lookup.is_none());
            view.sees_others |= is_ready && lookup.as_ref().is_some_and(Lookup::is_running);
            is_blind |= is_ready && lookup.is_none() && self.was_seen(&other, earlier);
        }
        View { sees_others: view.sees_others && !is_blind, ..view }
    }

    /// Says whether the Node was written.
    pub(super) async fn carry_out(&self, node: &Node, action: Action) -> bool {
        let name = &node.metadata.name;
        let (reason, deed) = match action {
            Action::Taint => ("NodeShutdown", format!("add the taint {SHUTDOWN}, as its instance is off")),
            Action::Evict => {
                ("NodeOutOfService", format!("add the taint {OUT_OF_SERVICE}, as its instance is off or deleted"))
            }
            Action::Delete => {
                ("DeletingNode", format!("delete the Node, as its instance {} is gone", node.provider_id))
            }
            Action::Untaint => ("NodeReturned", "remove our taints, as it is Ready".to_owned()),
        };
        if self.context.settings.dry_run {
            tracing::info!("Node {name}: dry run: would {deed}");
            return false;
        } else if action == Action::Delete {
            // Before any `await`, so that no other worker decides on a deletion meanwhile.
            self.last_deletion.set(Some(Instant::now()));
        }
        let result = timeout(WRITE_LIMIT, self.write_while_leading(node, action)).await;
        let result = result.unwrap_or_else(|_| Err(Error::Connection("the API server gave no answer in time".into())));
        if result.is_ok() {
            tracing::info!("Node {name}: {deed}");
            self.event(node, "Normal", reason, &deed);
            self.counters.action(action);
        }
        self.record_write(node, "lifecycle", result)
    }

    async fn write_while_leading(&self, node: &Node, action: Action) -> Result<Option<Node>, Error> {
        let metadata = &node.metadata;
        if !self.election.is_held().await {
            return Err(Error::Connection("this replica cannot confirm that it holds the Lease".into()));
        } else if action != Action::Delete {
            let write = Write { kind: Kind::Taint, patch: taint_patch(node, action), changes: Vec::new() };
            return self.client.patch(&metadata.name, &write, Some(FIELD_MANAGER)).await.map(Some);
        }
        let preconditions = Preconditions {
            uid: Some(metadata.uid.clone()),
            resource_version: Some(metadata.resource_version.clone()),
        };
        let deleted =
            self.client.nodes().delete(&metadata.name, &DeleteParams::default().preconditions(preconditions)).await;
        deleted.map(|_| None).map_err(|error| self.client.explain(error))
    }
}
