//! A cloud's API with its credentials, chosen on a machine that may be on no cloud.

use std::sync::Arc;

use wildmatch::WildMatch;

use super::{InventoryError, Query};
use crate::cloud::detect::{choose, collect_evidence};
use crate::cloud::{self, Api, Cloud, CloudConfigs, CloudContext, Provider, Wanted};
use crate::config::{ApiMode, ConfigError, Settings};
use crate::context::Context;
use crate::host::FilesRead;
use crate::model::text::join;
use crate::model::{
    Conventions, Facts, Identity, InstanceState, Interfaces, Known, Report, SourceName, Vm, project, resolve,
};
use crate::net::ApiError;

pub struct Connection {
    cloud: &'static Cloud,
    context: Context,
    provider: Provider,
    api: Arc<dyn Api>,
    /// All that the credentials came from.
    files: FilesRead,
    config_warnings: Vec<String>,
}

impl Connection {
    /// The cloud is `provider`, else the one that `wanted` is a provider ID of, else the one that has credentials.
    /// This sends nothing.
    pub async fn connect(context: Context, wanted: Option<&str>) -> Result<Self, ConfigError> {
        if context.settings.api == ApiMode::Never || context.net.may_send().is_err() {
            let why = "this command needs the cloud's API, which offline, api = never or a capture rules out";
            return Err(ConfigError(why.into()));
        }
        let mut files = FilesRead::default();
        let configs = files.note(|| CloudConfigs::read(&context))?;
        let candidates = candidates(&context, &configs, wanted);
        let (mut connected, mut first_error) = (Vec::new(), None);
        for cloud in &candidates {
            match Self::for_cloud(cloud, &configs, &context, files.clone()) {
                Ok(connection) => connected.extend(connection),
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
        let connection = connected.pop().ok_or_else(|| first_error.unwrap_or_else(no_credentials))?;
        for warning in connection.config_warnings.iter().chain(&connection.provider.warnings) {
            tracing::warn!("{warning}");
        }
        Ok(connection)
    }

    /// The same cloud, with the credentials as they are now. If their files have changed, refusals are forgotten.
    pub async fn reconnect(&self) -> Result<Self, ConfigError> {
        let mut files = FilesRead::default();
        let configs = files.note(|| CloudConfigs::read(&self.context))?;
        let gone = || ConfigError(format!("there are no longer any credentials in {}", self.cloud.credentials));
        let connection = Self::for_cloud(self.cloud, &configs, &self.context, files)?.ok_or_else(gone)?;
        if self.files_changed() {
            self.context.net.forget_refusals();
        }
        Ok(connection)
    }

    /// `None` without credentials.
    fn for_cloud(
        cloud: &'static Cloud,
        configs: &CloudConfigs,
        context: &Context,
        mut files: FilesRead,
    ) -> Result<Option<Self>, ConfigError> {
        let cloud_context = CloudContext::new(context, configs.of(cloud)?, true);
        let Some(api) = files.note(|| (cloud.api)(&cloud_context))? else { return Ok(None) };
        let (provider, config_warnings) = ((cloud.configure)(&cloud_context)?, cloud_context.config.warnings());
        Ok(Some(Self { cloud, context: context.clone(), provider, api: api.into(), files, config_warnings }))
    }

    /// Whether any file that the credentials came from has other content now.
    pub fn files_changed(&self) -> bool {
        self.files.have_changed()
    }

    pub fn cloud(&self) -> &'static Cloud {
        self.cloud
    }

    pub fn conventions(&self) -> &Conventions {
        &self.provider.conventions
    }

    pub fn settings(&self) -> &Settings {
        &self.context.settings
    }

    pub fn api(&self) -> Arc<dyn Api> {
        self.api.clone()
    }

    /// The one in the settings or the cloud config.
    pub fn region(&self) -> Option<String> {
        self.settings().region.as_ref().or(self.provider.overrides.region.value()).cloned()
    }

    /// What to say of a call that ran out of time.
    pub fn silence(&self) -> ApiError {
        self.context.net.api_silence()
    }

    /// By id, provider ID or exact name.
    pub async fn get(&self, wanted: &str) -> Result<Identity, InventoryError> {
        let (cloud, query) = (self.cloud.name, self.query());
        let by_provider_id = (self.cloud.parse_provider_id)(wanted);
        let provider_id = by_provider_id.is_some().then(|| wanted.to_owned());
        if provider_id.is_none() && wanted.contains("://") && !(self.cloud.is_other_provider_id)(wanted) {
            return Err(InventoryError::BadProviderId { cloud, text: wanted.to_owned() });
        }
        let mut matches = match by_provider_id.or_else(|| (self.cloud.parse_id)(wanted)) {
            Some(id) => {
                let found = query.get(&Wanted { provider_id, ..Wanted::id(&id) }).await?;
                Vec::from_iter(found.filter(Vm::exists).map(|vm| vm.facts))
            }
            None => query.named(wanted).await?,
        };
        if matches.len() > 1 {
            let ids = matches.into_iter().filter_map(|facts| facts.instance_id).collect();
            return Err(InventoryError::Ambiguous { name: wanted.to_owned(), ids });
        }
        let facts = matches.pop().ok_or_else(|| InventoryError::NotFound { cloud, wanted: wanted.to_owned() })?;
        Ok(self.identity(facts))
    }

    /// Sorted by name. `pattern` may hold `*` and `?`. `on_read` is called for each instance, listed or not.
    pub async fn list(
        &self,
        pattern: Option<&str>,
        all: bool,
        on_read: impl Fn(),
    ) -> Result<impl Iterator<Item = Identity>, InventoryError> {
        let wanted_tags = self.context.settings.node.wanted_tags();
        let glob = WildMatch::new(pattern.unwrap_or("*"));
        let keep = |facts: &mut Facts| {
            on_read();
            facts.keep_tags(&wanted_tags);
            let name_fits = glob.matches(facts.name.value().map_or("", String::as_str));
            name_fits && (all || facts.state == Known::Value(InstanceState::Running))
        };
        let query = self.query();
        let found = query.all(pattern.filter(|pattern| !pattern.contains(['*', '?'])), keep).await?;
        Ok(found.map(|facts| self.identity(facts)))
    }

    /// A look-up and each page have `timeout`.
    pub fn query(&self) -> Query<'_> {
        Query::retrying(self.api.as_ref(), self.context.settings.timeout, &self.context.net)
    }

    pub fn identity(&self, mut facts: Facts) -> Identity {
        let settings = &self.context.settings;
        facts.keep_tags(&settings.node.wanted_tags());
        // Of the overrides, only the region holds for other instances too.
        let region = Known::or_unknown(self.region());
        let reports = [
            Report::new(SourceName::Override, Ok(Facts { region, ..Facts::default() }.into())),
            Report::new(SourceName::Api, Ok(facts.into())),
        ];
        let resolved = resolve(&reports, false, &Interfaces::default()).unwrap_or_default();
        project(&resolved, &self.provider.conventions, None, &settings.node, &[])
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
