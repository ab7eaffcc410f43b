//! The clouds' APIs, against mocks that check authentication.

mod caller;
mod cloudstack;
mod every_cloud;
mod ovirt;
mod provisional_ids;
mod proxmox;
mod proxmox_lookups;
mod qingcloud;
mod router;
mod statuses;
mod vsphere;

use std::sync::LazyLock;

use serde_json::Value;
use testkit::*;

/// A node whose metadata service, if its cloud has one, fails for good. So no run waits for its timeout.
fn node(root: &Root) -> Nodemeta {
    static REDIRECTS_NOWHERE: LazyLock<Mock> = LazyLock::new(|| Mock::start(|_| Reply::status(302)));
    Nodemeta::loopback(root, &REDIRECTS_NOWHERE.url())
}

/// Runs `instance`, with JSON as its output.
#[track_caller]
fn instance(root: &Root, args: &[&str]) -> Output {
    Nodemeta::without_metadata(root).run(&[&["instance"], args, &["-o", "json"]].concat())
}

/// What `instance list` gives with these arguments, by name.
#[track_caller]
fn listed(root: &Root, args: &[&str]) -> Vec<String> {
    let list = instance(root, &[&["list"], args].concat()).success().json();
    list.as_array().unwrap().iter().map(|each| each["name"].as_str().unwrap().to_owned()).collect()
}

/// A cloud that has this one reply to everything.
fn only_answering<C: MockCloud>(status: u16, body: Value) -> CloudApi<C> {
    let api = CloudApi::<C>::start();
    api.server.set_handler(move |_| Reply::json(status, &body));
    api
}

/// The identity that the agent wrote last, or null.
fn written(node: &Nodemeta) -> Value {
    let text = std::fs::read(node.output_dir().join("identity.json")).unwrap_or_default();
    serde_json::from_slice(&text).unwrap_or_default()
}
