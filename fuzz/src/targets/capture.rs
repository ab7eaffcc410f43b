//! `capture.json`, which also lets the fuzzer make up every other read: interfaces, leases and replies.

use nodemeta::context::Context;
use nodemeta::host::{Capture, Host, Recorder};
use serde_json::{Value, json};
use testkit::{ID, Mock, Root, SERVER1, cloudstack_router, nova_drive, nova_metadata};

use super::Target;
use crate::node;

pub const TARGET: Target = Target { name: "capture", seeds, run };

fn seeds() -> Vec<Vec<u8>> {
    let (nova, router) = (Mock::start(nova_metadata("server1")), Mock::start(cloudstack_router("isolated")));
    let config = "[Global]\nregion=One\n[Networking]\ninternal-network-name=a\naddress-sort-order=192.0.2.0/24\n";
    let roots = [
        (Root::openstack(SERVER1).drive(nova_drive("server1", "iso")).cloud_conf(config), &nova),
        (Root::cloudstack(ID), &router),
        (Root::sample("cloud-init/cloudstack-23.4"), &router),
        (Root::sample("qingcloud/roots/plain"), &nova),
        (Root::sample("ovirt/roots/ovirt-4.5"), &nova),
    ];
    roots.iter().map(|(root, service)| record(root, &service.url()).to_string().into()).collect()
}

fn record(root: &Root, url: &str) -> Value {
    let mut context = node::context(root.path(), &[&format!("metadata-url={url}"), "timeout=5s"]).unwrap();
    context = Context::new(Host::new(context.host.root.clone(), Recorder::recording()), context.settings);
    node::runtime().block_on(node::discover(&context)).unwrap();
    let mut capture = serde_json::to_value(context.host.recorder.to_capture(Default::default())).unwrap();
    capture["settings"] =
        json!({"metadata-url": [url], "node-ip-from": ["eth0,192.0.2.0/24"], "ip-family": ["ipv4,ipv6"]});
    capture["reads"]["interfaces"] = json!({"got": {
        "links": [{"name": "eth0", "index": 2, "mac": "02:00:00:00:00:01", "hardware": true, "addresses": [
            {"net": "192.0.2.10/24"}, {"net": "192.0.2.11/32", "alias": true}, {"net": "2001:db8::1/64", "dynamic": true},
        ]}],
        "defaultRoutes": [{"interface": "eth0", "gateway": "192.0.2.1"}],
    }});
    capture
}

thread_local! {
    static NODE: (Root, tokio::runtime::Runtime) = {
        let paused = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build();
        (Root::empty(), paused.unwrap())
    };
}

fn run(input: &[u8]) {
    if Capture::parse(input).is_err() {
        return;
    }
    NODE.with(|(root, runtime)| {
        root.write(Capture::FILE, input);
        if let Some(context) = node::context(root.path(), &["offline=true"]) {
            runtime.block_on(node::discover(&context));
        }
    });
}
