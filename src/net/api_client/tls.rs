//! The TLS set-up for a cloud's API and for Kubernetes, and the ways in which TLS fails.

use std::error::Error;
use std::sync::Arc;

use rustls::CertificateError::{self, *};
use rustls::crypto::CryptoProvider;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription as Alert, ClientConfig, InconsistentKeys};
use secrecy::{ExposeSecret, SecretSlice};

use super::pem::{certificates, private_key};
use super::verifier::{Thumbprint, Verifier, is_ca_as_server, system_roots};
use crate::model::Failure;

#[derive(Debug, Default)]
pub struct Tls {
    /// PEM certificates that replace the system's roots.
    pub ca: Option<Vec<u8>>,
    pub identity: Option<ClientCertificate>,
    /// A certificate that is trusted whatever its issuer, name and dates.
    pub thumbprint: Option<Thumbprint>,
    pub insecure: bool,
    /// What to do about an unknown issuer, as in "set ca-file in /etc/kubernetes/cloud.conf".
    pub ca_advice: String,
}

/// Both in PEM. They may be the same file.
#[derive(Debug)]
pub struct ClientCertificate {
    pub chain: SecretSlice<u8>,
    pub key: SecretSlice<u8>,
}

impl ClientCertificate {
    /// The subject's common name.
    pub fn name(&self) -> Option<String> {
        let chain = certificates(self.chain.expose_secret());
        let (_, own) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
        own.subject().iter_common_name().next()?.as_str().ok().map(str::to_owned)
    }

    fn load(&self, provider: &CryptoProvider) -> Result<CertifiedKey, TlsError> {
        let chain = certificates(self.chain.expose_secret());
        let key = private_key(self.key.expose_secret()).filter(|_| !chain.is_empty()).ok_or(TlsError::UnreadableKey)?;
        let pair = CertifiedKey::new(chain, provider.key_provider.load_private_key(key).map_err(TlsError::Identity)?);
        match pair.keys_match() {
            Err(error @ rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err(TlsError::Identity(error))
            }
            // rustls cannot parse X.509 version 1, which servers accept.
            _ => Ok(pair),
        }
    }
}

impl Tls {
    pub fn client_config(&self) -> Result<ClientConfig, TlsError> {
        let trusted = match &self.ca {
            _ if self.insecure => None,
            Some(pem) => Some(certificates(pem)),
            None => Some(system_roots().map_err(TlsError::SystemRoots)?),
        };
        if trusted.as_ref().is_some_and(Vec::is_empty) && self.thumbprint.is_none() {
            return Err(if self.ca.is_some() { TlsError::EmptyCaFile } else { TlsError::NoSystemRoots });
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = Verifier::new(trusted, self.thumbprint.clone(), provider.signature_verification_algorithms);
        let identity = self.identity.as_ref().map(|identity| identity.load(&provider)).transpose()?;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(TlsError::Protocol)?.dangerous().with_custom_certificate_verifier(verifier);
        Ok(match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("the CA file holds no PEM certificate")]
    EmptyCaFile,
    #[error("this machine has no CA certificates")]
    NoSystemRoots,
    #[error(transparent)]
    SystemRoots(Failure),
    #[error("the client certificate and its key must both be unencrypted PEM")]
    UnreadableKey,
    #[error("cannot use the client certificate: {0}")]
    Identity(rustls::Error),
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
        use rustls::Error::{AlertReceived, InvalidMessage, PeerIncompatible};
        match self {
            Self::UnreadableKey | Self::Identity(_) => identity_advice.into(),
            Self::SystemRoots(_) => "check SSL_CERT_FILE and SSL_CERT_DIR".into(),
            Self::Certificate(Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. }) => {
                "check this machine's clock, and the certificate's dates".into()
            }
            Self::Certificate(NotValidForName | NotValidForNameContext { .. }) => {
                format!("use a name that the certificate has in {url_setting}")
            }
            Self::Certificate(cause) if is_ca_as_server(cause) => {
                format!("the server shows a CA's certificate as its own, so trust that very one: {ca_advice}")
            }
            Self::EmptyCaFile | Self::NoSystemRoots | Self::Certificate(_) => ca_advice.into(),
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
