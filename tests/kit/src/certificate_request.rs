//! Signed PKCS #10 requests, also in shapes that no tool would write.

use std::net::IpAddr;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

/// Each part is a list of DER elements.
#[derive(Clone)]
pub struct CertificateRequest {
    pub subject: Vec<Vec<u8>>,
    pub attributes: Vec<Vec<u8>>,
    pub has_bad_signature: bool,
}

pub fn der(tag: u8, parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let body: Vec<u8> = parts.iter().flat_map(|part| part.as_ref()).copied().collect();
    let head = match u16::try_from(body.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![tag, short],
        [0, long] => vec![tag, 0x81, long],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [head, body].concat()
}

impl CertificateRequest {
    /// As that Node's kubelet would make it. Each name is a DNS name or an address.
    pub fn of(node: &str, names: &[&str]) -> Self {
        Self {
            subject: vec![
                Self::subject_part(10, "system:nodes"),
                Self::subject_part(3, &format!("system:node:{node}")),
            ],
            attributes: vec![Self::attribute(&[&[Self::alt_names(names)]])],
            has_bad_signature: false,
        }
    }

    /// `kind` ends the OID: 3 for CN, 10 for O.
    pub fn subject_part(kind: u8, text: &str) -> Vec<u8> {
        der(0x31, &[der(0x30, &[der(6, &[[0x55, 4, kind]]), der(0x13, &[text])])])
    }

    /// An extension request, each of whose values is a list of extensions.
    pub fn attribute(values: &[&[Vec<u8>]]) -> Vec<u8> {
        let values = Vec::from_iter(values.iter().map(|extensions| der(0x30, extensions)));
        der(0x30, &[der(6, &[[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 14]]), der(0x31, &values)])
    }

    /// `kind` ends the OID: 17 for alternative names, 19 for basic constraints.
    pub fn extension(kind: u8, value: &[u8]) -> Vec<u8> {
        der(0x30, &[der(6, &[[0x55, 0x1d, kind]]), der(4, &[value])])
    }

    pub fn alt_names(names: &[&str]) -> Vec<u8> {
        let encode = |name: &&str| match name.parse() {
            Ok(IpAddr::V4(ip)) => der(0x87, &[ip.octets()]),
            Ok(IpAddr::V6(ip)) => der(0x87, &[ip.octets()]),
            Err(_) => der(0x82, &[name]),
        };
        Self::extension(17, &der(0x30, &Vec::from_iter(names.iter().map(encode))))
    }

    pub fn der(&self) -> Vec<u8> {
        let (key, ed25519) = (Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap(), der(0x30, &[der(6, &[b"+ep"])]));
        let public = der(0x30, &[&ed25519, &der(3, &[&[0], key.public_key().as_ref()])]);
        let info = der(0x30, &[der(2, &[[0]]), der(0x30, &self.subject), public, der(0xa0, &self.attributes)]);
        let signature = key.sign(if self.has_bad_signature { b"something else" } else { &info });
        der(0x30, &[info, ed25519, der(3, &[&[0], signature.as_ref()])])
    }

    pub fn pem(&self) -> String {
        Self::wrap(&self.der())
    }

    pub fn wrap(der: &[u8]) -> String {
        let lines: String = der.chunks(48).map(|line| STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN CERTIFICATE REQUEST-----\n{lines}-----END CERTIFICATE REQUEST-----\n")
    }

    /// The CertificateSigningRequest for a serving certificate, as the API server stores that Node's.
    pub fn object(name: &str, node: &str, pem: &str) -> Value {
        json!({
            "apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": name},
            "spec": {
                "signerName": "kubernetes.io/kubelet-serving", "usages": ["digital signature", "server auth"],
                "username": format!("system:node:{node}"), "groups": ["system:nodes", "system:authenticated"],
                "request": STANDARD.encode(pem),
            },
        })
    }
}
