use serde_json::{Value, json};
use testkit::*;

use super::{instance, listed, only_answering, written};
use crate::support::*;

const ID: &str = QingCloud::ID;

#[track_caller]
fn assert_sample(identity: &Value, expected: &Value) {
    let fields = json!({
        "instanceId": expected["instance_id"], "providerId": expected["provider_id"], "zone": expected["zone"],
        "name": expected["name"].as_str().filter(|name| !name.is_empty()), "instanceType": expected["instance_type"],
        "resources": {"vcpus": 4, "memoryMiB": 8192},
    });
    assert_fields(identity, fields);
    assert_eq!(addresses(identity, "InternalIP"), strings(&expected["internal_ips"]));
    assert_eq!(addresses(identity, "ExternalIP"), strings(&expected["external_ips"]));
}

#[test]
fn every_sample_reply_gives_its_result() {
    let expectations = sample_json("qingcloud/expected.json");
    let replies = expectations.as_object().unwrap().iter();
    let replies: Vec<_> =
        replies.filter(|(name, _)| name.starts_with("replies/") && !name.contains("search")).collect();
    assert_eq!(replies.len(), 8);
    for (name, expected) in replies {
        let api = only_answering::<QingCloud>(200, sample_json(&format!("qingcloud/{name}")));
        let output = instance(&api.workstation(), &["get", ID, "--timeout", "8s"]).never_shows("CANARY");
        match expected["result"].as_str().unwrap() {
            "found" => assert_sample(&output.success().json(), expected),
            "not_found" => drop(output.fails(3)),
            _ => {
                output.fails(1).says(&format!("error {}", expected["ret_code"]));
                assert_eq!(expected["retry"], api.requests().1 > 1, "{name}");
            }
        }
    }
}

#[test]
fn the_exact_name_is_found_on_the_second_page() {
    let api = CloudApi::<QingCloud>::start();
    api.server.set_handler(|request| {
        let file = match ["is_cluster_node", "offset"].map(|key| request.param(key).unwrap()).join(" ").as_str() {
            "0 0" => "search-page-1",
            "0 2" => "search-page-2",
            _ => "empty",
        };
        Reply::ok(sample_bytes(&format!("qingcloud/replies/{file}.json")))
    });
    let identity = instance(&api.workstation(), &["get", "worker-1"]).success().json();
    assert_sample(&identity, &sample_json("qingcloud/expected.json")["replies/search-page-2.json"]);
}

#[test]
fn a_node_of_an_app_cluster_is_found_and_is_app_saves_a_request() {
    for (config, requests) in [("zone: pek3\n", 2), ("zone: pek3\nisApp: true\n", 1)] {
        let api = CloudApi::<QingCloud>::start();
        api.cloud().instances[0]["is_cluster_node"] = 1.into();
        let root = api.guest().file("etc/kubernetes/qingcloud.yaml", config);
        assert_fields(&Nodemeta::without_metadata(&root).show(), json!({"region": "pek3", "zone": "pek3b"}));
        assert_eq!(api.requests(), (0, requests));
    }
}

#[test]
fn a_list_has_both_kinds_of_instance_once_whether_or_not_they_overlap() {
    for overlap in [false, true] {
        let api = CloudApi::<QingCloud>::start();
        (1..30).for_each(|number| api.cloud().add(&QingCloud::other_id(number), &format!("node-{number}")));
        let mut cloud = api.cloud();
        (cloud.page_size, cloud.lists_overlap) = (1, overlap);
        cloud.instances[29]["is_cluster_node"] = 1.into();
        (cloud.instances[1]["status"], cloud.instances[2]["status"]) = ("stopped".into(), "ceased".into());
        drop(cloud);
        assert_eq!(listed(&api.workstation(), &[]).len(), 28);
        assert_eq!(listed(&api.workstation(), &["--all"]).len(), 29);
    }
}

#[test]
fn the_old_cloud_config_names_the_sdks_file_and_the_zone() {
    let api = CloudApi::<QingCloud>::start();
    let sdk = api.config().replace("pek3", "elsewhere") + "uri: /iaas/\n";
    let config = sample_text("qingcloud/config/qingcloud.conf").replace("pek3a", "PEK3");
    let root = QingCloud::guest().cloud_conf(&config);
    instance(&root, &["list"]).fails(2).says("line 2").says("/etc/qingcloud/client.yaml does not exist");
    assert_eq!(Nodemeta::without_metadata(&root.file("etc/qingcloud/client.yaml", sdk)).get("zone"), "pek3b");
    assert_eq!(api.server.paths(), ["/iaas/"]);
}

#[test]
fn with_todays_cloud_config_the_sdks_zone_is_asked() {
    let api = CloudApi::<QingCloud>::start();
    let root = api.guest().file("etc/kubernetes/qingcloud.yaml", "zone: beijing\n");
    assert_fields(&Nodemeta::without_metadata(&root).show(), json!({"region": "beijing", "zone": "pek3b"}));
}

#[test]
fn the_sdks_file_is_found_in_the_home_folder() {
    let api = CloudApi::<QingCloud>::start();
    let (home, root) = (Root::empty().file(".qingcloud/config.yaml", api.config()), Root::empty());
    let node = Nodemeta::without_metadata(&root).env("HOME", &home.arg(""));
    assert_eq!(node.run(&["instance", "get", ID, "-o", "json"]).success().json()["name"], "worker-1");
}

#[test]
fn a_faulty_sdk_file_is_an_error_that_shows_no_value() {
    let good = QingCloud::config("http://127.0.0.1:9");
    let cases = [
        (good.replace("zone: pek3\n", ""), "needs a zone"),
        (good.replace("qy_access", "access"), "needs both"),
        (good.replace("port: 9", "port: CANARY"), "port a number"),
        (good.replace("host: ", "host: https://"), "bare name"),
        (good.replace("'CANARY#1'", "*CANARY"), "line 2"),
        (good.replace("\nzone", "\n\tzone"), "line 3: not valid YAML: "),
    ];
    for (text, words) in cases {
        let output = instance(&Root::empty().file(QingCloud::CONFIG_PATH, text), &["list"]);
        output.fails(2).says(QingCloud::CONFIG_PATH).says(words).never_shows("CANARY");
    }
}

#[test]
fn a_wrong_clock_and_a_wrong_zone_are_named() {
    let api = CloudApi::<QingCloud>::start();
    let elsewhere = Root::empty().file(QingCloud::CONFIG_PATH, api.config().replace("pek3", "sh1"));
    instance(&elsewhere, &["get", ID]).fails(1).says("zone sh1");
    api.cloud().clock_ahead = -3630;
    instance(&api.workstation(), &["get", ID]).fails(1).says("clock is 60 minutes off");
}

#[test]
fn a_released_eip_and_a_dropped_type_do_not_come_back_from_older_sources() {
    let api = CloudApi::<QingCloud>::start();
    let root = api.guest().file("etc/qingcloud/userdata/metadata.json", r#"{"instance_type": "small_b"}"#);
    let node = Nodemeta::without_metadata(&root);
    node.run(&["write"]).success();
    assert_eq!(node.get("external-ip"), "203.0.113.7");
    api.cloud().instances[0]["eip"] = Value::Null;
    api.cloud().instances[0]["instance_type"] = "".into();
    node.run(&["get", "external-ip"]).fails(3);
    node.run(&["get", "instance-type"]).fails(3);
}

#[test]
fn a_tag_becomes_a_label_on_request() {
    let api = CloudApi::<QingCloud>::start();
    let root = api.guest();
    let node = Nodemeta::without_metadata(&root).with(&["--label-from-tag", "生产=example.org/production"]);
    assert_eq!(labels(&node)["example.org/production"], "true");
}

#[test]
fn a_clock_may_drift_either_way() {
    for ahead in [-300, 300] {
        let api = CloudApi::<QingCloud>::start();
        api.cloud().clock_ahead = ahead;
        assert_eq!(listed(&api.workstation(), &[]), ["worker-1"]);
        assert_eq!(api.requests(), (0, 3));
    }
}

#[test]
fn an_ipv6_address_is_internal_unless_its_nic_is_for_pods() {
    let nics = json!([
        {"role": 1, "private_ip": "192.0.2.10", "ipv6_address": "2001:db8::10"},
        {"role": 1, "private_ip": "192.0.2.11", "ipv6_address": ""},
        {"role": 0, "private_ip": "192.0.2.77", "ipv6_address": "2001:db8::77"},
    ]);
    let api = CloudApi::<QingCloud>::start();
    api.cloud().instances[0]["vxnets"] = nics.clone();
    let root = QingCloud::guest().file("etc/qingcloud/userdata/metadata.json", json!({"vxnets": nics}).to_string());
    for identity in [instance(&api.workstation(), &["get", ID]).success().json(), Nodemeta::offline(&root).show()] {
        assert_internal(&identity, &["192.0.2.10", "2001:db8::10", "192.0.2.11"]);
    }
}

#[test]
fn a_used_up_quota_brings_a_long_pause_however_short_refresh_is() {
    let api = only_answering::<QingCloud>(200, json!({"ret_code": 2500, "message": "QuotaExceeded"}));
    let root = api.guest();
    let node = Nodemeta::without_metadata(&root).with(&["--timeout", "2s"]);
    let agent = node.spawn(&["run", "--refresh", "1s"]);
    // Each new name shows that a refresh has read the file again.
    for name in ["a", "b", "c"] {
        root.write("etc/qingcloud/userdata/metadata.json", json!({"instance_name": name}).to_string());
        agent.wait_until("a refresh", || written(&node)["name"] == name);
    }
    agent.stop().success().says("quota of requests is used up").never_shows("check the zone");
    assert_eq!(api.requests(), (0, 1));
}

#[test]
fn a_tilde_in_the_sdk_files_path_is_the_home_folder() {
    let api = CloudApi::<QingCloud>::start();
    let home = Root::empty().file("keys/qing.yaml", api.config());
    let root = QingCloud::guest().cloud_conf("[Global]\nqyConfigPath = ~/keys/qing.yaml\nzone = pek3\n");
    assert_eq!(Nodemeta::without_metadata(&root).env("HOME", &home.arg("")).get("zone"), "pek3b");
}

#[test]
fn the_sdks_file_may_have_1_mib() {
    let api = CloudApi::<QingCloud>::start();
    let list = |size: usize| {
        let text = api.config() + &"\n".repeat(size - api.config().len());
        instance(&Root::empty().file(QingCloud::CONFIG_PATH, text), &["list"])
    };
    list(1 << 20).success();
    list((1 << 20) + 1).fails(2).says("1 MiB");
}
