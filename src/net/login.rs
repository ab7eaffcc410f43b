//! One login for all calls, however they overlap. Several wrong ones at once can lock an account.

use std::sync::{Arc, Mutex};

use futures_util::future::{BoxFuture, FutureExt, Shared};

use super::ApiError;
use crate::host::lock;

type Attempt<T> = Shared<BoxFuture<'static, Result<Arc<T>, ApiError>>>;

/// The latest login, which may still be under way. `T` is its session.
pub struct SharedLogin<T>(Mutex<Option<Attempt<T>>>);

impl<T> Default for SharedLogin<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Send + Sync + 'static> SharedLogin<T> {
    /// The present session, else that of the login under way, else that of a new one. A login runs to its
    /// end even if its callers give up, so that no refusal goes unnoticed and no session is left open.
    pub async fn session<F>(&self, log_in: impl FnOnce() -> F) -> Result<Arc<T>, ApiError>
    where
        F: Future<Output = Result<T, ApiError>> + Send + 'static,
    {
        let attempt = {
            let mut latest = lock(&self.0);
            latest.take_if(|attempt| matches!(attempt.clone().now_or_never(), Some(Err(_))));
            latest.get_or_insert_with(|| start(log_in())).clone()
        };
        attempt.await
    }

    /// For a session that has expired or was refused. One that another call has opened since stays.
    pub fn forget(&self, session: &Arc<T>) {
        lock(&self.0).take_if(|attempt| matches!(attempt.peek(), Some(Ok(latest)) if Arc::ptr_eq(latest, session)));
    }

    /// The session that a logout has to end, once its login has.
    pub fn take(&self) -> Option<impl Future<Output = Result<Arc<T>, ApiError>> + Send + use<T>> {
        lock(&self.0).take()
    }
}

fn start<T: Send + Sync + 'static>(login: impl Future<Output = Result<T, ApiError>> + Send + 'static) -> Attempt<T> {
    let outcome = tokio::spawn(login).map(|joined| match joined {
        Ok(Ok(session)) => Ok(Arc::new(session)),
        Ok(Err(error)) if error.affects_endpoint() => Err(error),
        Ok(Err(error)) => Err(ApiError::Login(Arc::new(error))),
        Err(_) => Err(ApiError::timeout("the login was cancelled")),
    });
    outcome.boxed().shared()
}

/// For an API whose every request carries the credentials: the first goes alone, and so serves as the login.
#[derive(Default)]
pub struct FirstRequest {
    was_answered: tokio::sync::Mutex<bool>,
}

impl FirstRequest {
    /// `request` must report refused credentials to its client before it ends, which then sends no more.
    pub async fn alone<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let mut was_answered = self.was_answered.lock().await;
        // If the first is given up, it may only have been about a slow VM, so the others need not queue.
        let is_first = !std::mem::replace(&mut *was_answered, true);
        let turn = is_first.then_some(was_answered);
        let result = request.await;
        if result.as_ref().is_err_and(ApiError::affects_endpoint)
            && let Some(mut was_answered) = turn.or_else(|| self.was_answered.try_lock().ok())
        {
            *was_answered = false;
        }
        result
    }
}
