//! What holds on each of these clouds.

use std::time::Duration;

use serde_json::{Value, json};
use testkit::*;

use super::{instance, listed, node, written};
use crate::support::*;

/// A module of tests for each cloud in the list. A name before the list puts them in a module of their own.
macro_rules! on_each_cloud {
    ($group:ident [$($clouds:tt)*] $($test:ident)*) => {
        mod $group {
            use super::{$($test),*};
            on_each_cloud!([$($clouds)*] $($test)*);
        }
    };
    ([] $($test:ident)*) => {};
    ([$module:ident: $cloud:ident $(, $($others:tt)*)?] $($test:ident)*) => {
        mod $module {
            $(#[test] fn $test() { super::$test::<testkit::$cloud>() })*
        }
        on_each_cloud!([$($($others)*)?] $($test)*);
    };
}

mod records;

on_each_cloud!(
    [openstack: OpenStack, cloudstack: CloudStack, qingcloud: QingCloud, ovirt: Ovirt, proxmox: Proxmox, vsphere: VSphere]
    offline_and_api_never_send_nothing
    an_instance_is_found_by_id_provider_id_or_exact_name
    an_unknown_instance_is_exit_3
    a_wrong_url_is_never_no_such_instance
    twins_are_told_apart_only_by_a_local_id
    retry_after_is_obeyed
    an_outage_keeps_the_last_values
    a_wrong_secret_is_tried_once_and_names_the_file
    no_secret_is_shown_written_or_captured
    a_capture_replays_with_no_request
    api_calls_use_the_proxy
);

// Proxmox's API knows no addresses, and costs a request for each VM.
on_each_cloud!(
    with_addresses [openstack: OpenStack, cloudstack: CloudStack, qingcloud: QingCloud, ovirt: Ovirt, vsphere: VSphere]
    the_api_fills_what_the_guest_lacks
    a_namesake_with_foreign_addresses_is_refused
    a_list_has_every_page
    the_config_may_be_saved_by_any_editor
);

// On OpenStack the metadata service tells of a resize. vSphere's types have no names, and its tags cost a request.
on_each_cloud!(
    refreshes [cloudstack: CloudStack, qingcloud: QingCloud, ovirt: Ovirt]
    a_resize_reaches_the_agents_file_on_sighup
    a_refresh_costs_one_request
);

fn the_api_fills_what_the_guest_lacks<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let identity = node(&api.guest()).show();
    assert_fields(&identity, json!({"cloud": C::NAME, "instanceId": C::ID, "name": "worker-1", "zone": C::ZONE}));
    for field in ["zone", "instanceType", "addresses", "resources"] {
        assert_eq!(identity["sources"][field], "api", "{identity:#}");
    }
    assert!(addresses(&identity, "InternalIP").contains(&"192.0.2.10"));
    assert_eq!(identity["interfaces"][0]["mac"], C::MAC);
}

fn offline_and_api_never_send_nothing<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let root = api.guest();
    assert_eq!(Nodemeta::offline(&root).get("instance-id"), C::ID);
    assert_eq!(node(&root).with(&["--api", "never"]).get("instance-id"), C::ID);
    assert_eq!(api.server.connections(), 0);
}

fn an_instance_is_found_by_id_provider_id_or_exact_name<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    api.cloud().add(&C::other_id(10), "worker-10");
    let root = api.workstation();
    let by_id = instance(&root, &["get", C::ID]).success().json();
    assert_fields(&by_id, json!({"instanceId": C::ID, "state": "running", "warnings": []}));
    for wanted in [by_id["providerId"].as_str().unwrap(), "worker-1"] {
        assert_eq!(instance(&root, &["get", wanted]).success().json(), by_id);
    }
}

fn an_unknown_instance_is_exit_3<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    for wanted in [&C::other_id(1), "worker", "a b~*&=+%é or name=worker-1"] {
        instance(&api.workstation(), &["get", wanted]).fails(3).says("has no instance");
    }
}

fn a_wrong_url_is_never_no_such_instance<C: MockCloud>() {
    for body in ["", "<html>Not Found</html>", "{}"] {
        let api = CloudApi::<C>::start();
        api.server.set_handler(move |_| Reply::new(404, body));
        for wanted in [C::ID, "worker-1"] {
            instance(&api.workstation(), &["get", wanted]).fails(1).says("404").says(C::CONFIG_PATH);
        }
    }
}

fn without_id<C: MockCloud>(api: &CloudApi<C>) -> Output {
    let root = api.workstation().file("etc/hostname", "worker-1\n");
    node(&root).run(&["get", "provider-id", "--provider", C::NAME])
}

fn twins_are_told_apart_only_by_a_local_id<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    api.cloud().add(&C::other_id(2), "worker-1");
    assert_fields(&node(&api.guest()).show(), json!({"instanceId": C::ID, "zone": C::ZONE}));
    for output in [without_id(&api), instance(&api.workstation(), &["get", "worker-1"])] {
        output.fails(1).says("several instances").says(C::ID).says(&C::other_id(2));
    }
}

fn a_namesake_with_foreign_addresses_is_refused<C: MockCloud>() {
    // The samples' address and MAC may be those of a machine that runs the tests.
    let api = CloudApi::<C>::start();
    let real = api.handler();
    api.server.set_handler(move |request| {
        let mut reply = real(request);
        reply.body = String::from_utf8(reply.body).unwrap().replace("192.0.2.10", "203.0.113.99").into();
        reply
    });
    without_id(&api).fails(1).says("none of its addresses or MACs");
}

fn a_list_has_every_page<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let mut names: Vec<String> = (2..=600).map(|number| format!("worker-{number}")).collect();
    names.iter().enumerate().for_each(|(number, name)| api.cloud().add(&C::other_id(number + 1), name));
    names.push("worker-1".into());
    names.sort();
    assert_eq!(listed(&api.workstation(), &[]), names);
    assert!(api.requests().1 <= 8, "{:?}", api.server.paths());
    assert_eq!(listed(&api.workstation(), &["--name", "worker-59?"]).len(), 10);
    assert_eq!(listed(&api.workstation(), &["--name", "worker-59"]), ["worker-59"]);
}

fn retry_after_is_obeyed<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let real = api.handler();
    let busy = || Reply::status(429).header("Retry-After", "2");
    api.server.set_handler(move |request| if request.index == 0 { busy() } else { real(request) });
    assert_eq!(node(&api.guest()).get("zone"), C::ZONE);
    let requests = api.server.requests();
    assert!(requests[1].arrived - requests[0].arrived >= Duration::from_secs(2));
}

fn an_outage_keeps_the_last_values<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let root = api.guest();
    let node = node(&root);
    node.run(&["write"]).success();
    let flags = node.output_file("kubelet.env");
    api.server.set_handler(|_| Reply::status(503));
    node.run(&["write"]).success().says("503");
    assert!(flags.contains(ZONE_LABEL) && flags.contains(TYPE_LABEL));
    assert_eq!(node.output_file("kubelet.env"), flags);
}

fn a_wrong_secret_is_tried_once_and_names_the_file<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    api.cloud().change_secret();
    instance(&api.workstation(), &["get", C::ID]).fails(1).says(&api.server.url()).says(C::CONFIG_PATH);
    assert_eq!(api.server.requests().len(), 1 + C::REQUESTS_BEFORE_LOGIN);
    let identity = node(&api.guest()).show();
    assert_fields(&identity, json!({"instanceId": C::ID, "zone": null}));
    assert_warns(&identity, &["api", C::CONFIG_PATH]);
}

fn no_secret_is_shown_written_or_captured<C: MockCloud>() {
    // An error that repeats the whole request, in the fields that each cloud has for its words.
    let echo = |request: &Request| {
        let words = format!("{} {:?} {}", request.query, request.headers, String::from_utf8_lossy(&request.body));
        let words = words.split([' ', '&']).filter(|word| word.contains("CANARY")).collect::<String>();
        let wrapped = json!({"errorcode": 400, "errortext": words});
        let body = json!({"errorresponse": wrapped, "ret_code": 1200, "message": words, "error": words});
        Reply::json(200, &body)
    };
    for outcome in ["success", "refusal", "echo"] {
        let api = CloudApi::<C>::start();
        match outcome {
            "refusal" => api.cloud().change_secret(),
            "echo" => api.server.set_handler(echo),
            _ => {}
        }
        let root = api.guest();
        let node = node(&root).with(&["--log", "trace"]);
        for command in [&["write"][..], &["doctor"], &["capture", "capture"], &["instance", "list", "-o", "json"]] {
            node.run(command).never_shows("CANARY").never_shows("signature=");
        }
        let files = files_in(&node.path(""));
        assert!(files.contains_key("capture/capture.json") && files.contains_key("output/identity.json"));
        assert!(files.values().all(|text| !text.contains("CANARY")), "{files:?}");
        assert!(api.server.requests().len() >= 4);
    }
}

fn a_capture_replays_with_no_request<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let root = api.guest();
    let node = node(&root);
    let identity = node.show();
    node.run(&["capture", "capture"]).success();
    let connections = api.server.connections();
    assert_eq!(identity["sources"]["zone"], "api");
    assert_eq!(Nodemeta::replay(&node.path("capture")).show(), identity);
    assert_eq!(api.server.connections(), connections);
}

fn a_resize_reaches_the_agents_file_on_sighup<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let root = api.guest();
    // A router that failed would bring the next refresh forward, so this one tells the id and no more.
    let router = Mock::start(|request| if request.path.ends_with("-id") { Reply::ok(ID) } else { Reply::status(404) });
    let node = Nodemeta::loopback(&root, &router.url()).with(&["--refresh", FOREVER]);
    let mut agent = node.spawn(&["run"]);
    agent.wait_until("the first identity", || written(&node)["instanceType"].is_string());
    let (logins, lookups) = api.requests();
    api.cloud().resize("Huge 16");
    agent.signal(Signal::Hup);
    agent.wait_until("the new type", || written(&node)["instanceType"] == "Huge 16");
    let identity = written(&node);
    assert_eq!((&identity["labels"][TYPE_LABEL], &identity["resources"]["vcpus"]), (&json!("Huge-16"), &json!(16)));
    assert!(node.output_file("kubelet.env").contains("Huge-16"));
    agent.stop().success().never_shows("CANARY");
    // SIGHUP starts afresh, so it costs what the start did: a login, the instance and its type's name at most.
    assert!(logins <= 1 && lookups <= 2, "{:?}", api.server.paths());
    assert_eq!(api.requests(), (2 * logins, 2 * lookups));
}

/// The login and the type's name are looked up once. Each further request is one refresh: the mock
/// renames the instance at each, and the file must show every name.
fn a_refresh_costs_one_request<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let root = api.guest();
    let node = node(&root).with(&["--refresh", "1s"]);
    let real = api.handler();
    let seen = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let (record, file) = (seen.clone(), node.output_dir().join("identity.json"));
    api.server.set_handler(move |request| {
        if let Ok(text) = std::fs::read(&file)
            && request.path != Ovirt::LOGOUT_PATH
        {
            record.lock().unwrap().push(serde_json::from_slice::<Value>(&text).unwrap()["name"].to_string());
        }
        let mut reply = real(request);
        reply.body = String::from_utf8(reply.body).unwrap().replace("worker-1", &format!("w{}", request.index)).into();
        reply
    });
    let agent = node.spawn(&["run"]);
    agent.wait_until("three refreshes", || seen.lock().unwrap().len() >= 3);
    agent.stop().success();
    let names = seen.lock().unwrap().clone();
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "two requests in one refresh: {names:?}");
    let (logins, lookups) = api.requests();
    assert!(logins <= 1 && lookups - names.len() <= 2, "{:?}", api.server.paths());
}

fn the_config_may_be_saved_by_any_editor<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let text = api.config();
    let get = |text: &str| instance(&Root::empty().file(C::CONFIG_PATH, text), &["get", C::ID]).success().json();
    let each_line = |change: fn(&str) -> String| text.lines().map(|line| change(line) + "\n").collect::<String>();
    let upper_key = |line: &str| {
        let (key, rest) = line.split_at(line.find([' ', ']']).unwrap());
        key.to_uppercase() + rest
    };
    let variants = [
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        format!("# ours\n\n{}", text.trim_end()),
        text.replace(" = ", "\t=\t").replace(": ", ": \t"),
        each_line(|line| format!("{line} \t ")),
        each_line(|line| format!("  {line} # note")),
        each_line(upper_key),
    ];
    let expected = get(&text);
    for variant in variants {
        assert_eq!(get(&variant), expected, "{variant:?}");
    }
}

fn api_calls_use_the_proxy<C: MockCloud>() {
    const BEYOND: &str = "http://api.invalid:8080";
    let api = CloudApi::<C>::start();
    let real = api.handler();
    api.server.set_handler(move |request| {
        real(&Request { path: request.path.strip_prefix(BEYOND).unwrap().to_owned(), ..request.clone() })
    });
    let root = C::guest().file(C::CONFIG_PATH, C::config(BEYOND));
    assert_eq!(node(&root).env("http_proxy", &api.server.url()).get("zone"), C::ZONE);
}
