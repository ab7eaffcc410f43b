//! Which server certificates are trusted.

use std::path::PathBuf;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::pem::certificates;
use crate::host::read_given;
use crate::model::Failure;

/// A distribution's whole bundle takes a twentieth of this.
const BUNDLE_LIMIT: u64 = 4 << 20;

/// The library would read the files that the variables name whatever their size, so those are read here.
pub(super) fn system_roots() -> Result<Vec<CertificateDer<'static>>, Failure> {
    let [file, folders] =
        ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(|name| std::env::var_os(name).filter(|value| !value.is_empty()));
    if file.is_none() && folders.is_none() {
        return Ok(rustls_native_certs::load_native_certs().certs);
    }
    let entries = folders.iter().flat_map(std::env::split_paths).flat_map(std::fs::read_dir).flatten().flatten();
    let in_folders = entries.map(|entry| entry.path()).filter(|path| path.is_file());
    let mut roots = Vec::new();
    for path in file.map(PathBuf::from).into_iter().chain(in_folders) {
        match read_given(&path, BUNDLE_LIMIT) {
            Ok(pem) => roots.extend(certificates(&pem)),
            Err(Failure::Absent(_)) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(roots)
}

/// The SHA-1 or SHA-256 of one certificate.
#[derive(Debug, Clone)]
pub struct Thumbprint(Vec<u8>);

impl Thumbprint {
    /// As in `AB:CD:…`.
    pub fn parse(text: &str) -> Option<Self> {
        let byte = |pair: &str| u8::from_str_radix(pair, 16).ok().filter(|_| pair.len() == 2);
        let hash: Vec<u8> = text.split(':').map(byte).collect::<Option<_>>()?;
        matches!(hash.len(), 20 | 32).then_some(Self(hash))
    }

    fn matches(&self, certificate: &[u8]) -> bool {
        [&SHA1_FOR_LEGACY_USE_ONLY, &SHA256].into_iter().any(|hash| digest(hash, certificate).as_ref() == self.0)
    }
}

#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` accepts any server.
    trusted: Option<(Vec<CertificateDer<'static>>, RootCertStore)>,
    thumbprint: Option<Thumbprint>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(
        trusted: Option<Vec<CertificateDer<'static>>>,
        thumbprint: Option<Thumbprint>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Arc<Self> {
        let with_store = |certificates: Vec<CertificateDer<'static>>| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(certificates.iter().cloned());
            (certificates, store)
        };
        Arc::new(Self { trusted: trusted.map(with_store), thumbprint, algorithms })
    }
}

pub(super) fn is_ca_as_server(error: &CertificateError) -> bool {
    matches!(error, CertificateError::Other(cause) if cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some((trusted, store)) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        if self.thumbprint.as_ref().is_some_and(|thumbprint| thumbprint.matches(own)) {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(own)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, store, intermediates, now, self.algorithms.all) {
            // A certificate that is itself trusted needs no issuer, as in curl and Go. Its dates are checked
            // before either of these errors can arise.
            Err(Error::InvalidCertificate(why))
                if trusted.contains(own) && (why == CertificateError::UnknownIssuer || is_ca_as_server(&why)) => {}
            result => result?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trusted {
            Some(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trusted {
            Some(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
