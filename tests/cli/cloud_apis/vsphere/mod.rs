//! VMware vSphere, against a mock. `tests/e2e/vsphere.rs` has the tests against VMware's simulator.

mod config;
mod guest;
mod lookups;

use serde_json::{Value, json};
use testkit::*;

use super::{instance, listed, node, written};

#[track_caller]
fn get(api: &CloudApi<VSphere>) -> Value {
    instance(&api.workstation(), &["get", ID]).success().json()
}

#[test]
fn a_look_up_and_a_listing_describe_a_vm_alike() {
    let api = CloudApi::<VSphere>::start();
    api.cloud().vm().name = "a/b%2f<c>".into();
    api.cloud().tags.extend([(VSphere::VM, "pool", "gpu"), (VSphere::VM, "pool", "fast"), ("host-20", "rack", "1")]);
    let wanted = ["--label-from-tag", "pool,rack", "--host-label"];
    let vm = instance(&api.workstation(), &[&["get", ID][..], &wanted].concat()).success().json();
    let expected = json!({
        "providerId": format!("vsphere://{ID}"), "name": "a/b%2f<c>", "zone": "zone-a", "region": "region-1",
        "instanceType": "vsphere-vm.cpu-2.mem-4gb.os-ubuntu", "hostId": "esx-a.example.org", "tags": {"pool": "fast,gpu"},
    });
    assert_fields(&vm, expected);
    assert_eq!(instance(&api.workstation(), &[&["list"][..], &wanted].concat()).success().json(), json!([vm]));
    assert!(api.cloud().sessions.is_empty());
}

#[test]
fn zone_and_region_come_from_one_chain_as_with_vspheres_own_controller() {
    let (zone, region) = ("k8s-zone", "k8s-region");
    for (tags, hidden, expected) in [
        (vec![("host-20", zone, "h"), ("host-20", region, "r"), ("domain-c10", zone, "c")], None, json!(["h", "r"])),
        (
            vec![("host-20", zone, "h"), ("domain-c10", zone, "c"), ("datacenter-2", region, "r")],
            None,
            json!(["c", "r"]),
        ),
        (
            vec![("resgroup-12", zone, "p"), ("group-v3", zone, "f"), ("datacenter-2", region, "r")],
            None,
            json!(["p", "r"]),
        ),
        (vec![(VSphere::VM, zone, "v"), ("group-v3", region, "r")], None, json!(["v", "r"])),
        (vec![("host-20", zone, "h"), ("group-v3", region, "r")], None, json!([null, null])),
        (
            vec![("host-20", zone, "h"), (VSphere::VM, zone, "v"), ("datacenter-2", region, "r")],
            Some("host-20"),
            json!([null, null]),
        ),
    ] {
        let api = CloudApi::<VSphere>::start();
        api.cloud().tags = tags.clone();
        api.cloud().hidden.extend(hidden);
        let vm = get(&api);
        assert_eq!(json!([vm["zone"], vm["region"]]), expected, "{tags:?}");
    }
}

#[test]
fn without_categories_or_wanted_tags_the_tagging_service_is_not_asked() {
    let api = CloudApi::<VSphere>::start();
    for (left_out, warns) in [("zone = k8s-zone\nregion = k8s-region\n", false), ("region = k8s-region\n", true)] {
        let root = Root::empty().file(VSphere::CONFIG_PATH, api.config().replace(left_out, ""));
        let output = instance(&root, &["get", ID]).success();
        assert_eq!((&output.json()["zone"], output.stderr.contains("both zone and region")), (&Value::Null, warns));
    }
    assert!(api.server.paths().iter().all(|path| path == "/sdk"));
}

#[test]
fn a_lone_host_address_is_no_internal_ip_and_nothing_is_external_unless_a_rule_names_it() {
    let api = CloudApi::<VSphere>::start();
    api.cloud().vm().nics = vec![("a", vec!["198.51.100.5/32", "198.51.100.20/24"]), ("b", vec!["192.0.2.10/32"])];
    let vm = get(&api);
    assert_eq!(
        (addresses(&vm, "InternalIP"), addresses(&vm, "ExternalIP")),
        (vec!["198.51.100.20", "192.0.2.10"], vec![])
    );
    let config = api.config() + "[Nodes]\nexternal-network-subnet-cidr = 198.51.100.0/24\n";
    let vm = instance(&Root::empty().file(VSphere::CONFIG_PATH, config), &["get", ID]).success().json();
    assert_eq!(
        (addresses(&vm, "InternalIP"), addresses(&vm, "ExternalIP")),
        (vec!["192.0.2.10"], vec!["198.51.100.20"])
    );
}

#[test]
fn a_refresh_is_two_requests_and_both_logins_are_renewed_and_ended() {
    let api = CloudApi::<VSphere>::start();
    let root = api.guest();
    let node = node(&root).with(&["--refresh", "1s"]);
    let agent = node.spawn(&["run"]);
    agent.wait_until("the zone", || written(&node)["zone"] == "zone-a");
    let start = api.cloud().calls.len();
    agent.wait_until("a refresh", || api.cloud().calls.len() >= start + 2);
    let mut cloud = api.cloud();
    assert_eq!(cloud.calls[start..start + 2], ["RetrievePropertiesEx", "POST tagging/tag-association"]);
    cloud.sessions.clear();
    cloud.vm().host = "host-21";
    drop(cloud);
    agent.wait_until("the new zone", || written(&node)["zone"] == "zone-b");
    agent.stop().success().never_shows("failed");
    let cloud = api.cloud();
    assert_eq!((cloud.count("Login"), cloud.count("POST session"), cloud.sessions.len()), (2, 2, 0));
}

#[test]
fn a_login_that_is_granted_after_sigterm_is_ended() {
    let api = CloudApi::<VSphere>::start();
    let (real, gate) = (api.handler(), std::sync::Arc::new(std::sync::Barrier::new(2)));
    let held = gate.clone();
    api.server.set_handler(move |request| {
        let reply = real(request);
        if request.index == 1 {
            held.wait();
            return reply.delayed(std::time::Duration::from_millis(200));
        }
        reply
    });
    let root = api.guest();
    let node = node(&root);
    let agent = node.spawn(&["run"]);
    gate.wait();
    agent.stop();
    assert_eq!(api.cloud().calls, ["RetrieveServiceContent", "Login", "Logout"]);
}

#[test]
fn a_bad_reply_is_an_error_with_its_cause_and_never_a_missing_vm() {
    type Spoil = fn(Reply) -> Reply;
    fn edit(mut reply: Reply, from: &str, to: &str) -> Reply {
        reply.body = String::from_utf8(reply.body).unwrap().replace(from, to).into();
        reply
    }
    let cases: [(&str, Spoil, &str); 9] = [
        ("FindAllByUuid", |_| VSphere::fault("SystemError", VSphere::PASSWORD, ""), "SystemError: [secret]"),
        ("FindAllByUuid", |_| VSphere::fault("NoPermission", "denied", ""), "the role Read-only"),
        ("FindAllByUuid", |_| VSphere::fault("NotAuthenticated", "", ""), "does not know the login"),
        ("FindAllByUuid", |_| VSphere::envelope(200, "<LoginResponse/>"), "did not answer as a vCenter"),
        ("FindAllByUuid", |reply| edit(reply, "</soapenv:Envelope>", ""), "cut or malformed XML"),
        ("FindAllByUuid", |_| VSphere::envelope(200, &"<a/>".repeat(200_000)), "over the limit of 200,000"),
        (
            "RetrievePropertiesEx",
            |_| VSphere::envelope(200, "<RetrievePropertiesExResponse/>"),
            "could not read vm-100",
        ),
        ("RetrievePropertiesEx", |reply| edit(reply, ID, &VSphere::other_id(1)), "gave another VM"),
        ("object_ids", |_| Reply::status(403), "the role Read-only"),
    ];
    for (call, spoil, cause) in cases {
        let api = CloudApi::<VSphere>::start();
        let real = api.handler();
        api.server.set_handler(move |request| {
            if String::from_utf8_lossy(&request.body).contains(call) { spoil(real(request)) } else { real(request) }
        });
        let error = lookups::Vcenters::of(&api.config()).get(&Default::default()).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("CANARY"), "{cause}: {error}");
    }
}

#[test]
fn a_list_that_never_ends_is_refused() {
    let api = CloudApi::<VSphere>::start();
    (1..=100).for_each(|number| api.cloud().add(&VSphere::other_id(number), "other"));
    assert_eq!(listed(&api.workstation(), &[]).len(), 101);
    let real = api.handler();
    let page = "<ContinueRetrievePropertiesExResponse><returnval><token>1</token></returnval></ContinueRetrievePropertiesExResponse>";
    api.server.set_handler(move |request| {
        if String::from_utf8_lossy(&request.body).contains("<token>") {
            VSphere::envelope(200, page)
        } else {
            real(request)
        }
    });
    instance(&api.workstation(), &["list"]).fails(1).says("does not end");
}
