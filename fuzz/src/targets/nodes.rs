//! A Node, through the planner of the agent and of the controller.

use k8s_openapi::api::core::v1;
use nodemeta::cloud::openstack::CLOUD;
use nodemeta::model::labels::{BETA_ZONE, INSTANCE_TYPE, REGION, ZONE};
use nodemeta::model::{AddressType, NodeAddress};
use nodemeta::node::{Desired, Node, Options, UNINITIALIZED, Write, Writer, plan};
use serde_json::{Value, json};
use testkit::ID;

use super::{Target, tagged};

pub const TARGET: Target = Target { name: "nodes", seeds, run };

pub fn node(provider_id: &str) -> Value {
    json!({
        "metadata": {
            "name": "a", "uid": "u", "resourceVersion": "7", "creationTimestamp": "2026-01-01T00:00:00Z",
            "labels": {ZONE: "old", BETA_ZONE: "old", INSTANCE_TYPE: "k3s", REGION: "former", "x": "y", "z": "y"},
            "annotations": {
                "nodemeta/managed-labels": json!({ZONE: "old", "x": "y"}).to_string(),
                "nodemeta/controller-labels": json!({"z": "y"}).to_string(),
                "alpha.kubernetes.io/provided-node-ip": "192.0.2.2,2001:db8::1",
            },
            "managedFields": [{"manager": "nodemeta", "subresource": "status"}],
        },
        "spec": {"providerID": provider_id, "taints": [{"key": UNINITIALIZED, "effect": "NoSchedule"}]},
        "status": {
            "addresses": [{"type": "InternalIP", "address": "192.0.2.1"}, {"type": "Hostname", "address": "a"},
                {"type": "ExternalIP", "address": "203.0.113.1"}],
            "conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"systemUUID": ID},
        },
    })
}

/// Each bit of the first byte is a switch.
fn seeds() -> Vec<Vec<u8>> {
    let nodes = ["", "k3s://a", &format!("openstack:///{ID}")].map(|provider_id| node(provider_id).to_string());
    [0, 1, 3, 5, 0xff].into_iter().flat_map(|tag| tagged(tag, &nodes)).collect()
}

fn run(input: &[u8]) {
    let Some((tag, bytes)) = input.split_first() else { return };
    let Ok(mut object) = serde_json::from_slice::<v1::Node>(bytes) else { return };
    let on = |bit: u8| tag >> bit & 1 == 1;
    let writer = if on(2) { Writer::Controller { restricted: Default::default() } } else { Writer::Agent };
    let options = Options { initialize: on(0), overwrite_labels: on(1), writer, ..Options::default() };
    let desired = Desired {
        provider_id: Some(format!("openstack:///{ID}")),
        machine_uuid: on(3).then(|| ID.into()),
        labels: [ZONE, REGION, INSTANCE_TYPE].map(|key| (key.into(), "new".into())).into(),
        fill_only: on(4).then(|| ZONE.into()).into_iter().collect(),
        undecided: on(5).then(|| "x".into()).into_iter().collect(),
        given_to_kubelet: on(3).then(|| (ZONE.into(), vec!["old".into()])).into_iter().collect(),
        former_values: [(REGION.into(), "former".into())].into(),
        skipped: on(6).then(|| BETA_ZONE.into()).into_iter().collect(),
        addresses: vec![NodeAddress { kind: AddressType::InternalIp, address: "192.0.2.3".into() }],
        addresses_may_be_stale: on(7),
        held_ips: [[192, 0, 2, 1].into(), [192, 0, 2, 2].into()].into(),
        zone_pending: on(7),
        ..Desired::bare(ID.into(), CLOUD.parse_provider_id)
    };
    // One write of each kind, and one more of the addresses once the taint is gone.
    for _ in 0..=5 {
        let node = Node::from(object.clone());
        let Some(edit) = plan(&node, &desired, &options).edits.into_iter().next() else { return };
        let patch = Write { edits: vec![edit] }.patch(&node);
        assert!(patch["spec"]["providerID"].is_null() || node.provider_id.is_empty(), "{node:?}");
        let mut patched = serde_json::to_value(&object).unwrap();
        json_patch::merge(&mut patched, &patch);
        object = serde_json::from_value(patched).unwrap();
    }
    panic!("the writes do not end: {object:?}");
}
