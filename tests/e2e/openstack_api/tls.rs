//! Keystone and Nova behind a TLS front with a private CA.

use testkit::*;

use super::{cloud_conf, instance, lab};
use crate::tls_front::Front;

pub fn front(client_certificates: &str) -> Front {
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

/// The front's log tells this test's logins from the others'.
#[test]
fn a_refused_password_reaches_keystone_once_in_a_period() {
    let front = front("optional");
    let login = |password: &str| {
        let (user, project) = (lab().var("LAB_USER_ID"), lab().var("LAB_PROJECT_ID"));
        let place = format!("auth-url = https://127.0.0.1:{}/v3\nca-file = /ca.crt\nregion = RegionOne", front.port);
        let text = format!("[Global]\n{place}\nuser-id = {user}\ntenant-id = {project}\npassword = {password}\n");
        front.root.write("etc/kubernetes/cloud.conf", text);
    };
    let logins = |status| front.server.stderr().matches(&format!("POST /v3/auth/tokens HTTP/1.1\" {status}")).count();
    login("fake-wrong");
    let service = lab().netns.enter(|| Mock::start(|_| Reply::status(302)));
    let node = Nodemeta::inside(&front.root, &lab().netns).with(&["--metadata-url", &service.url()]);
    let node = node.with(&["--instance-id", lab().server(1, "ID"), "--api", "always", "--timeout", "1h"]);
    let mut agent = node.spawn(&["run", "--refresh", "1h"]);
    // The broken service brings each discovery forward. When the third begins, the second is over.
    let discoveries = || service.paths().iter().filter(|path| path.ends_with("/meta_data.json")).count();
    agent.wait_until("three discoveries", || discoveries() >= 3);
    assert_eq!(logins(401), 1, "{}", agent.stderr());

    login(lab().var("OS_PASSWORD"));
    agent.signal(Signal::Hup);
    agent.wait_for_log("zone-a");
    assert_eq!((logins(401), logins(201)), (1, 1));
}
