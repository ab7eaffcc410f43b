//! What the guide shows of `setup`, and of `doctor` after it, is what they print.

use super::layouts::lay_out;
use super::*;
use crate::manual::{blocks, pages};

const SETUP: &str = "<!-- tested: setup on ";
const DOCTOR: &str = "<!-- tested: doctor on kubeadm -->";

#[test]
fn setup_prints_what_the_guide_shows() {
    let mut count = 0;
    for (path, page) in pages() {
        for example in page.split(SETUP).skip(1) {
            let layout = example.split_once(" -->").unwrap().0;
            let root = if layout == "nothing" { packaged() } else { lay_out(packaged(), layout) };
            let mut exchanges = blocks(example, "console").next().unwrap().split("$ sudo nodemeta ").skip(1);
            let (command, shown) = exchanges.next().unwrap().split_once('\n').unwrap();
            if command.ends_with("--undo") {
                node(&root).run(&["setup"]).success();
            }
            let printed = node(&root).run(&Vec::from_iter(command.split(' '))).success().stdout;
            assert_eq!(printed, shown, "{command} in {}", path.display());
            count += 1;
        }
    }
    assert!(count >= 4, "only {count} examples were found");
}

#[test]
fn doctor_prints_the_lines_that_the_guide_shows() {
    let root = lay_out(packaged(), "deb");
    node(&root).run(&["setup", "--region", "RegionOne"]).success();
    reload(&root, "kubelet.service");
    // Not from `write`, whose node IP depends on the machine that runs the tests.
    let found = node(&root).run(&["labels"]).success().stdout;
    let (labels, id) = (found.trim(), node(&root).get("provider-id"));
    let variables = [("LABELS", labels), ("NODE_IP", "192.0.2.10"), ("PROVIDER_ID", &id)];
    root.write(
        "run/nodemeta/kubelet.env",
        variables.map(|(name, it)| format!("NODEMETA_KUBELET_{name}={it}\n")).concat(),
    );
    node(&root).run(&["hook", "kubelet.service"]).success();
    let printed = node(&root).run(&["doctor"]).stdout;

    let page = fs::read_to_string(repo("docs/guide/kubeadm.md")).unwrap();
    let shown = blocks(page.split_once(DOCTOR).unwrap().1, "text").next().unwrap();
    assert!(shown.lines().all(|line| printed.lines().any(|real| real == line)), "{printed}");
}
