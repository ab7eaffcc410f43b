//! The command with which the kubelet will next start, and which of our values reach it.

use super::{Finding, Verdict};
use crate::context::Context;
use crate::kubelet::KubeletFlags;
use crate::kubelet::layout::{Delivery, Kubelet};
use crate::kubelet::selection::{Reason, Selection};

/// `is_static`: an earlier release's drop-in passes on all of `kubelet.env`.
pub(super) fn findings(context: &Context, kubelet: &Kubelet, is_static: bool) -> Vec<Finding> {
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
    let Selection { given, left_out } = match kubelet.delivery {
        Delivery::Flags if is_static => Selection { given: flags, left_out: Vec::new() },
        _ => Selection::new(context, kubelet, flags),
    };
    let mut findings =
        vec![Finding::ok(format!("the kubelet's command is:\n{}", kubelet.command_with(&given).join(" ")))];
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
