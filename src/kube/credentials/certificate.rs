//! Finds the Node's name in a kubelet's client certificate.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

const EXPLICIT_VERSION: u8 = 0xa0;
const COMMON_NAME: [u8; 3] = [0x55, 0x04, 0x03];

/// `NAME`, if the first certificate in `pem` is for `system:node:NAME`.
pub fn node_name(pem: &[u8]) -> Option<String> {
    let (_, rest) = str::from_utf8(pem).ok()?.split_once("-----BEGIN CERTIFICATE-----")?;
    let (body, _) = rest.split_once("-----END")?;
    let der = STANDARD.decode(body.split_whitespace().collect::<String>()).ok()?;
    let name = common_name(&der)?.strip_prefix("system:node:")?;
    (!name.is_empty()).then(|| name.to_owned())
}

fn common_name(der: &[u8]) -> Option<&str> {
    let (_, certificate) = elements(der).next()?;
    let (_, signed) = elements(certificate).next()?;
    // The subject follows the serial number, the algorithm, the issuer and the validity.
    let mut fields = elements(signed).skip_while(|(tag, _)| *tag == EXPLICIT_VERSION);
    let (_, subject) = fields.nth(4)?;
    let mut attributes = elements(subject).flat_map(|(_, set)| elements(set));
    attributes.find_map(|(_, attribute)| {
        let mut parts = elements(attribute);
        let ((_, kind), (_, value)) = (parts.next()?, parts.next()?);
        str::from_utf8(value).ok().filter(|_| kind == COMMON_NAME)
    })
}

/// The tag and content of each DER element, up to the first that is damaged.
fn elements(mut input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, first], rest) = input.split_first_chunk()?;
        let (length, rest) = match first {
            0..=0x7f => (usize::from(first), rest),
            0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(usize::from(first & 0x7f))?;
                let length = digits.iter().fold(0, |n, &d| n << 8 | usize::from(d));
                (length, rest)
            }
            _ => return None,
        };
        let content;
        (content, input) = rest.split_at_checked(length)?;
        Some((tag, content))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn element(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
        let content = parts.concat();
        let length = u16::try_from(content.len()).unwrap().to_be_bytes();
        [&[tag, 0x82], &length[..], &content].concat()
    }

    fn certificate(issuer: &str, subject: &str) -> Vec<u8> {
        let attribute = |kind: &[u8], value: &str| {
            let parts = [element(6, &[kind]), element(12, &[value.as_bytes()])];
            element(0x31, &[&element(0x30, &[&parts.concat()])])
        };
        let name = |common| {
            let group = attribute(&[0x55, 4, 10], "system:node:group");
            element(0x30, &[&group, &attribute(&COMMON_NAME, common)])
        };
        let (version, serial, empty) = ([0xa0, 3, 2, 1, 2], [2, 1, 7], [0x30, 0]);
        let (issuer, subject) = (name(issuer), name(subject));
        let signed = element(0x30, &[&version, &serial, &empty, &issuer, &empty, &subject]);
        element(0x30, &[&signed])
    }

    fn pem(der: &[u8]) -> Vec<u8> {
        let body = STANDARD.encode(der);
        format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n").into_bytes()
    }

    #[test]
    fn only_the_subject_of_a_kubelet_names_a_node() {
        let kubelet = pem(&certificate("ca", "system:node:worker-1.example.org"));
        assert_eq!(node_name(&kubelet).unwrap(), "worker-1.example.org");
        assert_eq!(node_name(&pem(&certificate("system:node:ca", "admin"))), None);
    }

    #[test]
    fn a_damaged_certificate_does_not_panic() {
        let der = certificate("ca", "system:node:worker-1");
        for at in 0..der.len() {
            assert_eq!(node_name(&pem(&der[..at])), None);
            for byte in [0, 0x7f, 0x83, 0xff] {
                let mut changed = der.clone();
                changed[at] = byte;
                node_name(&pem(&changed));
            }
        }
    }
}
