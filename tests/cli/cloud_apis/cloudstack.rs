use std::time::Duration;

use serde_json::{Value, json};
use testkit::*;

use super::{listed, node, only_answering};
use crate::support::*;

const DISPLAY_TEXT: &str = "2 vCPU, 4 GB RAM";

fn reply(sample: &str) -> (u16, Value) {
    (sample[..3].parse().unwrap(), sample_json(&format!("cloudstack/api/{sample}.json")))
}

/// With `api = always`, no request asks for an offering's display text.
fn instance(root: &Root, args: &[&str]) -> Output {
    Nodemeta::without_metadata(root).env("NODEMETA_API", "always").run(&[&["instance"], args, &["-o", "json"]].concat())
}

fn get(sample: &str, wanted: &str) -> Output {
    let (status, body) = reply(sample);
    instance(&only_answering::<CloudStack>(status, body).workstation(), &["get", wanted])
}

fn commands(api: &CloudApi<CloudStack>) -> Vec<String> {
    api.server.requests().iter().map(|request| request.param("command").unwrap()).collect()
}

fn in_a_project() -> CloudApi<CloudStack> {
    let api = CloudApi::<CloudStack>::start();
    api.cloud().machines = CloudStack::machines_of("200-admin-two-nics");
    api
}

fn with_project(api: &CloudApi<CloudStack>, project: &str) -> Root {
    CloudStack::guest().cloud_conf(&format!("{}project-id = {project}\n", api.config()))
}

#[test]
fn one_vm_gives_all_its_facts() {
    let identity = get("200-one", ID).success().json();
    let expected = json!({
        "providerId": format!("cloudstack:///{ID}"), "name": "worker-1", "zone": "Zone A", "region": "Zone A",
        "instanceType": "Medium Instance", "resources": {"vcpus": 2, "memoryMiB": 4096}, "hostId": null,
        "addresses": [{"type": "InternalIP", "address": "192.0.2.10"}],
    });
    assert_fields(&identity, expected);
}

#[test]
fn the_default_nic_comes_first_and_the_hypervisor_is_no_host_name() {
    let identity = get("200-admin-two-nics", ID).success().json();
    let expected = json!({"hostname": "worker-1", "hostId": "kvm-07.example.net", "projectId": CloudStack::PROJECT});
    assert_fields(&identity, expected);
    let first = json!({"mac": CloudStack::MAC, "network": "cluster", "addresses": ["192.0.2.10", "2001:db8::10"]});
    assert_eq!(identity["interfaces"][0], first);
    assert_internal(&identity, &["192.0.2.10", "2001:db8::10", "198.51.100.10"]);
    assert_eq!(addresses(&identity, "ExternalIP"), ["203.0.113.7"]);
}

#[test]
fn only_an_exact_name_matches() {
    assert_eq!(get("200-substring", "worker-1").success().json()["instanceId"], ID);
    get("200-near-miss", "worker-1").fails(3);
    get("200-twins", "worker-1").fails(1).says("several instances");
}

#[test]
fn only_the_servers_word_on_the_id_means_not_found() {
    get("200-empty", ID).fails(3);
    get("431-unknown-id", ID).fails(3);
    get("431-unknown-project", ID).fails(1).says("check project-id in /etc/kubernetes/cloud.conf");
    get("431-page", ID).fails(1).says("pagesize");
    get("401-signature", ID).fails(1).says("api-key and secret-key").says("clock");
    get("200-near-miss", ID).fails(1).says("did not answer as CloudStack does");
}

#[test]
fn a_smaller_page_size_is_taken_from_the_servers_refusal() {
    let api = CloudApi::<CloudStack>::start();
    api.cloud().machines = ["200-page-1", "200-page-2"].map(CloudStack::machines_of).concat();
    api.cloud().page_size = 2;
    assert_eq!(instance(&api.workstation(), &["get", "worker-1"]).success().json()["instanceId"], ID);
    let pages =
        api.server.requests().into_iter().map(|request| ["page", "pagesize"].map(|key| request.param(key).unwrap()));
    assert_eq!(pages.collect::<Vec<_>>(), [["1", "100"], ["1", "2"], ["2", "2"]]);
}

#[test]
fn the_pause_in_a_rate_limits_text_is_kept() {
    for sample in ["429-limit", "429-limit-older"] {
        let api = CloudApi::<CloudStack>::start();
        let (real, (status, body)) = (api.handler(), reply(sample));
        api.server
            .set_handler(move |request| if request.index == 0 { Reply::json(status, &body) } else { real(request) });
        instance(&api.workstation(), &["get", ID]).success();
        let requests = api.server.requests();
        assert!(requests[1].arrived - requests[0].arrived >= Duration::from_millis(750));
    }
}

#[test]
fn an_account_error_is_not_retried() {
    let body = json!({"listvirtualmachinesresponse": {"errorcode": 531, "errortext": "cannot access project"}});
    let api = only_answering::<CloudStack>(531, body);
    instance(&api.workstation(), &["get", ID]).fails(1).says("cannot access project");
    assert_eq!(api.requests(), (0, 1));
}

#[test]
fn a_clock_may_drift_either_way() {
    for (ahead, requests) in [(-2, 1), (-300, 1), (300, 1), (-1500, 2), (1500, 2)] {
        let api = CloudApi::<CloudStack>::start();
        api.cloud().clock_ahead = ahead;
        assert_eq!(instance(&api.workstation(), &["get", ID]).success().json()["name"], "worker-1");
        assert_eq!(api.requests(), (0, requests), "{ahead}");
    }
}

#[test]
fn six_hundred_large_vms_are_listed() {
    let api = CloudApi::<CloudStack>::start();
    let mut cloud = api.cloud();
    let tag = |number| {
        json!({"key": format!("key-{number}"), "value": "v", "resourcetype": "UserVm", "resourceid": ID,
            "account": "k8s", "domainid": ID, "domain": "ROOT", "domainpath": "/", "projectid": ID, "project": "p"})
    };
    let machine = &mut cloud.machines[0];
    machine["tags"] = (0..30).map(tag).collect();
    machine["nic"] = vec![machine["nic"][0].clone(); 4].into();
    assert!(machine.to_string().len() > 9000);
    (1..600).for_each(|number| cloud.add(&CloudStack::other_id(number), &format!("node-{number}")));
    drop(cloud);
    assert_eq!(listed(&api.workstation(), &[]).len(), 600);
}

#[test]
fn a_field_of_an_odd_type_costs_only_its_value() {
    let api = CloudApi::<CloudStack>::start();
    let odd = json!({"cpunumber": "two", "state": 7, "tags": [null, {"key": 1}], "publicip": {}, "hostname": null});
    api.cloud().machines[0].as_object_mut().unwrap().extend(odd.as_object().unwrap().clone());
    let identity = instance(&api.workstation(), &["get", ID]).success().json();
    assert_fields(&identity, json!({"zone": "Zone A", "state": "other", "resources": {"memoryMiB": 4096}}));
    assert_internal(&identity, &["192.0.2.10"]);
}

#[test]
fn a_wrong_clock_is_named() {
    let api = CloudApi::<CloudStack>::start();
    api.cloud().clock_ahead = 3630;
    instance(&api.workstation(), &["get", ID]).fails(1).says("clock is 60 minutes off");
}

#[test]
fn a_projects_vm_is_found_by_the_projects_id_or_name() {
    for (project, lookups) in [(CloudStack::PROJECT, 1), ("-1", 1), ("k8s-prod", 2), ("K8s-Prod", 2)] {
        let api = in_a_project();
        assert_eq!(instance(&with_project(&api, project), &["get", ID]).success().json()["name"], "worker-1");
        assert_eq!(api.requests(), (0, lookups));
    }
}

#[test]
fn a_missing_wrong_or_ambiguous_project_is_named() {
    let api = in_a_project();
    let identity = node(&api.guest()).show();
    assert_warns(&identity, &["knows no instance", "project"]);
    instance(&with_project(&api, "k8s"), &["get", ID]).fails(1).says("no project named k8s").says("project-id");
    api.cloud().projects[0]["name"] = "k8s-prod".into();
    instance(&with_project(&api, "k8s-prod"), &["get", ID]).fails(1).says("several projects");
}

#[test]
fn stopped_vms_are_listed_on_request_and_destroyed_ones_never() {
    let api = CloudApi::<CloudStack>::start();
    for (number, state) in [(1, "Stopped"), (2, "Destroyed"), (3, "Migrating")] {
        api.cloud().add(&CloudStack::other_id(number), state);
        api.cloud().machines[number]["state"] = state.into();
    }
    assert_eq!(listed(&api.workstation(), &[]), ["Migrating", "worker-1"]);
    assert_eq!(listed(&api.workstation(), &["--all"]), ["Migrating", "Stopped", "worker-1"]);
    instance(&api.workstation(), &["get", &CloudStack::other_id(2)]).fails(3);
}

#[test]
fn the_type_keeps_the_routers_spelling_unless_the_api_is_always_asked() {
    let api = CloudApi::<CloudStack>::start();
    let root = api.guest();
    assert_eq!(Nodemeta::without_metadata(&root).get("instance-type"), DISPLAY_TEXT);
    assert_eq!(commands(&api), ["listVirtualMachines", "listServiceOfferings"]);
    assert_eq!(Nodemeta::without_metadata(&root).with(&["--api", "always"]).get("instance-type"), "Medium Instance");
    assert_eq!(commands(&api)[2..], ["listVirtualMachines"]);

    api.cloud().offerings.clear();
    assert_fields(&Nodemeta::without_metadata(&root).show(), json!({"zone": "Zone A", "instanceType": null}));
}

#[test]
fn the_controller_spells_the_type_as_the_agent_does_and_leaves_the_offerings_name_on_a_node() {
    let api = CloudApi::<CloudStack>::start();
    let caller = super::caller::Caller::new(&api.workstation(), "cloudstack");
    let identity = caller.connection.identity(caller.listed(ID).facts);
    assert_eq!(identity.labels[TYPE_LABEL], labels(&Nodemeta::without_metadata(&api.guest()))[TYPE_LABEL]);
    assert_eq!(identity.label_certainty.former_values[TYPE_LABEL], "Medium-Instance");
}

#[test]
fn tags_and_the_hypervisor_become_labels_on_request() {
    let (api, router) = (in_a_project(), Mock::start(cloudstack_router("isolated")));
    api.cloud().machines[0]["tags"] = json!([{"key": "pool", "value": "blue"}, {"key": "token", "value": "CANARY"}]);
    let root = with_project(&api, CloudStack::PROJECT);
    let node = Nodemeta::loopback(&root, &router.url()).with(&["--label-from-tag", "pool", "--host-label"]);
    let labels = labels(&node);
    assert_eq!((&*labels["tag.nodemeta/pool"], &*labels["nodemeta/host-id"]), ("blue", "kvm-07.example.net"));
    assert_eq!(node.show()["tags"], json!({"pool": "blue"}));
}

#[test]
fn incomplete_credentials_and_a_bad_url_are_errors_that_show_no_value() {
    let list = |text: &str| instance(&Root::empty().cloud_conf(text), &["list"]).fails(2).never_shows("CANARY");
    list("[Global]\napi-url = http://127.0.0.1:9\napi-key = CANARY\n").says("secret-key");
    list("[Global]\napi-url = CANARY\napi-key = a\nsecret-key = b\n").says("line 2: api-url: write a URL");
    list("[Global]\napi-url = http://127.0.0.1:9\n").says("no credentials");
}
