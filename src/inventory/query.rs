//! Asking an API for any instance: paging, exact names and retries, once for all clouds.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::paging::{Paging, too_long};
use crate::cloud::{Api, Wanted};
use crate::model::{Facts, Vm};
use crate::net::{ApiError, Net, backoff::pause_after};

/// Far above any real project, and within a small machine's memory.
const MAX_MIB: usize = 64;
/// The agent looks names up too, and has less memory.
const MAX_MIB_FOR_A_NAME: usize = 24;
/// As many reasons for leaving VMs out as are worth showing.
const MAX_SKIPPED: usize = 20;

pub struct Query<'a> {
    api: &'a dyn Api,
    /// For how long the failures of each call are retried. Without it, the caller does that.
    limit: Option<(Duration, &'a Net)>,
}

impl<'a> Query<'a> {
    pub fn once(api: &'a dyn Api) -> Self {
        Self { api, limit: None }
    }

    pub fn retrying(api: &'a dyn Api, limit: Duration, net: &'a Net) -> Self {
        Self { api, limit: Some((limit, net)) }
    }

    pub async fn get(&self, wanted: &Wanted) -> Result<Option<Vm>, ApiError> {
        self.retry(|| self.api.get(wanted)).await
    }

    /// The instances whose name or host name is `name`. Letter case counts only if that leaves a match.
    pub async fn named(&self, name: &str) -> Result<Vec<Facts>, ApiError> {
        fn names(facts: &Facts) -> impl Iterator<Item = &String> {
            [facts.name.value(), facts.hostname.value(), facts.instance_id.as_ref(), facts.other_provider_id.value()]
                .into_iter()
                .flatten()
        }
        let is_named = |facts: &mut Facts| names(facts).any(|own| own.eq_ignore_ascii_case(name));
        let found = self.read_pages(Some(name), is_named, MAX_MIB_FOR_A_NAME).await?;
        let mut matches: Vec<Facts> = found.iter().filter_map(|text| unpack(text)).collect();
        if matches.iter().any(|facts| names(facts).any(|own| own == name)) {
            matches.retain(|facts| names(facts).any(|own| own == name));
        }
        Ok(matches)
    }

    /// Each instance that `keep` wants and may trim, by name and then by id.
    pub async fn all(
        &self,
        name: Option<&str>,
        keep: impl Fn(&mut Facts) -> bool,
    ) -> Result<Box<dyn Iterator<Item = Facts> + Send>, ApiError> {
        let mut found = self.read_pages(name, keep, MAX_MIB).await?;
        found.sort_by_cached_key(|text| unpack(text).map(|facts| (facts.name.value().cloned(), facts.instance_id)));
        Ok(Box::new(found.into_iter().filter_map(|text| unpack(&text))))
    }

    /// Each instance once, though pages may shift while they are read. As JSON they take a fraction of the memory.
    async fn read_pages(
        &self,
        name: Option<&str>,
        keep: impl Fn(&mut Facts) -> bool,
        max_mib: usize,
    ) -> Result<Vec<Box<str>>, ApiError> {
        let (mut paging, mut seen, mut skipped) = (Paging::default(), BTreeSet::new(), Vec::new());
        let (mut kept, mut kept_bytes) = (Vec::<Box<str>>::new(), 0);
        loop {
            let page = self.retry(|| self.api.page(name, paging.cursor())).await?;
            let has_more = paging.advance(&page)?;
            skipped.extend(page.skipped.into_iter().take(MAX_SKIPPED.saturating_sub(skipped.len())));
            for Vm { mut facts, .. } in page.vms.into_iter().filter(Vm::exists) {
                if seen.insert(facts.instance_id.clone()) && keep(&mut facts) {
                    let text = serde_json::to_string(&facts).unwrap_or_default();
                    kept_bytes += text.len();
                    kept.push(text.as_str().into());
                }
            }
            if !has_more {
                break;
            } else if kept_bytes > max_mib << 20 {
                return Err(too_long(&format!("{max_mib} MiB")));
            }
        }
        // An empty answer would say that there is no such instance, which is not known.
        if !skipped.is_empty() && (seen.is_empty() || (name.is_some() && kept.is_empty())) {
            return Err(skipped.swap_remove(0));
        }
        for why in BTreeSet::from_iter(skipped.iter().map(ApiError::to_string)) {
            tracing::warn!("the list of VMs is not complete: {why}");
        }
        Ok(kept)
    }

    async fn retry<T, F: Future<Output = Result<T, ApiError>>>(&self, call: impl Fn() -> F) -> Result<T, ApiError> {
        let Some((limit, net)) = self.limit else { return call().await };
        let deadline = Instant::now() + limit;
        let (mut failures, mut earlier) = (0, None);
        loop {
            let failure = match timeout_at(deadline, call()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(failure)) => failure,
                Err(_) => {
                    let silence = || ApiError::timeout(format!("{}; or raise timeout", net.api_silence()));
                    return Err(earlier.unwrap_or_else(silence));
                }
            };
            failures += 1;
            let Some(pause) =
                pause_after(&failure.clone().into(), failures).filter(|pause| Instant::now() + *pause < deadline)
            else {
                return Err(failure);
            };
            if failures == 2 {
                tracing::warn!(target: crate::PROGRESS, "waiting for api ({failure})");
            }
            earlier = Some(failure);
            sleep(pause).await;
        }
    }
}

fn unpack(text: &str) -> Option<Facts> {
    serde_json::from_str(text).ok()
}
