//! Requests that end a login. They go out in the background, and the process waits for them before it exits.

use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::host::lock;

/// A token that is not revoked expires by itself, so it is not worth a long wait.
const LONGEST: Duration = Duration::from_secs(3);

/// They outlive the settings, and so the `Net`, that a reload replaces.
static PENDING: LazyLock<Mutex<JoinSet<()>>> = LazyLock::new(Mutex::default);

/// Does not wait, so it may be called from `drop`.
pub fn start(logout: impl Future<Output = ()> + Send + 'static) {
    let Ok(runtime) = Handle::try_current() else { return };
    let mut pending = lock(&PENDING);
    while pending.try_join_next().is_some() {}
    pending.spawn_on(async { timeout(LONGEST, logout).await.unwrap_or_default() }, &runtime);
}

pub async fn finish() {
    let mut pending = std::mem::take(&mut *lock(&PENDING));
    while pending.join_next().await.is_some() {}
}
