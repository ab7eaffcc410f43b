//! The loop that discovers: at the start, on the timer, on SIGHUP, and in part when an address changes.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::time::{Instant, sleep, sleep_until};

use super::board::Board;
use super::pace::Pace;
use super::{Reload, systemd};
use crate::config::Settings;
use crate::discover::{Discoverer, Discovery, backoff};
use crate::error::Error;
use crate::model::{Report, SourceName};
use crate::world::{AddressChanges, World};

const NODE_POLL: Duration = Duration::from_millis(10);
/// A late default route is polled for, since a network plugin makes route changes too many to watch.
const FIRST_ROUTE_POLL: Duration = Duration::from_secs(1);

pub(super) struct Refresher<'a> {
    board: &'a RefCell<Board>,
    reload: Reload<'a>,
    /// `None` until the cloud has been detected and its config read.
    discoverer: Option<Discoverer>,
    /// How often no node IP was found since an address last changed.
    node_ip_misses: u32,
}

impl<'a> Refresher<'a> {
    pub fn new(board: &'a RefCell<Board>, reload: Reload<'a>) -> Self {
        Self { board, reload, discoverer: None, node_ip_misses: 0 }
    }

    /// Ends only if it cannot begin and systemd is not there to show why.
    pub async fn run(mut self, mut hangup: Signal) -> Error {
        let mut address_changes = AddressChanges::watch();
        let (world, settings) = self.board.borrow().surroundings();
        systemd::starting(settings.timeout);
        match self.adopt(world, settings).await {
            Err(error) if !systemd::is_supervising() => return error,
            adopted => self.board.borrow_mut().record_setup(adopted),
        }
        let mut failed = self.discover().await;
        self.let_the_node_be_read().await;
        systemd::ready();

        let mut pace = Pace::default();
        loop {
            let due = Instant::now() + pace.rest(self.board.borrow().surroundings().1.refresh, failed);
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
        let patience = self.board.borrow().surroundings().1.live_wait;
        while self.board.borrow().awaits_node() && started.elapsed() < patience {
            sleep(NODE_POLL).await;
        }
    }

    /// Whether it should be tried again before the next refresh is due.
    async fn discover(&mut self) -> bool {
        let Some(discoverer) = &mut self.discoverer else { return true };
        let discovery = discoverer.discover().await;
        self.node_ip_misses = count_miss(self.node_ip_misses, &discovery);
        let mut board = self.board.borrow_mut();
        board.metrics.count(&discovery);
        board.record(discoverer, &discovery);
        board.cannot_write() || discovery.reports.iter().any(may_recover)
    }

    fn reconsider(&mut self) {
        if let Some(discoverer) = &mut self.discoverer {
            let discovery = discoverer.reconsider();
            self.node_ip_misses = count_miss(self.node_ip_misses, &discovery);
            self.board.borrow_mut().record(discoverer, &discovery);
        }
    }

    /// A pod gets no SIGHUP when its Secret is rotated.
    async fn renew(&mut self) {
        let (world, settings) = self.board.borrow().surroundings();
        if self.discoverer.as_ref().is_none_or(Discoverer::is_outdated) {
            let adopted = self.adopt(world, settings).await;
            self.board.borrow_mut().record_setup(adopted);
        }
    }

    async fn reload(&mut self) {
        let adopted = match (self.reload)() {
            Ok((world, settings)) => self.adopt(world, settings).await,
            Err(error) => Err(error.into()),
        };
        self.board.borrow_mut().record_setup(adopted);
    }

    /// Works with these settings from now on, unless that fails where the earlier ones did not.
    async fn adopt(&mut self, world: Arc<World>, settings: Arc<Settings>) -> Result<(), Error> {
        let made = Discoverer::new(world.clone(), settings.clone()).await;
        if made.is_ok() || self.discoverer.is_none() {
            self.board.borrow_mut().move_to(world, settings);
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
        && report.fault().is_some_and(|fault| fault.is_transient() || report.source != SourceName::Api)
}
