//! What each cloud's API answers, and the files beside a cloud config that hold credentials.

use nodemeta::cloud::{self, CloudContext};
use nodemeta::config::CloudConfig;
use nodemeta::inventory::Inventory;
use serde_json::json;
use testkit::{CloudStack, MockCloud, OpenStackApi, Ovirt, Proxmox, QingCloud, Root, SERVER1, sample_bytes};

use super::{Target, samples, tagged};
use crate::{node, oracle, server};

pub const TARGET: Target = Target { name: "apis", seeds, run };

/// Each with the id that its samples have.
const CLOUDS: [(&str, &str); 5] =
    [("openstack", SERVER1), ("cloudstack", CloudStack::ID), ("qingcloud", QingCloud::ID), ("ovirt", Ovirt::ID), ("proxmox", Proxmox::ID)];
const FILES: [&str; 3] = ["etc/openstack/clouds.yaml", QingCloud::CONFIG_PATH, Proxmox::CONFIG_PATH];
const CLOUDS_YAML: &str = "clouds:\n  openstack: &a\n    auth: {auth_url: 'http://127.0.0.1:8000', username: u, \
    password: p, project_id: i, user_domain_name: d}\n    region_name: r\n    verify: false\n  b:\n    <<: *a\n";

/// The first byte picks a cloud and `get`, a cloud and `list`, or a file.
fn seeds() -> Vec<Vec<u8>> {
    let compact = |json: &[u8]| serde_json::from_slice::<serde_json::Value>(json).unwrap().to_string().into_bytes();
    let after = |first: &[u8], bodies: Vec<Vec<u8>>| -> Vec<Vec<u8>> {
        bodies.iter().map(|body| [first, &server::script(&[("200", &compact(body))])].concat()).collect()
    };
    let login = |head, body: &[u8]| [server::script(&[(head, body)]), vec![0]].concat();
    let keystone = login("201\nX-Subject-Token: t", &compact(&sample_bytes("openstack/keystone/token-password.json")));
    let sso = login("200", &sample_bytes("ovirt/sso/token.json"));
    let xml = |body: &[u8]| server::script(&[("404", b""), ("200\nContent-Type: application/xml", body)]);
    let one_vm = format!("<vm id='{}'><status>up</status><nics><nic><mac address='a'/></nic></nics></vm>", Ovirt::ID);
    let servers = format!(r#"{{"servers":[{}]}}"#, OpenStackApi::start().cloud().servers[0]);
    let replies = [
        after(&keystone, [samples("openstack/server1", "server-2.47.json"), vec![servers.into()]].concat()),
        after(b"", samples("cloudstack/api", "")),
        after(b"", samples("qingcloud/replies", "")),
        [after(&sso, samples("ovirt/v4", "")), vec![xml(&sample_bytes("ovirt/v3/vms.xml")), xml(one_vm.as_bytes())]]
            .concat(),
        vec![proxmox_replies()],
    ];
    let calls = replies.iter().cycle().take(10).enumerate().flat_map(|(tag, seeds)| tagged(tag, seeds));
    calls.chain(tagged(10, [CLOUDS_YAML])).chain(tagged(11, samples("qingcloud/config", ".yaml"))).chain(tagged(12, [Proxmox::config(server::URL)])).collect()
}

/// The list, the cluster's status and one config.
fn proxmox_replies() -> Vec<u8> {
    let vm = &Proxmox::default().vms[0];
    let replies = [json!([vm.entry]), json!([{"type": "cluster", "quorate": 1}]), vm.config.clone()];
    let bodies = replies.map(|data| json!({"data": data}).to_string());
    server::script(&bodies.each_ref().map(|body| ("200", body.as_bytes())))
}

fn roots() -> [Root; 5] {
    let openstack = format!("[Global]\nauth-url={}/v3\nuser-id=u\npassword=p\ntenant-id=t\n", server::URL);
    [
        Root::empty().cloud_conf(&openstack),
        Root::empty().cloud_conf(&CloudStack::config(server::URL)),
        Root::empty().file(QingCloud::CONFIG_PATH, QingCloud::config(server::URL)),
        Root::empty().cloud_conf(&Ovirt::config(server::URL)),
        Root::empty().file(Proxmox::CONFIG_PATH, Proxmox::config(server::URL)),
    ]
}

thread_local! {
    static NODE: ([Root; 5], Root, tokio::runtime::Runtime) = (roots(), Root::empty(), node::runtime());
}

fn run(input: &[u8]) {
    let Some((tag, bytes)) = input.split_first() else { return };
    NODE.with(|(roots, spare, runtime)| match usize::from(tag % 13) {
        tag @ ..10 => {
            server::play(bytes);
            runtime.block_on(ask(&roots[tag % 5], CLOUDS[tag % 5], tag >= 5));
            runtime.block_on(nodemeta::net::logout::finish());
        }
        tag => read_credentials(spare, FILES[tag - 10], bytes),
    });
}

async fn ask(root: &Root, (cloud, id): (&str, &str), list: bool) {
    // The timeout is shorter than the first pause, so nothing is retried.
    let settings = [&format!("provider={cloud}"), "timeout=190ms", "label-from-tag=role,pool", "host-label=true"];
    let context = node::context(root.path(), &settings).unwrap();
    let instances = Inventory::connect(context, None).await.unwrap();
    if list {
        instances.list(None, true, || ()).await.into_iter().flatten().for_each(|identity| oracle::check(&identity));
    } else if let Ok(identity) = instances.get(id).await {
        assert_eq!(identity.instance_id.as_deref(), Some(id));
        oracle::check(&identity);
    }
}

fn read_credentials(root: &Root, path: &str, bytes: &[u8]) {
    root.write(path, bytes);
    let context = node::context(root.path(), &["offline=true"]).unwrap();
    let config = CloudConfig::parse(path, bytes).ok().filter(|_| path == Proxmox::CONFIG_PATH);
    let context = CloudContext::new(&context, config.unwrap_or_default(), true);
    cloud::ALL.iter().for_each(|cloud| drop((cloud.api)(&context)));
    root.remove(path);
}
