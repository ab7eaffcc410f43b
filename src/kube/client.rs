//! A kube client that follows rotated credentials, obeys `Retry-After`, and limits each answer's time and size.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use hyper::{Request, Response, StatusCode};
use k8s_openapi::api::core::v1;
use kube::api::{Api, Patch, PatchParams};
use kube::client::Body;
use kube::core::Status;
use tokio::time::{Instant, sleep_until, timeout};
use tower::BoxError;

use super::connection::connect;
use super::credentials::{Access, Credentials};
use super::plan::{Kind, Write};
use super::{Error, Node};
use crate::host::lock;
use crate::model::text::{join, printable};
use crate::net::retry_after;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// An exec plugin may wait for a person.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(180);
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
}

type Connecting = Shared<BoxFuture<'static, Result<kube::Client, Error>>>;
type Answer = Response<UnsyncBoxBody<Bytes, BoxError>>;

impl Client {
    pub fn new(access: Access, max_answer: usize) -> Self {
        let (connection, quiet_until, recent_tokens) = Default::default();
        let transport = Arc::new(Transport { access, max_answer, connection, quiet_until, recent_tokens });
        let shared = transport.clone();
        let service = tower::service_fn(move |request| shared.clone().send(request));
        Self { kube: kube::Client::new(service, "default"), transport }
    }

    pub fn nodes(&self) -> Api<v1::Node> {
        Api::all(self.kube.clone())
    }

    pub async fn patch(&self, name: &str, write: &Write, field_manager: Option<&str>) -> Result<Node, Error> {
        let params = PatchParams { field_manager: field_manager.map(str::to_owned), ..PatchParams::default() };
        let (nodes, patch) = (self.nodes(), Patch::Merge(&write.patch));
        let patched = match write.kind {
            Kind::Addresses => nodes.patch_status(name, &params, &patch).await,
            _ => nodes.patch(name, &params, &patch).await,
        };
        patched.map(Node::from).map_err(|error| self.explain(error))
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
        let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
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
            if is_watch && response.status().is_success() {
                return Ok(response.map(limit_lines));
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

/// kube would buffer a watch's line without end.
fn limit_lines(body: Body) -> UnsyncBoxBody<Bytes, BoxError> {
    let mut length = 0;
    let frames = futures_util::StreamExt::map(body.into_data_stream(), move |data| {
        let data = data?;
        length = data.iter().rev().position(|byte| *byte == b'\n').unwrap_or(length + data.len());
        if length > MAX_OBJECT { Err(Error::Malformed.into()) } else { Ok(hyper::body::Frame::data(data)) }
    });
    http_body_util::StreamBody::new(frames).boxed_unsync()
}
