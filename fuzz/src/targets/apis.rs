//! What each cloud's API answers.

use nodemeta::cloud::Wanted;
use nodemeta::inventory::Connection;
use serde_json::{Value, json};
use testkit::{CloudStack, MockCloud, OpenStackApi, Ovirt, Proxmox, QingCloud, Root, SERVER1, sample_bytes};

use super::{Target, samples, tagged};
use crate::{node, oracle, server};

pub const TARGET: Target = Target { name: "apis", seeds, run };

/// Each with the id that its samples have. The last has to discover the versions of Keystone and Nova.
const CLOUDS: [(&str, &str); 6] = [
    ("openstack", SERVER1),
    ("cloudstack", CloudStack::ID),
    ("qingcloud", QingCloud::ID),
    ("ovirt", Ovirt::ID),
    ("proxmox", Proxmox::ID),
    ("openstack", SERVER1),
];
const CALLS: [Call; 3] = [Call::Get, Call::List, Call::AnyState];

#[derive(Clone, Copy)]
enum Call {
    Get,
    List,
    AnyState,
}

/// The first byte picks a cloud and a call.
fn seeds() -> Vec<Vec<u8>> {
    let sso = ok(&sample_bytes("ovirt/sso/token.json"));
    let xml = |body: &[u8]| server::script(&[("404", b""), ("200\nContent-Type: application/xml", body)]);
    let one_vm = format!("<vm id='{}'><status>up</status><nics><nic><mac address='a'/></nic></nics></vm>", Ovirt::ID);
    let each = |folder| Vec::from_iter(samples(folder, "").iter().map(|body| ok(body)));
    let versions = |service| server::script(&[("300", &sample_bytes(&format!("openstack/{service}.json")))]);
    let offerings = json!({"listserviceofferingsresponse": {"serviceoffering": CloudStack::default().offerings}});
    let with_offering = |vms| [vms, ok(offerings.to_string().as_bytes())].join(&0);
    let replies = [
        after(&[login("/v2.1")], nova()),
        then_nothing(each("cloudstack/api").into_iter().map(with_offering).collect(), "cloudstack/api/200-empty.json"),
        then_nothing(each("qingcloud/replies"), "qingcloud/replies/empty.json"),
        [after(&[sso], each("ovirt/v4")), vec![xml(&sample_bytes("ovirt/v3/vms.xml")), xml(one_vm.as_bytes())]]
            .concat(),
        proxmox(),
        after(&[versions("keystone/versions-300"), login(""), versions("nova/versions")], nova()),
    ];
    let tagged_seeds = |(tag, seeds)| {
        let seeds = tagged(tag, seeds);
        // A change in the order of requests would else leave the later parsers out, unnoticed.
        assert!(seeds.iter().any(|seed| finds_an_instance(seed)), "no seed with the tag {tag} gives an instance");
        seeds
    };
    replies.iter().cycle().take(CLOUDS.len() * CALLS.len()).enumerate().flat_map(tagged_seeds).collect()
}

fn ok(json: &[u8]) -> Vec<u8> {
    server::script(&[("200", serde_json::from_slice::<Value>(json).unwrap().to_string().as_bytes())])
}

fn after(first: &[Vec<u8>], rests: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    rests.into_iter().map(|rest| [first, &[rest]].concat().join(&0)).collect()
}

/// A listing may ask for a further page.
fn then_nothing(firsts: Vec<Vec<u8>>, empty: &str) -> Vec<Vec<u8>> {
    firsts.into_iter().map(|first| [first, ok(&sample_bytes(empty))].join(&0)).collect()
}

fn login(nova_path: &str) -> Vec<u8> {
    let token = testkit::sample_json("openstack/keystone/token-password.json").to_string();
    let token = token.replace("http://127.0.0.1:15801/v2.1", &format!("{}{nova_path}", server::URL));
    server::script(&[("201\nX-Subject-Token: t", token.as_bytes())])
}

/// A server, one from a Nova that is too old to include the flavor, a list, and a deleted server's actions.
fn nova() -> Vec<Vec<u8>> {
    let sample = |name| sample_bytes(&format!("openstack/{name}.json"));
    let refusal = |status, name| server::script(&[(status, &sample(name))]);
    let list = json!({"servers": [OpenStackApi::start().cloud().servers[0]]}).to_string();
    let actions = json!({"instanceActions": [{"action": "delete", "instance_uuid": SERVER1}]}).to_string();
    vec![
        ok(&sample("server1/server-2.47")),
        [refusal("406", "nova/406-microversion"), ok(&sample("server1/server-2.1")), ok(&sample("server1/flavor"))]
            .join(&0),
        ok(list.as_bytes()),
        [refusal("404", "nova/404-server"), ok(actions.as_bytes())].join(&0),
    ]
}

/// The list, the cluster's status and one config. A look-up reads it again, with the VM's live status.
fn proxmox() -> Vec<Vec<u8>> {
    let mut cluster = Proxmox::default();
    cluster.resize("m1.big");
    let data = |data: &Value| ok(json!({"data": data}).to_string().as_bytes());
    let vm = &mut cluster.vms[0];
    (vm.entry["tags"], vm.entry["pool"], vm.config["status"]) = ("role;a".into(), "blue".into(), "stopped".into());
    let (status, config) = (data(&json!([{"type": "cluster", "quorate": 1}])), data(&vm.config));
    let running = [data(&json!([vm.entry])), status.clone(), config.clone()];
    (vm.entry["status"], vm.entry["hastate"]) = ("stopped".into(), "ignored".into());
    let stopped = [data(&json!([vm.entry])), status, config.clone(), config.clone(), config];
    vec![running.join(&0), stopped.join(&0)]
}

fn roots() -> [Root; 6] {
    let openstack = |path| {
        let login = "user-id=u\npassword=p\ntenant-id=t\nregion=RegionOne";
        Root::empty().cloud_conf(&format!("[Global]\nauth-url={}{path}\n{login}\n", server::URL))
    };
    [
        openstack("/v3"),
        Root::empty().cloud_conf(&CloudStack::config(server::URL)),
        Root::empty().file(QingCloud::CONFIG_PATH, QingCloud::config(server::URL)),
        Root::empty().cloud_conf(&Ovirt::config(server::URL)),
        Root::empty().file(Proxmox::CONFIG_PATH, Proxmox::config(server::URL)),
        openstack(""),
    ]
}

thread_local! {
    static NODE: ([Root; 6], tokio::runtime::Runtime) = (roots(), node::runtime());
}

fn run(input: &[u8]) {
    // The timeout is shorter than the first pause, so nothing is retried.
    play(input, "timeout=190ms");
}

fn finds_an_instance(seed: &[u8]) -> bool {
    play(seed, "timeout=2s")
}

fn play(input: &[u8], timeout: &str) -> bool {
    let Some((tag, bytes)) = input.split_first() else { return false };
    let (cloud, call) = (usize::from(*tag) % CLOUDS.len(), usize::from(*tag) / CLOUDS.len() % CALLS.len());
    NODE.with(|(roots, runtime)| {
        server::play(bytes);
        let found = runtime.block_on(ask(&roots[cloud], CLOUDS[cloud], CALLS[call], timeout));
        runtime.block_on(nodemeta::net::logout::finish());
        found
    })
}

async fn ask(root: &Root, (cloud, id): (&str, &str), call: Call, timeout: &str) -> bool {
    let settings = [&format!("provider={cloud}"), timeout, "label-from-tag=role,pool", "host-label=true"];
    let connection = Connection::connect(node::context(root.path(), &settings).unwrap(), None).await.unwrap();
    let found = match call {
        Call::Get => Vec::from_iter(connection.get(id).await),
        Call::List => connection.list(None, true, || ()).await.into_iter().flatten().collect(),
        Call::AnyState => {
            let vm = connection.query().get(&Wanted::id(id)).await.ok().flatten();
            Vec::from_iter(vm.map(|vm| connection.identity(vm.facts)))
        }
    };
    for identity in &found {
        assert!(matches!(call, Call::List) || identity.instance_id.as_deref() == Some(id), "{identity:?}");
        oracle::check(identity);
    }
    !found.is_empty()
}
