//! `nodemeta audit`

use serde_json::{Value, json};
use testkit::*;

use super::{Scene, joining, openstack};
use crate::kube::machine::FLAVOR;
use crate::kube::{REGION, TYPE, ZONE};

const GONE: &str = "00000000-0000-4000-8000-000000000001";

/// Each Node's instance, and the kinds and keys of its findings.
fn summary(report: &Value) -> Value {
    let finding =
        |it: &Value| format!("{} {}", it["kind"].as_str().unwrap(), it["key"].as_str().unwrap_or("")).trim().to_owned();
    let node = |node: &Value| {
        let name = node["name"].as_str().unwrap().split_once('-').unwrap().1.to_owned();
        (name, json!([node["instance"], Vec::from_iter(node["findings"].as_array().unwrap().iter().map(finding))]))
    };
    Value::Object(report["nodes"].as_array().unwrap().iter().map(node).collect())
}

fn right() -> Value {
    json!({
        "metadata": {"labels": {REGION: "RegionOne", ZONE: "zone-b", TYPE: FLAVOR}},
        "spec": {"providerID": format!("openstack://RegionOne/{SERVER2}")},
        "status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.20"}]},
    })
}

#[test]
fn a_right_cluster_costs_one_listing_and_each_difference_is_a_finding() {
    let (scene, api) = Scene::on_openstack("audit");
    let node = scene.create("a", right());
    let foreign = scene.create("metal", json!({"spec": {"providerID": "aws:///eu-west-1a/i-0123"}}));
    let table = scene.nodemeta.run(&["audit"]).success().stdout;
    assert!(table.starts_with("openstack, region RegionOne, 20"), "{table}");
    assert!(table.ends_with("Z\n\n0 findings in 2 Nodes, 1 foreign, 1 running\n"), "{table}");
    assert_eq!(api.requests(), (1, 1));

    let beta = "failure-domain.beta.kubernetes.io/zone";
    node.patch(json!({"metadata": {"labels": {ZONE: "zone-a", beta: "zone-c", TYPE: null}}}));
    node.set_status(json!({"addresses": [
        {"type": "InternalIP", "address": "192.0.2.99"}, {"type": "ExternalIP", "address": "203.0.113.99"},
    ]}));
    let report = scene.nodemeta.run(&["audit", "-o", "json", "--label", "pool=blue"]).exits(5).json();
    let findings = [
        format!("label-missing {TYPE}"),
        "label-missing pool".into(),
        format!("label-differs {beta}"),
        format!("label-differs {ZONE}"),
        "address-differs ExternalIP".into(),
        "address-differs InternalIP".into(),
    ];
    assert_eq!(summary(&report), json!({"a": ["running", findings], "metal": ["foreign", []]}));
    let (first, zone) = (&report["nodes"][0], &report["nodes"][0]["findings"][3]);
    assert_eq!(
        json!([report["schemaVersion"], first["instanceId"], zone["node"], zone["cloud"]]),
        json!([1, SERVER2, "zone-a", "zone-b"])
    );
    let table = scene.nodemeta.run(&["audit"]).exits(5).stdout;
    assert!(
        ["FINDING", "5 findings in 2 Nodes", "overwrite-labels"].iter().all(|text| table.contains(text)),
        "{table}"
    );
    assert!(scene.nodemeta.run(&["audit", "-o", "yaml"]).exits(5).stdout.starts_with("schemaVersion: 1\n"));
    assert_eq!((node.writes().len(), foreign.writes().len()), (0, 0));
}

#[test]
fn nodes_are_matched_by_id_and_never_by_name() {
    let (scene, api) = Scene::on_openstack("match");
    api.cloud().deleted.push(GONE.into());
    api.cloud().servers[0]["name"] = json!("match-named");
    scene.node("named", "", "True");
    scene.node("deleted", &openstack(GONE), "Unknown");
    scene.node("unseen", &openstack(ID), "Unknown");
    scene.node("stopped", &openstack(SERVER3), "Unknown");
    scene.node("elsewhere", "openstack://RegionTwo/00000000-0000-4000-8000-000000000002", "True");
    scene.create("joining", joining("cb69949d-8fd9-184d-b05d-f616294b648e"));
    scene.create("old", right());
    let reused = scene.node("reused", &openstack("00000000-0000-4000-8000-000000000003"), "True");
    reused.set_status(json!({"nodeInfo": {"systemUUID": SERVER1}}));
    let output = scene.nodemeta.run(&["audit", "-o", "json", "--publish", "provider-id"]).exits(5);
    assert!(output.stderr.contains("names region RegionTwo"), "{output}");
    let expected = json!({
        "deleted": ["deleted", ["instance-deleted"]],
        "elsewhere": ["unknown", []],
        "joining": ["running", ["provider-id-missing", "duplicate-instance", "uninitialized"]],
        "named": ["foreign", []],
        "old": ["running", ["duplicate-instance"]],
        "reused": ["unseen", ["provider-id-differs"]],
        "stopped": ["stopped", ["instance-stopped"]],
        "unseen": ["unseen", ["instance-unseen"]],
    });
    assert_eq!(summary(&output.json()), expected);
}

#[test]
fn an_api_that_fails_is_an_error_and_no_page_of_findings() {
    let (scene, api) = Scene::on_openstack("failing");
    scene.node("a", &openstack(SERVER1), "True");
    let audit = |flags: &[&str]| scene.nodemeta.run(&[&["audit", "--timeout", "1s"], flags].concat());
    audit(&["--kubeconfig", "/absent"]).fails(2).says("no kubeconfig /absent");
    audit(&["--kube-api-server", "https://127.0.0.1:9"]).fails(1).says("cannot list the Nodes");
    for status in [404, 403, 503] {
        api.nova.set_handler(move |_| Reply::new(status, "<html>no</html>"));
        audit(&[]).fails(1).says("cannot ask openstack").never_shows("CANARY");
    }
}

#[test]
fn kubectls_kubeconfigs_are_found_and_merged() {
    let (mut scene, _api) = Scene::on_openstack("merged");
    scene.root.write("first", "current-context: absent\n");
    let list = ["missing", "kubeconfig", "first"].map(|name| scene.root.arg(name)).join(":");
    scene.nodemeta = scene.nodemeta.env("KUBECONFIG", &list);
    scene.nodemeta.run(&["audit"]).success();

    scene.nodemeta = scene.nodemeta.env_remove("KUBECONFIG");
    scene.nodemeta.run(&["audit"]).fails(2).says("this is not a pod");
    std::fs::create_dir(scene.nodemeta.path(".kube")).unwrap();
    std::fs::copy(scene.root.join("kubeconfig"), scene.nodemeta.path(".kube/config")).unwrap();
    scene.nodemeta.run(&["audit"]).success();
}

#[test]
fn each_cloud_tells_stopped_deleted_and_restorable_apart() {
    fn state<C: MockCloud>(scene: &Scene, api: &CloudApi<C>, change: impl FnOnce(&mut C)) -> Value {
        change(&mut api.cloud());
        scene.nodemeta.run(&["audit", "-o", "json"]).exits(5).json()["nodes"][0]["instance"].take()
    }
    let (scene, api) = Scene::on::<CloudStack>("audit-cloudstack");
    scene.node("a", &format!("external-cloudstack://{ID}"), "True");
    for (word, expected) in
        [("Running", "running"), ("Stopped", "stopped"), ("Destroyed", "unseen"), ("Expunging", "deleted")]
    {
        assert_eq!(state(&scene, &api, |cloud| cloud.machines[0]["state"] = json!(word)), expected);
    }
    let (scene, api) = Scene::on::<QingCloud>("audit-qingcloud");
    scene.node("a", "qingcloud://i-abcd1234", "True");
    for (word, expected) in
        [("suspended", "other"), ("stopped", "stopped"), ("terminated", "unseen"), ("ceased", "deleted")]
    {
        assert_eq!(state(&scene, &api, |cloud| cloud.instances[0]["status"] = json!(word)), expected);
    }
    let (scene, api) = Scene::on::<Ovirt>("audit-ovirt");
    scene.node("a", &format!("ovirt://{ID}"), "True");
    assert_eq!(state(&scene, &api, |cloud| cloud.vms[0]["status"] = json!("down")), "stopped");
    assert_eq!(state(&scene, &api, |cloud| cloud.vms.clear()), "unseen");
}

#[test]
fn a_terminal_shows_a_count_while_a_long_list_is_read() {
    let (scene, api) = Scene::on::<CloudStack>("audit-long");
    (1..250).for_each(|number| api.cloud().add(&CloudStack::other_id(number), "other"));
    let piped = scene.nodemeta.run(&["audit"]).success().never_shows("instances read");
    let terminal = Terminal::open();
    scene.nodemeta.run_into(&["audit"], Some(terminal.stream()), Some(terminal.stream())).success();
    let shown = terminal.text();
    assert!(
        shown.contains("instances read: 200\r") && shown.ends_with(piped.stdout.split_once('\n').unwrap().1),
        "{shown:?}"
    );
}
