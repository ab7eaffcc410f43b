//! The taints of a Node whose VM is off or gone, and our record of them.

use k8s_openapi::api::core::v1::Taint;

use crate::node::{Node, OUT_OF_SERVICE, Op, Ready, SHUTDOWN};

/// The keys of the taints that we added.
const OUR_TAINTS: &str = "nodemeta/taints";

/// A kubelet may edit the record, and must not shed any other taint through it.
fn ours(node: &Node) -> Vec<&'static str> {
    let is_recorded =
        |key: &str| node.annotation(OUR_TAINTS).is_some_and(|record| record.split(',').any(|it| it == key));
    [SHUTDOWN, OUT_OF_SERVICE].into_iter().filter(|key| is_recorded(key) && node.has_taint(key)).collect()
}

fn record(node: &Node, keys: &[&str]) -> Option<Op> {
    Op::annotate(node, OUR_TAINTS, Some(keys.join(",")).filter(|record| !record.is_empty()).as_deref())
}

pub fn add(node: &Node, key: &'static str) -> Vec<Op> {
    let (value, effect) = if key == SHUTDOWN { (None, "NoSchedule") } else { (Some("nodeshutdown"), "NoExecute") };
    let taint = Taint { key: key.into(), value: value.map(str::to_owned), effect: effect.into(), time_added: None };
    let keys = [ours(node), vec![key]].concat();
    [Op::AddTaint(Box::new(taint))].into_iter().chain(record(node, &keys)).collect()
}

/// Those that a kubelet's report has made wrong. That needs no word from the cloud.
///
/// A Node is evicted only while `Ready` is `Unknown`, so `False` is a later report. Its network plugin may not
/// tolerate the taint, and then it would never be Ready.
pub fn stale(node: &Node) -> Vec<&'static str> {
    let shutdown = (node.ready == Ready::True && node.has_taint(SHUTDOWN)).then_some(SHUTDOWN);
    let evicted = (node.ready != Ready::Unknown && ours(node).contains(&OUT_OF_SERVICE)).then_some(OUT_OF_SERVICE);
    shutdown.into_iter().chain(evicted).collect()
}

/// Removes those taints, and brings the record up to date.
pub fn remove(node: &Node, stale: &[&'static str]) -> Vec<Op> {
    let left: Vec<_> = ours(node).into_iter().filter(|key| !stale.contains(key)).collect();
    let record = record(node, &left).filter(|_| node.ready == Ready::True || !stale.is_empty());
    stale.iter().map(|key| Op::RemoveTaint(key)).chain(record).collect()
}
