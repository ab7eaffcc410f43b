//! A request for a serving certificate, and the rule's steps 1 and 2. Every byte of it is hostile.
//!
//! The signer reads the request again with another parser, so only the one shape that a kubelet sends is accepted.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestSpec};
use rustls::crypto::aws_lc_rs::default_provider;
use webpki::RawPublicKeyEntity;
use x509_parser::asn1_rs::{Any, FromDer};

pub const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";
const NODE_PREFIX: &str = "system:node:";
const NODES: &str = "system:nodes";
const MAX_BYTES: usize = 16 << 10;
const MAX_NAMES: usize = 128;

const BOOLEAN: u8 = 0x01;
const INTEGER: u8 = 0x02;
const BIT_STRING: u8 = 0x03;
const OCTET_STRING: u8 = 0x04;
const OID: u8 = 0x06;
const UTF8_STRING: u8 = 0x0c;
const PRINTABLE_STRING: u8 = 0x13;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const DNS_NAME: u8 = 0x82;
const IP_ADDRESS: u8 = 0x87;
const ATTRIBUTES: u8 = 0xa0;

const COMMON_NAME: &[u8] = &[0x55, 0x04, 0x03];
const ORGANIZATION: &[u8] = &[0x55, 0x04, 0x0a];
const SUBJECT_ALT_NAME: &[u8] = &[0x55, 0x1d, 0x11];
const EXTENSION_REQUEST: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x09, 0x0e];

/// The little that is kept of a CertificateSigningRequest.
#[derive(Debug, Clone, PartialEq)]
pub struct ServingRequest {
    pub name: String,
    pub resource_version: String,
    /// The API server vouches for this alone.
    pub requester: String,
    /// In seconds since 1970.
    pub created: i64,
    /// What it asks for, or what is wrong with its form. `None` once it is decided, and for another signer.
    pub pending: Option<Result<CertificateNames, &'static str>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CertificateNames {
    /// In lower case.
    pub dns: Vec<String>,
    pub ips: Vec<IpAddr>,
}

impl From<CertificateSigningRequest> for ServingRequest {
    fn from(CertificateSigningRequest { metadata, spec, status }: CertificateSigningRequest) -> Self {
        let conditions = status.and_then(|status| status.conditions).unwrap_or_default();
        let is_decided = conditions.iter().any(|it| ["Approved", "Denied", "Failed"].contains(&it.type_.as_str()));
        Self {
            name: metadata.name.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            created: metadata.creation_timestamp.map_or(0, |time| time.0.as_second()),
            pending: (!is_decided && spec.signer_name == SERVING_SIGNER).then(|| read_spec(&spec)),
            requester: spec.username.unwrap_or_default(),
        }
    }
}

impl ServingRequest {
    /// The name of the Node whose kubelet has asked.
    pub fn node(&self) -> Option<&str> {
        self.requester.strip_prefix(NODE_PREFIX)
    }
}

fn read_spec(spec: &CertificateSigningRequestSpec) -> Result<CertificateNames, &'static str> {
    let is_in_nodes = spec.groups.iter().flatten().any(|group| group == NODES);
    let requester = spec.username.as_deref().filter(|name| is_in_nodes && name.starts_with(NODE_PREFIX));
    let requester = requester.ok_or("it does not come from a kubelet")?;
    let mut usages: Vec<&str> = spec.usages.iter().flatten().map(String::as_str).collect();
    usages.sort_unstable();
    match usages[..] {
        ["digital signature", "server auth"] | ["digital signature", "key encipherment", "server auth"] => {
            CertificateNames::read(&spec.request.0, requester)
        }
        _ => Err("its usages are not those of a kubelet's serving certificate"),
    }
}

impl CertificateNames {
    /// Reads a PKCS #10 request in PEM, whose subject must be `requester`.
    pub fn read(pem: &[u8], requester: &str) -> Result<Self, &'static str> {
        const MALFORMED: &str = "it is not one well-formed certificate request";
        if pem.len() > MAX_BYTES {
            return Err("it is larger than 16 KiB");
        }
        let der = decode_pem(pem).ok_or(MALFORMED)?;
        let [request] = exactly(&der, [SEQUENCE]).ok_or(MALFORMED)?;
        let [info, algorithm, signature] = exactly(request.body, [SEQUENCE, SEQUENCE, BIT_STRING]).ok_or(MALFORMED)?;
        let fields = exactly(info.body, [INTEGER, SEQUENCE, SEQUENCE, ATTRIBUTES]);
        let [_, subject, key, attributes] = fields.filter(|[version, ..]| version.body == [0]).ok_or(MALFORMED)?;

        let wanted = [(COMMON_NAME, requester.as_bytes()), (ORGANIZATION, NODES.as_bytes())];
        if read_subject(subject.body) != Some(wanted) {
            return Err("its subject is not exactly O=system:nodes and the requester as CN");
        }
        let names = only_alt_names(attributes.body)
            .ok_or("it must have one attribute with one extension, the subject's alternative names")?;
        if !(1..=MAX_NAMES).contains(&names.len()) {
            return Err("it must have from 1 to 128 names and addresses");
        }
        let names = Self::of(&names)?;
        let is_signed = verifies(key.whole, algorithm.body, info.whole, signature.body);
        is_signed.then_some(names).ok_or("its signature does not verify")
    }

    fn of(elements: &[Element]) -> Result<Self, &'static str> {
        let mut names = Self::default();
        for element in elements {
            match (element.tag, element.body) {
                (DNS_NAME, body) => {
                    let name = str::from_utf8(body).ok().filter(|name| is_dns_name(name));
                    names.dns.push(name.ok_or("it has a wildcard or a malformed DNS name")?.to_ascii_lowercase());
                }
                (IP_ADDRESS, body) => {
                    let v4 = <[u8; 4]>::try_from(body).map(IpAddr::from);
                    let ip = v4.or_else(|_| <[u8; 16]>::try_from(body).map(IpAddr::from));
                    names.ips.push(ip.map_err(|_| "it has a malformed IP address")?.to_canonical());
                }
                _ => return Err("it has a name that is neither a DNS name nor an IP address"),
            }
        }
        Ok(names)
    }
}

/// Some clients would take a name that spells an address for that address.
pub(super) fn is_dns_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    name.len() <= 253 && name.split('.').all(is_label) && name.parse::<IpAddr>().is_err()
}

/// One block, with no header and nothing around it.
fn decode_pem(pem: &[u8]) -> Option<Vec<u8>> {
    let body = pem.strip_prefix(b"-----BEGIN CERTIFICATE REQUEST-----\n")?;
    let body = body.trim_ascii_end().strip_suffix(b"\n-----END CERTIFICATE REQUEST-----")?;
    STANDARD.decode(body.iter().copied().filter(|byte| *byte != b'\n').collect::<Vec<_>>()).ok()
}

/// Both parts, sorted by their OIDs.
fn read_subject(subject: &[u8]) -> Option<[(&[u8], &[u8]); 2]> {
    let [first, second] = exactly(subject, [SET, SET])?.map(|set| {
        let [pair] = exactly(set.body, [SEQUENCE])?;
        let [oid, value] = exactly(pair.body, [OID, PRINTABLE_STRING]).or(exactly(pair.body, [OID, UTF8_STRING]))?;
        Some((oid.body, value.body))
    });
    Some([first?.min(second?), first?.max(second?)])
}

fn only_alt_names(attributes: &[u8]) -> Option<Vec<Element<'_>>> {
    let [attribute] = exactly(attributes, [SEQUENCE])?;
    let [_, values] = exactly(attribute.body, [OID, SET]).filter(|[oid, _]| oid.body == EXTENSION_REQUEST)?;
    let [extensions] = exactly(values.body, [SEQUENCE])?;
    let [extension] = exactly(extensions.body, [SEQUENCE])?;
    let critical = exactly(extension.body, [OID, BOOLEAN, OCTET_STRING]).map(|[oid, _, value]| [oid, value]);
    let [oid, value] = exactly(extension.body, [OID, OCTET_STRING]).or(critical)?;
    let [names] = exactly(value.body, [SEQUENCE]).filter(|_| oid.body == SUBJECT_ALT_NAME)?;
    elements(names.body)
}

/// With any algorithm that our TLS accepts.
fn verifies(key: &[u8], algorithm: &[u8], signed: &[u8], bit_string: &[u8]) -> bool {
    let key = key.into();
    let (Ok(key), [0, signature @ ..]) = (RawPublicKeyEntity::try_from(&key), bit_string) else { return false };
    let known = default_provider().signature_verification_algorithms.all.iter();
    known
        .filter(|known| known.signature_alg_id().as_ref() == algorithm)
        .any(|known| key.verify_signature(*known, signed, signature).is_ok())
}

struct Element<'a> {
    tag: u8,
    body: &'a [u8],
    whole: &'a [u8],
}

/// The DER elements that fill `bytes`, with no byte left over.
fn elements(mut bytes: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut elements = Vec::new();
    while let Some(&tag) = bytes.first() {
        let (rest, any) = Any::from_der(bytes).ok()?;
        elements.push(Element { tag, body: any.data, whole: &bytes[..bytes.len() - rest.len()] });
        bytes = rest;
    }
    Some(elements)
}

fn exactly<const N: usize>(bytes: &[u8], tags: [u8; N]) -> Option<[Element<'_>; N]> {
    elements(bytes).filter(|found| found.iter().map(|element| element.tag).eq(tags))?.try_into().ok()
}
