//! A kube client that follows rotated credentials, obeys `Retry-After`, and limits each answer's time and size.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use futures_util::{TryStreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use hyper::{Request, Response, StatusCode};
use kube::client::Body;
use kube::core::Status;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tower::BoxError;

use super::Error;
use super::connection::connect;
use super::credentials::{Access, Credentials};
use crate::host::lock;
use crate::model::text::{join, printable};
use crate::net::retry_after;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// An exec plugin may wait for a person.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(180);
/// The watcher would start another at once, without end.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// How long after its time limit a watch may still be open.
const WATCH_OVERTIME: Duration = Duration::from_secs(4);
/// etcd stores at most 1.5 MiB an object. A usual Node is a hundredth of that.
pub const MAX_OBJECT: usize = 3 << 20;

#[derive(Clone)]
pub struct Client {
    pub kube: kube::Client,
    transport: Arc<Transport>,
}

struct Transport {
    access: Access,
    max_answer: usize,
    /// With the fingerprint of its credentials. Shared, so that one run of an exec plugin serves all requests.
    connection: Mutex<Option<(u64, Connecting)>>,
    /// The end of a `Retry-After`, for all requests and for Events alone.
    quiet_until: Mutex<[Option<Instant>; 2]>,
    recent_tokens: Arc<Mutex<VecDeque<HeaderValue>>>,
    /// When each path was last watched, if it has not been listed since.
    watches: Mutex<HashMap<String, Instant>>,
}

type Connecting = Shared<BoxFuture<'static, Result<kube::Client, Error>>>;
type Answer = Response<UnsyncBoxBody<Bytes, BoxError>>;

impl Client {
    pub fn new(access: Access, max_answer: usize) -> Self {
        let (connection, quiet_until, recent_tokens, watches) = Default::default();
        let transport = Arc::new(Transport { access, max_answer, connection, quiet_until, recent_tokens, watches });
        let shared = transport.clone();
        let service = tower::service_fn(move |request| shared.clone().send(request));
        Self { kube: kube::Client::new(service, "default"), transport }
    }

    pub fn explain(&self, error: kube::Error) -> Error {
        let said = if let kube::Error::Api(status) = &error { self.redact(&status.message) } else { String::new() };
        let mut error = Error::from(error);
        if let Error::Refused { code, message, .. } = &mut error {
            let reason = StatusCode::from_u16(*code).ok().and_then(|status| status.canonical_reason());
            *message = if said.is_empty() { reason.unwrap_or("no reason given").into() } else { said };
            if *code == 401 {
                *message += "; the certificate or token has expired, or is another cluster's";
            }
        }
        error
    }

    /// The start of a server's message, without any word that holds a piece of our token.
    fn redact(&self, message: &str) -> String {
        let recent = lock(&self.transport.recent_tokens);
        let tokens: Vec<_> =
            recent.iter().filter_map(|header| header.as_bytes().rsplit(|b| *b == b' ').next()).collect();
        let size = tokens.iter().map(|token| token.len()).fold(8, usize::min).max(1);
        let pieces: HashSet<_> = tokens.iter().flat_map(|token| token.windows(size)).collect();
        let is_secret = |word: &str| word.as_bytes().windows(size).any(|piece| pieces.contains(piece));
        let words = message.split(' ').take(200).map(|word| if is_secret(word) { "[redacted]" } else { word });
        printable(&join(words, " ")).chars().take(400).collect()
    }
}

impl Transport {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Answer, BoxError> {
        let is_event = usize::from(request.uri().path().ends_with("/events"));
        let watch_limit = self.watch_limit(&request)?;
        let quiet_until = lock(&self.quiet_until)[..=is_event].iter().copied().max().flatten();
        if let Some(until) = quiet_until {
            sleep_until(until).await;
        }
        let credentials = Credentials::load(&self.access)?;
        let server = credentials.server.origin().ascii_serialization();
        let unreachable = |why: &str| {
            let in_pod = self.access.kubeconfigs.is_empty() && self.access.api_server.is_none();
            let remedy = if in_pod { "; where kube-proxy does not run yet, set kube-api-server" } else { "" };
            Error::Connection(format!("cannot reach the API server {server}: {why}{remedy}"))
        };
        let connection = timeout(LOGIN_TIMEOUT, self.connection(credentials)).await;
        let connection = connection.map_err(|_| Error::Login("the exec plugin gives no answer".into()))?;
        let connection = connection.inspect_err(|_| *lock(&self.connection) = None)?;

        tracing::debug!("Kubernetes request: {} {server}{}", request.method(), request.uri());
        let exchange = async {
            let response = connection.send(request).await.map_err(|error| match Error::from(error) {
                Error::Connection(why) => unreachable(&why),
                error => error,
            })?;
            if let Some(limit) = watch_limit.filter(|_| response.status().is_success()) {
                return Ok(response.map(|body| limit_watch(body, limit)));
            }
            let (head, body) = response.into_parts();
            let body = Limited::new(body, self.max_answer).collect().await.map_err(|error| {
                if error.is::<kube::Error>() { unreachable("its answer was cut short") } else { Error::Malformed }
            })?;
            if !head.status.is_success() {
                return Err(self.refusal(head.status, &head.headers, &body.to_bytes(), is_event).into());
            }
            Ok(Response::from_parts(head, Full::new(body.to_bytes()).map_err(BoxError::from).boxed_unsync()))
        };
        timeout(REQUEST_TIMEOUT, exchange).await.map_err(|_| unreachable("no answer"))?
    }

    /// How long a watch is to last. `None` for any other request.
    fn watch_limit(&self, request: &Request<Body>) -> Result<Option<Duration>, Error> {
        let (path, pairs) = (request.uri().path(), || request.uri().query().unwrap_or_default().split('&'));
        let previous = lock(&self.watches).remove(path);
        if !pairs().any(|pair| pair == "watch=true") {
            return Ok(None);
        } else if previous.is_some_and(|began| began.elapsed() < SHORTEST_WATCH) {
            return Err(Error::Connection("the API server ended the watch at once".into()));
        }
        lock(&self.watches).insert(path.to_owned(), Instant::now());
        Ok(pairs().find_map(|pair| pair.strip_prefix("timeoutSeconds=")?.parse().ok()).map(Duration::from_secs))
    }

    fn connection(&self, credentials: Credentials) -> Connecting {
        let (mut cached, fingerprint) = (lock(&self.connection), credentials.fingerprint);
        cached.take_if(|(built_from, _)| *built_from != fingerprint);
        let recent = self.recent_tokens.clone();
        let remember = move |headers: &HeaderMap| {
            let mut recent = lock(&recent);
            if let Some(token) = headers.get(AUTHORIZATION).filter(|token| !recent.contains(token)) {
                recent.truncate(3);
                recent.push_front(token.clone());
            }
        };
        let start = || {
            let task = tokio::task::spawn_blocking(|| connect(credentials, remember));
            (
                fingerprint,
                task.map(|done| done.unwrap_or_else(|error| Err(Error::Login(error.to_string())))).boxed().shared(),
            )
        };
        cached.get_or_insert_with(start).1.clone()
    }

    fn refusal(&self, code: StatusCode, headers: &HeaderMap, body: &[u8], is_event: usize) -> kube::Error {
        if code == StatusCode::UNAUTHORIZED {
            // As kubectl does, ask an exec plugin again.
            *lock(&self.connection) = None;
        }
        let status = Status { code: code.as_u16(), ..serde_json::from_slice(body).unwrap_or_default() };
        let in_body = status.details.as_ref().map(|details| Duration::from_secs(details.retry_after_seconds.into()));
        if let Some(wait) = retry_after(headers).or(in_body).filter(|wait| !wait.is_zero()) {
            let spread = wait.min(Duration::from_secs(3600)).mul_f64(1.0 + fastrand::f64() / 2.0);
            lock(&self.quiet_until)[is_event] = Some(Instant::now() + spread);
        }
        kube::Error::Api(Box::new(status))
    }
}

/// kube would buffer a watch's line without end, and would not tell of a watch that has died unseen.
fn limit_watch(body: Body, limit: Duration) -> UnsyncBoxBody<Bytes, BoxError> {
    let deadline = Instant::now() + limit + WATCH_OVERTIME;
    let frames = stream::try_unfold((body.into_data_stream(), 0), move |(mut chunks, length)| async move {
        let dead =
            |_| Error::Connection("the watch has outlived its time limit; a proxy may hide that it is dead".into());
        let Some(data) = timeout_at(deadline, chunks.try_next()).await.map_err(dead)?? else { return Ok(None) };
        let length = data.iter().rev().position(|byte| *byte == b'\n').unwrap_or(length + data.len());
        if length > MAX_OBJECT {
            return Err(BoxError::from(Error::Malformed));
        }
        Ok(Some((hyper::body::Frame::data(data), (chunks, length))))
    });
    http_body_util::StreamBody::new(frames).boxed_unsync()
}
