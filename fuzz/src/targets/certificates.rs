//! A kubelet's request for a serving certificate, as PEM and as the DER inside it.

use nodemeta::node::CertificateNames;
use testkit::CertificateRequest;

use super::Target;

pub const TARGET: Target = Target { name: "certificates", seeds, run };

fn seeds() -> Vec<Vec<u8>> {
    let good = CertificateRequest::of("a", &["a.example.org", "192.0.2.1", "2001:db8::1"]);
    let mut two = good.clone();
    two.attributes.push(CertificateRequest::attribute(&[&[CertificateRequest::alt_names(&["kubernetes"])]]));
    vec![good.pem().into(), good.der(), two.der(), CertificateRequest::of("a", &["*.example.org"]).der()]
}

fn run(input: &[u8]) {
    for pem in [input, CertificateRequest::wrap(input).as_bytes()] {
        // No signature can be forged, so whatever is accepted must be the one good seed.
        if let Ok(names) = CertificateNames::read(pem, "system:node:a") {
            assert_eq!(names.dns, ["a.example.org"]);
            assert!(names.ips.iter().map(ToString::to_string).eq(["192.0.2.1", "2001:db8::1"]));
        }
    }
}
