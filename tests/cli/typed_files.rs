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
fn lines_that_end_in_cr_are_read_in_our_file_and_refused_in_cloud_conf_where_gcfg_sees_one_line() {
    let [(ours, settings), (theirs, cloud_conf)] = FILES;
    let cr = |text: &str| text.replace('\n', "\r");
    assert_eq!(show(ours, cr(settings)).success().json(), show(ours, settings).success().json());
    show(ours, "zone = a\r\n\rzoen = a\n").fails(2).says("line 3");
    show(theirs, cr(cloud_conf)).fails(2).says(theirs).says("line 1").says("CRLF");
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
    for line in ["zone", "zone a", "= a", "zone = \"a", "[Global]", "[nodemeta"] {
        show(SETTINGS_FILE, format!("\n\n{line}\nregion = r\n")).fails(2).says("nodemeta.conf: line 3");
    }
}

/// The YAML that is a cloud config, with the cloud's name.
const YAML_CONFIGS: [(&str, &str, &str); 2] = [
    ("qingcloud", "etc/kubernetes/qingcloud.yaml", "# theirs\nzone: pek3\nclusterID: cl-1\n"),
    ("proxmox", Proxmox::CONFIG_PATH, "# theirs\nclusters: []\nfeatures: {}\n"),
];

#[test]
fn a_cloud_config_in_yaml_may_end_its_lines_in_cr() {
    let api = CloudApi::<Proxmox>::start();
    let root = Proxmox::guest().file(Proxmox::CONFIG_PATH, format!("# theirs\n{}", api.config()).replace('\n', "\r"));
    assert_eq!(Nodemeta::without_metadata(&root).get("region"), "cluster-1");
    let (_, path, text) = YAML_CONFIGS[0];
    assert_eq!(Nodemeta::offline(&QingCloud::guest().file(path, text.replace('\n', "\r"))).get("region"), "pek3");
}

#[test]
fn a_switch_without_a_value_is_off_in_yaml() {
    let api = CloudApi::<QingCloud>::start();
    let root = api.guest().file(YAML_CONFIGS[0].1, "isApp:\n");
    assert_eq!(Nodemeta::without_metadata(&root).get("zone"), QingCloud::ZONE);
}

#[test]
fn what_comes_along_from_a_web_page_is_named_with_its_line() {
    let others = [
        ("openstack", "etc/openstack/clouds.yaml", "# theirs\ncache: {}\nclouds: {}\n"),
        ("qingcloud", QingCloud::CONFIG_PATH, "# theirs\nqy_access_key_id: CANARY\nzone: pek3\n"),
    ];
    for (cloud, path, text) in YAML_CONFIGS.into_iter().chain(others) {
        for (pasted, words) in [
            (format!("```yaml\n{text}```\n"), "line 1: a Markdown code fence"),
            (text.replacen(": ", ":\u{a0}", 1), "line 2: a no-break space"),
        ] {
            let root = Root::empty().file(path, pasted);
            let output = Nodemeta::without_metadata(&root).run(&["instance", "list", "--provider", cloud]);
            output.fails(2).says(path).says(words).never_shows("CANARY");
        }
    }
    let (path, text) = FILES[1];
    show(path, format!("```ini\n{text}```\n")).fails(2).says("line 1: a Markdown code fence");
}
