use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use testkit::{ID, Nodemeta, Reply, Request, Root, nova_metadata, sample_json};

pub const META_DATA: &str = "/openstack/latest/meta_data.json";
pub const INSTANCE_TYPE: &str = "/latest/meta-data/instance-type";
pub const INSTANCE_DATA: &str = "run/cloud-init/instance-data.json";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
pub const REGION_ONE: &str = "[Global]\nregion = RegionOne\n";

/// Longer than the kit's patience: a run that waits this out fails its test.
pub const FOREVER: &str = "1h";

/// Another instance's id.
pub const OTHER: &str = "aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee";

/// Nova's `meta_data.json` for `ID`, with some fields replaced.
pub fn meta_data(changes: Value) -> Value {
    let mut document = sample_json("openstack/server1/metadata/openstack/latest/meta_data.json");
    document["uuid"] = json!(ID);
    for (key, value) in changes.as_object().unwrap() {
        document[key] = value.clone();
    }
    document
}

/// An OpenStack guest with the id `ID`, whose drive cloud-init has unpacked.
pub fn nova_guest(changes: Value) -> Root {
    let path = format!("var/lib/cloud/seed/config_drive{META_DATA}");
    Root::openstack(ID).file(&path, meta_data(changes).to_string())
}

/// Nova's service for `server`, but with `fault`'s answer at one path.
pub fn nova_except(
    server: &str,
    path: &'static str,
    fault: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static,
) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let nova = nova_metadata(server);
    move |request| match nova(request) {
        reply if request.path == path => fault(request, reply),
        reply => reply,
    }
}

pub fn labels(node: &Nodemeta) -> BTreeMap<String, String> {
    let output = node.run(&["labels"]).success();
    let pairs = output.line().split(',').filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').unwrap()).map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// The text of every file under `dir`, by name.
pub fn files_in(dir: &Path) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap().to_owned();
        if path.is_dir() {
            let inner = files_in(&path).into_iter();
            files.extend(inner.map(|(file, text)| (format!("{name}/{file}"), text)));
        } else {
            let bytes = std::fs::read(&path).unwrap();
            files.insert(name, String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    files
}
