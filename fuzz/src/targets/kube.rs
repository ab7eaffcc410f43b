//! The kubeconfig, the kubelet's certificate, and the API server's lists with the plans made from them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodemeta::kube::credentials::{Access, Credentials};
use nodemeta::kube::{Desired, Node, Options, plan, read_node};
use nodemeta::model::labels::ZONE;
use serde_json::json;
use testkit::{ID, Root};

use super::{Target, tagged};
use crate::{node, server};

pub const TARGET: Target = Target { name: "kube", seeds, run };

fn kubeconfig(user: &str) -> String {
    format!(
        "current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
         clusters:\n- name: a\n  cluster:\n    server: {}\nusers:\n- name: a\n  user: {{{user}}}\n",
        server::URL
    )
}

fn seeds() -> Vec<Vec<u8>> {
    let users = ["token: t", "tokenFile: ../t", "client-certificate-data: YQ==, client-key: pem", "exec: {}"];
    let element = |tag: u8, content: &[u8]| [&[tag, 0x81, content.len() as u8], content].concat();
    let name = element(0x30, &element(0x31, &element(0x30, b"\x06\x03\x55\x04\x03\x0c\x0dsystem:node:a")));
    let signed = [b"\xa0\x03\x02\x01\x02\x02\x01\x07\x30\x00", &name[..], b"\x30\x00", &name].concat();

    let node = json!({
        "metadata": {"name": "a", "uid": "u", "resourceVersion": "7", "labels": {ZONE: "old", "x": "y"},
            "annotations": {"nodemeta/managed-labels": json!({ZONE: "old", "x": "y"}).to_string()}},
        "spec": {"providerID": format!("openstack:///{ID}"),
            "taints": [{"key": "node.cloudprovider.kubernetes.io/uninitialized"}]},
        "status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}], "nodeInfo": {"systemUUID": ID}},
    });
    let status = json!({"code": 410, "message": "m", "details": {"retryAfterSeconds": 1}});
    let list = json!({"metadata": {"resourceVersion": "7"}, "items": [node]}).to_string();
    let reply = |head, body: String| server::script(&[(head, body.as_bytes())]);
    [
        tagged(0, users.map(kubeconfig)),
        tagged(1, [element(0x30, &element(0x30, &signed))]),
        tagged(2, [reply("200", list), reply("429\nRetry-After: Fri, 01 Jan 2100 00:00:00 GMT", status.to_string())]),
    ]
    .concat()
}

thread_local! {
    static NODE: (Root, tokio::runtime::Runtime) = (Root::empty(), node::runtime());
}

fn run(input: &[u8]) {
    let Some((tag, bytes)) = input.split_first() else { return };
    NODE.with(|(root, runtime)| {
        let options = Options {
            kubeconfig: Some(root.join("kubeconfig")),
            root: root.path().into(),
            host_name: "a".into(),
            initialize: true,
            ..Options::default()
        };
        let access = Access { kubeconfigs: vec![root.join("kubeconfig")], root: root.path().into(), api_server: None };
        match tag % 3 {
            0 => {
                root.write("kubeconfig", bytes);
                // Only read: connecting would run the exec plugin that the input names.
                Credentials::load(&access).ok();
            }
            1 => {
                root.write("kubeconfig", kubeconfig("client-certificate: pem, client-key: pem"));
                root.write(
                    "pem",
                    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(bytes)),
                );
                assert_ne!(Credentials::load(&access).unwrap().node_name().as_deref(), Some(""));
            }
            _ => {
                root.write("kubeconfig", kubeconfig(""));
                server::play(bytes);
                runtime.block_on(read_node(&options)).iter().for_each(|node| check_plan(node, &options));
            }
        }
    });
}

fn check_plan(node: &Node, options: &Options) {
    let desired = Desired {
        instance_id: ID.into(),
        provider_id: Some(format!("openstack:///{ID}")),
        parse_provider_id: nodemeta::cloud::openstack::CLOUD.parse_provider_id,
        machine_uuid: Some(ID.into()),
        labels: [(ZONE.into(), "new".into())].into(),
        fill_only: Default::default(),
        undecided: Default::default(),
        given_to_kubelet: Default::default(),
        former_values: Default::default(),
        skipped: Default::default(),
        annotations: Default::default(),
        addresses: Vec::new(),
        addresses_may_be_stale: Default::default(),
        held_ips: Default::default(),
        zone_pending: false,
    };
    for write in plan(node, &desired, options).writes {
        let sets_provider_id = !write.patch["spec"]["providerID"].is_null();
        assert!(!sets_provider_id || node.provider_id.is_empty(), "{node:?}");
    }
}
