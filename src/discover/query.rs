//! Asking an API for any instance: paging, exact names and retries, once for all clouds.

use std::collections::BTreeSet;

use tokio::time::{Instant, sleep, timeout_at};

use super::schedule::pause_after;
use crate::cloud::Api;
use crate::model::{Facts, Failure};
use crate::world::World;

/// Far above any real project, and within a small machine's memory.
const MOST_INSTANCES: usize = 100_000;
/// A page may be empty because all that it held was deleted, and a cloud with two overlapping lists gives
/// its pages twice. Beyond those, this many may bring nothing new.
const MOST_BARREN_PAGES: u32 = 20;

pub struct Query<'a> {
    api: &'a dyn Api,
    /// Until when failures are retried. Without it, the caller does that.
    deadline: Option<(Instant, &'a World)>,
}

impl<'a> Query<'a> {
    pub(super) fn once(api: &'a dyn Api) -> Self {
        Self { api, deadline: None }
    }

    pub fn until(api: &'a dyn Api, deadline: Instant, world: &'a World) -> Self {
        Self { api, deadline: Some((deadline, world)) }
    }

    pub async fn by_id(&self, id: &str) -> Result<Option<Facts>, Failure> {
        self.persist(|| self.api.get(id)).await
    }

    pub async fn check_provider_id(&self, provider_id: &str) -> Result<(), Failure> {
        self.persist(|| self.api.check_provider_id(provider_id)).await
    }

    /// The instances whose name or host name is `name`. Letter case counts only if that leaves a match.
    pub async fn named(&self, name: &str) -> Result<Vec<Facts>, Failure> {
        fn names(facts: &Facts) -> impl Iterator<Item = &String> {
            [facts.name.value(), facts.hostname.value(), facts.instance_id.as_ref()].into_iter().flatten()
        }
        let mut matches = Vec::new();
        self.each(Some(name), |facts| {
            if names(&facts).any(|own| own.eq_ignore_ascii_case(name)) {
                matches.push(facts);
            }
        })
        .await?;
        if matches.iter().any(|facts| names(facts).any(|own| own == name)) {
            matches.retain(|facts| names(facts).any(|own| own == name));
        }
        Ok(matches)
    }

    /// Visits each instance once, though pages may shift while they are read.
    pub async fn each(&self, name: Option<&str>, mut visit: impl FnMut(Facts)) -> Result<(), Failure> {
        let (mut seen, mut cursor, mut patience) = (BTreeSet::new(), None, MOST_BARREN_PAGES);
        loop {
            let page = self.persist(|| self.api.page(name, cursor.as_deref())).await?;
            let seen_before = seen.len();
            page.instances.into_iter().filter(|facts| seen.insert(facts.instance_id.clone())).for_each(&mut visit);
            patience = if seen.len() == seen_before { patience - 1 } else { MOST_BARREN_PAGES.max(patience + 1) };
            if page.next.is_none() {
                return Ok(());
            } else if page.next == cursor || patience == 0 || seen.len() > MOST_INSTANCES {
                return Err(Failure::Fatal(
                    "the API's list of instances does not end; check for a proxy that mangles its paging".into(),
                ));
            }
            cursor = page.next;
        }
    }

    async fn persist<T, F: Future<Output = Result<T, Failure>>>(&self, call: impl Fn() -> F) -> Result<T, Failure> {
        let Some((deadline, world)) = self.deadline else { return call().await };
        let (mut failures, mut earlier) = (0, None);
        loop {
            let failure = match timeout_at(deadline, call()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(failure)) => failure,
                Err(_) => {
                    let silence = || world.api_silence().reword(|why| format!("{why}; or raise timeout"));
                    return Err(earlier.unwrap_or_else(silence));
                }
            };
            failures += 1;
            let Some(pause) = pause_after(&failure, failures).filter(|pause| Instant::now() + *pause < deadline) else {
                return Err(failure);
            };
            if failures == 2 {
                tracing::warn!(target: super::PROGRESS, "waiting for api ({failure})");
            }
            earlier = Some(failure);
            sleep(pause).await;
        }
    }
}
