//! Forms of files and catalogs that OpenStack's own tools accept.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use testkit::*;

use super::{guest, look_up, workstation};

const CLOUDS_YAML: &str = "etc/openstack/clouds.yaml";

/// `more` are further keys of the entry.
fn clouds_yaml(auth_url: &str, more: &str) -> String {
    let login = format!("username: nodemeta, password: {}, project_name: k8s", OpenStackApi::PASSWORD);
    format!("clouds:\n  mine: {{auth: {{auth_url: '{auth_url}', {login}}}, {more}}}\n")
}

#[test]
fn regions_gives_the_region_and_the_setting_or_a_variable_picks_among_them() {
    let api = OpenStackApi::start();
    let mut cloud = api.cloud();
    cloud.endpoints[0].0 = "eu-south-2".into();
    cloud.endpoints.insert(0, ("eu-north-1".into(), "public".into(), "http://127.0.0.1:9/v2.1".into()));
    drop(cloud);
    let root = |regions| {
        let text = clouds_yaml(&api.auth_url(), &format!("domain_name: Default, regions: {regions}"));
        Root::openstack(SERVER1).file(CLOUDS_YAML, text)
    };
    let one = root("[eu-south-2]");
    assert_eq!(Nodemeta::offline(&one).get("region"), "eu-south-2");
    look_up(&one, &[]).success().never_shows("the first");
    look_up(&root("[eu-south-2, eu-north-1]"), &[]).success().says("the first, eu-south-2, is used");

    let two = root("[{name: eu-north-1, values: {interface: admin}}, eu-south-2]");
    for variable in ["NODEMETA_REGION", "OS_REGION_NAME"] {
        assert_eq!(look_up(&two, &[(variable, "eu-south-2")]).success().json()["region"], "eu-south-2");
    }
}

#[test]
fn a_node_takes_no_region_from_a_list_of_several() {
    for regions in ["regions: [eu-south-2, eu-north-7]", "region_name: 'eu-south-2,eu-north-7'", "profile: ours"] {
        let root = Root::openstack(SERVER1).file(CLOUDS_YAML, clouds_yaml("http://127.0.0.1:9", regions));
        root.write("etc/openstack/clouds-public.yaml", "public-clouds: {ours: {regions: [eu-south-2, eu-north-7]}}");
        let node = Nodemeta::offline(&root);
        node.run(&["labels"]).success().says("several; set region").never_shows("eu-south-2");
        assert_eq!(node.env("OS_REGION_NAME", "eu-north-7").get("region"), "eu-north-7");
    }
}

#[test]
fn a_catalog_url_without_a_version_is_asked_for_one_once() {
    let api = OpenStackApi::start();
    api.cloud().endpoints[0].2 = api.nova.url();
    api.cloud().page_size = 2;
    let offer = |id, status, path| json!({"id": id, "status": status, "links": [{"rel": "self", "href": format!("http://inner.invalid/{path}/")}]});
    let versions = json!({"versions": [offer("v2.0", "SUPPORTED", "v2"), offer("v2.1", "CURRENT", "v2.1")]});
    let nova = api.nova_handler();
    api.nova.set_handler(move |request| match (request.index, request.path.as_str()) {
        (0, _) => Reply::status(503),
        (_, "/") => Reply::json(200, &versions),
        _ => nova(request),
    });
    Nodemeta::without_metadata(&workstation(&api, "")).run(&["instance", "list"]).success();
    assert_eq!(api.nova.paths(), ["/", "/", "/v2.1/servers/detail", "/v2.1/servers/detail"]);
    assert_eq!(api.requests().0, 1);
}

#[test]
fn a_gateway_may_serve_nova_with_no_version_in_the_path() {
    let api = OpenStackApi::start();
    api.cloud().endpoints[0].2 = format!("{}/compute", api.nova.url());
    let nova = api.nova_handler();
    api.nova.set_handler(move |request| {
        nova(&Request { path: request.path.replace("compute", "v2.1"), ..request.clone() })
    });
    look_up(&workstation(&api, ""), &[]).success();
}

#[test]
fn names_without_a_domain_choose_keystone_v2_where_both_are_offered() {
    let api = OpenStackApi::start();
    let offers = ["v3.14", "v2.0"].map(|id| json!({"id": id, "status": "stable"}));
    let (versions, keystone) = (json!({"versions": {"values": offers}}), api.keystone_handler());
    api.keystone
        .set_handler(move |request| if request.path == "/" { Reply::json(300, &versions) } else { keystone(request) });
    for more in ["", "default_domain: default"] {
        look_up(&Root::empty().file(CLOUDS_YAML, clouds_yaml(&api.keystone.url(), more)), &[]).success();
    }
    assert_eq!(api.keystone.paths(), ["/", "/v2.0/tokens", "/", "/v3/auth/tokens"]);
}

#[test]
fn what_clouds_yaml_cannot_do_here_is_named() {
    for (entry, cause) in [
        ("profile: ovh, auth: {user_id: u, password: CANARY}", "only from clouds-public.yaml"),
        ("auth: {auth_url: 'http://{region_name}.invalid', token: CANARY}", "it needs a region"),
        ("auth_type: v3oidcpassword, auth: {password: CANARY}", "v3oidcpassword is not supported"),
        ("api_timeout: soon, auth: {auth_url: 'http://a.invalid', token: CANARY}", "a number of seconds"),
    ] {
        look_up(&Root::empty().file(CLOUDS_YAML, format!("clouds: {{mine: {{{entry}}}}}")), &[]).fails(2).says(cause);
    }
}

#[test]
fn a_secure_yaml_that_only_root_can_read_does_not_stop_another_user() {
    let api = OpenStackApi::start();
    let root = Root::empty().file(CLOUDS_YAML, clouds_yaml(&api.auth_url(), "domain_id: default"));
    let root = root.file("etc/openstack/secure.yaml", "clouds: {}").mode("etc/openstack/secure.yaml", 0);
    Nodemeta::without_metadata(&root).unprivileged().run(&["instance", "get", SERVER1]).success();
}

#[test]
fn the_cloud_config_is_found_under_each_installers_name() {
    let (openstack, cloudstack) = (OpenStackApi::start(), CloudApi::<CloudStack>::start());
    for name in ["cloud.config", "in-tree-cloud.config", "cloud_config", "cloud-config-occm"] {
        let path = format!("etc/kubernetes/{name}");
        let root = Root::openstack(SERVER1).file(&path, openstack.cloud_conf());
        assert_eq!(Nodemeta::offline(&root).get("region"), "RegionOne");
        look_up(&root, &[]).success();
        let root = Root::empty().file(&path, cloudstack.config());
        Nodemeta::without_metadata(&root).run(&["instance", "get", ID]).success();
    }
}

#[test]
fn a_flavor_that_an_old_nova_hid_for_a_moment_is_asked_for_again() {
    for status in [403, 404] {
        let api = OpenStackApi::start();
        api.cloud().microversion = 30;
        let (nova, was_hidden) = (api.nova_handler(), AtomicBool::new(false));
        api.nova.set_handler(move |request| {
            let hides = request.path.contains("flavors") && !was_hidden.swap(true, Ordering::SeqCst);
            if hides { Reply::status(status) } else { nova(request) }
        });
        let root = guest(&api, SERVER1);
        let node = Nodemeta::without_metadata(&root);
        node.spawn(&["run", "--refresh", "1s"]).wait_for_log("instance-type is now \"m1.large\"");
    }
}

#[test]
fn a_listing_asks_for_a_deleted_flavor_once() {
    let api = OpenStackApi::start();
    let mut cloud = api.cloud();
    (cloud.microversion, cloud.page_size, cloud.flavors) = (30, 1, Vec::new());
    drop(cloud);
    Nodemeta::without_metadata(&workstation(&api, "")).run(&["instance", "list", "--all"]).success();
    assert_eq!(api.nova.paths().iter().filter(|path| path.contains("flavors")).count(), 2);
}

#[test]
fn each_file_of_the_login_may_have_1_mib() {
    let api = OpenStackApi::start();
    let text = clouds_yaml(&api.auth_url(), "domain_id: default, profile: p, cacert: /ca, cert: /cert, key: /key");
    let companions = ["etc/openstack/secure.yaml", "etc/openstack/clouds-public.yaml", "ca", "cert", "key"];
    for path in companions.into_iter().chain([CLOUDS_YAML]) {
        let root = companions.iter().fold(Root::empty().file(CLOUDS_YAML, &text), |root, path| root.file(path, ""));
        let padded = |size: usize| format!("{text}#{}", " ".repeat(size - text.len() - 1));
        root.write(path, padded(1 << 20));
        look_up(&root, &[]).success();
        root.write(path, padded((1 << 20) + 1));
        look_up(&root, &[]).fails(2).says(path).says("1 MiB");
    }
}

#[test]
fn a_short_reply_that_would_fill_the_memory_is_refused_with_the_limit() {
    let api = OpenStackApi::start();
    api.nova.set_handler(|_| Reply::ok(format!(r#"{{"servers":[{}{{}}]}}"#, "{},".repeat(300_000))));
    Nodemeta::without_metadata(&workstation(&api, "")).run(&["instance", "list"]).fails(1).says("limit is 40 MiB");
}
