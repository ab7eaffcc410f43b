//! Whether the next boot will start the agent and give the kubelet its flags.

use super::{Finding, Verdict};
use crate::config::ConfigError;
use crate::context::Context;
use crate::host::Root;
use crate::kubelet::setup::{self, Change, Distribution, Wanted};

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    let (root, settings) = (&context.host.root, &context.settings);
    let Some(distribution) = setup::connected(root) else {
        return vec![if Distribution::installed(root).is_empty() {
            Finding::from_message(Verdict::Skipped, "the kubelet's setup was not checked: its unit is not here")
        } else {
            let remedy = "run nodemeta setup, unless the DaemonSet or a script of yours does that job";
            Finding::new(Verdict::Warning, "the kubelet is not connected to nodemeta", remedy)
        }];
    };
    let name = distribution.name();
    let remedy = format!("run nodemeta setup {name}");
    let mut findings: Vec<Finding> = match setup::wiring(root, distribution, settings) {
        Ok((changes, _)) => (changes.iter().filter_map(|change| fault(root, change)))
            .map(|fault| Finding::new(Verdict::Problem, fault, &remedy))
            .collect(),
        Err(ConfigError(why)) => vec![Finding::from_message(Verdict::Problem, &why)],
    };
    if distribution.target().is_some() && settings.target != distribution.target() {
        let remedy = format!("{remedy} --target {name}");
        findings.push(Finding::new(Verdict::Problem, format!("the target setting is not {name}"), remedy));
    }
    if findings.is_empty() {
        findings.push(Finding::ok(format!("the unit is enabled, and the drop-in for {name} is in place and current")));
    }
    findings
}

fn fault(root: &Root, change: &Change) -> Option<String> {
    let path = &change.path;
    match &change.wanted {
        _ if change.is_made(root) => None,
        Wanted::Link(_) if path == setup::ENABLED => Some("nodemeta.service is not enabled".into()),
        Wanted::Link(target) => Some(format!("{path} is not a link to {target}")),
        Wanted::Text(wanted) => match std::fs::read_to_string(root.resolve(path)) {
            // A comment that a new release words differently does no harm.
            Ok(now) if setup::in_force(&now).eq(setup::in_force(wanted)) => None,
            Ok(_) => Some(format!("{path} is out of date: it differs from what setup would write now")),
            Err(_) => Some(format!("{path} is missing")),
        },
        Wanted::Present | Wanted::Gone => Some(format!("{path} is missing")),
    }
}
