//! Leader election.

use std::time::Duration;

use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use tokio::time::{sleep, timeout};

use super::LEASE;
use crate::config::LeaseName;
use crate::context::Context;
use crate::daemon::LogOnce;
use crate::kube::credentials::SERVICE_ACCOUNT;
use crate::kube::{Client, Error};
use crate::net::backoff::backoff;

const DURATION_SECONDS: u64 = 15;
/// The Lease is renewed when this much of it is left.
const GRACE_SECONDS: u64 = 10;
/// For the check of the Lease and the write together. The Lease lasts at least twice as long.
const GUARDED_WRITE_LIMIT: Duration = Duration::from_secs(5);

pub struct Election {
    client: Client,
    /// Its namespace and name. Without one, we always lead.
    lease: Option<(String, String)>,
    identity: String,
}

impl Election {
    pub fn new(context: &Context, client: &Client) -> Self {
        let lease = match &context.settings.cluster.lease {
            // A dry run must not keep the real controller from its work.
            _ if context.settings.dry_run => None,
            LeaseName::None => None,
            LeaseName::Named { namespace, name } => Some((namespace.clone(), name.clone())),
            LeaseName::Default => {
                let own = std::fs::read_to_string(format!("{SERVICE_ACCOUNT}/namespace"));
                Some((own.as_deref().unwrap_or("kube-system").trim().to_owned(), "nodemeta-controller".to_owned()))
            }
        };
        let identity = format!("{}_{:08x}", context.host.hostname().unwrap_or_default(), fastrand::u32(..));
        Self { client: client.clone(), lease, identity }
    }

    /// Asks the server, since the manager notices a loss only at its next renewal.
    pub async fn is_held(&self) -> bool {
        let Some((namespace, name)) = &self.lease else { return true };
        let lease = self.client.read_lease(namespace, name).await;
        lease.is_ok_and(|lease| lease.is_some_and(|lease| lease.holder_identity.as_ref() == Some(&self.identity)))
    }

    /// Makes a write that only the leader may make.
    pub async fn while_leading<T>(&self, write: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let guarded = async {
            if !self.is_held().await {
                return Err(Error::Connection("this replica cannot confirm that it holds the Lease".into()));
            }
            write.await
        };
        let late = || Err(Error::Connection("the API server gave no answer in time".into()));
        timeout(GUARDED_WRITE_LIMIT, guarded).await.unwrap_or_else(|_| late())
    }

    /// Spares the next leader the wait, if the server answers soon.
    pub async fn resign(&self) {
        let release = async {
            if self.is_held().await
                && let Some(Ok(manager)) = self.manager().await
            {
                manager.release().await.ok();
            }
        };
        timeout(Duration::from_secs(3), release).await.ok();
    }

    async fn manager(&self) -> Option<Result<LeaseManager, LeaseManagerError>> {
        let (namespace, name) = self.lease.as_ref()?;
        let builder = LeaseManagerBuilder::new(self.client.kube.clone(), name).with_namespace(namespace);
        let builder = builder.with_identity(&self.identity).with_duration(DURATION_SECONDS).with_grace(GRACE_SECONDS);
        Some(builder.build().await)
    }

    /// Any failure to renew ends our term, which drops the future of `lead`.
    pub async fn lead_when_elected<F: Future<Output = ()>>(&self, log: &LogOnce, lead: impl Fn() -> F) {
        let mut failures = 0;
        while let Some(manager) = self.manager().await {
            let term = async {
                let manager = manager?;
                if log.warn(LEASE, None) {
                    tracing::info!("the Lease can be read again");
                }
                while !manager.changed().await? {}
                failures = 0;
                let ended = tokio::select! {
                    changed = manager.changed() => changed.map(drop),
                    () = lead() => Ok(()),
                };
                tracing::warn!("this replica has lost the Lease, and stops all work on Nodes");
                ended
            };
            let why = match term.await {
                Ok(()) => continue,
                Err(LeaseManagerError::KubeError(error)) => self.client.explain(error).to_string(),
                Err(error) => error.to_string(),
            };
            log.warn(LEASE, [format!("cannot hold the Lease: {why}")]);
            failures += 1;
            sleep(backoff(Duration::from_secs(1), Duration::from_secs(10), failures)).await;
        }
        lead().await;
    }
}
