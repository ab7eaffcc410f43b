//! The agent: it discovers, delivers, and does both again until it is told to stop.
//!
//! Its parts are futures on one thread. They share the [`Status`], which none borrows across an `await`.

mod change_log;
mod files;
pub mod http;
mod interval;
mod kubelet;
mod metrics;
mod refresher;
mod status;
pub mod systemd;

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::pending;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::config::ConfigError;
use crate::context::Context;
use crate::error::Error;
use crate::kube;
use files::FileWriter;
use refresher::Refresher;
use status::Status;

/// Reads the settings again.
pub type Reload<'a> = &'a dyn Fn() -> Result<Context, ConfigError>;

pub async fn run(context: Context, reload: Reload<'_>) -> Result<(), Error> {
    let catch = |kind| signal(kind).map_err(|error| Error::Failed(format!("cannot handle signals: {error}")));
    let (mut terminate, mut interrupt) = (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    let hangup = catch(SignalKind::hangup())?;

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
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        error = refresher.run(hangup, node_status.subscribe()) => return Err(error),
        _ = while_set(listen, |address| http::serve(address, &status)) => {}
        _ = while_set(node_options, |options| kube::sync(options, desired.clone(), node_status.clone())) => {}
        _ = record_node_changes => {}
        _ = kubelet::follow(&status) => {}
        _ = systemd::feed_watchdog() => {}
    }
    systemd::stopping();
    Ok(())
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
