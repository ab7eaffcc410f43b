//! Steps 1 and 2: only the shape that a kubelet sends is read.

use nodemeta::node::CertificateNames;
use serde_json::{Value, json};
use testkit::{CertificateRequest as Request, der};

use super::stored;

fn good() -> Request {
    Request::of("a", &["A.example.org", "192.0.2.1", "2001:db8::1", "::ffff:192.0.2.2"])
}

#[track_caller]
fn assert_refused(pem: &str, why: &str) {
    let error = CertificateNames::read(pem.as_bytes(), "system:node:a").unwrap_err();
    assert!(error.contains(why), "{error}\n{pem}");
}

#[test]
fn a_kubelets_request_gives_its_names() {
    let names = CertificateNames::read(good().pem().as_bytes(), "system:node:a").unwrap();
    assert_eq!(names.dns, ["a.example.org"]);
    assert!(names.ips.iter().map(ToString::to_string).eq(["192.0.2.1", "2001:db8::1", "192.0.2.2"]));
}

#[test]
fn no_name_can_hide_behind_the_first_list() {
    let (own, other) = (|| Request::alt_names(&["a"]), || Request::alt_names(&["kubernetes.default"]));
    let list = |name: &str| der(0x30, &[der(0x82, &[name])]);
    let is_ca = Request::extension(19, &der(0x30, &[der(1, &[[0xff]])]));
    for attributes in [
        vec![],
        vec![Request::attribute(&[&[own()]]), Request::attribute(&[&[other()]])],
        vec![Request::attribute(&[&[own()], &[other()]])],
        vec![Request::attribute(&[&[own(), other()]])],
        vec![Request::attribute(&[&[own(), is_ca.clone()]])],
        vec![Request::attribute(&[&[is_ca]])],
        vec![Request::attribute(&[&[Request::extension(17, &[list("a"), list("b")].concat())]])],
    ] {
        assert_refused(&Request { attributes, ..good() }.pem(), "one attribute with one extension");
    }
}

#[test]
fn each_name_is_a_plain_dns_name_or_an_address() {
    let with = |name: Vec<u8>| {
        let attributes = vec![Request::attribute(&[&[Request::extension(17, &der(0x30, &[name]))]])];
        Request { attributes, ..good() }.pem()
    };
    for name in ["*.example.org", "a.", ".a", "", "a b", "a\0.b", "-a", "ä", "a_b", "10.96.0.1", &"a".repeat(64)] {
        assert_refused(&with(der(0x82, &[name])), "malformed DNS name");
    }
    assert_refused(&with(der(0x87, &[[192, 0, 2, 0, 255, 255, 255, 0]])), "malformed IP address");
    // An e-mail address, a URI, and a DNS name in pieces or in the wrong class.
    for tag in [0x81, 0x86, 0xa2, 0x02] {
        assert_refused(&with(der(tag, &["a"])), "neither");
    }
    assert_refused(&Request::of("a", &[]).pem(), "from 1 to 128");
    assert_refused(&Request::of("a", &["a"; 129]).pem(), "from 1 to 128");
    assert_refused(&Request::of("a", &["a"; 5000]).pem(), "16 KiB");
}

#[test]
fn the_subject_is_exactly_the_requester() {
    let part = Request::subject_part;
    let (nodes, own) = (|| part(10, "system:nodes"), || part(3, "system:node:a"));
    for subject in [
        vec![own()],
        vec![own(), own()],
        vec![nodes(), part(3, "system:node:b")],
        vec![part(10, "system:masters"), own()],
        vec![nodes(), part(10, "system:masters"), own()],
    ] {
        assert_refused(&Request { subject, ..good() }.pem(), "subject");
    }
}

#[test]
fn nothing_may_surround_the_request_and_no_bit_of_it_may_change() {
    let (pem, bytes) = (good().pem(), good().der());
    let with_header = pem.replacen('\n', "\nComment: x\n\n", 1);
    for pem in [pem.repeat(2), format!("x\n{pem}"), with_header, Request::wrap(&[&bytes[..], &[5, 0]].concat())] {
        assert_refused(&pem, "well-formed");
    }
    assert_refused(&Request { has_bad_signature: true, ..good() }.pem(), "signature");
    for bit in 0..bytes.len() * 8 {
        let mut changed = bytes.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert_refused(&Request::wrap(&changed), "");
    }
}

#[test]
fn only_a_kubelets_undecided_request_for_serving_counts() {
    let pending = |change: fn(&mut Value)| {
        let mut object = Request::object("r", "a", &good().pem());
        change(&mut object);
        stored(object).pending.as_ref().map(Result::is_ok)
    };
    assert_eq!(
        pending(|it| it["spec"]["usages"] = json!(["server auth", "key encipherment", "digital signature"])),
        Some(true)
    );
    assert_eq!(
        pending(|it| it["spec"]["usages"] = json!(["server auth", "client auth", "digital signature"])),
        Some(false)
    );
    assert_eq!(pending(|it| it["spec"]["groups"] = json!(["system:authenticated"])), Some(false));
    assert_eq!(pending(|it| it["spec"]["username"] = json!("system:node:b")), Some(false));
    assert_eq!(pending(|it| it["spec"]["signerName"] = json!("kubernetes.io/kube-apiserver-client")), None);
    assert_eq!(pending(|it| it["status"] = json!({"conditions": [{"type": "Denied", "status": "True"}]})), None);
}
