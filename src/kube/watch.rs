//! kube-runtime's watcher, cache and queue, as both loops use them.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use kube::api::{Api, Resource};
use kube::runtime::controller::{self, Action, applier};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event, watcher};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::{Client, Error};
use crate::net::backoff::backoff;

/// The watcher does not say that a watch has started, only that it has failed. It does that sooner than this.
const PROOF_OF_RECOVERY: Duration = Duration::from_secs(1);

pub trait Watchable: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static> Watchable for K {}

/// Each comes after the cache has taken it.
pub enum Update<'a, K> {
    /// The cache holds a whole new list.
    Listed,
    Changed(&'a K),
    Deleted(&'a K),
    /// The cache is current, for the first time or again.
    Works,
    Failed(Error),
}

/// Keeps a cache up to date. After a failure it starts again with a list.
pub async fn watch<K: Watchable>(
    client: &Client,
    config: watcher::Config,
    mut cache: Writer<K>,
    mut tell: impl FnMut(Update<K>),
) -> Infallible {
    let mut failures = 0;
    loop {
        let mut events = pin!(watcher(Api::<K>::all(client.kube.clone()), config.clone()));
        let mut is_on_trial = false;
        let error = loop {
            let next =
                if is_on_trial { timeout(PROOF_OF_RECOVERY, events.next()).await } else { Ok(events.next().await) };
            let event = match next {
                Ok(Some(Ok(event))) => Some(event),
                Ok(Some(Err(error))) => match watch_failure(client, error) {
                    Some(error) => break error,
                    None => continue,
                },
                Ok(None) => break Error::Malformed,
                Err(_no_failure) => None,
            };
            event.iter().for_each(|event| cache.apply_watcher_event(event));
            let works = match &event {
                Some(Event::Init | Event::InitApply(_)) => continue,
                Some(Event::InitDone) => {
                    tell(Update::Listed);
                    failures == 0
                }
                Some(Event::Apply(object)) => {
                    tell(Update::Changed(object));
                    true
                }
                Some(Event::Delete(object)) => {
                    tell(Update::Deleted(object));
                    true
                }
                None => true,
            };
            if works && (is_on_trial || matches!(event, Some(Event::InitDone))) {
                tell(Update::Works);
            }
            is_on_trial = !works;
            failures = if works { 0 } else { failures };
        };
        failures += 1;
        let pause = backoff(Duration::from_millis(750), Duration::from_secs(30), failures) + error.retry_after();
        tell(Update::Failed(error));
        sleep(pause).await;
    }
}

/// `None` for what is routine: a connection that a load balancer has cut, or a version that has expired.
fn watch_failure(client: &Client, error: watcher::Error) -> Option<Error> {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    let error = match error {
        WatchFailed(kube::Error::ReadEvents(cause)) => {
            let kube::Error::Service(cause) = cause.get_ref()?.downcast_ref()? else { return None };
            cause.downcast_ref::<Error>()?.clone()
        }
        WatchError(status) if status.code == 410 => return None,
        WatchError(status) => client.explain(kube::Error::Api(status)),
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => client.explain(error),
        NoResourceVersion => Error::Malformed,
    };
    Some(error)
}

/// Has objects reconciled, by name.
#[derive(Clone)]
pub struct Queue(mpsc::UnboundedSender<String>);

pub struct QueuedNames(mpsc::UnboundedReceiver<String>);

impl Queue {
    pub fn new() -> (Self, QueuedNames) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), QueuedNames(receiver))
    }

    pub fn add<'a>(&self, names: impl IntoIterator<Item = impl Into<Cow<'a, str>>>) {
        names.into_iter().for_each(|name| _ = self.0.send(name.into().into_owned()));
    }
}

impl QueuedNames {
    /// Calls `reconcile` for each object that is queued, and again at the time that it gives. No object is
    /// reconciled twice at once.
    pub async fn reconcile<K: Watchable, F: Future<Output = Option<Instant>>>(
        mut self,
        cache: Store<K>,
        concurrency: u16,
        reconcile: impl Fn(Arc<K>) -> F,
    ) {
        let names = stream::poll_fn(move |context| self.0.poll_recv(context));
        let queue = names.map(|name| Ok::<_, Infallible>(ObjectRef::<K>::new(&name)));
        let reconcile = |object, _| {
            let work = reconcile(object);
            Box::pin(async move {
                // Most objects need no request, and thousands of them must not starve the Lease's renewal.
                tokio::task::consume_budget().await;
                let requeue = |time: Instant| Action::requeue(time.saturating_duration_since(Instant::now()));
                Ok::<_, Infallible>(work.await.map_or(Action::await_change(), requeue))
            })
        };
        let config = controller::Config::default().concurrency(concurrency);
        let results = applier(reconcile, |_, never, _| match *never {}, Arc::new(()), cache, queue, config);
        results.for_each(|_| async {}).await;
    }
}
