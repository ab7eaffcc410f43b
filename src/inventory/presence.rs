//! What the cluster's commands ask: is this instance present, deleted or unseen? A failure means unknown.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::{Inventory, Query};
use crate::cloud::{Cloud, Presence};
use crate::config::Settings;
use crate::model::{Conventions, Facts, Failure};

impl Inventory {
    pub fn cloud(&self) -> &'static Cloud {
        self.cloud
    }

    pub fn conventions(&self) -> &Conventions {
        &self.provider.conventions
    }

    pub fn settings(&self) -> &Settings {
        &self.context.settings
    }

    /// See [`Api::view`](crate::cloud::Api::view).
    pub fn view(&self, id: &str) -> Option<String> {
        self.api.view(id)
    }

    /// See [`Api::is_other_provider_id`](crate::cloud::Api::is_other_provider_id).
    pub fn is_other_provider_id(&self, text: &str) -> bool {
        self.api.is_other_provider_id(text)
    }

    /// `provider_id` is where the id came from, if it came from one: it may name another region.
    pub async fn presence(&self, id: &str, provider_id: Option<&str>, limit: Duration) -> Result<Presence, Failure> {
        let query = Query::until(self.api.as_ref(), Instant::now() + limit, &self.context.net);
        if let Some(provider_id) = provider_id {
            query.check_provider_id(provider_id).await?;
        }
        query.presence(id).await
    }

    /// Those of `ids` that one listing holds. That another is not among them proves nothing.
    pub async fn listed(&self, ids: &BTreeSet<String>, on_read: impl Fn()) -> Result<Vec<Facts>, Failure> {
        let wanted_tags = self.settings().node.wanted_tags();
        let keep = |facts: &mut Facts| {
            on_read();
            facts.keep_tags(&wanted_tags);
            facts.instance_id.as_ref().is_some_and(|id| ids.contains(id))
        };
        Ok(self.query().all(None, keep).await?.collect())
    }
}
