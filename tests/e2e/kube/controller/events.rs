//! Many Events at once.

use serde_json::{Value, json};
use testkit::*;

use super::operator::{WholeCluster, metric, wait_for_metric};
use super::{condition, openstack};
use crate::kube::{REGION, TYPE};

#[test]
fn each_of_a_hundred_taints_has_its_event_while_a_hundred_other_nodes_get_warnings() {
    let (cluster, api) = (WholeCluster::take(), CloudApi::<OpenStack>::start());
    let node = |number: usize| {
        let (id, is_off) = (OpenStack::other_id(number), number % 2 == 1);
        api.cloud().add(&id, "other");
        is_off.then(|| api.cloud().apply(&id, VmEvent::Stop));
        json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("worker-{number}")},
            "spec": {"providerID": openstack(&id)}, "status": condition(if is_off { "Unknown" } else { "True" }),
        })
    };
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..200).map(node))});
    cluster.0.sh(r#"kubectl create --validate=false -f - <<<"$1""#, &[&list.to_string()]);
    let root = api.workstation();
    let nodemeta = cluster.nodemeta(&root).with(&["--publish", "labels", "--skip-label", TYPE, "--skip-label", REGION]);
    let controller = nodemeta.spawn(&["controller", "--lifecycle", "taint", "--listen", "127.0.0.1:0"]);
    // A missing zone label on each Node, and a finding and a taint for each stopped VM.
    wait_for_metric(&controller, r#"writes_total{kind="event",result="ok"}"#, 200 + 100 * 2);
    let taints = cluster.0.admin("GET", "events?fieldSelector=reason=NodeShutdown", &Value::Null)["items"].take();
    assert_eq!(taints.as_array().unwrap().len(), 100);
    assert_eq!(metric(&controller, "events_dropped_total"), Some(0));
}
