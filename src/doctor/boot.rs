//! Whether the next boot will start the agent and hook the kubelet's unit.

use super::{Finding, Verdict, kubelet, locks};
use crate::config::ConfigError;
use crate::context::Context;
use crate::host::Root;
use crate::kubelet::setup::{self, Change, Paths, Wanted};
use crate::kubelet::{Installer, hook};

const RUN_SETUP: &str = "run nodemeta setup";

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    [setup_findings(context), locks::findings(context)].concat()
}

fn setup_findings(context: &Context) -> Vec<Finding> {
    let root = &context.host.root;
    if !setup::is_done(root) {
        return vec![if Installer::installed(root).is_empty() {
            Finding::from_message(Verdict::Skipped, "the kubelet's setup was not checked: its unit is not here")
        } else {
            let remedy = "run nodemeta setup, unless the DaemonSet or a script of yours does that job";
            Finding::new(Verdict::Warning, "the kubelet is not connected to nodemeta", remedy)
        }];
    }
    let (installer, kubelet) = Installer::in_use(context);
    let kubelet = match kubelet {
        Ok(kubelet) => kubelet,
        Err(why) => return vec![Finding::from_message(Verdict::Problem, &format!("the kubelet gets no flags: {why}"))],
    };
    let (changes, paths) = match setup::wiring(root, &kubelet, &context.settings) {
        Ok(wiring) => wiring,
        Err(ConfigError(why)) => return vec![Finding::from_message(Verdict::Problem, &why)],
    };
    let faults = changes.iter().filter_map(|change| fault(root, change));
    let mut findings: Vec<Finding> = faults.map(|fault| Finding::new(Verdict::Problem, fault, RUN_SETUP)).collect();
    if findings.is_empty() {
        findings.push(generated(root, installer, &paths));
    }
    findings.extend(kubelet::findings(context, &kubelet));
    findings
}

fn generated(root: &Root, installer: &Installer, paths: &Paths) -> Finding {
    for (path, wanted) in
        hook::drop_ins(root, installer, paths).into_iter().filter(|_| setup::systemd::is_running(root))
    {
        if let Some(fault) = text_fault(root, &format!("{}/{path}", hook::GENERATED), &wanted) {
            return Finding::new(Verdict::Problem, fault, "run systemctl daemon-reload; if this stays, read its log");
        }
    }
    Finding::ok("the unit is enabled, and the generator is in place and current")
}

fn fault(root: &Root, change: &Change) -> Option<String> {
    let path = &change.path;
    match &change.wanted {
        _ if change.is_made(root) => None,
        Wanted::Link(_) if path == setup::ENABLED => Some("nodemeta.service is not enabled".into()),
        Wanted::Link(target) => Some(format!("{path} is not a link to {target}")),
        Wanted::Text(wanted) => text_fault(root, path, wanted),
        Wanted::Script(wanted) => text_fault(root, path, wanted)
            .or((!change.is_executable(root)).then(|| format!("{path} is not executable"))),
        Wanted::Present | Wanted::Gone => Some(format!("{path} is missing")),
    }
}

fn text_fault(root: &Root, path: &str, wanted: &str) -> Option<String> {
    match std::fs::read_to_string(root.resolve(path)) {
        // A comment that a new release words differently does no harm.
        Ok(now) if setup::in_force(&now).eq(setup::in_force(wanted)) => None,
        Ok(_) => Some(format!("{path} is out of date: it differs from what would be written now")),
        Err(_) => Some(format!("{path} is missing")),
    }
}
