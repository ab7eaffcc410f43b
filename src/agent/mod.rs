//! The agent: it discovers, delivers, and does both again until it is told to stop.
//!
//! Its parts are futures on one thread. They share the [`Status`], which none borrows across an `await`.

mod change_log;
mod files;
mod interval;
mod kubelet;
mod metrics;
mod node_sync;
mod refresher;
mod status;
pub mod systemd;

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::pending;

use tokio::signal::unix::SignalKind;
use tokio::sync::watch;

use crate::config::ConfigError;
use crate::context::Context;
use crate::daemon::{self, http};
use crate::error::Error;
use crate::kube;
use files::FileWriter;
use refresher::Refresher;
use status::Status;

/// Reads the settings again.
pub type Reload<'a> = &'a dyn Fn() -> Result<Context, ConfigError>;

pub async fn run(context: Context, reload: Reload<'_>) -> Result<(), Error> {
    let (stop, hangup) = (daemon::stop_signal()?, daemon::catch(SignalKind::hangup())?);

    let status = Status::new(context);
    let (listen, node_options, desired) =
        (status.listen.subscribe(), status.node_options.subscribe(), status.desired.subscribe());
    let (status, files) = (RefCell::new(status), FileWriter::default());
    let refresher = Refresher { status: &status, files: &files, reload, discoverer: None };
    let (node_status, mut node_changes) = watch::channel(kube::Status::default());
    let record_node_changes = async {
        while node_changes.changed().await.is_ok() {
            let files_are_stale = status.borrow_mut().record_node(node_changes.borrow_and_update().clone());
            if files_are_stale {
                files.write(&status).await;
            }
        }
        pending::<Infallible>().await
    };
    tokio::select! {
        () = stop => {}
        error = refresher.run(hangup, node_status.subscribe()) => return Err(error),
        _ = while_set(listen, |address| http::serve(address, &status)) => {}
        _ = while_set(node_options, |options| node_sync::run(options, desired.clone(), node_status.clone())) => {}
        _ = record_node_changes => {}
        _ = kubelet::follow(&status) => {}
        _ = systemd::feed_watchdog() => {}
    }
    systemd::stopping();
    Ok(())
}

impl http::Pages for RefCell<Status> {
    fn readiness(&self) -> Result<String, String> {
        self.borrow().readiness()
    }

    fn metrics_page(&self) -> String {
        self.borrow().metrics_page()
    }
}

/// Does `work` while `setting` has a value, and starts it afresh when a reload changes that.
async fn while_set<T: Clone, F: Future>(mut setting: watch::Receiver<Option<T>>, work: impl Fn(T) -> F) -> Infallible {
    loop {
        let value = setting.borrow_and_update().clone();
        let working = async {
            if let Some(value) = value {
                Box::pin(work(value)).await;
            }
            pending::<()>().await;
        };
        tokio::select! {
            biased;
            Ok(()) = setting.changed() => {}
            () = working => {}
        }
    }
}
