//! What systemd is told. Without it, nothing here has an effect.

use std::convert::Infallible;
use std::time::Duration;

use sd_notify::NotifyState;

use crate::model::text::excerpt;

pub(super) fn is_supervising() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

/// Keeps the unit's start timeout from ending a discovery that `timeout` allows.
pub(super) fn starting(timeout: Duration) {
    const MARGIN: Duration = Duration::from_secs(15);
    let micros = timeout.saturating_add(MARGIN).as_micros();
    notify(&[NotifyState::ExtendTimeoutUsec(u32::try_from(micros).unwrap_or(u32::MAX))]);
}

/// Lets the kubelet start.
pub fn ready() {
    notify(&[NotifyState::Ready]);
}

pub fn status(text: &str) {
    notify(&[NotifyState::Status(&excerpt(text))]);
}

pub(super) fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// All work but disk writes and drive reads shares this thread, so whatever blocks it starves the watchdog.
pub(super) async fn feed_watchdog() -> Infallible {
    let Some(limit) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(limit / 3).await;
    }
}

fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}; check NOTIFY_SOCKET");
    }
}
