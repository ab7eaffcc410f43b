//! The cloud that this machine is on, and its sources as the settings and the cloud config shape them.

use std::sync::Arc;

use super::api_source::ApiSource;
use crate::cloud::{Attempt, Cloud, CloudConfigs, CloudContext, Source};
use crate::config::{ApiMode, CloudConfig, ConfigError, Settings};
use crate::context::Context;
use crate::model::text::excerpt;
use crate::model::{Conventions, Facts, Known, Report, Scope, SourceName, Warning};

pub(super) struct Sources {
    pub cloud: &'static Cloud,
    pub context: CloudContext,
    pub conventions: Conventions,
    pub to_ask: Vec<Arc<dyn Source>>,
    pub warnings: Vec<Warning>,
    overrides: Facts,
}

impl Sources {
    pub fn new(cloud: &'static Cloud, configs: CloudConfigs, context: &Context) -> Result<Self, ConfigError> {
        let context = CloudContext::new(context, configs.of(cloud)?, false);
        let provider = (cloud.configure)(&context)?;
        let mut to_ask = provider.sources;
        if context.settings.api != ApiMode::Never {
            to_ask.push(Arc::new(ApiSource::new(cloud, &context)));
        }
        let mut overrides = overrides(cloud, &context.settings)?;
        overrides.fill_from(&provider.overrides);
        let warnings = [configs.warnings, context.config.warnings(), provider.warnings].concat();
        let warnings = warnings.into_iter().map(Warning::Config).collect();
        Ok(Self { cloud, context, conventions: provider.conventions, to_ask, warnings, overrides })
    }

    /// `wanted`, with what is required and what confirms a service's answer.
    pub async fn scope_for(&self, wanted: Scope) -> Scope {
        let settings = &self.context.settings;
        let scope = wanted.with(&settings.require);
        let is_confirmed = async || settings.metadata_url.is_some() || id_in_firmware(&self.to_ask).await.is_some();
        if scope.has_any(Scope::ADDRESSES) || is_confirmed().await { scope } else { scope.with(Scope::ADDRESSES) }
    }

    /// What the host and the settings say.
    pub fn known_without_asking(&self) -> Vec<Report> {
        let host = Facts { hostname: Known::text(self.context.host.hostname()), ..Facts::default() };
        let mut known = vec![Report::new(SourceName::Host, Ok(host.into()))];
        if self.overrides != Facts::default() {
            known.push(Report::new(SourceName::Override, Ok(self.overrides.clone().into())));
        }
        known
    }
}

/// This machine's id on `cloud`, if the firmware has it. That needs no cloud config, so a bad one does not matter.
pub async fn firmware_id(cloud: &Cloud, context: &Context) -> Option<String> {
    id_in_firmware(&(cloud.configure)(&CloudContext::new(context, CloudConfig::default(), false)).ok()?.sources).await
}

async fn id_in_firmware(sources: &[Arc<dyn Source>]) -> Option<String> {
    let firmware = sources.iter().find(|source| source.name() == SourceName::Dmi)?;
    firmware.read(&Attempt::default()).await.ok()?.facts.instance_id
}

fn overrides(cloud: &Cloud, settings: &Settings) -> Result<Facts, ConfigError> {
    let parse = |id: &String| {
        let bad = || {
            ConfigError(format!(
                "instance-id: bad value \"{}\": on {} an id is {}",
                excerpt(id),
                cloud.name,
                cloud.id_shape
            ))
        };
        (cloud.parse_id)(id).or_else(|| (cloud.parse_provider_id)(id)).ok_or_else(bad)
    };
    Ok(Facts {
        instance_id: settings.instance_id.as_ref().map(parse).transpose()?,
        region: Known::text(settings.region.clone()),
        zone: Known::text(settings.zone.clone()),
        instance_type: Known::text(settings.instance_type.clone()),
        ..Facts::default()
    })
}
