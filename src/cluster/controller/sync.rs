//! A Node's provider ID, labels, addresses and `uninitialized` taint, as the agent's planner wants them.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;
use tokio::time::Instant;

use super::{Controller, FIELD_MANAGER};
use crate::cluster::compare;
use crate::cluster::lifecycle::SEEN_BY;
use crate::cluster::lookup::{Instance, Lookup};
use crate::config::Lifecycle;
use crate::kube::node::Ready;
use crate::kube::plan::{Kind, UNINITIALIZED, Write, Writer, plan, provided_node_ips};
use crate::kube::{Node, Options};
use crate::model::InstanceState;
use crate::model::labels::key_refusal;
use crate::model::text::join;

impl Controller {
    /// Makes at most one write, since each needs the version left by the last, and says whether it did.
    pub(super) async fn sync(&self, node: &Node, lookup: &Lookup, notices: &mut BTreeSet<String>) -> Option<bool> {
        let Some(instance) = lookup.instance().filter(|_| lookup.other_machine.is_none()) else { return Some(false) };
        let settings = &self.context.settings;
        let mut writes = if settings.sync.enabled { self.planned(node, lookup, instance, notices) } else { Vec::new() };
        if let Some(view) = self.view_record(&instance.desired.instance_id)
            && settings.cluster.lifecycle == Lifecycle::Delete
            && node.annotation(SEEN_BY) != Some(&view)
        {
            let patch = json!({"metadata": {"resourceVersion": node.metadata.resource_version, "annotations": {SEEN_BY: view}}});
            writes.push(Write { kind: Kind::Labels, patch, changes: Vec::new() });
        }
        if settings.dry_run || node.is_paused() {
            let why = if settings.dry_run { "dry run" } else { "paused" };
            notices
                .extend(writes.iter().flat_map(|write| &write.changes).map(|change| format!("{why}: would {change}")));
            return Some(false);
        }
        for write in writes {
            let (keys, now) = (write.keys(), Instant::now());
            let due = self.track(node, |tracked| tracked.damper.due(&keys, now))?;
            if due > now {
                notices.insert(format!("another writer keeps undoing our change of {}", write.subjects()));
                self.tracker.borrow_mut().schedule(&node.metadata.name, due);
                continue;
            } else if !self.may_write(node) {
                break;
            }
            let result = self.client.patch(&node.metadata.name, &write, Some(FIELD_MANAGER)).await;
            if result.is_ok() {
                self.track(node, |tracked| tracked.damper.record(&keys, now));
                for change in &write.changes {
                    tracing::info!("Node {}: {change}", node.metadata.name);
                    self.event(node, "Normal", "NodeUpdated", &change.to_string());
                }
            }
            // A write that keeps failing must not hide the findings.
            let is_outdated = result.as_ref().is_err_and(|error| error.code() == Some(409));
            return Some(self.record_write(node, write.kind.name(), result.map(Some)) || is_outdated);
        }
        Some(false)
    }

    fn planned(&self, node: &Node, lookup: &Lookup, instance: &Instance, notices: &mut BTreeSet<String>) -> Vec<Write> {
        let settings = &self.context.settings;
        let is_ready = |name: &&str| self.nodes.get(name).is_some_and(|other| other.ready == Ready::True);
        if node.provider_id.is_empty()
            && let Some(other) = self.tracker.borrow().duplicates(&node.metadata.name, lookup).find(is_ready)
        {
            notices.insert(format!("nothing is written while the Ready Node {other} has the same instance"));
            return Vec::new();
        }
        let keys = settings.node.tag_labels.iter().map(|wanted| wanted.label.clone());
        let restricted: BTreeSet<String> = keys.filter(|key| key_refusal(key).is_some()).collect();
        let mut desired = instance.desired.clone();
        // A kubelet may edit our record, so a label that it may not set is never restored from there.
        desired.skipped.extend(desired.undecided.intersection(&restricted).cloned());
        desired.held_ips = provided_node_ips(node).into_iter().filter(|ip| !settings.node.excludes(*ip)).collect();
        // A dry run is to show what happens once the cloud controller has gone.
        let has_other_writer = (self.cloud_controller_runs.get() && !settings.dry_run)
            || (node.agent_writes_addresses && compare::addresses(node, instance).is_empty());
        if !node.has_taint(UNINITIALIZED) && (has_other_writer || instance.state != InstanceState::Running) {
            desired.addresses.clear();
        }
        if settings.sync.initialize
            && instance.ips.is_empty()
            && node.addresses.iter().all(|it| it.type_ != "InternalIP")
        {
            notices.insert("the cloud knows no address of its instance; give its kubelet --node-ip".into());
        }
        let options = Options {
            initialize: settings.sync.initialize,
            overwrite_labels: settings.sync.overwrite_labels,
            writer: Writer::Controller { restricted },
            ..Options::default()
        };
        let plan = plan(node, &desired, &options);
        notices.extend(plan.refusal);
        notices.extend(plan.differences.into_iter().map(|difference| difference.message));
        plan.writes
    }

    /// The value of [`SEEN_BY`] for an instance that we see now. `None` where only proof counts.
    pub(super) fn view_record(&self, id: &str) -> Option<String> {
        let hash = digest(
            &SHA256,
            format!("{} {id}", self.inventory().api().credential_scope(&Default::default())?).as_bytes(),
        );
        Some(join(hash.as_ref()[..12].iter().map(|byte| format!("{byte:02x}")), ""))
    }
}
