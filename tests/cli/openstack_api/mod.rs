//! OpenStack's API, and what all clouds' APIs share, against a mock of Keystone and Nova.

mod credentials;
mod fallback;
mod forms;
mod instances;
mod sessions;

use testkit::{Nodemeta, OpenStackApi, Output, Root, SERVER1};

/// `instance get` of the first server, on a machine that is no cloud's.
fn look_up(root: &Root, variables: &[(&str, &str)]) -> Output {
    let node = variables.iter().fold(Nodemeta::without_metadata(root), |node, (name, value)| node.env(name, value));
    node.run(&["instance", "get", SERVER1, "-o", "json", "--log", "trace"]).never_shows(OpenStackApi::CANARY)
}

/// A machine with credentials, and `more` lines in `[Global]`.
fn workstation(api: &OpenStackApi, more: &str) -> Root {
    Root::empty().cloud_conf(&(api.cloud_conf() + more))
}

/// A guest that knows only its id, and has credentials.
fn guest(api: &OpenStackApi, id: &str) -> Root {
    Root::openstack(id).cloud_conf(&api.cloud_conf())
}
