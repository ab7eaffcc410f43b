//! Asking an API for any instance: paging, exact names and retries, once for all clouds.

use std::collections::BTreeSet;

use tokio::time::{Instant, sleep, timeout_at};

use crate::cloud::{Api, Presence};
use crate::model::{Facts, Failure};
use crate::net::{Net, backoff::pause_after};

/// Far above any real project, and within a small machine's memory.
const MOST_INSTANCES: usize = 100_000;
const MOST_MIB: usize = 64;
/// The agent looks names up too, and has less memory.
const MOST_MIB_FOR_A_NAME: usize = 24;
/// A page may be empty because all that it held was deleted, and a cloud with two overlapping lists gives
/// its pages twice. Beyond those, this many may bring nothing new.
const MOST_PAGES_WITHOUT_NEWS: u32 = 20;

pub struct Query<'a> {
    api: &'a dyn Api,
    /// Until when failures are retried. Without it, the caller does that.
    deadline: Option<(Instant, &'a Net)>,
}

impl<'a> Query<'a> {
    pub fn once(api: &'a dyn Api) -> Self {
        Self { api, deadline: None }
    }

    pub fn until(api: &'a dyn Api, deadline: Instant, net: &'a Net) -> Self {
        Self { api, deadline: Some((deadline, net)) }
    }

    pub async fn by_id(&self, id: &str) -> Result<Option<Facts>, Failure> {
        self.retry(|| self.api.get(id)).await
    }

    pub async fn presence(&self, id: &str) -> Result<Presence, Failure> {
        self.retry(|| self.api.presence(id)).await
    }

    pub async fn check_provider_id(&self, provider_id: &str) -> Result<(), Failure> {
        self.retry(|| self.api.check_provider_id(provider_id)).await
    }

    /// The instances whose name or host name is `name`. Letter case counts only if that leaves a match.
    pub async fn named(&self, name: &str) -> Result<Vec<Facts>, Failure> {
        fn names(facts: &Facts) -> impl Iterator<Item = &String> {
            [facts.name.value(), facts.hostname.value(), facts.instance_id.as_ref(), facts.other_provider_id.value()]
                .into_iter()
                .flatten()
        }
        let is_named = |facts: &mut Facts| names(facts).any(|own| own.eq_ignore_ascii_case(name));
        let found = self.read_pages(Some(name), is_named, MOST_MIB_FOR_A_NAME).await?;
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
    ) -> Result<Box<dyn Iterator<Item = Facts> + Send>, Failure> {
        let mut found = self.read_pages(name, keep, MOST_MIB).await?;
        found.sort_by_cached_key(|text| unpack(text).map(|facts| (facts.name.value().cloned(), facts.instance_id)));
        Ok(Box::new(found.into_iter().filter_map(|text| unpack(&text))))
    }

    /// Each instance once, though pages may shift while they are read. As JSON they take a fraction of the memory.
    async fn read_pages(
        &self,
        name: Option<&str>,
        keep: impl Fn(&mut Facts) -> bool,
        most_mib: usize,
    ) -> Result<Vec<Box<str>>, Failure> {
        let (mut seen, mut cursor, mut spare_pages) = (BTreeSet::new(), None, MOST_PAGES_WITHOUT_NEWS);
        let (mut kept, mut kept_bytes) = (Vec::<Box<str>>::new(), 0);
        loop {
            let page = self.retry(|| self.api.page(name, cursor.as_deref())).await?;
            let seen_before = seen.len();
            for mut facts in page.instances {
                if seen.insert(facts.instance_id.clone()) && keep(&mut facts) {
                    let text = serde_json::to_string(&facts).unwrap_or_default();
                    kept_bytes += text.len();
                    kept.push(text.as_str().into());
                }
            }
            spare_pages =
                if seen.len() == seen_before { spare_pages - 1 } else { MOST_PAGES_WITHOUT_NEWS.max(spare_pages + 1) };
            if page.next.is_none() {
                return Ok(kept);
            } else if seen.len() > MOST_INSTANCES || kept_bytes > most_mib << 20 {
                return Err(Failure::Fatal(format!(
                    "the API's list does not end within the limit of 100,000 instances or {most_mib} MiB; \
                     use credentials that see fewer, or check for a proxy that mangles its paging"
                )));
            } else if page.next == cursor || spare_pages == 0 {
                return Err(Failure::Fatal(format!(
                    "the API's list does not end, after {} instances; check for a proxy that mangles its paging",
                    seen.len()
                )));
            }
            cursor = page.next;
        }
    }

    async fn retry<T, F: Future<Output = Result<T, Failure>>>(&self, call: impl Fn() -> F) -> Result<T, Failure> {
        let Some((deadline, net)) = self.deadline else { return call().await };
        let (mut failures, mut earlier) = (0, None);
        loop {
            let failure = match timeout_at(deadline, call()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(failure)) => failure,
                Err(_) => {
                    let silence = || net.api_silence().reword(|why| format!("{why}; or raise timeout"));
                    return Err(earlier.unwrap_or_else(silence));
                }
            };
            failures += 1;
            let Some(pause) = pause_after(&failure, failures).filter(|pause| Instant::now() + *pause < deadline) else {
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
