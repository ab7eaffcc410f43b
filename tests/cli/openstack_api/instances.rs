//! `instance get` and `instance list`.

use serde_json::json;
use testkit::*;

use super::workstation;

fn names(output: Output) -> Vec<String> {
    let list = output.success().json();
    list.as_array().unwrap().iter().map(|identity| identity["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn get_takes_an_id_any_form_of_provider_id_or_an_exact_name() {
    let api = OpenStackApi::start();
    let root = workstation(&api, "");
    let node = Nodemeta::without_metadata(&root);
    let forms = ["", "openstack:///", "openstack://RegionOne/"].map(|prefix| format!("{prefix}{SERVER1}"));
    for wanted in forms.iter().map(String::as_str).chain(["worker-1", "WORKER-1"]) {
        let identity = node.run(&["instance", "get", wanted, "-o", "json"]).success().json();
        assert_fields(&identity, json!({"instanceId": SERVER1, "state": "running", "nodeIps": null}));
    }
    node.run(&["instance", "get", &format!("openstack://Other/{SERVER1}")]).fails(1).says("--region Other");
}

#[test]
fn only_novas_own_word_means_no_such_instance() {
    let api = OpenStackApi::start();
    api.cloud().servers[1]["status"] = json!("SOFT_DELETED");
    let root = workstation(&api, "");
    let node = Nodemeta::without_metadata(&root).with(&["--timeout", "2s"]);
    for wanted in [ID, SERVER2, "worker"] {
        node.run(&["instance", "get", wanted]).fails(3);
    }
    api.nova.set_handler(|_| Reply::new(404, "<html>Not Found</html>"));
    node.run(&["instance", "get", ID]).fails(1).says("404");
    api.cloud().endpoints[0].2 = "http://127.0.0.1:9".into();
    node.run(&["instance", "get", ID]).fails(1).says("cannot connect to 127.0.0.1:9");
}

#[test]
fn list_pages_through_all_and_filters_by_state_and_name() {
    let api = OpenStackApi::start();
    api.cloud().page_size = 1;
    let root = workstation(&api, "");
    let list =
        |more: &[&str]| Nodemeta::without_metadata(&root).run(&[&["instance", "list", "-o", "json"], more].concat());
    assert_eq!(names(list(&[])), ["Worker-2", "worker-1"]);
    assert_eq!(api.requests(), (1, 4));
    assert_eq!(names(list(&["--all", "--name", "worker-1*"])), ["worker-1", "worker-10"]);
    assert_eq!(names(list(&["--all", "--name", "worker-1"])), ["worker-1"]);
    assert!(names(list(&["--name", "none"])).is_empty());
}

#[test]
fn an_old_nova_is_asked_for_each_flavor_once() {
    let api = OpenStackApi::start();
    api.cloud().microversion = 30;
    let root = workstation(&api, "");
    let table = Nodemeta::without_metadata(&root).run(&["instance", "list", "--all"]).success().stdout;
    assert_eq!(table.matches("m1.large").count(), 2, "{table}");
    assert_eq!(api.nova.paths().iter().filter(|path| path.contains("flavors")).count(), 2);
}

#[test]
fn a_long_list_is_counted_on_a_terminal_and_nowhere_else() {
    let api = OpenStackApi::start();
    let template = api.cloud().servers[0].clone();
    let server = |number| {
        let mut server = template.clone();
        server["id"] = json!(format!("00000000-0000-4000-8000-{number:012}"));
        server
    };
    api.cloud().servers = (0..250).map(server).collect();
    let root = workstation(&api, "");
    let node = Nodemeta::without_metadata(&root);
    let piped = node.run(&["instance", "list"]).success().never_shows("instances read");
    let terminal = Terminal::open();
    node.run_into(&["instance", "list"], Some(terminal.stream()), Some(terminal.stream())).success();
    let shown = terminal.text();
    let (progress, table) = shown.rsplit_once('\r').unwrap();
    assert!(progress.ends_with(&format!("instances read: 100\rinstances read: 200\r{:19}", "")), "{progress:?}");
    assert_eq!(table, piped.stdout);
}
