//! Redoing an earlier release's setup, as the packages do when they are upgraded.

use std::net::IpAddr;

use super::own_files::{self, GENERATOR};
use super::saved_settings::SettingsFile;
use super::{Change, ENABLED, detect, not_understood, pending_changes};
use crate::config::{ConfigError, OUTPUT_DIR, Setting};
use crate::host::Root;
use crate::kubelet::layout::Kubelet;
use crate::kubelet::{INSTALLERS, Installer, KubeletFlags};
use crate::model::text::join;

/// Nothing on a machine that was not set up. It neither enables the unit nor turns on `sync-node` again.
pub fn plan_upgrade(root: &Root) -> Result<Vec<Change>, ConfigError> {
    let has_static_drop_in = !own_files::static_drop_ins(root).is_empty();
    if !has_static_drop_in && !own_files::is_ours(root, GENERATOR) {
        return Ok(Vec::new());
    }
    let mut file = SettingsFile::read(root)?;
    let installer = (file.settings()?.target.and_then(Installer::of_target))
        .or_else(|| has_static_drop_in.then_some(&INSTALLERS[0]))
        .or_else(|| detect(root).ok()?);
    let kubelet = installer.map(|installer| installer.kubelet(root, None)).transpose();
    let kubelet = kubelet.map_err(not_understood)?.unwrap_or_default();
    carry_over(root, &kubelet, &mut file);
    let mut changes = pending_changes(root, has_static_drop_in.then(|| file.change()), &kubelet, &file.settings()?)?;
    changes.retain(|change| change.path != ENABLED);
    Ok(changes)
}

/// Adapts the settings that release 0.1.0 saved.
pub(super) fn carry_over(root: &Root, kubelet: &Kubelet, file: &mut SettingsFile) {
    if own_files::static_drop_ins(root).is_empty() {
        return;
    }
    // It saved its guess. Now the agent takes the kubeconfig that the kubelet starts with.
    let guesses = INSTALLERS.iter().map(|installer| installer.kubeconfig).chain(kubelet.kubeconfig.as_deref());
    guesses.for_each(|path| file.forget(Setting::Kubeconfig, path));

    // It gave the node IP to an external kubelet too, which now gets one only when a setting asks for it.
    let Ok(settings) = file.settings() else { return };
    if kubelet.external && kubelet.node_ip.is_none() && !settings.node.node_ip_is_explicit() {
        let output_dir = root.resolve(settings.output_dir.unwrap_or(OUTPUT_DIR.into()));
        let Some(node_ips) = KubeletFlags::read(&output_dir).ok().and_then(|flags| flags.node_ip) else { return };
        let family = |ip: IpAddr| if ip.is_ipv4() { "ipv4" } else { "ipv6" };
        file.suggest(Setting::IpFamily, &join(node_ips.split(',').flat_map(str::parse).map(family), ","));
    }
}
