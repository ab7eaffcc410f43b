//! Why a call to a cloud's API failed, and what follows from that for retries.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use crate::model::Failure;

type Cause = Arc<dyn Error + Send + Sync>;

/// Each message is complete, with its cause and its remedy. Neither it nor the source holds a secret.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ApiError {
    /// The credentials are wrong, or have expired.
    #[error("{0}")]
    Unauthorized(String),
    /// The credentials are good, but lack the right for this request.
    #[error("{0}")]
    Forbidden(String),
    /// The server will not serve this request, for another reason than rights.
    #[error("{0}")]
    Rejected(String),
    #[error("{message}")]
    RateLimited { message: String, retry_after: Option<Duration> },
    #[error("{message}")]
    Connect { message: String, source: Option<Cause> },
    /// No handshake can succeed until a certificate or a setting is changed.
    #[error("{message}")]
    Tls { message: String, source: Cause },
    #[error("{0}")]
    Timeout(String),
    #[error("{message}")]
    Server { message: String, status: u16, retry_after: Option<Duration> },
    /// The reply broke off or cannot be parsed, as when a proxy shows an error page.
    #[error("{message}")]
    BrokenReply { message: String, source: Option<Cause> },
    /// The reply can be parsed, but is no usable answer to what was asked.
    #[error("{0}")]
    BadReply(String),
    #[error("{0}")]
    TooLarge(String),
    /// One host or cluster gives no answer, or two answers disagree. The rest of the cloud may be well.
    #[error("{message}")]
    Partial { message: String, source: Option<Arc<ApiError>> },
    /// A login failed, for another reason than its credentials.
    #[error("{0}")]
    Login(#[source] Arc<ApiError>),
    /// No request can be made with these settings.
    #[error("{0}")]
    Config(String),
    #[error("{0}")]
    Offline(String),
}

impl ApiError {
    pub fn timeout(message: impl Into<String>) -> Self {
        Self::Timeout(message.into())
    }

    pub fn partial(message: impl Into<String>) -> Self {
        Self::Partial { message: message.into(), source: None }
    }

    /// The same failure, of one among several endpoints.
    pub fn into_partial(self) -> Self {
        Self::Partial { message: self.to_string(), source: Some(Arc::new(self)) }
    }

    /// Whether the same request may succeed later, with nobody's help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::RateLimited { .. } | Self::Connect { .. } | Self::Timeout(_) => true,
            Self::Server { .. } | Self::BrokenReply { .. } => true,
            Self::Partial { source, .. } => source.as_deref().is_none_or(Self::is_transient),
            Self::Login(source) => source.is_transient(),
            Self::Unauthorized(_) | Self::Forbidden(_) | Self::Rejected(_) | Self::Tls { .. } => false,
            Self::BadReply(_) | Self::TooLarge(_) | Self::Config(_) | Self::Offline(_) => false,
        }
    }

    /// The pause that the server asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::RateLimited { retry_after, .. } | Self::Server { retry_after, .. } => *retry_after,
            Self::Partial { source: Some(source), .. } | Self::Login(source) => source.retry_after(),
            _ => None,
        }
    }

    /// Whether any other request would fail likewise now.
    pub fn affects_endpoint(&self) -> bool {
        match self {
            Self::Unauthorized(_) | Self::RateLimited { .. } | Self::Connect { .. } | Self::Tls { .. } => true,
            Self::Login(_) | Self::Config(_) | Self::Offline(_) => true,
            Self::Server { status, retry_after, .. } => matches!(status, 502..=504) || retry_after.is_some(),
            Self::Forbidden(_) | Self::Rejected(_) | Self::Timeout(_) | Self::Partial { .. } => false,
            Self::BrokenReply { .. } | Self::BadReply(_) | Self::TooLarge(_) => false,
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let why = error.to_string();
        match error {
            ApiError::Offline(_) => Self::Absent(why),
            _ if error.is_transient() => Self::Retry { why, after: error.retry_after() },
            _ => Self::Fatal(why),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(status: u16) -> ApiError {
        ApiError::Server { message: String::new(), status, retry_after: None }
    }

    #[test]
    fn only_a_failure_of_every_request_affects_the_endpoint() {
        let refused = || ApiError::Unauthorized(String::new());
        for (error, is_transient, affects_endpoint) in [
            (refused(), false, true),
            (refused().into_partial(), false, false),
            (ApiError::Forbidden(String::new()), false, false),
            (server(500), true, false),
            (server(503), true, true),
            (server(503).into_partial(), true, false),
            (ApiError::Login(Arc::new(server(500))), true, true),
            (ApiError::timeout(""), true, false),
        ] {
            assert_eq!((error.is_transient(), error.affects_endpoint()), (is_transient, affects_endpoint), "{error:?}");
            assert_eq!(Failure::from(error).is_transient(), is_transient);
        }
    }
}
