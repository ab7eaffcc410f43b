//! Certificates and keys in PEM, however an editor has saved them.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::lossy_text;
use crate::model::text::join;

/// Like Go, this passes over one that is damaged.
pub fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(trimmed(pem).as_bytes()).flatten().collect()
}

pub fn private_key(pem: &[u8]) -> Option<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(trimmed(pem).as_bytes()).ok()
}

/// A block may be indented as it was in YAML, and each file that went into a bundle may have had a byte order mark.
fn trimmed(pem: &[u8]) -> String {
    join(lossy_text(pem).split(['\r', '\n', '\u{feff}']).map(str::trim).filter(|line| !line.is_empty()), "\n")
}
