//! The chart on vSphere, whose credentials are files of the Secret beside the config.

use serde_json::json;
use testkit::*;

use super::{Release, host_paths, pod_of, render};
use crate::kube::ZONE;
use crate::kube::cluster::Node;

/// As the kubelet mounts a Secret: each key is a link, by way of the link `..data`.
fn with_secret(root: Root, api: &CloudApi<VSphere>) -> Root {
    let url = api.server.url();
    let config = format!(
        "global: {{server: '{url}', secretName: vsphere, secretNamespace: kube-system}}\n\
         labels: {{zone: k8s-zone, region: k8s-region}}\n"
    );
    let files = [
        ("vsphere.conf", config.as_str()),
        ("server_0", &url),
        ("username_0", VSphere::USER),
        ("password_0", VSphere::PASSWORD),
    ];
    let mount = |root: Root, (key, text): (&str, &str)| {
        let root = root.file(&format!("etc/kubernetes/..2026_01_01/{key}"), text);
        root.link(&format!("etc/kubernetes/{key}"), &format!("..data/{key}"))
    };
    files.into_iter().fold(root, mount).link("etc/kubernetes/..data", "..2026_01_01")
}

#[test]
fn the_controller_and_the_agent_log_in_with_the_mounted_secret() {
    let api = CloudApi::<VSphere>::start();
    let values = "settings.provider=vsphere,controller.syncNode=true,controller.settings.node-selector=test=mounted";
    let release = Release::of_controller("vcenter", &["--set", values]);
    let node = Node("mounted").create(json!({
        "metadata": {"labels": {"test": "mounted"}},
        "status": {"nodeInfo": {"systemUUID": ID}},
    }));
    let root = with_secret(Root::empty(), &api);
    let nodemeta = release.nodemeta(&root);
    let controller = nodemeta.spawn(&release.args());
    node.wait_for_label(&controller, ZONE, VSphere::ZONE);
    node.wait(&controller, "the provider ID", |node| node.get()["spec"]["providerID"] == format!("vsphere://{ID}"));

    let agent = pod_of(&render(&["--set", "settings.provider=vsphere,credentialsSecret=vsphere"]));
    assert!(host_paths(&agent).contains(&"/sys"));
    let host = with_secret(VSphere::firmware(ID), &api);
    assert_eq!(Nodemeta::without_metadata(&host).get("zone"), VSphere::ZONE);
}
