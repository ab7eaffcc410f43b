//! Files that people type give the same result however an editor saves them, or an error with the line.

use serde_json::json;
use testkit::*;

use crate::support::*;

const SETTINGS_FILE: &str = "etc/nodemeta/nodemeta.conf";

/// Each file, as a tidy person would type it. All give the same region.
const FILES: [(&str, &str); 2] = [
    (SETTINGS_FILE, "# ours\nregion = RegionOne\nbeta-labels = true\nlabel = example.org/pool=blue\n"),
    (
        "etc/kubernetes/cloud.conf",
        "# theirs\n[Global]\nregion = RegionOne\n[Metadata]\nsearch-order = configDrive\nrequest-timeout = 5s\n",
    ),
];

fn show(path: &str, content: impl AsRef<[u8]>) -> Output {
    Nodemeta::offline(&nova_guest(json!({})).file(path, content)).run(&["show", "-o", "json"])
}

fn retyped(text: &str) -> Vec<String> {
    let each_line = |change: &dyn Fn(&str) -> String| text.lines().map(|line| change(line) + "\n").collect();
    let each_pair = |change: &dyn Fn(&str, &str) -> String| {
        each_line(&|line| line.split_once(" = ").map_or(line.to_owned(), |(key, value)| change(key, value)))
    };
    vec![
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        format!("\u{feff}{text}"),
        format!("\u{feff}{}", text.split_once('\n').unwrap().1.replace('\n', "\r\n")),
        text.trim_end().to_owned(),
        text.replace('\n', "\n\n"),
        text.replace("[Global]", "[global]").replace("[Metadata]", "[METADATA]"),
        each_line(&|line| format!("\t{line}")),
        each_line(&|line| format!("  {line} \t ")),
        each_line(&|line| format!("{line} # note")),
        each_line(&|line| format!("{line}\t; it's \"noted\"")),
        each_pair(&|key, value| format!("{key}={value}")),
        each_pair(&|key, value| format!("{key}\t=\t{value}")),
        each_pair(&|key, value| format!("\u{a0}{key}\u{a0}=\u{a0} {value}")),
        each_pair(&|key, value| format!("{} = {value}", key.to_uppercase())),
        each_pair(&|key, value| format!("{key} = \"{value}\"")),
        each_pair(&|key, value| format!("{key} = \"{value}\"  # note")),
    ]
}

#[test]
fn line_ends_a_bom_letter_case_blanks_quotes_and_comments_change_nothing() {
    for (path, text) in FILES {
        let expected = show(path, text).success().json();
        assert_eq!(expected["region"], "RegionOne");
        for variant in retyped(text) {
            assert_eq!(show(path, &variant).success().json(), expected, "{variant:?}");
        }
    }
}

#[test]
fn an_encoding_without_a_byte_order_mark_is_an_error_with_the_line_and_the_remedy() {
    for (path, text) in FILES {
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(show(path, &utf16).success().json(), show(path, text).success().json());
        let latin1 = [b"\n# Z\xfcrich\n", text.as_bytes()].concat();
        for (content, line, remedy) in [(utf16[2..].to_vec(), "line 1", "UTF-8"), (latin1, "line 2", "UTF-8")] {
            show(path, content).fails(2).says(path).says(line).says(remedy);
        }
    }
}

#[test]
fn names_in_any_script_are_kept_as_typed() {
    for region in ["Zürich", "Zu\u{308}rich", "华东 1", "Ｏｎｅ", "a\u{a0}b"] {
        for (path, text) in FILES {
            assert_eq!(show(path, text.replace("RegionOne", region)).success().json()["region"], region);
        }
    }
}

#[test]
fn in_our_file_a_comment_mark_that_is_quoted_or_inside_a_word_is_text() {
    for (value, zone) in [("a#1", "a#1"), ("a;b # note", "a;b"), ("\"a #1\" # note", "a #1"), ("'a ; b'", "a ; b")] {
        assert_eq!(show(SETTINGS_FILE, format!("zone = {value}\n")).success().json()["zone"], zone);
    }
}

#[test]
fn in_our_file_a_line_that_is_no_setting_is_an_error() {
    for line in ["zone", "zone a", "= a", "zone = \"a", "zone = \"a\" b", "[Global]", "[nodemeta"] {
        show(SETTINGS_FILE, format!("\n\n{line}\nregion = r\n")).fails(2).says("nodemeta.conf: line 3");
    }
    show(SETTINGS_FILE, "zone = a\r\n\rzoen = a\n").fails(2).says("line 3");
}

#[test]
fn in_our_file_a_comment_may_follow_a_switch_or_stand_for_a_value() {
    let plain = show(SETTINGS_FILE, "beta-labels\n").success().json();
    assert_eq!(
        (&plain["zone"], &plain["labels"]["failure-domain.beta.kubernetes.io/zone"]),
        (&json!("zone-a"), &json!("zone-a"))
    );
    for mark in ['#', ';'] {
        let text = format!("beta-labels   {mark} old charts: a=b\nzone = {mark} set per rack\nlabel =\t{mark} a=b\n");
        assert_eq!(show(SETTINGS_FILE, text).success().json(), plain);
    }
}

/// Each list setting that takes names, with two items.
const LISTS: [(&str, &str, &str); 8] = [
    ("label", "pool=blue", "tier=web"),
    ("label-from-tag", "pool=a", "tier=b"),
    ("skip-label", "nodemeta/cloud", ZONE_LABEL),
    ("node-ip-from", "10.0.0.0/8", "eth0"),
    ("exclude-address", "10.0.0.0/8", "fd00::/8"),
    ("ip-family", "ipv6", "ipv4"),
    ("require", "zone", "instance-id"),
    ("publish", "labels", "node-ip"),
];

#[test]
fn the_items_of_a_list_may_be_in_quotes() {
    let root = nova_guest(json!({"meta": {"pool": "p", "tier": "t"}}));
    let labels_with = |text: String| {
        root.write(SETTINGS_FILE, text);
        Vec::from_iter(labels(&Nodemeta::offline(&root)).into_iter().map(|(key, value)| format!("{key}={value}")))
    };
    for form in ["A,B", "\"A\", \"B\"", "'A','B' # note", "A , \"B\",", "\"A, B\""] {
        let line = |(name, a, b): &(&str, &str, &str)| format!("{name} = {}\n", form.replace('A', a).replace('B', b));
        assert_eq!(labels_with(LISTS.iter().map(line).collect()), ["a=p", "b=t", "pool=blue", "tier=web"], "{form}");
    }
}

#[test]
fn items_without_a_comma_between_them_are_refused() {
    let root = nova_guest(json!({}));
    for (name, a, b) in LISTS {
        for form in ["A B", "A;B", "A; B", "A\tB", "\"A\" \"B\"", "\"A\";\"B\""] {
            let value = form.replace('A', a).replace('B', b);
            show(SETTINGS_FILE, format!("\n{name} = {value}\n")).fails(2).says(&format!("line 2: {name}"));
        }
        Nodemeta::offline(&root).run(&["show", &format!("--{name}={a} {b}")]).fails(2).says(name);
    }
}

#[test]
fn a_blank_in_the_name_of_a_tag_or_a_network_is_warned_about_unless_it_is_quoted() {
    let root = nova_guest(json!({"meta": {"Cost Center": "7"}}));
    for name in ["label-from-tag", "node-ip-from"] {
        let show = |value: &str| {
            root.write(SETTINGS_FILE, format!("{name} = {value}\n"));
            Nodemeta::offline(&root).run(&["labels"]).success()
        };
        let (bare, quoted) = (show("Cost Center").says("line 1").says("commas"), show("'Cost Center'"));
        assert_eq!(bare.line(), quoted.never_shows("commas").line());
        assert_eq!(bare.line().contains("tag.nodemeta/Cost-Center=7"), name == "label-from-tag");
    }
}

/// The YAML that is a cloud config, with the cloud's name.
const YAML_CONFIGS: [(&str, &str, &str); 2] = [
    ("qingcloud", "etc/kubernetes/qingcloud.yaml", "# theirs\nzone: pek3\nclusterID: cl-1\n"),
    ("proxmox", Proxmox::CONFIG_PATH, "# theirs\nclusters: []\nfeatures: {}\n"),
];

/// Forms of a YAML file that kubectl reads as the plain one.
fn yaml_forms(text: &str) -> [String; 5] {
    [
        format!("# theirs\n{text}").replace('\n', "\r"),
        format!("\u{feff}{text}"),
        format!("---\n{text}---\n"),
        format!("{text}...\n"),
        format!("{text}---\nzone: other\nclusters: []\n"),
    ]
}

#[test]
fn the_clouds_yaml_files_give_their_first_document() {
    let api = CloudApi::<Proxmox>::start();
    for text in yaml_forms(&api.config()) {
        let root = Proxmox::guest().file(Proxmox::CONFIG_PATH, text);
        assert_eq!(Nodemeta::without_metadata(&root).get("region"), "cluster-1");
    }
    let (_, path, text) = YAML_CONFIGS[0];
    for text in yaml_forms(text) {
        assert_eq!(Nodemeta::offline(&QingCloud::guest().file(path, text)).get("region"), "pek3");
    }
    let api = CloudApi::<QingCloud>::start();
    for text in yaml_forms(&api.config()) {
        let root = QingCloud::guest().file(QingCloud::CONFIG_PATH, text);
        assert_eq!(Nodemeta::without_metadata(&root).get("zone"), QingCloud::ZONE);
    }
    for text in yaml_forms("clouds: {mine: {region_name: One}}\n") {
        assert_eq!(show("etc/openstack/clouds.yaml", text).success().json()["region"], "One");
    }
}

#[test]
fn a_proxmox_cluster_without_its_dash_does_not_replace_the_one_before() {
    let cluster = "url: http://127.0.0.1:9\n    token_id: a@b!c\n    token_secret: CANARY\n    region:";
    let root = Root::empty().file(Proxmox::CONFIG_PATH, format!("clusters:\n  - {cluster} a\n    {cluster} b\n"));
    let output = Nodemeta::without_metadata(&root).run(&["instance", "list"]);
    output.fails(2).says("duplicate field `url`").never_shows("CANARY");
}

#[test]
fn a_yaml_file_of_no_supported_provider_is_refused_without_a_guess_at_the_cloud() {
    let root = Root::empty().file("ovirt-config.yaml", "ovirt_url: http://127.0.0.1:9\novirt_password: CANARY\n");
    let node = Nodemeta::without_metadata(&root).with(&["--cloud-config", &root.arg("ovirt-config.yaml")]);
    let output = node.run(&["instance", "list"]).fails(2).says("ovirt-config.yaml: it is YAML");
    output.never_shows("stack").never_shows("CANARY");
}

#[test]
fn a_switch_without_a_value_is_off_in_yaml() {
    let api = CloudApi::<QingCloud>::start();
    let root = api.guest().file(YAML_CONFIGS[0].1, "isApp:\n");
    assert_eq!(Nodemeta::without_metadata(&root).get("zone"), QingCloud::ZONE);
}

#[test]
fn what_comes_along_from_a_web_page_is_refused_with_a_line() {
    let others = [
        ("openstack", "etc/openstack/clouds.yaml", "# theirs\ncache: {}\nclouds: {}\n"),
        ("qingcloud", QingCloud::CONFIG_PATH, "# theirs\nqy_access_key_id: CANARY\nzone: pek3\n"),
    ];
    for (cloud, path, text) in YAML_CONFIGS.into_iter().chain(others) {
        for (pasted, words) in
            [(format!("```yaml\n{text}```\n"), "line 1: "), (text.replacen(": ", ":\u{a0}", 1), "no-break space")]
        {
            let root = Root::empty().file(path, pasted);
            let output = Nodemeta::without_metadata(&root).run(&["instance", "list", "--provider", cloud]);
            output.fails(2).says(path).says(words).never_shows("CANARY");
        }
    }
    let (path, text) = FILES[1];
    show(path, format!("```ini\n{text}```\n")).fails(2).says("line 1: ");
}
