//! A thread for reading a drive, which can take neither the deadline nor the process down with it.

use std::cell::Cell;
use std::sync::Once;
use std::{io, panic, thread};

use tokio::sync::oneshot;

thread_local! {
    static ON_PANIC: Cell<Option<oneshot::Sender<()>>> = const { Cell::new(None) };
}

/// `None` if `work` panics. Nobody joins the thread, so a device that hangs delays neither the caller nor the exit.
pub(super) async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<Option<T>> {
    static HOOK: Once = Once::new();
    HOOK.call_once(hold_panicking_readers);
    let ((sender, result), (alarm, ended)) = (oneshot::channel(), oneshot::channel());
    thread::Builder::new().stack_size(512 << 10).spawn(move || {
        ON_PANIC.set(Some(alarm));
        sender.send(work()).ok();
    })?;
    Ok(tokio::select! {
        biased;
        result = result => result.ok(),
        Ok(()) = ended => None,
    })
}

/// A release build aborts once the hook returns, so on these threads it never does.
fn hold_panicking_readers() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let Some(alarm) = ON_PANIC.take() else { return usual(info) };
        alarm.send(()).ok();
        loop {
            thread::park();
        }
    }));
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::sync::Arc;

    use super::*;

    /// In a process of its own, because the harness would wait for the hook to return.
    #[tokio::test]
    async fn a_panic_is_reported_without_unwinding() {
        const PASSED: i32 = 42;
        if std::env::var_os("ALONE").is_none() {
            let mut alone = Command::new(std::env::current_exe().unwrap());
            let output = alone.arg("a_panic_is_reported_without_unwinding").env("ALONE", "1").output().unwrap();
            return assert_eq!(output.status.code(), Some(PASSED), "{output:?}");
        }
        let witness = Arc::new(());
        let held = witness.clone();
        let panicked = run(move || assert_eq!(Arc::strong_count(&held), 0)).await.is_ok_and(|result| result.is_none());
        let goes_on = run(|| 1).await.is_ok_and(|result| result == Some(1));
        std::process::exit(if panicked && goes_on && Arc::strong_count(&witness) == 2 { PASSED } else { 1 });
    }
}
