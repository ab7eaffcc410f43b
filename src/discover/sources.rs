//! The cloud that this machine is on, and its sources as the settings and the cloud config shape them.

use std::sync::Arc;

use super::api_source::ApiSource;
use crate::cloud::{Cloud, CloudConfigs, CloudContext, Source};
use crate::config::{ApiMode, ConfigError, Settings};
use crate::context::Context;
use crate::model::text::excerpt;
use crate::model::{Conventions, Facts, Known, Report, SourceName, Warning};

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
