//! What the agent and the controller share as long-running processes.

pub mod http;
mod log_once;
pub mod metrics;

use std::time::Instant;

pub use log_once::LogOnce;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::Error;
use crate::node::Now;

pub fn catch(kind: SignalKind) -> Result<Signal, Error> {
    signal(kind).map_err(|error| Error::Failed(format!("cannot handle signals: {error}")))
}

/// Catches SIGTERM and SIGINT from now on. The future ends with the first of them.
pub fn stop_signal() -> Result<impl Future<Output = ()>, Error> {
    let (mut terminate, mut interrupt) = (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

pub fn now() -> Now {
    Now { instant: Instant::now(), clock: jiff::Timestamp::now().as_second() }
}
