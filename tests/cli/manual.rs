//! The manual says what the program does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use nodemeta::config::catalog::{Kind, Setting};
use serde_json::{Value, json};
use testkit::*;

use crate::support::files_in;

const EXAMPLE: &str = "--root examples/";
const SETTINGS_PAGE: &str = "docs/reference/settings.md";

fn read(path: &str) -> String {
    std::fs::read_to_string(repo(path)).unwrap()
}

pub fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["", "bench/", "examples/", "fuzz/", "packaging/", "tests/", "tests/guest/", "packaging/kubernetes/"];
    let readmes = folders.map(|at| format!("{at}README.md"));
    let manual =
        files_in(&repo("docs")).into_keys().filter(|name| name.ends_with(".md")).map(|it| format!("docs/{it}"));
    let policies = ["CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"].map(String::from);
    manual.chain(readmes).chain(policies).map(|path| (repo(&path), read(&path))).collect()
}

/// The bodies of the fenced blocks in `language`.
pub fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn run_example(command: &str) -> String {
    let arguments = ["nodemeta ", "cargo run -- "].iter().find_map(|start| command.strip_prefix(start)).unwrap();
    let example = arguments.split_once(EXAMPLE).unwrap().1.split(' ').next().unwrap();
    let arguments = arguments.replace(&format!("{EXAMPLE}{example}"), "");
    let in_or_out_of_quotes = arguments.split('"').zip([false, true].into_iter().cycle());
    let words = in_or_out_of_quotes.flat_map(|(part, quoted)| match quoted {
        true => vec![part],
        false => part.split_whitespace().collect(),
    });
    Nodemeta::replay(&repo("examples").join(example)).run(&Vec::from_iter(words)).success().stdout
}

/// `doctor` gives each source's time, which also sets the width of a column.
fn without_times(output: &str) -> String {
    let line = |line: &str| match line.split_once(" ms ") {
        Some((start, rest)) => format!("{}{}", start.trim_end_matches(char::is_numeric), rest.trim_start()),
        None if line.starts_with("SOURCE ") => Vec::from_iter(line.split_whitespace()).join(" "),
        None => line.to_owned(),
    };
    Vec::from_iter(output.split('\n').map(line)).join("\n")
}

#[test]
fn every_offline_example_runs_and_prints_what_is_shown() {
    let mut count = 0;
    for (path, page) in pages() {
        for command in blocks(&page, "sh").flat_map(str::lines).filter(|line| line.contains(EXAMPLE)) {
            assert!(!run_example(command).is_empty(), "{command}");
            count += 1;
        }
        for exchange in blocks(&page, "console").flat_map(|block| block.split("$ ")).filter(|it| it.contains(EXAMPLE)) {
            let (command, shown) = exchange.split_once('\n').unwrap();
            assert_eq!(without_times(&run_example(command)), without_times(shown), "{command} in {}", path.display());
            count += 1;
        }
    }
    assert!(count >= 12, "only {count} examples were found");
}

#[test]
fn the_example_config_files_are_accepted() {
    let first = |path| blocks(&read(path), "ini").next().unwrap().to_owned();
    let root =
        Root::openstack(SERVER1).drive(nova_drive("server1", "iso")).cloud_conf(&first("docs/clouds/openstack.md"));
    assert_eq!(Nodemeta::offline(&root).get("region"), "RegionOne");
    let root = root.file("etc/nodemeta/nodemeta.conf", first(SETTINGS_PAGE));
    assert_eq!(Nodemeta::offline(&root).with(&["--timeout", "2s"]).show()["labels"]["example.org/pool"], "blue");
}

/// The heading and the row of a setting, from its flag in `--help`.
fn settings_row(program: &clap::Command, setting: Setting) -> (String, String) {
    let flag = program.get_arguments().find(|flag| flag.get_id() == setting.name()).unwrap();
    let help = flag.get_help().unwrap().to_string();
    let (meaning, in_words) = help.strip_suffix(']').and_then(|it| it.split_once(" [default: ")).unwrap_or((&help, ""));
    let default = match (setting.kind(), setting.default()) {
        (Kind::Switch, _) => "off".to_owned(),
        (_, "") => in_words.to_owned(),
        (_, value) => format!("`{value}`"),
    };
    let value = match setting.kind() {
        Kind::Switch => "switch".to_owned(),
        Kind::One(name) => format!("`{name}`"),
        Kind::List(name) => format!("list of `{name}`"),
    };
    (flag.get_help_heading().unwrap().to_owned(), format!("| `{setting}` | {value} | {default} | {meaning} |\n"))
}

#[test]
fn the_tables_of_settings_are_those_of_the_catalog() {
    let program = nodemeta::cli::command();
    let mut tables = BTreeMap::<String, String>::new();
    for (heading, row) in Setting::ALL.iter().map(|setting| settings_row(&program, *setting)) {
        *tables.entry(heading).or_default() += &row;
    }
    let mut page = read(SETTINGS_PAGE);
    for (heading, rows) in tables {
        let marker = format!("<!-- generated: {heading} -->\n");
        let start = page.find(&marker).unwrap_or_else(|| panic!("{SETTINGS_PAGE} lacks {marker}")) + marker.len();
        let end = start + page[start..].find("<!-- end -->").unwrap();
        page.replace_range(start..end, &format!("| Setting | Value | Default | Meaning |\n|---|---|---|---|\n{rows}"));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(repo(SETTINGS_PAGE), &page).unwrap();
    }
    assert!(
        page == read(SETTINGS_PAGE),
        "{SETTINGS_PAGE} is out of date; run UPDATE_DOCS=1 cargo test --test cli manual"
    );
}

#[test]
fn every_cloud_has_a_page_with_the_same_headings() {
    let headings = |cloud: &str| {
        let page = read(&format!("docs/clouds/{cloud}.md"));
        Vec::from_iter(page.lines().filter(|line| line.starts_with("## ")).map(str::to_owned))
    };
    for cloud in nodemeta::cloud::names() {
        assert_eq!(headings(cloud), headings("openstack"), "{cloud}");
    }
}

#[test]
fn every_field_and_metric_is_in_the_manual() {
    let page = read("docs/reference/commands.md");
    for field in nodemeta::model::Field::ALL {
        assert!(page.contains(&format!("`{field}`")), "{field}");
    }
    let source = read("src/daemon/metrics.rs") + &read("src/agent/metrics.rs");
    let served = source.split(".register(").skip(1).map(|rest| rest.split('"').nth(1).unwrap());
    let page = read("docs/reference/metrics.md");
    let listed = page.lines().filter_map(|line| line.strip_prefix("| `nodemeta_")?.split('`').next());
    let listed = listed.filter(|name| !name.starts_with("controller_"));
    let listed = listed.map(|name| name.trim_end_matches("_total").trim_end_matches("_info"));
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(served));
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let slug = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    std::fs::read_to_string(page).unwrap().lines().any(|line| line.starts_with('#') && slug(line) == anchor)
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_in_the_readme() {
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let links = page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || has_heading(&target, anchor)) {
                broken.push(format!("{link} in {}", path.display()));
            }
        }
        let name = path.strip_prefix(repo("")).unwrap().to_str().unwrap();
        assert!(!name.starts_with("docs/") || read("README.md").contains(name), "{name}");
    }
    assert_eq!(broken, [""; 0]);
}

/// The published schema allows fields to come. Here they must be in it.
fn close(schema: &mut Value) {
    if schema.get("properties").is_some() {
        schema["additionalProperties"] = json!(false);
    }
    schema.as_object_mut().into_iter().flatten().for_each(|(_, inner)| close(inner));
}

#[test]
fn json_output_fits_the_schema_and_between_them_the_samples_fill_it() {
    let mut schema: Value = serde_json::from_str(&read("docs/identity.schema.json")).unwrap();
    close(&mut schema);
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("urn:identity", schema.clone()).unwrap();
    let index = compiler.compile("urn:identity", &mut schemas).unwrap();

    let api = OpenStackApi::start();
    let root = Root::empty().cloud_conf(&api.cloud_conf());
    let list = ["instance", "list", "--all", "-o", "json", "--label-from-tag", "role"];
    let mut identities = Nodemeta::without_metadata(&root).run(&list).success().json().as_array().unwrap().clone();
    identities.push(Nodemeta::replay(&repo("examples/openstack")).show());
    let qingcloud = Root::empty().file("etc/qingcloud/instance-id", "i-abcd1234");
    let ovirt = Root::empty().dmi("sys_vendor", "oVirt").dmi("product_name", "RHEL").dmi("product_uuid", ID);
    identities.push(Nodemeta::without_metadata(&CloudApi::<Proxmox>::start().guest()).show());
    identities.extend([Root::cloudstack(ID), qingcloud, ovirt].map(|root| Nodemeta::offline(&root).show()));

    for identity in &identities {
        schemas.validate(identity, index).unwrap_or_else(|error| panic!("{error:#}\n{identity:#}"));
    }
    for field in schema["properties"].as_object().unwrap().keys() {
        assert!(identities.iter().any(|identity| identity.get(field).is_some()), "no sample has {field}");
    }
}
