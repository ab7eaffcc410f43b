//! What the watch does not show: the account's rights, another cloud controller, and unselected control-plane Nodes.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::{Api, PostParams};
use tokio::time::sleep;

use super::{Controller, Leader};
use crate::config::Settings;
use crate::daemon;
use crate::kube::Client;
use crate::node::rights;

const CLOUD_CONTROLLER_POLL: Duration = Duration::from_secs(30);
/// A cloud controller that has not renewed its Lease for this long has stopped.
const CLOUD_CONTROLLER_SECONDS: i64 = 60;

/// Otherwise a missing right would show only on the day that it is needed.
pub(super) async fn check_rights(client: &Client, settings: &Settings) {
    for right in rights(settings).into_iter().filter(|_| !settings.dry_run) {
        let (resource, subresource) = right.resource.split_once('/').unwrap_or((right.resource, ""));
        let attributes = ResourceAttributes {
            group: Some(right.group.into()),
            verb: Some(right.verb.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            namespace: Some(right.namespace.into()),
            name: Some(right.name.into()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let answer = Api::all(client.kube.clone()).create(&PostParams::default(), &review).await;
        if answer.is_ok_and(|answer| answer.status.is_some_and(|status| !status.allowed)) {
            tracing::error!(
                "this account may not {} {}, which its settings need; grant that",
                right.verb,
                right.resource
            );
        }
    }
}

/// Looks once, and gives the future that goes on looking.
pub(super) async fn follow<'a>(controller: &'a Controller, leader: &'a Leader) -> impl Future<Output = ()> + 'a {
    tokio::join!(find_cloud_controller(controller, leader), find_control_plane(controller, leader));
    let cloud_controller = async || loop {
        sleep(CLOUD_CONTROLLER_POLL).await;
        find_cloud_controller(controller, leader).await;
    };
    let control_plane = async || loop {
        sleep(controller.context.settings.refresh).await;
        find_control_plane(controller, leader).await;
    };
    async move { _ = tokio::join!(cloud_controller(), control_plane()) }
}

async fn find_cloud_controller(controller: &Controller, leader: &Leader) {
    let names =
        ["cloud-controller-manager".to_owned(), format!("cloud-controller-manager-{}", controller.rules.cloud.name)];
    let renewals = join_all(names.iter().map(|name| controller.client.lease_renewal("kube-system", name))).await;
    if renewals.iter().all(Result::is_err) {
        return;
    }
    let is_recent = |renewed: i64| daemon::now().clock.saturating_sub(renewed) < CLOUD_CONTROLLER_SECONDS;
    let renewed = names.iter().zip(renewals).find(|(_, time)| matches!(time, Ok(Some(time)) if is_recent(*time)));
    leader.cluster.borrow_mut().cloud_controller_runs = renewed.is_some();
    let warning = renewed.map(|(name, _)| {
        format!(
            "a cloud controller renews the Lease kube-system/{name}; it may delete Nodes by its own rules, and it \
             keeps the addresses of initialised Nodes and gets 20 s to initialise a new one"
        )
    });
    if controller.log.warn("cloud controller", warning) {
        tracing::info!("the cloud controller has stopped");
        leader.reconcile_all();
    }
}

async fn find_control_plane(controller: &Controller, leader: &Leader) {
    if controller.context.settings.cluster.node_selector.is_some()
        && let Ok(nodes) = controller.client.control_plane_nodes().await
    {
        leader.cluster.borrow_mut().observe_control_plane(nodes, Instant::now());
    }
}
