//! Reading and approving requests for certificates.

use std::borrow::Cow;
use std::sync::Arc;

use k8s_openapi::ClusterResourceScope;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestCondition};
use kube::api::{Api, ObjectMeta, PostParams, Resource};
use serde::Deserialize;

use super::{Client, Error};
use crate::node::{Approval, ServingRequest};

/// A request as kube-runtime caches it: read and trimmed as soon as it is parsed.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "CertificateSigningRequest")]
pub struct CachedRequest {
    pub request: Arc<ServingRequest>,
    name_and_version: ObjectMeta,
}

impl From<CertificateSigningRequest> for CachedRequest {
    fn from(request: CertificateSigningRequest) -> Self {
        let request = Arc::new(ServingRequest::from(request));
        let (name, resource_version) = (Some(request.name.clone()), Some(request.resource_version.clone()));
        Self { request, name_and_version: ObjectMeta { name, resource_version, ..ObjectMeta::default() } }
    }
}

impl Resource for CachedRequest {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        CertificateSigningRequest::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        CertificateSigningRequest::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        CertificateSigningRequest::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        CertificateSigningRequest::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.name_and_version
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.name_and_version
    }
}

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
