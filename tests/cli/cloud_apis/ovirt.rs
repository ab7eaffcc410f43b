use serde_json::{Value, json};
use testkit::*;

use super::{instance, listed, written};
use crate::support::*;

const TOKEN_PATH: &str = "/ovirt-engine/sso/oauth/token";

#[track_caller]
fn assert_sample(identity: &Value, sample: &str) {
    let expected = &sample_json("ovirt/expected.json")[sample];
    let fields = json!({
        "instanceId": expected["instance_id"], "providerId": expected["provider_id"], "name": expected["name"],
        "hostname": expected["fqdn"], "zone": expected["cluster"], "region": expected["data_center"],
        "instanceType": expected["instance_type"], "state": if expected["status"] == "up" { "running" } else { "other" },
    });
    assert_fields(identity, fields);
    assert_eq!(addresses(identity, "InternalIP"), strings(&expected["internal_ips"]));
    assert_eq!(addresses(identity, "ExternalIP"), [""; 0]);
}

fn get(api: &CloudApi<Ovirt>, wanted: &str) -> Value {
    instance(&api.workstation(), &["get", wanted]).success().json()
}

fn engine(change: impl FnOnce(&mut Ovirt)) -> CloudApi<Ovirt> {
    let api = CloudApi::<Ovirt>::start();
    change(&mut api.cloud());
    api
}

/// An engine that has this list of VMs, and nothing else.
fn listing(sample: &'static str, content_type: &'static str) -> CloudApi<Ovirt> {
    let api = CloudApi::<Ovirt>::start();
    api.server.set_handler(move |request| match request.path.as_str() {
        TOKEN_PATH if sample.starts_with("v4") => Reply::ok(sample_bytes("ovirt/sso/token.json")),
        "/ovirt-engine/api/vms" => {
            Reply::ok(sample_bytes(&format!("ovirt/{sample}"))).header("Content-Type", content_type)
        }
        _ => Reply::status(404),
    });
    api
}

#[test]
fn a_vm_costs_a_login_one_request_and_its_types_name_and_has_only_its_nics_addresses() {
    let api = CloudApi::<Ovirt>::start();
    let identity = get(&api, ID);
    assert_sample(&identity, "v4/vm.json");
    assert_eq!(identity["resources"], json!({"vcpus": 4, "memoryMiB": 8192}));
    assert_eq!(api.requests(), (1, 2));
}

#[test]
fn a_vm_without_an_agent_or_a_type_costs_one_request() {
    let api = engine(|engine| engine.vms = vec![sample_json("ovirt/v4/vm-no-agent.json")]);
    assert_sample(&get(&api, ID), "v4/vm-no-agent.json");
    assert_eq!(api.requests(), (1, 1));
}

#[test]
fn devices_inside_the_nics_are_read_and_a_vm_is_found_by_name_or_fqdn() {
    let api = listing("v4/vms-devices-in-nics.json", "application/json");
    for wanted in ["control-1", "api.example.org"] {
        assert_sample(&get(&api, wanted), "v4/vms-devices-in-nics.json");
    }
    let expected = &sample_json("ovirt/expected.json")["sso/token.json"]["authorization"];
    assert_eq!(api.server.requests()[1].header("authorization"), expected.as_str());
    assert_eq!(listed(&api.workstation(), &[]), ["control-1", "no-agent"]);
    assert_eq!(listed(&api.workstation(), &["--all"]).len(), 3);
}

#[test]
fn the_old_providers_reply_is_read() {
    let api = listing("v3/vms.xml", "application/xml");
    assert_sample(&get(&api, "worker-1.example.org"), "v3/vms.xml");
    assert_eq!(listed(&api.workstation(), &[]), ["no-agent", "worker-1"]);
}

#[test]
fn every_generation_of_engine_gives_the_same_identity() {
    let expected = get(&CloudApi::start(), ID);
    for (version, issues_tokens) in [((3, 5), false), ((4, 1), true), ((4, 5), false)] {
        let api = engine(|engine| (engine.version, engine.issues_tokens) = (version, issues_tokens));
        for wanted in [ID, "worker-1"] {
            assert_eq!(get(&api, wanted), expected, "{version:?}");
        }
        instance(&api.workstation(), &["get", &Ovirt::other_id(1)]).fails(3);
    }
}

#[test]
fn a_version_in_the_uri_is_dropped() {
    let api = CloudApi::<Ovirt>::start();
    for ending in ["/api/", "/api/v3", "/api/v4/"] {
        let root = Root::empty().cloud_conf(&api.config().replace("/api", ending));
        assert_eq!(listed(&root, &[]), ["worker-1"]);
    }
}

#[test]
fn a_link_that_the_user_may_not_read_costs_only_its_value() {
    let api = engine(|engine| engine.denied = vec!["datacenters", "instancetypes"]);
    let identity = get(&api, ID);
    assert_fields(&identity, json!({"zone": "Production", "region": null, "instanceType": null}));
    assert_eq!(addresses(&identity, "InternalIP"), ["192.0.2.10", "2001:db8::10"]);
}

#[test]
fn an_ended_session_gets_one_new_login() {
    let api = CloudApi::<Ovirt>::start();
    let root = api.guest();
    let node = Nodemeta::without_metadata(&root);
    let agent = node.spawn(&["run", "--refresh", "1s"]);
    agent.wait_until("the first identity", || node.output_dir().join("identity.json").exists());
    let mut engine = api.cloud();
    engine.tokens.clear();
    engine.resize("Huge");
    drop(engine);
    agent.wait_until("the new type", || node.has_written("identity.json", "Huge"));
    agent.stop().success().never_shows("401");
    assert_eq!(api.requests().0, 2);
}

#[test]
fn an_engine_that_was_starting_gets_tokens_and_single_requests_afterwards() {
    let api = CloudApi::<Ovirt>::start();
    let real = api.handler();
    // No token service, no API, a login, and a failure to follow links.
    api.server.set_handler(move |request| match request.index {
        0 => Reply::status(404),
        1 => Reply::status(503),
        3 => Reply::status(500),
        _ => real(request),
    });
    let root = api.guest();
    let node = Nodemeta::without_metadata(&root);
    let agent = node.spawn(&["run", "--refresh", "1s"]);
    let is_single = |request: &Request| {
        request.param("follow").is_some() && request.header("authorization").unwrap().starts_with("Bearer")
    };
    agent.wait_until("a refresh in one request", || api.server.requests().iter().skip(5).any(is_single));
    agent.stop().success();
    assert_eq!(api.server.paths()[2], TOKEN_PATH);
}

#[test]
fn a_second_401_is_an_error_and_a_wrong_basic_password_is_tried_once() {
    let api = CloudApi::<Ovirt>::start();
    let real = api.handler();
    api.server.set_handler(move |request| if request.path == TOKEN_PATH { real(request) } else { Reply::status(401) });
    instance(&api.workstation(), &["get", ID]).fails(1).says("401");
    assert_eq!(api.requests(), (2, 2));

    let old = engine(|engine| engine.version = (3, 5));
    old.cloud().change_secret();
    instance(&old.workstation(), &["get", ID]).fails(1).says("check username").never_shows("CANARY");
    assert_eq!(old.requests().1, 1);
}

#[test]
fn a_404_for_a_vm_that_the_engine_lists_is_no_absence() {
    let api = CloudApi::<Ovirt>::start();
    let real = api.handler();
    api.server.set_handler(move |request| if request.path.ends_with(ID) { Reply::status(404) } else { real(request) });
    instance(&api.workstation(), &["get", ID, "--timeout", "8s"]).fails(1).says("lists instance");
}

#[test]
fn the_filter_narrows_lists_and_names_but_not_ids() {
    let api = engine(|engine| {
        engine.add(&Ovirt::other_id(2), "worker-1");
        engine.vms[1]["tags"] = json!({});
    });
    for filter in ["tag=kubernetes", "tag=kubernetes sortby memory desc"] {
        let root = Root::empty().cloud_conf(&format!("{}[filters]\nvms = {filter}\n", api.config()));
        assert_eq!(listed(&root, &[]), ["worker-1"]);
        assert_eq!(instance(&root, &["get", "worker-1"]).success().json()["instanceId"], ID);
        instance(&root, &["get", &Ovirt::other_id(2)]).success();
    }
}

#[test]
fn tags_and_the_host_become_labels_on_request() {
    for version in [(4, 5), (4, 1)] {
        let api = engine(|engine| engine.version = version);
        let root = api.guest();
        let labels =
            labels(&Nodemeta::without_metadata(&root).with(&["--label-from-tag", "kubernetes", "--host-label"]));
        assert_eq!(labels["tag.nodemeta/kubernetes"], "true");
        assert_eq!(api.cloud().vms[0]["host"]["id"], labels["nodemeta/host-id"]);
    }
}

#[test]
fn a_faulty_connection_is_an_error_with_its_line() {
    let list = |text: &str| instance(&Root::empty().cloud_conf(text), &["list"]).fails(2).never_shows("CANARY");
    let good = Ovirt::config("http://127.0.0.1:9");
    list(&good.replace("http://", "")).says("line 2: uri");
    list(&format!("{good}ca-file = /missing.pem\n")).says("line 4: ca-file: /missing.pem does not exist");
    list(&format!("{good}insecure = perhaps\n")).says("line 4: insecure");
    list("[connection]\nuri = http://127.0.0.1:9\n").says("no credentials");
}

#[test]
fn an_ordinary_users_list_has_each_vm_once() {
    for count in [100, 300, 450] {
        let api = engine(|engine| {
            engine.is_administrator = false;
            (1..count).for_each(|number| engine.add(&Ovirt::other_id(number), &format!("node-{number}")));
        });
        let mut names: Vec<_> = api.cloud().vms.iter().map(|vm| vm["name"].as_str().unwrap().to_owned()).collect();
        names.sort();
        assert_eq!(listed(&api.workstation(), &[]), names);
    }
}

#[test]
fn a_login_that_the_engine_failed_at_is_retried_and_a_denied_one_is_not() {
    for (body, logins) in [
        (json!({"error_code": "server_error", "error": "Connection refused"}), 2),
        (json!({"error": "server_error", "error_description": "Connection refused"}), 2),
        (json!({"error_code": "access_denied", "error": "server_error"}), 1),
    ] {
        let api = CloudApi::<Ovirt>::start();
        let real = api.handler();
        api.server.set_handler(move |request| if request.index == 0 { Reply::json(400, &body) } else { real(request) });
        instance(&api.workstation(), &["get", ID]).exits(if logins == 2 { 0 } else { 1 });
        assert_eq!(api.requests().0, logins);
    }
}

#[test]
fn each_command_revokes_its_token_even_if_it_fails() {
    let api = CloudApi::<Ovirt>::start();
    let root = api.guest();
    let node = Nodemeta::without_metadata(&root);
    for command in [&["show"][..], &["write"], &["doctor"], &["capture", "c"], &["instance", "get", OTHER]] {
        let (logins, _) = api.requests();
        node.run(command).never_shows("CANARY");
        assert!(api.requests().0 > logins, "{command:?}");
        assert_eq!(api.cloud().tokens, [""; 0], "{command:?}");
    }
}

#[test]
fn the_agent_revokes_its_token_on_a_reload_and_at_its_exit() {
    let api = CloudApi::<Ovirt>::start();
    let root = api.guest();
    let node = Nodemeta::without_metadata(&root);
    let mut agent = node.spawn(&["run", "--refresh", FOREVER]);
    agent.wait_until("the first identity", || written(&node)["zone"].is_string());
    let first = api.cloud().tokens[0].clone();
    api.cloud().resize("Huge");
    agent.signal(Signal::Hup);
    agent.wait_until("the new type", || written(&node)["instanceType"] == "Huge");
    agent.wait_until("the first token's end", || !api.cloud().tokens.contains(&first));
    assert_eq!(api.cloud().tokens.len(), 1);
    agent.stop().success();
    assert_eq!(api.cloud().tokens, [""; 0]);
}

#[test]
fn a_logout_that_hangs_is_given_up() {
    let api = CloudApi::<Ovirt>::start();
    let real = api.handler();
    api.server
        .set_handler(move |request| if request.path == Ovirt::LOGOUT_PATH { Reply::hang() } else { real(request) });
    let started = std::time::Instant::now();
    instance(&api.workstation(), &["get", ID, "--timeout", FOREVER]).success();
    // Below the limit of a single request, so that only the logout's own can have ended it.
    assert!(started.elapsed().as_secs() < 45);
    assert_eq!(api.server.paths().last().unwrap(), Ovirt::LOGOUT_PATH);
}

#[test]
fn the_ca_file_may_be_in_the_home_folder() {
    let (api, home) = (CloudApi::<Ovirt>::start(), Root::empty());
    let root = Root::empty().cloud_conf(&format!("{}ca-file = ~/ca.pem\n", api.config()));
    let node = Nodemeta::without_metadata(&root).env("HOME", &home.arg(""));
    node.run(&["instance", "list"]).fails(2).says(&format!("{} does not exist", home.arg("ca.pem")));
}
