//! `show` in each format, and `get`.

use serde_json::{Value, json};
use testkit::*;

use crate::support::*;

/// Each tries to add a flag, a label, a line, a command or a terminal escape.
const HOSTILE: [&str; 8] = [
    "a --provider-id=injected",
    "a,injected=1",
    "a\ninjected=1",
    "a\r\ninjected: 1",
    "a'; echo injected; '",
    "a\" $(injected) `injected` \\",
    "a\u{1b}[2J\u{7}\u{7f}\u{9b}2Jinjected",
    "a\u{85}injected\u{2028}b\u{202e}c",
];

fn guest() -> Root {
    Root::sample("cloud-init/openstack-24.4").cloud_conf(REGION_ONE)
}

fn hostile_guest(text: &str) -> Root {
    nova_guest(
        json!({"name": text, "hostname": text, "availability_zone": text, "meta": {"pool": text, "hostname": text}}),
    )
}

fn shown(node: &Nodemeta, format: &str) -> String {
    node.run(&["show", "-o", format]).success().stdout
}

#[test]
fn json_has_the_documented_shape() {
    let identity = Nodemeta::offline(&guest()).show();
    let expected = json!({
        "schemaVersion": 1,
        "cloud": "openstack",
        "instanceId": ID,
        "providerId": format!("openstack:///{ID}"),
        "name": "worker-1",
        "hostname": "worker-1.novalocal",
        "nodeName": "worker-1",
        "region": "RegionOne",
        "zone": "az1",
        "instanceType": "m1.large",
        "projectId": "0123456789abcdef0123456789abcdef",
    });
    assert_no_warnings(&identity);
    assert_fields(&identity, expected);
    assert_fields(&identity["sources"], json!({"region": "override", "zone": "cloud-init"}));
    let floating = json!({"type": "ExternalIP", "address": "203.0.113.7"});
    assert!(identity["addresses"].as_array().unwrap().contains(&floating));
    assert!(!identity.to_string().contains("null"), "{identity:#}");
}

#[test]
fn the_default_is_a_table_of_values_with_their_sources() {
    let root = guest();
    let node = Nodemeta::offline(&root);
    let table = node.run(&["show"]).success().stdout;
    assert_eq!(table, shown(&node, "table"));
    for (value, source) in [("az1", "cloud-init"), ("RegionOne", "override")] {
        let row = table.lines().any(|line| line.contains(value) && line.contains(source));
        assert!(row, "{table}");
    }
}

#[test]
fn yaml_says_what_json_says_whatever_the_text() {
    let lookalikes = ["no", "null", "1.10", "0x1f", "2001-01-01", "~", "- a", "a: b #c", "*a", "华东"];
    for text in HOSTILE.into_iter().chain(lookalikes) {
        let root = hostile_guest(text);
        let node = Nodemeta::offline(&root).with(&["--label-from-tag", "pool"]);
        let yaml = shown(&node, "yaml");
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), node.show(), "{yaml}");
    }
}

#[test]
fn env_is_quoted_assignments() {
    let env = shown(&Nodemeta::offline(&guest()), "env");
    for line in [&format!("NODEMETA_INSTANCE_ID='{ID}'"), "NODEMETA_ZONE='az1'", "NODEMETA_CLOUD='openstack'"] {
        assert!(env.lines().any(|found| found == line), "{env}");
    }
}

#[test]
fn get_prints_each_raw_value_alone() {
    let root = guest();
    let node = Nodemeta::offline(&root).with(&["--zone", "Rack Row 2"]);
    for (field, value) in [
        ("cloud", "openstack"),
        ("instance-id", ID),
        ("provider-id", &format!("openstack:///{ID}")),
        ("name", "worker-1"),
        ("hostname", "worker-1.novalocal"),
        ("node-name", "worker-1"),
        ("region", "RegionOne"),
        ("zone", "Rack Row 2"),
        ("instance-type", "m1.large"),
        ("project-id", "0123456789abcdef0123456789abcdef"),
        ("external-ip", "203.0.113.7"),
    ] {
        assert_eq!(node.get(field), value);
    }
}

#[test]
fn get_joins_a_list_with_commas() {
    let root = Root::empty().drive(nova_drive("server2", "iso"));
    let list = Nodemeta::offline(&root).get("internal-ip");
    assert!(list.ends_with("198.51.100.20,2001:db8:1::20"), "{list}");
}

#[test]
fn get_of_an_unknown_value_is_exit_3() {
    let root = nova_guest(json!({}));
    for field in ["region", "host-id", "external-ip"] {
        Nodemeta::offline(&root).run(&["get", field]).fails(3).says(field);
    }
}

#[test]
fn text_from_the_cloud_adds_no_line_and_no_terminal_escape() {
    let is_unsafe = |c: char| c != '\n' && (c.is_control() || ['\u{2028}', '\u{202e}'].contains(&c));
    for text in HOSTILE {
        let root = hostile_guest(text);
        let node = Nodemeta::offline(&root).with(&["--label-from-tag", "pool", "--log", "trace"]);
        let formats = ["table", "json", "yaml", "env"].map(|format| vec!["show", "-o", format]);
        for args in formats.into_iter().chain([vec!["labels"], vec!["get", "zone"]]) {
            let output = node.run(&args).success();
            for stream in [&output.stdout, &output.stderr] {
                assert!(!stream.contains(is_unsafe), "{args:?} {stream:?}");
                assert!(!stream.lines().any(|line| line.starts_with("injected")), "{output}");
            }
        }
    }
}

#[test]
fn text_from_the_cloud_adds_no_label_and_no_flag() {
    for text in HOSTILE {
        let root = hostile_guest(text);
        let node = Nodemeta::offline(&root)
            .with(&["--label-from-tag", "pool", "--publish", "labels,provider-id"])
            .with(&["--provider-id-format", "x://{zone}/{id}"]);
        let keys: Vec<_> = labels(&node).into_keys().collect();
        assert_eq!(keys, ["nodemeta/cloud", "tag.nodemeta/pool", ZONE_LABEL]);

        node.run(&["write"]).success();
        let env = node.output_file("kubelet.env");
        for value in crate::write::variables(&env).into_values() {
            let plain = |c: char| c.is_ascii_alphanumeric() || " -_./:,=%".contains(c);
            assert!(value.chars().all(plain) && !value.contains(" --provider-id=injected"), "{env}");
            assert!(value.split(' ').count() <= 2, "{env}");
        }
    }
}

#[test]
fn text_from_the_cloud_cannot_leave_its_quotes_in_env() {
    let root = nova_guest(json!({"availability_zone": "it's $(here)"}));
    let env = shown(&Nodemeta::offline(&root), "env");
    assert!(env.contains("NODEMETA_ZONE='it'\\''s $(here)'\n"), "{env}");
}

#[test]
fn exported_output_is_no_setting_but_the_operators_variable_is() {
    let (before, after) = (nova_guest(json!({"availability_zone": "it's old"})), nova_guest(json!({"uuid": OTHER})));
    let after = after.dmi("product_uuid", OTHER);
    let labels_after = |at_first: &str, later: &str| {
        let script = format!(
            r#"set -a; {at_first}; eval "$("$1" --root "$0" --offline show -o env 2>/dev/null)"; {later}; exec "$@""#
        );
        let node = Nodemeta::offline(&after).under(&["sh", "-c", &script, &before.arg("")]);
        assert_eq!(node.get("provider-id"), format!("openstack:///{OTHER}"));
        node.run(&["labels"]).success().never_shows("not a setting").stdout
    };
    for (at_first, later, zone) in
        [(":", ":", "zone-a"), (":", "NODEMETA_ZONE=mine", "mine"), ("NODEMETA_ZONE=mine", ":", "mine")]
    {
        assert!(labels_after(at_first, later).ends_with(&format!("/zone={zone}\n")), "{at_first}, {later}");
    }
}
