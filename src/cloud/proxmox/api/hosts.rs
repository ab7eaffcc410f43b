//! How much is asked of each host of a cluster. One that is down is asked ever more seldom.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::host::lock;
use crate::net::ApiError;

/// A host has three workers for its API.
const REQUESTS_AT_ONCE: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Hosts {
    workers: Mutex<BTreeMap<String, Arc<Semaphore>>>,
    outages: Mutex<BTreeMap<String, Outage>>,
}

struct Outage {
    error: ApiError,
    pause: Duration,
    next_try: Instant,
}

impl Hosts {
    /// Why the host counts as down, until it answers again.
    pub fn outage(&self, host: &str) -> Option<ApiError> {
        lock(&self.outages).get(host).map(|outage| outage.error.clone())
    }

    pub fn is_down(&self, host: &str) -> bool {
        lock(&self.outages).contains_key(host)
    }

    /// `request` says with [`ApiError::Partial`] that the host is down.
    pub async fn ask<T>(&self, host: &str, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let new = || Arc::new(Semaphore::new(REQUESTS_AT_ONCE));
        let workers = lock(&self.workers).entry(host.to_owned()).or_insert_with(new).clone();
        let _worker = workers.acquire().await;
        if let Some(outage) = lock(&self.outages).get_mut(host) {
            if Instant::now() < outage.next_try {
                return Err(outage.error.clone());
            }
            outage.pause = LONGEST_PAUSE.min(outage.pause * 2);
            outage.next_try = Instant::now() + outage.pause;
        }
        let result = request.await;
        let mut outages = lock(&self.outages);
        match &result {
            Ok(_) => drop(outages.remove(host)),
            Err(error @ ApiError::Partial { .. }) => {
                let outage =
                    Outage { error: error.clone(), pause: FIRST_PAUSE, next_try: Instant::now() + FIRST_PAUSE };
                outages.entry(host.to_owned()).or_insert(outage);
            }
            Err(_) => {}
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_host_that_is_down_gets_few_requests_and_is_used_again_once_it_answers() {
        for delay in [0, 3] {
            let (hosts, sent, end) = (Hosts::default(), Cell::new(0), Instant::now() + Duration::from_secs(60));
            let request = async || {
                sent.set(sent.get() + 1);
                sleep(Duration::from_secs(delay)).await;
                Err::<(), _>(ApiError::partial("down"))
            };
            let keep_asking = async |_| {
                while Instant::now() < end {
                    assert!(hosts.ask("pve2", request()).await.is_err());
                    assert!(hosts.ask("pve1", async { Ok(()) }).await.is_ok());
                    sleep(Duration::from_millis(100)).await;
                }
            };
            join_all((0..16).map(keep_asking)).await;
            assert!((3..=8).contains(&sent.get()), "{}", sent.get());
            sleep(LONGEST_PAUSE).await;
            assert!(hosts.ask("pve2", async { Ok(()) }).await.is_ok() && !hosts.is_down("pve2"));
        }
    }
}
