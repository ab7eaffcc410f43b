//! The agent: it discovers, delivers, and does both again until it is told to stop.
//!
//! Its parts are futures on one thread. They meet at the [`Board`], which none holds across an `await`.

mod board;
mod http;
mod journal;
mod metrics;
mod pace;
mod refresher;
pub mod systemd;

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::config::{ConfigError, Settings};
use crate::error::Error;
use crate::kube;
use crate::world::World;
use board::Board;
use refresher::Refresher;

/// Reads the settings again.
pub type Reload<'a> = &'a dyn Fn() -> Result<(Arc<World>, Arc<Settings>), ConfigError>;

pub async fn run(world: Arc<World>, settings: Arc<Settings>, reload: Reload<'_>) -> Result<(), Error> {
    let catch = |kind| signal(kind).map_err(|error| Error::Failed(format!("cannot handle signals: {error}")));
    let (mut terminate, mut interrupt) = (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    let hangup = catch(SignalKind::hangup())?;

    let board = Board::new(world, settings);
    let (listen, node_options, desired) =
        (board.listen.subscribe(), board.node_options.subscribe(), board.desired.subscribe());
    let board = RefCell::new(board);
    let (node_status, mut node_news) = watch::channel(kube::Status::default());
    let take_node_news = async {
        while node_news.changed().await.is_ok() {
            board.borrow_mut().record_node(node_news.borrow_and_update().clone());
        }
        pending::<Infallible>().await
    };
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        error = Refresher::new(&board, reload).run(hangup) => return Err(error),
        _ = while_set(listen, |address| http::serve(address, &board)) => {}
        _ = while_set(node_options, |options| kube::sync(options, desired.clone(), node_status.clone())) => {}
        _ = take_node_news => {}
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
