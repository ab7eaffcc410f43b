//! Any instance, through the cloud's API, from any machine that has credentials.

mod connect;
mod presence;
mod query;

pub use query::Query;
use tokio::time::Instant;
use wildmatch::WildMatch;

use crate::cloud::{Api, Cloud, CloudContext, Provider};
use crate::config::ConfigError;
use crate::error::Error;
use crate::model::text::{excerpt, join};
use crate::model::{Facts, Failure, Identity, InstanceState, Interfaces, Known, Report, SourceName, project, resolve};

#[derive(Debug, thiserror::Error)]
pub enum InventoryError {
    #[error("\"{}\" is not a provider ID of {cloud}", excerpt(text))]
    BadProviderId { cloud: &'static str, text: String },
    #[error("{cloud} has no instance {} that these credentials can see", excerpt(wanted))]
    NotFound { cloud: &'static str, wanted: String },
    #[error("several instances are named {}: {}; give an id", excerpt(name), join(ids, ", "))]
    Ambiguous { name: String, ids: Vec<String> },
    #[error(transparent)]
    Api(#[from] Failure),
}

impl From<InventoryError> for Error {
    fn from(error: InventoryError) -> Self {
        let text = error.to_string();
        match error {
            InventoryError::BadProviderId { .. } => ConfigError(text).into(),
            InventoryError::NotFound { .. } => Self::NotFound(text),
            InventoryError::Ambiguous { .. } | InventoryError::Api(_) => Self::Failed(text),
        }
    }
}

pub struct Inventory {
    cloud: &'static Cloud,
    context: CloudContext,
    provider: Provider,
    api: Box<dyn Api>,
}

impl Inventory {
    /// By id, provider ID or exact name.
    pub async fn get(&self, wanted: &str) -> Result<Identity, InventoryError> {
        let (cloud, query) = (self.cloud.name, self.query());
        let by_provider_id = (self.cloud.parse_provider_id)(wanted);
        if by_provider_id.is_some() {
            query.check_provider_id(wanted).await?;
        } else if wanted.contains("://") && !self.api.is_other_provider_id(wanted) {
            return Err(InventoryError::BadProviderId { cloud, text: wanted.to_owned() });
        }
        let mut matches = match by_provider_id.or_else(|| (self.cloud.parse_id)(wanted)) {
            Some(id) => Vec::from_iter(query.by_id(&id).await?),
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

    /// Each has `timeout` from now on.
    fn query(&self) -> Query<'_> {
        Query::until(self.api.as_ref(), Instant::now() + self.context.settings.timeout, &self.context.net)
    }

    pub fn identity(&self, mut facts: Facts) -> Identity {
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
