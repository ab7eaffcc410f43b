//! Metadata documents, CloudStack's escapes, cloud-init's files and the state, each in its place under a root.
//! A metadata service's replies go through the same readers as the drive's files.

use testkit::{Root, SERVER1};

use super::{Target, samples, tagged};
use crate::node;

pub const TARGET: Target = Target { name: "documents", seeds, run };

const INSTANCE_DATA: &str = "run/cloud-init/instance-data.json";
const META_DATA: &str = "drive/openstack/latest/meta_data.json";
const STATE: &str = r#"{"stateVersion":1,"cloud":"openstack","typeSpelling":"name","facts":{
"instanceId":"194abf67-95f4-4057-9383-d865b19bb624","name":"a","zone":null,"state":"running",
"resources":{"vcpus":1,"rxtxFactor":1.5},"addresses":["192.0.2.1","2001:db8::1"],"externalAddresses":["203.0.113.7"],
"hostnameAddress":"a.b","macs":["02:00:00:00:00:01"],"metadata":{"role":"x"},"tags":{"pool":"true"},
"interfaces":[{"mac":"02:00:00:00:00:01","network":"public","addresses":["192.0.2.1"]}]}}"#;
const EC2_TREE: &str = r#"{"instance-type":"m1","local-ipv4":"192.0.2.1","public-ipv4":""}"#;
const QINGCLOUD: &str = r#"{"instance_id":"i-abcd1234","instance_name":"a","instance_type":"t","zone_id":"z",
"vxnets":[{"nic_id":"52:54:00:00:00:01","private_ip":"192.0.2.1","role":1}]}"#;

type Seeds = fn() -> Vec<Vec<u8>>;

/// The cloud, and the file that the input becomes.
const PLACES: [(&str, &str, Seeds); 11] = [
    ("openstack", META_DATA, || samples("openstack", "meta_data.json")),
    ("openstack", "drive/openstack/latest/network_data.json", || samples("openstack", "network_data.json")),
    ("openstack", "drive/ec2/latest/meta-data.json", || vec![EC2_TREE.into()]),
    ("openstack", INSTANCE_DATA, || samples("cloud-init", "instance-data.json")),
    ("openstack", "var/lib/cloud/instance/datasource", || samples("cloud-init", "datasource")),
    ("openstack", "var/lib/nodemeta/state.json", || vec![STATE.into()]),
    ("cloudstack", INSTANCE_DATA, || samples("cloud-init", "instance-data.json")),
    ("cloudstack", "drive/cloudstack/metadata/availability-zone.txt", || vec![br"Z\u00FCrich \uD83D\uDE00".into()]),
    ("cloudstack", "drive/cloudstack/metadata/local-ipv4.txt", || samples("cloudstack", "local-ipv4.txt")),
    ("qingcloud", "etc/qingcloud/userdata/metadata.json", || vec![QINGCLOUD.into()]),
    ("ovirt", META_DATA, || samples("ovirt", "meta_data.json")),
];

fn seeds() -> Vec<Vec<u8>> {
    PLACES.iter().enumerate().flat_map(|(tag, (_, _, seeds))| tagged(tag, seeds())).collect()
}

fn root() -> Root {
    Root::empty()
        .file(META_DATA, format!(r#"{{"uuid":"{SERVER1}"}}"#))
        .file("drive/cloudstack/metadata/vm-id.txt", SERVER1)
        .file("etc/qingcloud/instance-id", "i-abcd1234")
}

thread_local! {
    static NODE: (Root, tokio::runtime::Runtime) = (root(), node::runtime());
}

fn run(input: &[u8]) {
    let Some((tag, bytes)) = input.split_first() else { return };
    let (cloud, path, _) = PLACES[usize::from(*tag) % PLACES.len()];
    NODE.with(|(root, runtime)| {
        // Without the drive, cloud-init's id is free to be any.
        let drive = format!("config-drive={}", root.arg(if path == INSTANCE_DATA { "none" } else { "drive" }));
        let settings = ["offline=true", &format!("provider={cloud}"), &drive, "label-from-tag=role,pool"];
        let before = std::fs::read(root.join(path));
        root.write(path, bytes);
        runtime.block_on(node::discover(&node::context(root.path(), &settings).unwrap()));
        before.map_or_else(|_| root.remove(path), |before| root.write(path, before));
    });
}
