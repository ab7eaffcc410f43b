//! Which certificates the API client trusts, against a real TLS server.

use testkit::*;

use crate::tls_front::Front;

/// Mocks of Keystone and Nova, behind a server whose certificate `script` makes.
struct Site {
    netns: Netns,
    api: OpenStackApi,
    front: Front,
}

impl Site {
    fn new(script: &str) -> Self {
        let netns = Netns::sealed();
        let api = netns.enter(OpenStackApi::start);
        let front = Front::start_after(script, &netns, [&api.keystone.url(), &api.nova.url()], "optional");
        Self { netns, api, front }
    }

    /// With `lines` added to `[Global]`.
    fn node(&self, lines: &str) -> Nodemeta {
        let url = format!("auth-url = https://127.0.0.1:{}/v3", self.front.port);
        self.front.root.write("etc/kubernetes/cloud.conf", format!("{}{url}\n{lines}\n", self.api.cloud_conf()));
        Nodemeta::inside(&self.front.root, &self.netns)
    }
}

const GET: &[&str] = &["instance", "get", SERVER1, "--timeout", "1h"];

/// Signs `server.crt` again, for the time between two dates as `date -d` reads them.
fn valid_between(start: &str, end: &str) -> String {
    format!(
        r#"printf '[ca]\ndefault_ca=ca\ndatabase=index\nserial=serial\npolicy=any\ncopy_extensions=copy\n[any]\n' >ca.cnf
        : >index
        openssl req -new -key server.key -subj /CN=server -addext subjectAltName=IP:127.0.0.1 -out server.csr
        openssl ca -batch -config ca.cnf -cert ca.crt -keyfile ca.key -md sha256 -outdir . -rand_serial -preserveDN \
            -startdate $(date -ud '{start}' +%Y%m%d%H%M%SZ) -enddate $(date -ud '{end}' +%Y%m%d%H%M%SZ) \
            -in server.csr -out server.crt"#
    )
}

#[test]
fn a_certificate_that_is_not_yet_valid_is_tried_again_and_an_expired_one_is_not() {
    Site::new(&valid_between("8 seconds", "1 day")).node("ca-file = /ca.crt").run(GET).success();
    let expired = Site::new(&valid_between("2 days ago", "1 day ago"));
    expired.node("ca-file = /ca.crt").run(GET).fails(1).says("expired").says("clock");
}

#[test]
fn plain_http_needs_no_ca_bundle_and_is_not_mistaken_for_tls() {
    let site = Site::new("");
    let plain = format!("auth-url = {}", site.api.auth_url());
    site.node(&plain).env("SSL_CERT_FILE", "/dev/null").run(GET).success();

    let answers_at_once = "import socket; s = socket.create_server(('127.0.0.1', 8443)); print(flush=True)\n\
        c = s.accept()[0]; c.recv(9999); c.send(b'HTTP/1.1 400 Bad Request\\r\\n\\r\\n'); c.recv(1)";
    let mut python = site.netns.command("python3");
    python.args(["-c", answers_at_once]);
    let server = Running::start(python);
    server.wait_until("its port", || server.stdout().ends_with('\n'));
    site.node("ca-file = /ca.crt\nauth-url = https://127.0.0.1:8443/v3").run(GET).fails(1).says("does not speak TLS");
}
