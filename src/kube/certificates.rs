//! Approving requests for certificates.

use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestCondition};
use kube::api::{Api, PostParams};

use super::{Client, Error};
use crate::node::Approval;

impl Client {
    /// Approves the version that was judged, since a name can be reused. Gives `false` if that is gone.
    pub async fn approve(&self, approval: &Approval, manager: &str) -> Result<bool, Error> {
        let (api, judged) = (Api::<CertificateSigningRequest>::all(self.kube.clone()), &approval.request);
        let latest = api.get_opt(&judged.name).await.map_err(|error| self.explain(error))?;
        let is_judged =
            |it: &CertificateSigningRequest| it.metadata.resource_version.as_ref() == Some(&judged.resource_version);
        let Some(mut request) = latest.filter(is_judged) else { return Ok(false) };
        request.status.get_or_insert_default().conditions.get_or_insert_default().push(
            CertificateSigningRequestCondition {
                type_: "Approved".into(),
                status: "True".into(),
                reason: Some("NodemetaApproved".into()),
                message: Some(approval.grounds.clone()),
                ..Default::default()
            },
        );
        let params = PostParams { field_manager: Some(manager.into()), ..PostParams::default() };
        let replaced = api.replace_subresource("approval", &judged.name, &params, &request).await;
        replaced.map(|_| true).map_err(|error| self.explain(error))
    }
}
