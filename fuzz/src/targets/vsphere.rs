//! What a vCenter answers, in SOAP and in JSON.

use nodemeta::inventory::Connection;
use testkit::{CloudApi, ID, MockCloud, Root, VSphere};

use super::{Target, tagged};
use crate::{node, oracle, server};

pub const TARGET: Target = Target { name: "vsphere", seeds, run };

/// The mock's own answers to a look-up and to a listing. The first byte picks one of the two calls.
fn seeds() -> Vec<Vec<u8>> {
    let changes: [fn(&mut VSphere); 4] = [
        |_| (),
        |cloud| (cloud.vm().power, cloud.vm().task) = ("poweredOff", Some("running")),
        |cloud| cloud.add(ID, "replica"),
        |cloud| cloud.hidden.push("domain-c10"),
    ];
    let seeds = Vec::from_iter((0..2).flat_map(|call| tagged(call, changes.map(|change| recorded(call, change)))));
    // A change in the order of requests would else leave the later parsers out, unnoticed.
    assert!(seeds.iter().step_by(changes.len()).all(|seed| play(seed, "timeout=2s")), "a seed gives no instance");
    seeds
}

fn recorded(call: usize, change: fn(&mut VSphere)) -> Vec<u8> {
    let (api, (sender, replies)) = (CloudApi::<VSphere>::start(), std::sync::mpsc::channel());
    change(&mut api.cloud());
    let real = api.handler();
    api.server.set_handler(move |request| {
        let reply = real(request);
        let head = format!("{}\nSet-Cookie: vmware_soap_session=\"a\"", reply.status);
        sender.send(server::script(&[(&head, &reply.body)])).unwrap();
        reply
    });
    ask(&root(&api.server.url()), call, "timeout=2s");
    Vec::from_iter(replies.try_iter()).join(&0)
}

fn root(url: &str) -> Root {
    let rules = "datacenters = DC0\n[Nodes]\nexternal-network-subnet-cidr = 192.0.2.0/25\n";
    Root::empty().file(VSphere::CONFIG_PATH, VSphere::config(url) + rules)
}

thread_local! {
    static ROOT: Root = root(server::URL);
    static RUNTIME: tokio::runtime::Runtime = node::runtime();
}

fn run(input: &[u8]) {
    // The timeout is shorter than the first pause, so nothing is retried.
    play(input, "timeout=190ms");
}

fn play(input: &[u8], timeout: &str) -> bool {
    let Some((tag, bytes)) = input.split_first() else { return false };
    server::play(bytes);
    ROOT.with(|root| ask(root, usize::from(tag % 2), timeout))
}

fn ask(root: &Root, call: usize, timeout: &str) -> bool {
    let settings = ["provider=vsphere", timeout, "label-from-tag=k8s-zone", "host-label=true"];
    let ask = async {
        let connection = Connection::connect(node::context(root.path(), &settings).unwrap(), None).await.unwrap();
        match call {
            0 => Vec::from_iter(connection.get(ID).await),
            _ => connection.list(None, true, || ()).await.into_iter().flatten().collect(),
        }
    };
    let found = RUNTIME.with(|runtime| runtime.block_on(ask));
    RUNTIME.with(|runtime| runtime.block_on(nodemeta::net::logout::finish()));
    for identity in &found {
        assert!(call == 1 || identity.instance_id.as_deref() == Some(ID), "{identity:?}");
        oracle::check(identity);
    }
    !found.is_empty()
}
