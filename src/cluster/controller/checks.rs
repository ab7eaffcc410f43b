//! Warnings about the controller's surroundings: missing rights, and a cloud controller at the same work.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::{Api, PostParams};

use super::{Controller, lease};
use crate::config::Lifecycle;

pub const NODE_LEASES: &str = "kube-node-lease";

impl Controller {
    /// Otherwise a missing right would show only on the day that it is needed.
    pub(super) async fn check_rights(&self) {
        let settings = &self.context.settings;
        let lifecycle = settings.cluster.lifecycle;
        let rights = [
            (true, "create", "events", "", "default"),
            (settings.sync.enabled || lifecycle >= Lifecycle::Taint, "patch", "nodes", "", ""),
            (settings.sync.initialize, "patch", "nodes", "status", ""),
            (lifecycle >= Lifecycle::Evict, "get", "leases", "", NODE_LEASES),
            (lifecycle >= Lifecycle::Delete, "delete", "nodes", "", ""),
        ];
        for (_, verb, resource, part, namespace) in rights.into_iter().filter(|right| right.0 && !settings.dry_run) {
            let attributes = ResourceAttributes {
                group: Some(if resource == "leases" { "coordination.k8s.io" } else { "" }.into()),
                verb: Some(verb.into()),
                resource: Some(resource.into()),
                subresource: Some(part.into()),
                namespace: Some(namespace.into()),
                ..ResourceAttributes::default()
            };
            let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
            let review = SelfSubjectAccessReview { spec, ..Default::default() };
            let answer = Api::all(self.client.kube.clone()).create(&PostParams::default(), &review).await;
            if answer.is_ok_and(|answer| answer.status.is_some_and(|status| !status.allowed)) {
                let what = format!("{resource}/{part}");
                tracing::error!(
                    "this account may not {verb} {}, which its settings need; grant that",
                    what.trim_end_matches('/')
                );
            }
        }
    }

    pub(super) async fn check_for_cloud_controller(&self) {
        let Ok(lease) = lease::read(&self.client, "kube-system", "cloud-controller-manager").await else { return };
        let renewed = lease.and_then(|lease| lease.renew_time).map(|time| time.0.as_second());
        let runs = renewed.is_some_and(|renewed| jiff::Timestamp::now().as_second() - renewed < 60);
        match (self.cloud_controller_runs.replace(runs), runs) {
            (false, true) => tracing::warn!(
                "a cloud controller renews the Lease kube-system/cloud-controller-manager; it may delete Nodes by \
                 its own rules, and the addresses of initialised Nodes are left to it"
            ),
            (true, false) => {
                tracing::info!("the cloud controller has stopped");
                self.nodes.mark_all_changed();
            }
            _ => {}
        }
    }
}
