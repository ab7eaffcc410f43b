//! Beside other writers.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use serde_json::json;
use testkit::Signal;

use super::ZONE;
use super::cluster::Node;
use super::machine::Machine;

/// By then the quick repairs are spent: they take 36 s at most.
const OPENING: Duration = Duration::from_secs(45);
const MINUTE: Duration = Duration::from_secs(61);

/// Keeps `opponent` at work for the opening and a minute more, in which nothing may be written.
fn dies_down(node: Node, most: usize, opponent: impl Fn()) {
    let fight = |time| {
        let end = Instant::now() + time;
        while Instant::now() < end {
            opponent();
            sleep(Duration::from_millis(500));
        }
        node.writes().len()
    };
    let opening = fight(OPENING);
    assert!((5..=most).contains(&opening), "{}: {opening} writes", node.0);
    assert_eq!(fight(MINUTE), opening, "{}", node.0);
}

fn beside_a_second_agent() {
    let node = Node("two-agents").create(json!({}));
    let machine = Machine::of(node);
    let (one, other) = (machine.agent(), machine.agent());
    let first = one.spawn(&["run", "--label", "a=1", "--label", "b=1"]);
    node.wait_for_label(&first, "a", "1");
    let second = other.spawn(&["run", "--zone", "elsewhere", "--label", "c=1"]);
    second.wait_for_log("keeps undoing");
    dies_down(node, 14, || ());
}

fn beside_a_controller_that_reverts(name: &'static str, to: Option<&str>, flags: &[&str]) {
    let node = Node(name).create(json!({}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent().with(flags);
    let agent = nodemeta.spawn(&["run"]);
    node.wait_for_label(&agent, ZONE, "zone-b");
    node.wait(&agent, "the warning", |node| {
        node.set_label(ZONE, to);
        agent.stderr().contains("keeps undoing")
    });
    dies_down(node, 5, || node.set_label(ZONE, to));

    // The fight over one label does not delay the repair of another.
    node.set_label("nodemeta/cloud", None);
    node.wait_for_label(&agent, "nodemeta/cloud", "openstack");
}

/// One test, because each part is two minutes of waiting.
#[test]
fn writes_die_down_to_under_one_a_minute() {
    scope(|threads| {
        threads.spawn(beside_a_second_agent);
        threads.spawn(|| beside_a_controller_that_reverts("deleted", None, &[]));
        threads.spawn(|| {
            beside_a_controller_that_reverts("reverted", Some("old"), &["--overwrite-labels"]);
        });
    });
}

#[test]
fn a_second_agent_waits_for_the_lock_and_takes_over() {
    let node = Node("locked").create(json!({}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let mut first = nodemeta.spawn(&["run", "--label", "agent=first"]);
    node.wait_for_label(&first, "agent", "first");
    let second = nodemeta.spawn(&["run", "--label", "agent=second", "--log", "debug"]);
    second.wait_for_log("another agent holds");
    node.wait_until_reconciled(&second);
    assert_eq!(node.writes().len(), 1);

    first.signal(Signal::Kill);
    node.wait_for_label(&second, "agent", "second");
}
