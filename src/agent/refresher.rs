//! The loop that discovers: at the start, on the timer, on SIGHUP, and in part when an address changes.

use std::cell::RefCell;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::time::{Instant, sleep, sleep_until};

use super::interval::Interval;
use super::status::Status;
use super::{Reload, systemd};
use crate::context::Context;
use crate::discover::{Discoverer, Discovery};
use crate::error::Error;
use crate::host::AddressChanges;
use crate::model::{Report, SourceName};
use crate::net::backoff::backoff;

const NODE_POLL: Duration = Duration::from_millis(10);
/// A late default route is polled for, since a network plugin makes route changes too many to watch.
const FIRST_ROUTE_POLL: Duration = Duration::from_secs(1);

pub(super) struct Refresher<'a> {
    status: &'a RefCell<Status>,
    reload: Reload<'a>,
    /// `None` until the cloud has been detected and its config read.
    discoverer: Option<Discoverer>,
    /// How often no node IP was found since an address last changed.
    node_ip_misses: u32,
}

impl<'a> Refresher<'a> {
    pub fn new(status: &'a RefCell<Status>, reload: Reload<'a>) -> Self {
        Self { status, reload, discoverer: None, node_ip_misses: 0 }
    }

    /// Ends only if it cannot begin and systemd is not there to show why.
    pub async fn run(mut self, mut hangup: Signal) -> Error {
        let mut address_changes = AddressChanges::watch();
        let context = self.status.borrow().context();
        systemd::starting(context.settings.timeout);
        match self.adopt(context).await {
            Err(error) if !systemd::is_supervising() => return error,
            adopted => self.status.borrow_mut().record_setup(adopted),
        }
        let mut failed = self.discover().await;
        self.let_the_node_be_read().await;
        systemd::ready();

        let mut pace = Interval::default();
        loop {
            let due = Instant::now() + pace.rest(self.status.borrow().context().settings.refresh, failed);
            loop {
                let route_poll = backoff(FIRST_ROUTE_POLL, Duration::MAX, self.node_ip_misses);
                tokio::select! {
                    () = sleep_until(due) => break self.renew().await,
                    _ = hangup.recv() => break self.reload().await,
                    () = address_changes.next() => {
                        self.node_ip_misses = 0;
                        self.reconsider();
                    }
                    () = sleep(route_poll), if self.node_ip_misses > 0 => self.reconsider(),
                }
            }
            failed = self.discover().await;
        }
    }

    /// A kubelet that starts overwrites some labels from its flags, so someone else's must be out of those by then.
    async fn let_the_node_be_read(&self) {
        let started = Instant::now();
        let patience = self.status.borrow().context().settings.live_wait;
        while self.status.borrow().awaits_node() && started.elapsed() < patience {
            sleep(NODE_POLL).await;
        }
    }

    /// Whether it should be tried again before the next refresh is due.
    async fn discover(&mut self) -> bool {
        let Some(discoverer) = &mut self.discoverer else { return true };
        let discovery = discoverer.discover().await;
        self.node_ip_misses = count_miss(self.node_ip_misses, &discovery);
        let mut status = self.status.borrow_mut();
        status.metrics.count(&discovery);
        status.record(discoverer, &discovery);
        status.cannot_write() || discovery.reports.iter().any(may_recover)
    }

    fn reconsider(&mut self) {
        if let Some(discoverer) = &mut self.discoverer {
            let discovery = discoverer.reconsider();
            self.node_ip_misses = count_miss(self.node_ip_misses, &discovery);
            self.status.borrow_mut().record(discoverer, &discovery);
        }
    }

    /// A pod gets no SIGHUP when its Secret is rotated.
    async fn renew(&mut self) {
        let context = self.status.borrow().context();
        if self.discoverer.as_ref().is_none_or(Discoverer::is_outdated) {
            let adopted = self.adopt(context).await;
            self.status.borrow_mut().record_setup(adopted);
        }
    }

    async fn reload(&mut self) {
        let adopted = match (self.reload)() {
            Ok(context) => self.adopt(context).await,
            Err(error) => Err(error.into()),
        };
        self.status.borrow_mut().record_setup(adopted);
    }

    /// Works with these settings from now on, unless that fails where the earlier ones did not.
    async fn adopt(&mut self, context: Context) -> Result<(), Error> {
        let made = Discoverer::new(context.clone()).await;
        if made.is_ok() || self.discoverer.is_none() {
            self.status.borrow_mut().move_to(context);
        }
        let mut discoverer = made?;
        if let Some(earlier) = self.discoverer.take() {
            discoverer.succeed(earlier);
        }
        self.discoverer = Some(discoverer);
        Ok(())
    }
}

fn count_miss(misses: u32, discovery: &Discovery) -> u32 {
    let missed = discovery.known.as_ref().is_some_and(|identity| identity.node_ips.is_empty());
    if missed { misses.saturating_add(1) } else { 0 }
}

/// An API's refusal waits for the next refresh, since quick retries of a wrong password can lock the account.
fn may_recover(report: &Report) -> bool {
    report.source.is_live()
        && report.error().is_some_and(|fault| fault.is_transient() || report.source != SourceName::Api)
}
