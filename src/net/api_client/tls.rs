//! The TLS settings of an API, and the ways in which TLS fails.

use std::error::Error;

use reqwest::{Certificate, ClientBuilder, Identity};
use rustls::AlertDescription as Alert;
use rustls::CertificateError::{self, *};
use secrecy::{ExposeSecret, SecretSlice};

#[derive(Debug, Default)]
pub struct Tls {
    /// PEM certificates that replace the system's roots.
    pub ca: Option<Vec<u8>>,
    /// A client certificate and its key, in PEM.
    pub identity: Option<SecretSlice<u8>>,
    pub insecure: bool,
    /// What to do about an unknown issuer, as in "set ca-file in /etc/kubernetes/cloud.conf".
    pub ca_advice: String,
}

impl Tls {
    pub(super) fn configure(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, TlsError> {
        if self.insecure {
            builder = builder.tls_danger_accept_invalid_certs(true).tls_certs_only([]);
        } else if let Some(pem) = &self.ca {
            let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
            builder = builder.tls_certs_only(roots.ok_or(TlsError::EmptyCaFile)?);
        }
        if let Some(pem) = &self.identity {
            builder = builder.identity(Identity::from_pem(pem.expose_secret()).or(Err(TlsError::UnreadableIdentity))?);
        }
        Ok(builder)
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum TlsError {
    #[error("the CA file holds no PEM certificate")]
    EmptyCaFile,
    #[error("the client certificate and its key must be PEM, and the key unencrypted")]
    UnreadableIdentity,
    #[error(transparent)]
    Setup(reqwest::Error),
    #[error("invalid peer certificate: {0}")]
    Certificate(CertificateError),
    #[error(transparent)]
    Protocol(rustls::Error),
}

impl TlsError {
    /// `None` if TLS is not at fault, or the connection only broke.
    pub fn of_handshake(error: &reqwest::Error) -> Option<Self> {
        use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage, PeerIncompatible};
        match rustls_cause(error)?.clone() {
            InvalidCertificate(cause) => Some(Self::Certificate(cause)),
            AlertReceived(Alert::InternalError | Alert::BadRecordMac | Alert::UserCanceled | Alert::CloseNotify) => {
                None
            }
            cause @ (AlertReceived(_) | InvalidMessage(_) | PeerIncompatible(_)) => Some(Self::Protocol(cause)),
            _ => None,
        }
    }

    /// At boot, the clock may not be set yet.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Certificate(NotValidYet | NotValidYetContext { .. }))
    }

    pub fn advice(&self, ca_advice: &str, identity_advice: &str, url_setting: &str) -> String {
        use rustls::Error::{AlertReceived, InconsistentKeys, InvalidMessage, PeerIncompatible};
        match self {
            Self::UnreadableIdentity => identity_advice.into(),
            Self::Setup(error) if matches!(rustls_cause(error), Some(InconsistentKeys(_))) => identity_advice.into(),
            Self::Certificate(Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. }) => {
                "check this machine's clock, and the certificate's dates".into()
            }
            Self::Certificate(NotValidForName | NotValidForNameContext { .. }) => {
                format!("use a name that the certificate has in {url_setting}")
            }
            Self::Certificate(Other(cause)) if cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) => {
                "the server shows a CA's certificate as its own; give it one that is signed by that CA".into()
            }
            Self::EmptyCaFile | Self::Setup(_) | Self::Certificate(_) => ca_advice.into(),
            Self::Protocol(InvalidMessage(_)) => format!("that port does not speak TLS; check {url_setting}"),
            Self::Protocol(PeerIncompatible(_) | AlertReceived(Alert::ProtocolVersion)) => {
                "the server must offer TLS 1.2 or 1.3, with a current cipher".into()
            }
            Self::Protocol(AlertReceived(Alert::HandshakeFailure)) => {
                format!("the server has no current cipher, or wants a client certificate; {identity_advice}")
            }
            Self::Protocol(AlertReceived(Alert::UnrecognisedName)) => format!("check the name in {url_setting}"),
            Self::Protocol(_) => format!("the server wants a client certificate that it trusts; {identity_advice}"),
        }
    }
}

/// The `source` of an `io::Error` skips the error that it wraps.
fn rustls_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    let wrapped = error.downcast_ref().and_then(std::io::Error::get_ref).map(|inner| inner as &dyn Error);
    error.downcast_ref().or_else(|| rustls_cause(wrapped.or(error.source())?))
}
