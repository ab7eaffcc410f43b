//! The kubelet's command, now and at its next start, and which of our values reach it.

use super::{Finding, Verdict};
use crate::context::Context;
use crate::host::Root;
use crate::kubelet::layout::{Delivery, Kubelet};
use crate::kubelet::selection::{Reason, Selection};
use crate::kubelet::{KubeletFlags, redact};

pub(super) fn findings(context: &Context, kubelet: &Kubelet) -> Vec<Finding> {
    if kubelet.command.is_empty() {
        return vec![Finding::from_message(
            Verdict::Skipped,
            "the kubelet's command was not read: its unit is not here",
        )];
    }
    let flags = match KubeletFlags::read(&context.output_dir()) {
        Ok(flags) => flags,
        Err(failure) => return vec![Finding::from_message(Verdict::Problem, &failure.to_string())],
    };
    let is_unwritten = flags == KubeletFlags::default();
    let Selection { given, left_out } = Selection::new(context, kubelet, flags);
    let next = kubelet.command_with(&given);
    let others = running(&context.host.root).filter(|(_, command)| *command != next);
    let mut findings = Vec::from_iter(others.map(|(pid, command)| {
        Finding::ok(format!("the kubelet that runs now, process {pid}, was started with:\n{}", command.join(" ")))
    }));
    let when = if findings.is_empty() { "" } else { "at its next start, " };
    findings.push(Finding::ok(format!("{when}the kubelet's command is:\n{}", next.join(" "))));
    if given != KubeletFlags::default() {
        let through = match &kubelet.delivery {
            Delivery::ConfigFile { link, .. } => format!(", through {link}"),
            _ => String::new(),
        };
        findings.push(Finding::ok(format!("it gets these from nodemeta{through}:\n{}", given.arguments().join("\n"))));
    } else if is_unwritten && left_out.is_empty() {
        let text = "it gets nothing from nodemeta, because kubelet.env has no values yet";
        findings.push(Finding::new(Verdict::Warning, text, "see systemctl status nodemeta"));
    }
    for (subject, reason) in left_out {
        let verdict = if matches!(reason, Reason::Layout(_)) { Verdict::Warning } else { Verdict::Ok };
        findings.push(Finding::from_message(verdict, &format!("{subject} is left out: {reason}")));
    }
    findings
}

/// Each kubelet's process id and command. One in a pod belongs to another cluster.
fn running(root: &Root) -> impl Iterator<Item = (u32, Vec<String>)> {
    root.list("/proc").into_iter().filter_map(|name| {
        let pid: u32 = name.parse().ok()?;
        let read = |file| std::fs::read_to_string(root.resolve(format!("/proc/{pid}/{file}"))).unwrap_or_default();
        let command = Vec::from_iter(read("cmdline").split_terminator('\0').map(str::to_owned));
        let is_kubelet = command.first()?.rsplit('/').next() == Some("kubelet");
        (is_kubelet && !read("cgroup").contains("kubepods")).then(|| (pid, redact::secrets(&command)))
    })
}
