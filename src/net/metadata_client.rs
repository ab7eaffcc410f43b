//! Plain HTTP to a metadata service.
//!
//! This uses hyper directly, because it must race link-local addresses and tell connecting from
//! waiting for a reply. It knows nothing of proxies, so it cannot be led to use one.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::{Either, select};
use futures_util::stream::{FuturesUnordered, StreamExt};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper::header::{CONNECTION, HOST, LOCATION, USER_AGENT};
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use url::{Host, Position, Url};

use super::{Net, cooldown};
use crate::host::{Recordable, too_large};
use crate::model::Failure;

/// The kernel's own retries of a dropped SYN grow to many seconds apart, so we start afresh instead.
const CONNECT_AGAIN: Duration = Duration::from_millis(900);
/// How long the first address has to itself, and how long the others get once it has refused.
const HEAD_START: Duration = Duration::from_millis(100);
const MOST_REDIRECTS: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Service {
    pub base: Url,
    /// Other addresses of the same service. The first to accept a connection gets the request.
    pub also_at: Vec<SocketAddr>,
    /// For a mere candidate: how long it has to accept a connection.
    pub connect_limit: Option<Duration>,
}

impl Service {
    pub fn at(ip: Ipv4Addr) -> Self {
        Url::parse(&format!("http://{ip}")).expect("every IPv4 address is a valid host").into()
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.base.as_str().trim_end_matches('/'))
    }
}

impl From<Url> for Service {
    fn from(base: Url) -> Self {
        Self { base, also_at: Vec::new(), connect_limit: None }
    }
}

/// How patient one round of requests is, and whether the service has begun to answer them.
#[derive(Debug, Default)]
pub struct Requests {
    /// A refresh is in no hurry.
    pub is_refresh: bool,
    answering: AtomicBool,
}

impl Requests {
    pub fn new(is_refresh: bool) -> Self {
        Self { is_refresh, answering: AtomicBool::new(false) }
    }

    pub fn is_answering(&self) -> bool {
        self.answering.load(Ordering::Relaxed)
    }

    pub fn mark_answering(&self) {
        self.answering.store(true, Ordering::Relaxed);
    }

    /// When a request with no reply is sent once more, in case its connection has hung.
    fn duplicate_after(&self) -> Duration {
        Duration::from_millis(if self.is_refresh { 20_000 } else { 1_500 })
    }
}

impl Net {
    /// What `digest` keeps of one document. A 404 is `None`.
    pub async fn get_metadata<T: Recordable>(
        &self,
        service: &Service,
        path: &str,
        limit: u64,
        requests: &Requests,
        extract: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<Option<T>, Failure> {
        let url = service.url(path);
        let get = async {
            self.may_send()?;
            let body = self
                .follow(service, &url, limit, requests)
                .await
                .map_err(|failure| failure.reword(|why| format!("{url}: {why}")));
            tracing::debug!(
                "GET {}",
                body.as_ref().map_or_else(Failure::to_string, |body| format!(
                    "{url}: {}",
                    if body.is_some() { 200 } else { 404 }
                ))
            );
            body?.map(|body| extract(&body)).transpose().map_err(|why| Failure::retry(format!("{url}: {why}")))
        };
        self.host.recorder.observe(&format!("get {url}"), get).await
    }

    async fn follow(
        &self,
        service: &Service,
        url: &str,
        limit: u64,
        requests: &Requests,
    ) -> Result<Option<Bytes>, Failure> {
        let server = service.base.authority();
        let mut url = Url::parse(url).map_err(|error| Failure::Fatal(error.to_string()))?;
        for _ in 0..=MOST_REDIRECTS {
            self.cooldowns.check(server)?;
            let (head, body) =
                Exchange { service, url: &url, limit, requests }.with_one_duplicate().await?.into_parts();
            let answered = format!("answered {}", head.status);
            match head.status {
                StatusCode::OK => return Ok(Some(body)),
                StatusCode::NOT_FOUND => return Ok(None),
                status if status.is_redirection() => {
                    let next = head.headers.get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
                    let elsewhere =
                        || Failure::Fatal(format!("{answered} and points to another host, which is never followed"));
                    url = next.filter(|next| next.origin() == url.origin()).ok_or_else(elsewhere)?;
                }
                _ => return Err(self.cooldowns.busy(server, answered, cooldown::retry_after(&head.headers))),
            }
        }
        Err(Failure::Fatal("it redirects in a loop".into()))
    }
}

struct Exchange<'a> {
    service: &'a Service,
    url: &'a Url,
    limit: u64,
    requests: &'a Requests,
}

impl Exchange<'_> {
    async fn with_one_duplicate(&self) -> Result<Response<Bytes>, Failure> {
        let stream = self.connect().await?;
        if self.requests.is_refresh {
            self.requests.mark_answering();
        }
        let mut first = pin!(self.send(stream));
        if let Ok(reply) = timeout(self.requests.duplicate_after(), &mut first).await {
            return reply;
        }
        let second = pin!(async { self.send(self.connect().await?).await });
        match select(first, second).await {
            Either::Left((reply, _)) => reply,
            Either::Right((Ok(reply), _)) if reply.status() == StatusCode::OK => Ok(reply),
            Either::Right((_, first)) => first.await,
        }
    }

    async fn send(&self, stream: TcpStream) -> Result<Response<Bytes>, Failure> {
        let broken = |error: &dyn std::error::Error| {
            Failure::retry(format!("the reply broke off: {}", super::api_client::root_cause(error)))
        };
        let host = match stream.peer_addr() {
            Ok(SocketAddr::V6(peer)) if !self.service.also_at.is_empty() => format!("[{}]", peer.ip()),
            _ => self.url.authority().to_owned(),
        };
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(|e| broken(&e))?;
        let request = hyper::Request::get(&self.url[Position::BeforePath..Position::AfterQuery])
            .header(HOST, host)
            .header(USER_AGENT, super::api_client::AGENT)
            .header(CONNECTION, "close")
            .body(Empty::<Bytes>::new())
            .map_err(|error| Failure::Fatal(error.to_string()))?;
        let read = pin!(async {
            let (head, body) = sender.send_request(request).await.map_err(|e| broken(&e))?.into_parts();
            if head.status != StatusCode::OK {
                return Ok(Response::from_parts(head, Bytes::new()));
            }
            self.requests.mark_answering();
            match Limited::new(body, self.limit as usize).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => Err(Failure::Fatal(too_large(self.limit))),
                Err(error) => Err(broken(&*error)),
            }
        });
        match select(read, connection).await {
            Either::Left((reply, _)) => reply,
            Either::Right((_, read)) => read.await,
        }
    }

    async fn connect(&self) -> Result<TcpStream, Failure> {
        let port = self.url.port_or_known_default().unwrap_or(80);
        let mut addresses = match self.url.host() {
            Some(Host::Ipv4(ip)) => vec![SocketAddr::from((ip, port))],
            Some(Host::Ipv6(ip)) => vec![SocketAddr::from((ip, port))],
            _ => {
                let found = tokio::net::lookup_host((self.url.host_str().unwrap_or_default(), port)).await;
                found.map_err(|_| Failure::retry("its name does not resolve"))?.collect()
            }
        };
        addresses.extend(&self.service.also_at);
        let connected = timeout(self.service.connect_limit.unwrap_or(Duration::MAX), connect_first(&addresses)).await;
        connected
            .unwrap_or(Err(io::ErrorKind::TimedOut.into()))
            .map_err(|error| Failure::Unreachable(format!("cannot connect: {error}")))
    }
}

/// Keeps trying for as long as packets are only dropped. The error is the first address's.
async fn connect_first(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let first_failed = &Semaphore::new(0);
    let lane = |rank: usize, address: SocketAddr| async move {
        if rank > 0 {
            timeout(HEAD_START, first_failed.acquire()).await.ok();
        }
        loop {
            if let Ok(result) = timeout(CONNECT_AGAIN, TcpStream::connect(address)).await {
                return (rank, result);
            }
        }
    };
    let mut lanes: FuturesUnordered<_> =
        addresses.iter().enumerate().map(|(rank, address)| lane(rank, *address)).collect();
    let mut error = io::Error::from(io::ErrorKind::AddrNotAvailable);
    let mut give_up = pin!(sleep(Duration::MAX));
    while let Either::Left((Some((rank, result)), _)) = select(lanes.next(), &mut give_up).await {
        match result {
            Ok(stream) => return Ok(stream),
            Err(failure) if rank == 0 => {
                first_failed.close();
                // The service may be about to start there, so a silent other address must not hold up the next try.
                let patience =
                    if failure.kind() == io::ErrorKind::ConnectionRefused { HEAD_START } else { CONNECT_AGAIN };
                give_up.set(sleep(patience));
                error = failure;
            }
            Err(_) => {}
        }
    }
    Err(error)
}
