//! Which InternalIP comes first.

use serde_json::{Value, json};
use testkit::*;

use super::{Scene, joining};
use crate::kube::UNINITIALIZED;
use crate::kube::cluster::Node;

const NODE_IP: &str = "alpha.kubernetes.io/provided-node-ip";

fn internal_ips(node: Node) -> Vec<String> {
    let addresses = node.get()["status"]["addresses"].take();
    let internal = addresses.as_array().into_iter().flatten().filter(|address| address["type"] == "InternalIP");
    internal.map(|address| address["address"].as_str().unwrap().to_owned()).collect()
}

fn networks(addresses: &[(&str, &str)]) -> Value {
    let port = |(number, (network, address)): (usize, &(&str, &str))| {
        let mac = format!("fa:16:3e:00:09:0{number}");
        let port = json!({"version": 4, "addr": address, "OS-EXT-IPS:type": "fixed", "OS-EXT-IPS-MAC:mac_addr": mac});
        ((*network).to_owned(), json!([port]))
    };
    Value::Object(addresses.iter().enumerate().map(port).collect())
}

#[test]
fn a_joining_node_gets_the_kubelets_address_or_else_the_first_in_the_clouds_order() {
    let (scene, api) = Scene::on::<OpenStack>("first-address");
    let (first, second) = ("198.51.100.10", "192.0.2.10");
    let two = [("k8s", first), ("ceph", second)];
    // The server's networks, the address that the kubelet registered, its --node-ip, and the right InternalIP.
    let cases: [(&[_], _, _, _); 5] = [
        (&two, None, None, first),
        (&two, Some(first), None, first),
        (&two, Some(second), None, second),
        (&[("public", first)], None, None, first),
        (&[("ceph", second), ("public", first)], None, Some(first), first),
    ];
    let mut nodes = Vec::new();
    for (number, (addresses, registered, node_ip, _)) in cases.iter().enumerate() {
        let id = OpenStack::other_id(number);
        api.cloud().add(&id, "other");
        api.cloud().0.servers[number + 1]["addresses"] = networks(addresses);
        let mut node = joining(&id);
        let own = registered.iter().map(|ip| json!({"type": "InternalIP", "address": ip}));
        node["status"]["addresses"] = own.chain([json!({"type": "Hostname", "address": "other"})]).collect();
        node["metadata"] = json!({"annotations": node_ip.map(|ip| json!({NODE_IP: ip}))});
        nodes.push(scene.create(&number.to_string(), node));
    }
    let controller = scene.controller(&["--initialize-node"]);
    for (node, (.., expected)) in nodes.into_iter().zip(cases) {
        node.wait(&controller, "the taint to go", |node| !node.has_taint(UNINITIALIZED));
        assert_eq!(internal_ips(node).first().map(String::as_str), Some(expected), "{}", node.0);
    }
    scene.nodemeta.run(&["audit"]).success();
}

#[test]
fn where_the_cloud_knows_no_address_the_kubelets_node_ip_is_written() {
    let (scene, api) = Scene::on::<Proxmox>("node-ip");
    api.cloud().add(&Proxmox::other_id(1), "worker-2");
    let nodes = [ID, &Proxmox::other_id(1)].map(|id| scene.node(&id[..1], &format!("proxmox://{id}"), "True"));
    nodes[0].set_status(json!({"addresses": [{"type": "Hostname", "address": "worker-1"}]}));
    nodes[1].set_status(json!({"addresses": [{"type": "InternalIP", "address": "198.51.100.20"}]}));
    nodes.iter().for_each(|node| node.patch(json!({"metadata": {"annotations": {NODE_IP: "192.0.2.20"}}})));
    let controller = scene.controller(&["--initialize-node"]);
    for node in nodes {
        node.wait(&controller, "the address", |node| internal_ips(node).first().is_some_and(|ip| ip == "192.0.2.20"));
    }
}
