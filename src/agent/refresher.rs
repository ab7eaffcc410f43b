//! The loop that discovers: at the start, on the timer, on SIGHUP, and in part when the interfaces change.

use std::cell::RefCell;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::future::FusedFuture;
use futures_util::{FutureExt, StreamExt};
use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::files::FileWriter;
use super::interval::Interval;
use super::status::Status;
use super::{Reload, kubelet, systemd};
use crate::context::Context;
use crate::discover::{Discoverer, Discovery, provider_id_alone};
use crate::error::Error;
use crate::kube;
use crate::model::{Report, Scope, SourceName};
use crate::output::NodeIps;

/// A DHCP client adds its routes after the address, and a renewal may remove an address and add it again.
const SETTLE: Duration = Duration::from_secs(1);

pub(super) struct Refresher<'a> {
    pub status: &'a RefCell<Status>,
    pub files: &'a FileWriter,
    pub reload: Reload<'a>,
    /// `None` until the cloud has been detected and its config read.
    pub discoverer: Option<Discoverer>,
}

impl Refresher<'_> {
    /// Ends only if it cannot begin and systemd is not there to show why.
    pub async fn run(mut self, mut hangup: Signal, node: watch::Receiver<kube::Status>) -> Error {
        systemd::starting(self.context().settings.timeout);
        let configured = self.configure(self.context()).await;
        if let Err(error) = &configured
            && let Some(identity) = provider_id_alone(&self.context(), error).await
        {
            self.files.write_provider_id_alone(self.context(), identity).await;
        }
        match configured {
            Err(error) if !systemd::is_supervising() => return error,
            configured => self.status.borrow_mut().record_settings(configured),
        }
        let mut interface_changes = pin!(self.context().host.interface_changes());
        let mut internal_ips = pin!(kubelet::internal_ips_of_node(self.status, node.clone()).fuse());
        self.prepare_kubelet(node, internal_ips.as_mut()).await;
        systemd::ready();
        let mut failed = self.finish_first_discovery().await;

        let mut interval = Interval::default();
        loop {
            let due = Instant::now() + interval.next(self.context().settings.refresh, failed);
            loop {
                tokio::select! {
                    () = sleep_until(due) => break self.reread_cloud_config().await,
                    _ = hangup.recv() => {
                        self.reload_settings().await;
                        break interface_changes.set(self.context().host.interface_changes());
                    }
                    found = &mut internal_ips, if !internal_ips.is_terminated() => {
                        self.keep_internal_ips(found);
                        self.files.write(self.status).await;
                    }
                    Some(()) = interface_changes.next() => {
                        sleep(SETTLE).await;
                        interface_changes.next().now_or_never();
                        self.reassess().await;
                    }
                }
            }
            failed = self.refresh().await;
        }
    }

    fn context(&self) -> Context {
        self.status.borrow().context()
    }

    /// All that the kubelet waits for.
    async fn prepare_kubelet(
        &mut self,
        mut node: watch::Receiver<kube::Status>,
        internal_ips: Pin<&mut impl Future<Output = Vec<IpAddr>>>,
    ) {
        let context = self.context();
        let Some(discoverer) = &mut self.discoverer else { return self.files.remove_stale(context, None).await };
        let discovery = discoverer.discover_for_kubelet().await;
        self.files.remove_stale(context.clone(), discovery.known.as_ref()).await;
        self.status.borrow_mut().record_discovery(discoverer, &discovery);
        self.status.borrow().sync_node(discoverer, &discovery);
        // A kubelet that starts overwrites some labels and its address from its flags, so the Node has a say in them.
        if self.status.borrow().syncs_node() {
            let has_kubeconfig =
                self.status.borrow().node_options.borrow().as_ref().is_some_and(|it| it.kubeconfig.is_some());
            let read = async {
                let sought = node.wait_for(|node| node.foreign_labels.is_some() || node.problem.is_some());
                let was_read = sought.await.is_ok_and(|node| node.foreign_labels.is_some());
                if was_read && has_kubeconfig { Some(internal_ips.await) } else { None }
            };
            if let Ok(Some(found)) = timeout(context.settings.live_wait, read).await {
                self.keep_internal_ips(found);
            }
            self.status.borrow_mut().record_node(node.borrow().clone());
        }
        self.files.write(self.status).await;
    }

    fn keep_internal_ips(&mut self, found: Vec<IpAddr>) {
        let Some(discoverer) = &mut self.discoverer else { return };
        discoverer.keep_internal_ips_of_node(self.status.borrow_mut().record_internal_ips_of_node(found));
        let discovery = discoverer.reassess();
        self.status.borrow_mut().record_discovery(discoverer, &discovery);
        self.status.borrow().sync_node(discoverer, &discovery);
    }

    async fn finish_first_discovery(&mut self) -> bool {
        let Some(discoverer) = &mut self.discoverer else { return true };
        let discovery = discoverer.finish().await;
        self.deliver(&discovery).await
    }

    async fn refresh(&mut self) -> bool {
        let Some(discoverer) = &mut self.discoverer else { return true };
        let discovery = discoverer.discover(Scope::ALL).await;
        self.deliver(&discovery).await
    }

    /// Whether the discovery should be tried again before the next refresh is due.
    async fn deliver(&self, discovery: &Discovery) -> bool {
        let Some(discoverer) = &self.discoverer else { return true };
        self.files.remove_stale(self.context(), discovery.known.as_ref()).await;
        self.status.borrow_mut().metrics.count(discovery);
        self.status.borrow_mut().record_discovery(discoverer, discovery);
        if discovery.result.is_ok() {
            self.files.write(self.status).await;
        }
        let status = self.status.borrow();
        status.sync_node(discoverer, discovery);
        status.cannot_write() || discovery.reports.iter().any(may_recover)
    }

    async fn reassess(&mut self) {
        let Some(discoverer) = &mut self.discoverer else { return };
        let discovery = discoverer.reassess();
        let is_new = self.status.borrow_mut().record_discovery(discoverer, &discovery);
        // The file for k3s or RKE2 also depends on the families of the addresses.
        if is_new || discoverer.context().settings.target.is_some() {
            self.files.write(self.status).await;
        }
        self.status.borrow().sync_node(discoverer, &discovery);
    }

    /// A pod gets no SIGHUP when its Secret is rotated.
    async fn reread_cloud_config(&mut self) {
        if self.discoverer.as_ref().is_none_or(Discoverer::is_outdated) {
            let configured = self.configure(self.context()).await;
            self.status.borrow_mut().record_settings(configured);
        }
    }

    async fn reload_settings(&mut self) {
        let configured = match (self.reload)() {
            Ok(context) => {
                context.net.keep_refusals_of(&self.context().net);
                self.configure(context).await
            }
            Err(error) => Err(error.into()),
        };
        self.status.borrow_mut().record_settings(configured);
    }

    /// Works with these settings from now on, unless that fails where the earlier ones did not.
    async fn configure(&mut self, context: Context) -> Result<(), Error> {
        let made = Discoverer::new(context.clone()).await;
        if made.is_ok() || self.discoverer.is_none() {
            self.status.borrow_mut().set_context(context);
        }
        let mut discoverer = made?;
        match self.discoverer.take() {
            Some(earlier) => discoverer.replace(earlier),
            None => NodeIps::recall(&mut discoverer),
        }
        self.discoverer = Some(discoverer);
        Ok(())
    }
}

/// An API's refusal waits for the next refresh, since quick retries of a wrong password can lock the account.
fn may_recover(report: &Report) -> bool {
    report.source.is_live()
        && report.error().is_some_and(|error| error.is_transient() || report.source != SourceName::Api)
}
