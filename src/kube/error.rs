//! What went wrong, in words that hold no secret. kube's own can quote a file, a reply or a plugin's output.

use std::path::PathBuf;
use std::time::Duration;

use kube::client::AuthError;

use crate::net::root_cause;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("waiting for the kubeconfig {}", .0.display())]
    NoKubeconfig(PathBuf),
    #[error("waiting for the kubelet to finish its TLS bootstrap")]
    Bootstrapping,
    #[error("{0}")]
    Credentials(String),
    #[error("cannot log in to the cluster: {0}; check that kubectl works with this kubeconfig")]
    Login(String),
    #[error("{0}")]
    Connection(String),
    #[error("the answer is not a Kubernetes object of a usual size; check the API server's address")]
    Malformed,
    #[error("the API server answered {code}: {message}")]
    Refused { code: u16, message: String, retry_after: Duration },
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Error::Refused { code, .. } = self { Some(*code) } else { None }
    }

    pub fn retry_after(&self) -> Duration {
        if let Error::Refused { retry_after, .. } = self { *retry_after } else { Duration::ZERO }
    }
}

/// Drops a refusal's message: only [`Client::explain`](super::Client::explain) can take the token out of it.
impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let seconds = status.details.map_or(0, |details| details.retry_after_seconds.min(3600));
                Error::Refused {
                    code: status.code,
                    message: String::new(),
                    retry_after: Duration::from_secs(seconds.into()),
                }
            }
            kube::Error::Auth(error) => login_error(&error),
            kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => Error::Malformed,
            kube::Error::RustlsTls(error) => {
                Error::Credentials(format!("cannot use the cluster's certificates: {error}"))
            }
            kube::Error::Service(ref error) if let Some(error) = error.downcast_ref() => login_error(error),
            kube::Error::Service(ref error) if let Some(ours) = error.downcast_ref::<Error>() => ours.clone(),
            error => Error::Connection(root_cause(&error)),
        }
    }
}

fn login_error(error: &AuthError) -> Error {
    Error::Login(match error {
        AuthError::AuthExecStart(error) => format!("the exec plugin does not start: {error}"),
        AuthError::AuthExecRun { cmd, out } => format!("the exec plugin {cmd:?} ended with {}", out.status),
        _ => "the exec plugin or auth-provider gave no usable credential".into(),
    })
}
