//! Following this machine's kubelet, and sharing the work between the unit and a pod.

use std::cell::RefCell;
use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use tokio::sync::watch;

use super::status::Status;
use super::systemd;
use crate::context::Context;
use crate::kube;
use crate::kubelet::ownership::Claim;
use crate::kubelet::{hook, setup};

const POLL: Duration = Duration::from_secs(6);
const POLL_WHILE_UNREADY: Duration = Duration::from_secs(2);

pub(super) fn node_options(context: &Context) -> kube::Options {
    kube::Options { unit_owns_labels: is_the_units(Claim::Labels, context), ..kube::Options::new(context) }
}

/// The Node's first InternalIP of each family, once it can be read; none if there is no Node.
/// In a pod this never ends, as a pod does not choose the kubelet's address.
pub(super) async fn internal_ips_of_node(
    status: &RefCell<Status>,
    mut node: watch::Receiver<kube::Status>,
) -> Vec<IpAddr> {
    let found = node.wait_for(|node| node.foreign_labels.is_some()).await.map(|node| node.internal_ips.clone());
    let has_kubeconfig = status.borrow().node_options.borrow().as_ref().is_some_and(|it| it.kubeconfig.is_some());
    match found {
        Ok(ips) if has_kubeconfig => ips,
        _ => std::future::pending().await,
    }
}

/// Whether this agent is to leave that to the unit.
pub(super) fn is_the_units(claim: Claim, context: &Context) -> bool {
    !systemd::is_supervising() && claim.is_made(&context.output_dir())
}

/// For the unit. A folder that cannot be written is reported with the other files.
pub(super) fn update_claims(context: &Context) {
    if systemd::is_supervising() {
        let owns = setup::is_done(&context.host.root) && !context.settings.dry_run;
        Claim::Files.set(&context.output_dir(), owns).ok();
        Claim::Labels.set(&context.output_dir(), owns && context.settings.sync.enabled).ok();
    }
}

/// Looks at the kubelet's options again whenever it starts, and while the Node cannot be reached.
pub(super) async fn follow(status: &RefCell<Status>) -> Infallible {
    let mut seen = None;
    loop {
        let pause = if status.borrow().readiness().is_ok() { POLL } else { POLL_WHILE_UNREADY };
        tokio::time::sleep(pause).await;
        let status = status.borrow();
        let context = status.context();
        let now = Some((hook::last_run(&context.output_dir()), is_the_units(Claim::Labels, &context)));
        if std::mem::replace(&mut seen, now) != now || status.has_node_problem() {
            let found = node_options(&context);
            // Only these: the rest must wait for the discovery that follows a reload.
            status.node_options.send_if_modified(|options| {
                let Some(options) = options else { return false };
                let kube::Options { kubeconfig, node_name, host_name, unit_owns_labels, .. } = found;
                let updated = kube::Options { kubeconfig, node_name, host_name, unit_owns_labels, ..options.clone() };
                std::mem::replace(options, updated.clone()) != updated
            });
        }
    }
}
