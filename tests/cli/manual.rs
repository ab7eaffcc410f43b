//! The manual says what the program does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testkit::*;

use crate::support::files_in;

const EXAMPLE: &str = "--root examples/";

fn read(path: &str) -> String {
    std::fs::read_to_string(repo(path)).unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let readmes =
        ["", "examples/", "fuzz/", "packaging/", "tests/", "packaging/kubernetes/"].map(|at| format!("{at}README.md"));
    let manual =
        files_in(&repo("docs")).into_keys().filter(|name| name.ends_with(".md")).map(|it| format!("docs/{it}"));
    let policies = ["CONTRIBUTING.md", "SECURITY.md"].map(String::from);
    manual.chain(readmes).chain(policies).map(|path| (repo(&path), read(&path))).collect()
}

/// The bodies of the fenced blocks in `language`.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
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
            assert_eq!(run_example(command), shown, "{command} in {}", path.display());
            count += 1;
        }
    }
    assert!(count >= 12, "only {count} examples were found");
}

#[test]
fn the_example_config_files_are_accepted() {
    let first = |path| blocks(&read(path), "ini").next().unwrap().to_owned();
    let root = Root::openstack(SERVER1).drive(nova_drive("server1", "iso")).cloud_conf(&first("docs/openstack.md"));
    assert_eq!(Nodemeta::offline(&root).get("region"), "RegionOne");
    let root = root.file("etc/nodemeta/nodemeta.conf", first("docs/settings.md"));
    assert_eq!(Nodemeta::offline(&root).with(&["--timeout", "2s"]).show()["labels"]["example.org/pool"], "blue");
}

#[test]
fn the_settings_page_has_every_setting_and_its_default_and_no_other() {
    let page = read("docs/settings.md");
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    let rows: Vec<(&str, &str)> = rows.collect();
    let settings = nodemeta::config::Setting::ALL;
    let names = BTreeSet::from_iter(settings.iter().map(|setting| setting.name()));
    assert_eq!(BTreeSet::from_iter(rows.iter().map(|(name, _)| *name)), names);
    for setting in settings.iter().filter(|setting| !setting.default().is_empty()) {
        let (_, rest) = rows.iter().find(|(name, _)| *name == setting.name()).unwrap();
        assert!(rest.starts_with(&format!(" `{}` |", setting.default())), "{}", setting.name());
    }
}

#[test]
fn every_field_and_metric_is_in_the_manual() {
    let page = read("docs/output.md");
    for field in nodemeta::model::Field::ALL {
        assert!(page.contains(&format!("`{field}`")), "{field}");
    }
    let source = read("src/agent/metrics.rs");
    let served = source.split(".register(").skip(1).map(|rest| rest.split('"').nth(1).unwrap());
    let page = read("docs/agent.md");
    let listed = page.lines().filter_map(|line| line.strip_prefix("| `nodemeta_")?.split('`').next());
    let listed = listed.map(|name| name.trim_end_matches("_total").trim_end_matches("_info"));
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(served));
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let slug = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || *c == '-').collect()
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
