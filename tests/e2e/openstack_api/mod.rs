//! The API, against the real Keystone and Nova.

mod addresses;
mod logins;
mod sdk;
mod tls;

use testkit::{Nodemeta, OpenStackLab, Output, Root};

fn lab() -> &'static OpenStackLab {
    OpenStackLab::shared()
}

/// The lab's own cloud.conf, which ends inside `[Global]`, and `more`.
fn cloud_conf(more: &str) -> String {
    std::fs::read_to_string(lab().var("LAB_CLOUD_CONF")).unwrap() + more
}

/// Each of the lab's secrets begins with `fake-`.
fn instance(root: &Root, args: &[&str]) -> Output {
    let node = Nodemeta::inside(root, &lab().netns).with(&["--log", "trace"]);
    node.run(&[&["instance"], args, &["-o", "json"]].concat()).never_shows("fake-")
}
