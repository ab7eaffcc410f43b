//! MicroK8s, whose kubelet takes its flags from the lines of a file.

use super::Installer;
use crate::config::lossy_text;
use crate::host::Root;
use crate::kubelet::layout::{Delivery, Kubelet, LayoutError};
use crate::kubelet::options::Options;
use crate::kubelet::unit::Unit;
use crate::kubelet::{FILE_LIMIT, kubelet_options};
use crate::model::Failure;

pub(super) const INSTALLER: Installer = Installer {
    name: "microk8s",
    units: &["snap.microk8s.daemon-kubelite.service"],
    unit_prefix: None,
    kubeconfig: "/var/snap/microk8s/current/credentials/kubelet.config",
    target: None,
    read,
    hook: None,
};

const NO_FLAGS: &str = "MicroK8s takes the kubelet's flags only from a file that a clone would inherit";
const DATA: &str = "/var/snap/microk8s/current";

fn read(root: &Root, installer: &Installer, units: &[Unit]) -> Result<Kubelet, LayoutError> {
    let path = format!("{DATA}/args/kubelet");
    let text = match root.read(&path, FILE_LIMIT) {
        Err(Failure::Absent(_)) => String::new(),
        read => lossy_text(&read?).replace("${SNAP_DATA}", DATA),
    };
    let flags = shlex::split(&text).ok_or(LayoutError::OpenQuote { place: path })?;
    let mut kubelet = Kubelet::default();
    if let Some(unit) = units.first() {
        kubelet = kubelet_options::read(root, unit, &Options::from_words(&flags));
        kubelet.command = std::iter::once("kubelet".to_owned()).chain(flags).collect();
    }
    kubelet.kubeconfig.get_or_insert_with(|| installer.kubeconfig.to_owned());
    kubelet.delivery = Delivery::None(LayoutError::Installer(NO_FLAGS));
    Ok(kubelet)
}
