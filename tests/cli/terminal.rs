//! What a person at a terminal sees.

use std::process::Stdio;

use serde_json::json;
use testkit::*;

use crate::support::*;

const ESCAPE: char = '\u{1b}';

fn without_colour(text: &str) -> String {
    let mut pieces = text.split(ESCAPE);
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |plain, piece| plain + piece.split_once('m').unwrap().1)
}

/// What a terminal on stdout shows, and the run with its stderr.
fn on_terminal(node: &Nodemeta, args: &[&str]) -> (String, Output) {
    let terminal = Terminal::open();
    let output = node.run_into(args, Some(terminal.stream()), None);
    (terminal.text(), output)
}

/// The help of `command` and of every command under it.
fn help_pages(node: &Nodemeta, command: &[&str]) -> Vec<(String, String)> {
    let help = node.run(&[command, &["--help"]].concat()).success().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let inner = names.filter(|name| !["", "help"].contains(name));
    let mut pages: Vec<_> = inner.flat_map(|name| help_pages(node, &[command, &[name]].concat())).collect();
    pages.push((command.join(" "), help));
    pages
}

#[test]
fn every_commands_help_has_an_example_of_it() {
    let root = Root::empty();
    let pages = help_pages(&Nodemeta::offline(&root), &[]);
    assert!(pages.iter().any(|(command, _)| command == "instance list"));
    for (command, help) in pages {
        let (_, examples) = help.split_once("\nExample").unwrap_or_else(|| panic!("no example:\n{help}"));
        assert!(examples.contains(&format!("nodemeta {command}")), "{help}");
    }
}

#[test]
fn a_commands_help_lists_only_its_settings_and_the_others_stay_accepted() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    for (command, listed, unlisted) in [
        (&["labels"][..], "--label-from-tag", "--node-ip-from"),
        (&["get"], "--node-ip-from", "--skip-label"),
        (&["show"], "--zone", "--listen"),
        (&["write"], "--output-dir", "--refresh"),
        (&["instance", "list"], "--cloud-config", "--config-drive"),
    ] {
        let help = node.run(&[command, &["--help"]].concat()).success().stdout;
        assert!(help.contains(listed) && !help.contains(unlisted), "{help}");
    }
    assert_eq!(node.run(&["get", "zone", "--listen", ":1", "--skip-label", "a"]).success().line(), "zone-a");
}

#[test]
fn columns_line_up_whatever_the_width_of_the_letters() {
    let root = nova_guest(json!({"name": "Zürich", "availability_zone": "华东 1"}));
    let table = Nodemeta::offline(&root).run(&["show"]).success().stdout;
    let column = |row: &str, text: &str| {
        let line = table.lines().find(|line| line.starts_with(&format!("{row} "))).unwrap();
        let before = &line[..line.rfind(text).unwrap()];
        before.chars().map(|c| if "华东".contains(c) { 2 } else { 1 }).sum::<usize>()
    };
    for (row, value) in [("name", "Zürich"), ("zone", "华东 1"), ("instance-id", ID)] {
        assert_eq!(column(row, value), column("FIELD", "VALUE"), "{table}");
        assert_eq!(column(row, "config-drive"), column("FIELD", "SOURCE"), "{table}");
    }
    assert_eq!(column("nodemeta/cloud", "openstack"), column("LABEL", "VALUE"), "{table}");
    assert!(!table.contains(" \n"), "{table:?}");
}

#[test]
fn on_a_terminal_the_table_gains_colour_and_nothing_else() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root).env("TERM", "xterm");
    let (shown, output) = on_terminal(&node, &["show"]);
    assert!(shown.contains(ESCAPE), "{shown}");
    assert_eq!(without_colour(&shown), node.run(&["show"]).success().stdout);
    output.success().never_shows("\u{1b}");
}

#[test]
fn no_color_and_a_dumb_terminal_turn_colour_off() {
    let root = nova_guest(json!({}));
    for (name, value, coloured) in [("NO_COLOR", "1", false), ("TERM", "dumb", false), ("NO_COLOR", "", true)] {
        let node = Nodemeta::offline(&root).env("TERM", "xterm").env(name, value);
        for args in [&["show"][..], &["get", "region"], &["--help"], &["shwo"]] {
            let terminal = Terminal::open();
            node.run_into(args, Some(terminal.stream()), Some(terminal.stream()));
            assert_eq!(terminal.text().contains(ESCAPE), coloured, "{name}={value} {args:?}");
        }
    }
}

#[test]
fn output_for_programs_has_no_colour_even_on_a_terminal() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root).env("TERM", "xterm");
    for args in [&["labels"][..], &["get", "zone"], &["show", "-ojson"], &["show", "-oyaml"], &["show", "-oenv"]] {
        assert_eq!(on_terminal(&node, args).0, node.run(args).success().stdout);
    }
}

#[test]
fn a_long_wait_is_explained_once_on_stderr() {
    let service = Mock::closed(nova_metadata("server1"));
    let root = Root::openstack(SERVER1);
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--timeout", FOREVER]);
    let running = node.spawn(&["get", "zone"]);
    running.wait_for_log("waiting for metadata-service");
    assert_eq!(running.stdout(), "");
    service.open();
    let output = running.wait().success();
    assert_eq!((output.line(), output.stderr.matches("waiting for").count()), ("zone-a", 1), "{output}");
}

#[test]
fn a_wait_for_the_node_ip_is_explained_too() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root).with(&["--timeout", FOREVER, "--node-ip-from", "absent0"]);
    node.spawn(&["write"]).wait_for_log("waiting for an address");
    node.run(&["labels"]).success().never_shows("node IP");
}

#[test]
fn whatever_is_mistyped_gets_a_suggestion() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    node.run(&["show", "--timeuot", "5s"]).fails(2).says("--timeout");
    node.run(&["--timeuot", "5s", "show"]).fails(2).says("--timeout");
    node.run(&["lables"]).fails(2).says("'labels'");
    node.run(&["get", "provider_id"]).fails(2).says("'provider-id'");
    node.run(&["show", "--provider", "openstak"]).fails(2).says("did you mean openstack?");
    // The environment is shared with other programs, so a strange variable is no error.
    let with_variable = Nodemeta::offline(&root).env("NODEMETA_TIMEUOT", "5s");
    with_variable.run(&["show"]).success().says("did you mean NODEMETA_TIMEOUT?");
    root.write("etc/nodemeta/nodemeta.conf", "\ntimeuot = 5s\n");
    node.run(&["show"]).fails(2).says("line 2").says("did you mean timeout?");
}

fn closed_pipe() -> Option<Stdio> {
    Some(std::io::pipe().unwrap().1.into())
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    for args in [&["show"][..], &["show", "-ojson"], &["labels"], &["get", "zone"], &["--help"], &["--version"]] {
        node.run_into(args, closed_pipe(), None).success().never_shows("error");
    }
}

#[test]
fn a_closed_stderr_costs_neither_the_result_nor_the_exit_code() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root).with(&["--log", "trace"]);
    assert_eq!(node.run_into(&["get", "zone"], None, closed_pipe()).success().line(), "zone-a");
    node.run_into(&["get", "region"], None, closed_pipe()).fails(3);
    node.run_into(&["shwo"], None, closed_pipe()).fails(2);
}

#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let root = nova_guest(json!({}));
    let full_disk = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Nodemeta::offline(&root).run_into(&["labels"], Some(full_disk.into()), None).fails(1).says("stdout");
}
