//! A storage plugin labels the Node once with its zone, and its volumes follow that label. It is never rewritten.

use super::Duty;
use crate::model::{labels, parse_uuid};
use crate::node::cluster::Subject;
use crate::node::{Finding, FindingKind, Node, Review};

pub(super) const DUTY: Duty = Duty::reviewing(review);

fn review(review: &mut Review, subject: &Subject) {
    if let Some(zone) = subject.own_instance().and_then(|instance| instance.zone.as_ref()) {
        review.findings.extend(storage_zones(subject.node, zone));
    }
}

/// A finding for each plugin's label that names another zone.
pub fn storage_zones(node: &Node, zone: &str) -> Vec<Finding> {
    let is_plugins = |key: &str| key.starts_with("topology.") && key.ends_with("zone") && key != labels::ZONE;
    // Some plugins give the zone's id, which says nothing about its name.
    let differs = |value: &String| {
        ![labels::value_for(zone), labels::clean_value(zone)].contains(value) && parse_uuid(value).is_none()
    };
    let finding = |(key, value): (&String, &String)| Finding {
        kind: FindingKind::StorageZoneDiffers,
        key: Some(key.clone()),
        node: Some(value.clone()),
        cloud: Some(zone.to_owned()),
        remedy: format!(
            "run kubectl label node {} {key}- and restart the storage plugin's pod there; volumes made in the old \
             zone will no longer be scheduled on it",
            node.name()
        )
        .into(),
    };
    node.metadata.labels.iter().filter(|(key, value)| is_plugins(key) && differs(value)).map(finding).collect()
}
