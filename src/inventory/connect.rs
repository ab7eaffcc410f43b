//! Choosing the cloud to ask, on a machine that may be on none.

use super::Inventory;
use crate::cloud::detect::{choose, collect_evidence};
use crate::cloud::{self, Cloud, CloudConfigs, CloudContext};
use crate::config::{ApiMode, ConfigError};
use crate::context::Context;
use crate::model::text::join;

impl Inventory {
    /// The cloud is `provider`, else the one that `wanted` is a provider ID of, else the one that has credentials.
    /// This sends nothing.
    pub async fn connect(context: Context, wanted: Option<&str>) -> Result<Self, ConfigError> {
        if context.settings.api == ApiMode::Never || context.net.may_send().is_err() {
            let why = "this command needs the cloud's API, which offline, api = never or a capture rules out";
            return Err(ConfigError(why.into()));
        }
        let configs = CloudConfigs::read(&context)?;
        let candidates = candidates(&context, &configs, wanted);
        let (mut connected, mut first_error) = (Vec::new(), None);
        for cloud in &candidates {
            match Self::for_cloud(cloud, &configs, &context) {
                Ok(inventory) => connected.extend(inventory),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        if connected.len() > 1 {
            let names = join(connected.iter().map(|each| each.cloud.name), " and ");
            let here = choose(&collect_evidence(&context, &configs, false).await).ok();
            connected.retain(|each| here.is_some_and(|here| here.name == each.cloud.name));
            first_error = Some(ConfigError(format!("there are credentials for {names}; name one with --provider")));
        }
        let no_credentials = || {
            let places = join(candidates.iter().map(|cloud| format!("\n  {}: {}", cloud.name, cloud.credentials)), "");
            let unread = join(configs.warnings.iter().map(|warning| format!("\n{warning}")), "");
            ConfigError(format!(
                "no credentials were found. Looked in:{places}{unread}\nName a file with --cloud-config."
            ))
        };
        let inventory = connected.pop().ok_or_else(|| first_error.unwrap_or_else(no_credentials))?;
        for warning in inventory.context.config.warnings().iter().chain(&inventory.provider.warnings) {
            tracing::warn!("{warning}");
        }
        Ok(inventory)
    }

    /// `None` without credentials.
    fn for_cloud(
        cloud: &'static Cloud,
        configs: &CloudConfigs,
        context: &Context,
    ) -> Result<Option<Self>, ConfigError> {
        let context = CloudContext::new(context, configs.of(cloud)?, true);
        let Some(api) = (cloud.api)(&context)? else { return Ok(None) };
        Ok(Some(Self { cloud, provider: (cloud.configure)(&context)?, context, api }))
    }
}

fn candidates(context: &Context, configs: &CloudConfigs, wanted: Option<&str>) -> Vec<&'static Cloud> {
    let provider_id = wanted.filter(|text| text.contains("://"));
    let by_provider_id =
        || cloud::ALL.into_iter().find(|cloud| provider_id.and_then(cloud.parse_provider_id).is_some());
    let by_config: Vec<_> = cloud::ALL.into_iter().filter(|cloud| configs.claimed_by(cloud).is_some()).collect();
    match context.settings.provider.as_deref().and_then(cloud::named).or_else(by_provider_id) {
        Some(named) => vec![named],
        None if by_config.is_empty() => cloud::ALL.to_vec(),
        None => by_config,
    }
}
