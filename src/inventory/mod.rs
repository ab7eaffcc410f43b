//! Any instance, through the cloud's API, from any machine that has credentials.

mod query;

use tokio::time::Instant;

use crate::cloud::CloudConfigs;
use crate::cloud::detect::{choose, collect_evidence};
use crate::cloud::{self, Api, Cloud, CloudContext, Provider};
use crate::config::{ApiMode, ConfigError};
use crate::context::Context;
use crate::error::Error;
use crate::model::text::{excerpt, join, matches_glob};
use crate::model::{Facts, Failure, Identity, InstanceState, Interfaces, Known, Report, SourceName, project, resolve};
pub use query::Query;

pub struct Instances {
    cloud: &'static Cloud,
    context: CloudContext,
    provider: Provider,
    api: Box<dyn Api>,
    deadline: Instant,
}

impl Instances {
    /// The cloud is `provider`, else the one that `wanted` is a provider ID of, else the one that has credentials.
    pub async fn connect(context: Context, wanted: Option<&str>) -> Result<Self, Error> {
        let Context { net, settings, .. } = &context;
        if settings.api == ApiMode::Never || net.may_send().is_err() {
            return Err(ConfigError(
                "instance needs the cloud's API, which offline, api = never or a capture rules out".into(),
            )
            .into());
        }
        let configs = CloudConfigs::read(&context)?;
        let by_provider_id = || {
            cloud::ALL.into_iter().find(|cloud| {
                wanted.is_some_and(|text| text.contains("://") && (cloud.parse_provider_id)(text).is_some())
            })
        };
        let by_config: Vec<_> = cloud::ALL.into_iter().filter(|cloud| configs.claimed_by(cloud).is_some()).collect();
        let candidates = match settings.provider.as_deref().and_then(cloud::named).or_else(by_provider_id) {
            Some(named) => vec![named],
            None if by_config.is_empty() => cloud::ALL.to_vec(),
            None => by_config,
        };
        let (mut connected, mut errors) = (Vec::new(), Vec::new());
        for cloud in candidates.iter().copied() {
            let connect = || {
                let context = CloudContext::new(&context, configs.of(cloud)?, true);
                let Some(api) = (cloud.api)(&context)? else { return Ok(None) };
                Ok(Some(Self {
                    cloud,
                    provider: (cloud.configure)(&context)?,
                    context,
                    api,
                    deadline: Instant::now() + settings.timeout,
                }))
            };
            match connect() {
                Ok(instances) => connected.extend(instances),
                Err(error) => errors.push(error),
            }
        }
        if connected.len() > 1 {
            let names = join(connected.iter().map(|each| each.cloud.name), " and ");
            let here = choose(&collect_evidence(&context, &configs, false).await).ok();
            connected.retain(|each| here.is_some_and(|here| here.name == each.cloud.name));
            errors = vec![ConfigError(format!("there are credentials for {names}; name one with --provider"))];
        }
        let Some(instances) = connected.pop() else {
            let places = join(candidates.iter().map(|cloud| format!("\n  {}: {}", cloud.name, cloud.credentials)), "");
            let unread = join(configs.warnings.iter().map(|warning| format!("\n{warning}")), "");
            return Err(errors
                .into_iter()
                .next()
                .unwrap_or_else(|| {
                    ConfigError(format!(
                        "no credentials were found. Looked in:{places}{unread}\nName a file with --cloud-config."
                    ))
                })
                .into());
        };
        instances
            .context
            .config
            .warnings()
            .iter()
            .chain(&instances.provider.warnings)
            .for_each(|warning| tracing::warn!("{warning}"));
        Ok(instances)
    }

    /// By id, provider ID or exact name.
    pub async fn get(&self, wanted: &str) -> Result<Identity, Error> {
        let by_provider_id = (self.cloud.parse_provider_id)(wanted);
        if wanted.contains("://") && by_provider_id.is_none() {
            return Err(
                ConfigError(format!("\"{}\" is not a provider ID of {}", excerpt(wanted), self.cloud.name)).into()
            );
        }
        if by_provider_id.is_some() {
            self.query().check_provider_id(wanted).await.map_err(failed)?;
        }
        let mut matches = match by_provider_id.or_else(|| (self.cloud.parse_id)(wanted)) {
            Some(id) => self.query().by_id(&id).await.map(Vec::from_iter),
            None => self.query().named(wanted).await,
        }
        .map_err(failed)?;
        if matches.len() > 1 {
            let ids = join(matches.iter().filter_map(|facts| facts.instance_id.as_ref()), ", ");
            return Err(Error::Failed(format!("several instances are named {}: {ids}; give an id", excerpt(wanted))));
        }
        let missing = || {
            Error::NotFound(format!(
                "{} has no instance {} that these credentials can see",
                self.cloud.name,
                excerpt(wanted)
            ))
        };
        matches.pop().map(|facts| self.identity(facts)).ok_or_else(missing)
    }

    /// Sorted by name. `pattern` may hold `*` and `?`.
    pub async fn list(&self, pattern: Option<&str>, all: bool) -> Result<Vec<Identity>, Error> {
        let wanted_tags = self.context.settings.node.wanted_tags();
        let keep = |facts: &mut Facts| {
            facts.keep_tags(&wanted_tags);
            let name_fits =
                pattern.is_none_or(|pattern| matches_glob(pattern, facts.name.value().map_or("", String::as_str)));
            name_fits && (all || facts.state == Known::Value(InstanceState::Running))
        };
        let query = self.query();
        let found = query.all(pattern.filter(|pattern| !pattern.contains(['*', '?'])), keep).await.map_err(failed)?;
        let mut identities: Vec<Identity> = found.map(|facts| self.identity(facts)).collect();
        identities.sort_by(|a, b| (&a.name, &a.instance_id).cmp(&(&b.name, &b.instance_id)));
        Ok(identities)
    }

    fn query(&self) -> Query<'_> {
        Query::until(self.api.as_ref(), self.deadline, &self.context.net)
    }

    fn identity(&self, mut facts: Facts) -> Identity {
        let settings = &self.context.settings;
        facts.keep_tags(&settings.node.wanted_tags());
        // Of the overrides, only the region holds for other instances too.
        let region = settings.region.clone().map_or_else(|| self.provider.overrides.region.clone(), Known::Value);
        let reports = [
            Report::new(SourceName::Override, Ok(Facts { region, ..Facts::default() }.into())),
            Report::new(SourceName::Api, Ok(facts.into())),
        ];
        let resolved = resolve(&reports, false, &Interfaces::default()).unwrap_or_default();
        project(&resolved, &self.provider.conventions, None, &settings.node, &[])
    }
}

fn failed(failure: Failure) -> Error {
    Error::Failed(failure.to_string())
}
