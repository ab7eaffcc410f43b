//! Keystone and Nova behind a TLS front with a private CA.

use testkit::*;

use super::{cloud_conf, instance, lab};
use crate::tls_front::Front;

fn front(client_certificates: &str) -> Front {
    Front::start(&lab().netns, [lab().var("LAB_KEYSTONE_URL"), lab().var("LAB_COMPUTE_URL")], client_certificates)
}

fn get(front: &Front, lines: &str) -> Output {
    let url = format!("auth-url = https://127.0.0.1:{}/v3", front.port);
    front.root.write("etc/kubernetes/cloud.conf", cloud_conf(&format!("{url}\n{lines}\n")));
    instance(&front.root, &["get", lab().server(1, "ID"), "--timeout", "1h"])
}

#[test]
fn a_private_ca_is_trusted_only_when_named() {
    let front = front("optional");
    assert_eq!(get(&front, "ca-file = /ca.crt").success().json()["zone"], "zone-a");
    assert!(front.server.stderr().contains("GET /v2.1/servers/"), "{}", front.server.stderr());
    for lines in ["", "ca-file = /other.crt"] {
        get(&front, lines).fails(1).says(&format!("127.0.0.1:{}", front.port)).says("ca-file");
    }
    get(&front, "tls-insecure = true").success().says("not verified");
    let other_name = format!("ca-file = /ca.crt\nauth-url = https://localhost:{}/v3", front.port);
    get(&front, &other_name).fails(1).says("a name that the certificate has");
}

#[test]
fn a_client_certificate_is_shown() {
    let front = front("required");
    get(&front, "ca-file = /ca.crt\ncert-file = /client.crt\nkey-file = /client.key").success();
    get(&front, "ca-file = /ca.crt").fails(1).says("cert-file");
    get(&front, "ca-file = /ca.crt\ncert-file = /client.crt\nkey-file = /other.key").fails(1).says("its key");
}
