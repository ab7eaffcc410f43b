//! Reads the server's answers, within limits of size and time.

use std::time::Duration;

use reqwest::{Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::{Error, REQUEST_TIMEOUT};
use crate::kube::Node;
use crate::model::text::printable;
use crate::net::{retry_after, root_cause};

/// etcd stores at most 1.5 MiB an object. A usual Node is a hundredth of that.
const MAX_OBJECT: usize = 3 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The API's `Status` object.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    code: u16,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    retry_after_seconds: Option<u64>,
}

impl Failure {
    fn into_error(self, retry_after: Option<Duration>) -> Error {
        let mut message: String = printable(&self.message).chars().take(400).collect();
        if message.is_empty() {
            let status = StatusCode::from_u16(self.code).ok();
            message += status.and_then(|s| s.canonical_reason()).unwrap_or("no reason given");
        }
        if self.code == 401 {
            message += "; the certificate or token has expired, or is another cluster's";
        }
        let in_body = self.details.retry_after_seconds.map(Duration::from_secs);
        Error::Refused {
            code: self.code,
            message,
            retry_after: retry_after.or(in_body).map(|wait| wait.min(MAX_RETRY_AFTER)),
        }
    }
}

pub async fn refusal(response: Response) -> Error {
    let code = response.status().as_u16();
    let asked = retry_after(response.headers());
    let content = body(response).await.unwrap_or_default();
    let failure = parse(&content).unwrap_or_default();
    Failure { code, ..failure }.into_error(asked)
}

pub async fn body(mut response: Response) -> Result<Vec<u8>, Error> {
    let (mut content, deadline) = (Vec::new(), Instant::now() + REQUEST_TIMEOUT);
    while read_more(&mut response, &mut content, deadline).await? {}
    Ok(content)
}

/// Appends the next part of the body, and says whether there was one.
async fn read_more(response: &mut Response, buffer: &mut Vec<u8>, deadline: Instant) -> Result<bool, Error> {
    let broken = |why: &str| Error::Connection(format!("lost the API server's answer: {why}"));
    if buffer.len() > MAX_OBJECT {
        return Err(broken("it is larger than any Node"));
    }
    let chunk = timeout_at(deadline, response.chunk()).await;
    let chunk = chunk.map_err(|_| broken("the connection went silent"))?;
    let chunk = chunk.map_err(|error| broken(&root_cause(&error.without_url())))?;
    Ok(chunk.map(|chunk| buffer.extend_from_slice(&chunk)).is_some())
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|_| {
        let why = "the answer is not a Kubernetes object; check the API server's address";
        Error::Connection(why.into())
    })
}

pub struct Watch {
    response: Response,
    buffer: Vec<u8>,
    /// Past this the server should have hung up. A proxy can hide its death from TCP.
    deadline: Instant,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
pub enum Event {
    #[serde(alias = "ADDED")]
    Modified(Node),
    Deleted(Node),
    /// Holds only a version, to resume from.
    Bookmark(Node),
}

impl Watch {
    pub(super) fn new(response: Response, lifetime: Duration) -> Self {
        Self { response, buffer: Vec::new(), deadline: Instant::now() + lifetime + REQUEST_TIMEOUT }
    }

    /// The next event, or `None` once the server has ended the watch.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        #[derive(Deserialize)]
        #[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
        enum Failed {
            Error(Failure),
        }
        let mut searched = 0;
        loop {
            if let Some(at) = self.buffer[searched..].iter().position(|&b| b == b'\n') {
                let rest = self.buffer.split_off(searched + at + 1);
                let line = std::mem::replace(&mut self.buffer, rest);
                return match parse(&line) {
                    Ok(Failed::Error(failure)) => Err(failure.into_error(None)),
                    Err(_) => parse(&line).map(Some),
                };
            }
            searched = self.buffer.len();
            if !read_more(&mut self.response, &mut self.buffer, self.deadline).await? {
                return Ok(None);
            }
        }
    }
}
