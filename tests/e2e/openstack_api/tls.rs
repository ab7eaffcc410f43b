//! Keystone and Nova behind a TLS front with a private CA.

use std::process::Command;

use testkit::*;

use super::{cloud_conf, instance, lab};

const CERTIFICATES: &str = r#"
key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
for ca in ca other; do openssl req -x509 $key -subj /CN=$ca -keyout $ca.key -out $ca.crt; done
for leaf in server client; do
    openssl req -x509 $key -subj /CN=$leaf -keyout $leaf.key -out $leaf.crt -CA ca.crt -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
done"#;

struct Front {
    root: Root,
    port: String,
    server: Running,
}

impl Front {
    fn start(client_certificates: &str) -> Self {
        let root = Root::empty();
        run_tool(Command::new("sh").args(["-ec", CERTIFICATES]).current_dir(root.path()));
        let mut python = lab().netns.command("python3");
        python.arg(repo("tests/e2e/openstack_api/tls_front.py")).current_dir(root.path());
        python.args([lab().var("LAB_KEYSTONE_URL"), lab().var("LAB_COMPUTE_URL"), client_certificates]);
        let server = Running::start(python);
        server.wait_until("its port", || server.stdout().ends_with('\n'));
        Self { root, port: server.stdout().trim().to_owned(), server }
    }

    fn get(&self, lines: &str) -> Output {
        let url = format!("auth-url = https://127.0.0.1:{}/v3", self.port);
        self.root.write("etc/kubernetes/cloud.conf", cloud_conf(&format!("{url}\n{lines}\n")));
        instance(&self.root, &["get", lab().server(1, "ID"), "--timeout", "1h"])
    }
}

#[test]
fn a_private_ca_is_trusted_only_when_named() {
    let front = Front::start("optional");
    assert_eq!(front.get("ca-file = /ca.crt").success().json()["zone"], "zone-a");
    assert!(front.server.stderr().contains("GET /v2.1/servers/"), "{}", front.server.stderr());
    for lines in ["", "ca-file = /other.crt"] {
        front.get(lines).fails(1).says(&format!("127.0.0.1:{}", front.port)).says("ca-file");
    }
    front.get("tls-insecure = true").success().says("not verified");
    let other_name = format!("ca-file = /ca.crt\nauth-url = https://localhost:{}/v3", front.port);
    front.get(&other_name).fails(1).says("a name that the certificate has");
}

#[test]
fn a_client_certificate_is_shown() {
    let front = Front::start("required");
    front.get("ca-file = /ca.crt\ncert-file = /client.crt\nkey-file = /client.key").success();
    front.get("ca-file = /ca.crt").fails(1).says("cert-file");
    front.get("ca-file = /ca.crt\ncert-file = /client.crt\nkey-file = /other.key").fails(1).says("its key");
}
