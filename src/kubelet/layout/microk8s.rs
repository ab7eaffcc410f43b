//! MicroK8s, whose kubelet takes its flags from the lines of a file.

use super::options::Options;
use super::{Delivery, Kubelet, LayoutError, kubelet_service};
use crate::host::Root;
use crate::kubelet::unit::Unit;
use crate::kubelet::{FILE_LIMIT, Installer};
use crate::model::Failure;

const DATA: &str = "/var/snap/microk8s/current";

pub fn read(root: &Root, installer: &Installer, units: &[Unit]) -> Result<Kubelet, LayoutError> {
    let path = format!("{DATA}/args/kubelet");
    let text = match root.read(&path, FILE_LIMIT) {
        Err(Failure::Absent(_)) => String::new(),
        read => String::from_utf8_lossy(&read?).replace("${SNAP_DATA}", DATA),
    };
    let flags = shlex::split(&text).ok_or(LayoutError::OpenQuote { place: path })?;
    let mut kubelet = Kubelet::default();
    if let Some(unit) = units.first() {
        kubelet = kubelet_service::from_flags(root, unit, &Options::from_words(&flags));
        kubelet.command = std::iter::once("kubelet".to_owned()).chain(flags).collect();
    }
    kubelet.kubeconfig.get_or_insert_with(|| installer.kubeconfig.to_owned());
    kubelet.delivery = Delivery::None(LayoutError::LastingFile);
    Ok(kubelet)
}
