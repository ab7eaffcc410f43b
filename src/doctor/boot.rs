//! Whether the next boot will start the agent and hook the kubelet's unit.

use super::{Finding, Verdict, kubelet, locks};
use crate::config::ConfigError;
use crate::context::Context;
use crate::host::Root;
use crate::kubelet::setup::{self, Change, Paths, Wanted, static_drop_in};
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
    let is_static = !setup::has_generator(root) && !static_drop_in::existing(root).is_empty();
    // An earlier release wrote other files, and only the links and what they lead to are the same.
    let changes =
        changes.iter().filter(|change| !is_static || !matches!(change.wanted, Wanted::Text(_) | Wanted::Script(_)));
    let outdated = static_drop_in::outdated(root).map(|path| format!("{path} is out of date: ExecStart has changed"));
    let faults = changes.filter_map(|change| fault(root, change)).chain(outdated);
    let mut findings: Vec<Finding> = faults.map(|fault| Finding::new(Verdict::Problem, fault, RUN_SETUP)).collect();
    if is_static {
        let text = "an earlier release's drop-in is in force, which does not follow changes to the kubelet's options";
        findings.push(Finding::new(Verdict::Warning, text, RUN_SETUP));
    } else if findings.is_empty() {
        findings.push(generated(root, installer, &paths));
    }
    findings.extend(kubelet::findings(context, &kubelet, is_static));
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
