//! Which labels are ours, and what becomes of each.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{Duty, Right};
use crate::model::labels::{
    self, BETA_INSTANCE_TYPE, BETA_REGION, BETA_ZONE, INSTANCE_TYPE, REGION, ZONE, clean_value, key_refusal,
};
use crate::node::cluster::Subject;
use crate::node::{Desired, FindingKind, Node, Op, Options, Plan, Review, WriteKind, Writer};

pub(super) const DUTY: Duty =
    Duty { plan, review, rights: |settings| Right::PATCH_NODES.only_if(settings.sync.enabled) };

pub const MANAGED_LABELS: &str = "nodemeta/managed-labels";
pub const CONTROLLER_LABELS: &str = "nodemeta/controller-labels";

/// A cloud controller copies each beta label, on the right, over the one on its left.
const TWINS: [(&str, &str); 3] = [(ZONE, BETA_ZONE), (REGION, BETA_REGION), (INSTANCE_TYPE, BETA_INSTANCE_TYPE)];

/// What the controllers built into k3s and RKE2 give a Node that has no instance type.
const PLACEHOLDER_TYPES: [&str; 2] = ["k3s", "rke2"];

type Labels = BTreeMap<String, String>;

/// The labels and the record as they are, and as they are to be.
struct Draft<'a> {
    desired: &'a Desired,
    overwrite: bool,
    current: &'a Labels,
    recorded: &'a Labels,
    /// The controller's record if we are the agent, and the other way round.
    partners: Labels,
    labels: Labels,
    record: Labels,
}

fn plan(plan: &mut Plan, node: &Node, desired: &Desired, options: &Options) {
    let (record_key, partners_key, restricted) = match &options.writer {
        Writer::Agent => (MANAGED_LABELS, CONTROLLER_LABELS, &BTreeSet::new()),
        Writer::Controller { restricted } => (CONTROLLER_LABELS, MANAGED_LABELS, restricted),
    };
    let (annotation, overwrite) = (node.annotation(record_key), options.overwrite_labels);
    let stored: Option<Labels> = annotation.and_then(|text| serde_json::from_str(text).ok());
    // A kubelet may edit the annotation. It must not gain a label through us that it may not set.
    let mut recorded = stored.clone().unwrap_or_default();
    recorded
        .retain(|key, value| (key_refusal(key).is_none() || restricted.contains(key)) && clean_value(value) == *value);
    let mut partners: Labels =
        node.annotation(partners_key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    partners.retain(|key, _| key_refusal(key).is_none());
    plan.labelled = stored.is_some();

    let current = &node.metadata.labels;
    let mut draft = Draft {
        desired,
        overwrite,
        current,
        recorded: &recorded,
        partners,
        labels: current.clone(),
        record: recorded.clone(),
    };
    let keys: BTreeSet<_> = desired.labels.keys().chain(recorded.keys()).collect();
    for key in keys {
        draft.decide(key);
    }
    for (main, beta) in TWINS {
        draft.keep_together(main, beta, plan);
    }
    draft.report_others(plan);

    let keys: BTreeSet<_> = current.keys().chain(draft.labels.keys()).collect();
    let changed = keys.into_iter().filter(|key| current.get(*key) != draft.labels.get(*key));
    let mut ops: Vec<_> = changed.map(|key| Op::Label(key.clone(), draft.labels.get(key).cloned())).collect();
    ops.extend(desired.annotations.iter().filter_map(|(key, wanted)| Op::annotate(node, key, Some(wanted))));
    let record = (!draft.record.is_empty()).then_some(draft.record);
    if record != stored || (record.is_none() && annotation.is_some()) {
        ops.push(Op::Annotation(record_key.to_owned(), record.map(|record| json!(record).to_string())));
    }
    plan.edit(WriteKind::Labels, ops);
}

fn review(review: &mut Review, subject: &Subject) {
    let Some(instance) = subject.own_instance() else { return };
    let (wanted, skipped) = (&instance.desired.labels, &subject.settings().node.skip_labels);
    for (key, value) in wanted.iter().filter(|(key, _)| *key != labels::CLOUD) {
        let twins = TWINS.iter().filter(|(main, _)| main == key).map(|(_, beta)| *beta);
        let twins = twins.filter(|twin| !wanted.contains_key(*twin) && !skipped.iter().any(|key| key == twin));
        for compared in twins.chain([key.as_str()]) {
            match subject.node.label(compared) {
                None if compared == key => {
                    review.find(FindingKind::LabelMissing, super::turn_on_sync(subject)).key(key).in_cloud(value);
                }
                Some(current) if current != value => {
                    let remedy = "check what selects on the label; then replace it with sync-node and \
                                  overwrite-labels, or keep it with skip-label";
                    review.find(FindingKind::LabelDiffers, remedy).key(compared).on_node(current).in_cloud(value);
                }
                _ => {}
            }
        }
    }
}

fn value<'a>(labels: &'a Labels, key: &str) -> Option<&'a str> {
    labels.get(key).map(String::as_str)
}

fn is_placeholder(key: &str, value: &str) -> bool {
    [INSTANCE_TYPE, BETA_INSTANCE_TYPE].contains(&key) && PLACEHOLDER_TYPES.contains(&value)
}

fn put(labels: &mut Labels, key: &str, value: Option<&str>) {
    match value {
        Some(value) => labels.insert(key.to_owned(), value.to_owned()),
        None => labels.remove(key),
    };
}

impl Draft<'_> {
    fn own(&mut self, key: &str, value: Option<&str>) {
        put(&mut self.labels, key, value);
        put(&mut self.record, key, value);
    }

    fn holds_former_value(&self, key: &str) -> bool {
        let former = value(&self.desired.former_values, key);
        former.is_some() && former == value(self.current, key) && self.desired.labels.contains_key(key)
    }

    fn decide(&mut self, key: &str) {
        let desired = self.desired;
        let (current, recorded) = (value(self.current, key), value(self.recorded, key));
        let current = current.filter(|value| !(is_placeholder(key, value) && desired.labels.contains_key(key)));
        let given = desired.given_to_kubelet.get(key).map_or(&[][..], Vec::as_slice);
        let is_given = given.iter().any(|value| current == Some(value));
        // The partner may know what we cannot, or know it sooner.
        let is_partners = current.is_some() && current == value(&self.partners, key);
        let ours = current == recorded || (is_given && !is_partners);
        let snapshot = desired.fill_only.contains(key);
        match (value(&desired.labels, key), current) {
            _ if desired.skipped.contains(key) => put(&mut self.record, key, None),
            _ if self.holds_former_value(key) && !self.overwrite => {}
            // The record is at least as fresh as a snapshot.
            (wanted @ Some(_), None) if snapshot => self.own(key, recorded.or(wanted)),
            (wanted @ Some(_), _) if current.is_none() || current == wanted => {
                self.own(key, wanted);
            }
            (wanted @ Some(_), _) if !snapshot && (ours || (self.overwrite && !is_partners)) => self.own(key, wanted),
            (Some(_), _) => {}
            (None, None) if desired.undecided.contains(key) => self.own(key, recorded),
            (None, _) if desired.undecided.contains(key) => {}
            (None, _) if ours && !is_partners => self.own(key, None),
            (None, _) => put(&mut self.record, key, None),
        }
    }

    fn keep_together(&mut self, main: &str, beta: &str, plan: &mut Plan) {
        let desired = self.desired;
        let (Some(leader), Some(twin)) = (self.labels.get(main), self.labels.get(beta)) else {
            return;
        };
        if leader == twin || desired.skipped.contains(beta) {
            return;
        }
        let (leader, twin) = (leader.clone(), twin.clone());
        let leads = value(&self.record, main) == Some(&leader);
        let is_wanted = desired.labels.contains_key(beta);
        if !leads {
            // Writing the twin would overwrite someone's label by way of the controller.
            if is_wanted {
                put(&mut self.labels, beta, value(self.current, beta));
                put(&mut self.record, beta, value(self.recorded, beta));
            }
            return;
        }
        let live = desired.labels.contains_key(main) && !desired.fill_only.contains(main);
        // It holds our previous value, even if a restarted kubelet has moved the leader on.
        let follows = value(self.recorded, main) == Some(&twin) || value(self.current, beta) != Some(&twin);
        if follows || is_placeholder(beta, &twin) || (live && self.overwrite) {
            put(&mut self.labels, beta, Some(&leader));
            // A twin that we did not ask for stays its maker's, so it is never removed.
            if is_wanted || self.record.contains_key(beta) {
                put(&mut self.record, beta, Some(&leader));
            }
        } else if !is_wanted {
            plan.differ_in_value(
                &format!("label {beta}"),
                format!("is {twin:?}, not {leader:?}; a cloud controller would copy it to {main}"),
            );
        }
    }

    fn report_others(&self, plan: &mut Plan) {
        for (key, wanted) in &self.desired.labels {
            let stays = value(&self.labels, key);
            if stays == Some(wanted) || self.desired.skipped.contains(key) {
                continue;
            }
            plan.foreign_labels.insert(key.clone());
            let Some(stays) = stays else { continue };
            let why = if self.desired.fill_only.contains(key) {
                "a value from a snapshot or the saved state replaces nothing"
            } else if self.holds_former_value(key) {
                "an earlier release wrote the name so, and volumes may select on it; see overwrite-labels"
            } else if value(&self.partners, key) == Some(stays) {
                "the agent and the controller see different values, and the later one stays"
            } else {
                "someone else set it, so it stays; see overwrite-labels and skip-label"
            };
            plan.differ_in_value(&format!("label {key}"), format!("is {stays:?}, not {wanted:?}; {why}"));
        }
    }
}
