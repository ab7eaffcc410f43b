//! `/healthz`, `/readyz` and `/metrics`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::prometheus_text;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use crate::model::text::printable;

const MAX_CONNECTIONS: usize = 32;
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);
const LONGEST_HEAD: usize = 16 << 10;
const RETRY: Duration = Duration::from_secs(1);

/// What the pages say.
pub trait Pages {
    /// An error gives the reason.
    fn readiness(&self) -> Result<String, String>;
    fn metrics_page(&self) -> String;
}

pub async fn serve(address: SocketAddr, status: &dyn Pages) -> Infallible {
    let listener = bind(address).await;
    let mut connections = VecDeque::new();
    loop {
        let accepted = poll_fn(|context| {
            connections.retain_mut(|connection| Future::poll(std::pin::Pin::as_mut(connection), context).is_pending());
            listener.poll_accept(context)
        });
        let Ok((stream, _)) = accepted.await else {
            sleep(RETRY).await;
            continue;
        };
        // The oldest goes, so that idle connections cannot lock a probe out.
        if connections.len() == MAX_CONNECTIONS {
            connections.pop_front();
        }
        connections.push_back(Box::pin(answer(stream, status)));
    }
}

/// A port that is taken must not keep the kubelet from its files.
async fn bind(address: SocketAddr) -> TcpListener {
    let mut warned = false;
    loop {
        match TcpListener::bind(address).await {
            Ok(listener) => {
                tracing::info!("listening on {}", listener.local_addr().unwrap_or(address));
                return listener;
            }
            Err(error) if !std::mem::replace(&mut warned, true) => {
                tracing::error!("cannot listen on {address}: {error}; free the port, or change listen");
            }
            Err(_) => {}
        }
        sleep(RETRY).await;
    }
}

async fn answer(stream: TcpStream, status: &dyn Pages) {
    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(page(&request, status))));
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(LONGEST_HEAD);
    timeout(LONGEST_CONNECTION, server.serve_connection(TokioIo::new(stream), service)).await.ok();
}

fn page<Body>(request: &Request<Body>, status: &dyn Pages) -> Response<String> {
    let line = |text: &str| format!("{}\n", printable(text));
    let (status, body) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            (StatusCode::METHOD_NOT_ALLOWED, line("use GET"))
        }
        "/healthz" => (StatusCode::OK, line("ok")),
        "/readyz" => match status.readiness() {
            Ok(_) => (StatusCode::OK, line("ok")),
            Err(why) => (StatusCode::SERVICE_UNAVAILABLE, line(&why)),
        },
        "/metrics" => (StatusCode::OK, status.metrics_page()),
        _ => (StatusCode::NOT_FOUND, line("try /healthz, /readyz or /metrics")),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(prometheus_text::CONTENT_TYPE));
    response
}
