//! What is still sure when the cloud config cannot be used.

use super::Discoverer;
use crate::cloud::CloudConfigs;
use crate::context::Context;
use crate::error::Error;
use crate::model::{Fact, Field, Identity, Report, Scope, Trust, Warning};

/// An identity with only the ids, if `error` is about the cloud config and that has no say in the provider ID.
/// It has one in the region, the zone and the node IP.
pub async fn provider_id_alone(context: &Context, error: &Error) -> Option<Identity> {
    let format = context.settings.node.provider_id_format.as_ref();
    let needs_only_id = format.is_none_or(|format| format.fields().all(|field| field == Field::InstanceId));
    if !(matches!(error, Error::Config(_)) && needs_only_id) {
        return None;
    }
    let mut discoverer = Discoverer::detect(CloudConfigs::default(), context.clone()).await.ok()?;
    let discovery = discoverer.discover(Scope::of(&[Field::ProviderId])).await;
    // The config's credentials might have shown that such an id is a template's.
    if discovery.reports.iter().filter_map(Report::answer).any(|answer| answer.trust == Trust::Provisional) {
        return None;
    }
    let mut known = discovery.known?;
    known.sources.retain(|fact, _| *fact == Fact::InstanceId);
    Some(Identity {
        schema_version: known.schema_version,
        cloud: known.cloud,
        instance_id: known.instance_id,
        provider_id: Some(known.provider_id?),
        sources: known.sources,
        warnings: vec![Warning::Config(error.on_one_line())],
        ..Identity::default()
    })
}
