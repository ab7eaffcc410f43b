//! Objects as kube-runtime caches them: trimmed as soon as they are parsed, since thousands are held at once.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1;
use kube::api::{ObjectMeta, Resource, ResourceExt};
use serde::{Deserialize, Deserializer};

use crate::node::{Node, ServingRequest};

pub type CachedNode = Cached<v1::Node, Node>;
pub type CachedRequest = Cached<CertificateSigningRequest, ServingRequest>;

#[derive(Clone, Debug)]
pub struct Cached<Whole, Trimmed> {
    pub object: Arc<Trimmed>,
    name_and_version: ObjectMeta,
    whole: PhantomData<Whole>,
}

impl<'de, Whole: Resource + Deserialize<'de>, Trimmed: From<Whole>> Deserialize<'de> for Cached<Whole, Trimmed> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let whole = Whole::deserialize(deserializer)?;
        // The cache panics on an object without a name.
        let (name, resource_version) = (Some(whole.name_any()), whole.resource_version());
        let name_and_version = ObjectMeta { name, resource_version, ..ObjectMeta::default() };
        Ok(Self { object: Arc::new(whole.into()), name_and_version, whole: PhantomData })
    }
}

impl<Whole: Resource<DynamicType = ()>, Trimmed> Resource for Cached<Whole, Trimmed> {
    type DynamicType = ();
    type Scope = Whole::Scope;

    fn kind(_: &()) -> Cow<'_, str> {
        Whole::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        Whole::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        Whole::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        Whole::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.name_and_version
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.name_and_version
    }
}
