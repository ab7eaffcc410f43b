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
        Self::asking_for(script, "optional")
    }

    fn asking_for(script: &str, client_certificates: &str) -> Self {
        let netns = Netns::sealed();
        let api = netns.enter(OpenStackApi::start);
        let front = Front::start_after(script, &netns, [&api.keystone.url(), &api.nova.url()], client_certificates);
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

/// As `openssl req -x509` makes it: its own issuer, and marked as a CA.
const SELF_SIGNED: &str = "for name in server twin; do
    openssl req -x509 $key -subj /CN=server -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:TRUE \\
        -keyout $name.key -out $name.crt
done";

#[test]
fn a_self_signed_certificate_is_trusted_if_the_ca_file_holds_that_very_one() {
    let site = Site::new(SELF_SIGNED);
    site.node("ca-file = /server.crt").run(GET).success();
    for lines in ["", "ca-file = /ca.crt", "ca-file = /twin.crt"] {
        site.node(lines).run(GET).fails(1).says("ca-file");
    }
    let other_name = format!("ca-file = /server.crt\nauth-url = https://localhost:{}/v3", site.front.port);
    site.node(&other_name).run(GET).fails(1).says("a name that the certificate has");
}

#[test]
fn a_certificate_in_the_ca_file_needs_no_issuer_but_must_not_have_expired() {
    Site::new("").node("ca-file = /server.crt").run(GET).success();
    let expired = valid_between("2 days ago", "1 day ago");
    let as_ca = expired.replace("-out server.csr", "-addext basicConstraints=CA:TRUE -out server.csr");
    for script in [expired, as_ca.replace("-cert ca.crt -keyfile ca.key", "-selfsign -keyfile server.key")] {
        Site::new(&script).node("ca-file = /server.crt").run(GET).fails(1).says("expired");
    }
}

#[test]
fn on_the_other_clouds_the_systems_roots_may_hold_a_self_signed_certificate() {
    fn check<C: MockCloud>() {
        let netns = Netns::sealed();
        let api = netns.enter(CloudApi::<C>::start);
        let front = Front::start_after(SELF_SIGNED, &netns, [&api.server.url(); 2].map(String::as_str), "optional");
        front.root.write(C::CONFIG_PATH, C::config(&format!("https://127.0.0.1:{}", front.port)));
        let get = |variable, path| {
            Nodemeta::inside(&front.root, &netns).env(variable, &front.root.arg(path)).run(&["instance", "get", C::ID])
        };
        get("SSL_CERT_FILE", "server.crt").success();
        get("SSL_CERT_DIR", "").success();
        get("SSL_CERT_FILE", "twin.crt").fails(1).says("TLS to 127.0.0.1");
    }
    check::<CloudStack>();
    check::<QingCloud>();
    check::<Ovirt>();
}

#[test]
fn a_huge_ca_bundle_is_refused_by_name_and_plain_http_does_not_read_it() {
    let site = Site::new("truncate -s 300M huge.pem; cp ca.crt full.pem; truncate -s 4M full.pem");
    let get = |lines: &str, variable, path| {
        let node = site.node(lines).env(variable, &site.front.root.arg(path));
        node.under(&["sh", "-ec", r#"ulimit -d 65536; exec "$@""#, "sh"]).run(GET)
    };
    get(&format!("auth-url = {}", site.api.auth_url()), "SSL_CERT_FILE", "huge.pem").success();
    get("", "SSL_CERT_FILE", "full.pem").success();
    for (variable, path) in [("SSL_CERT_FILE", "huge.pem"), ("SSL_CERT_DIR", "")] {
        get("", variable, path).fails(1).says("huge.pem").says("4 MiB");
    }
}

/// A PEM file as editors save it, as it is pasted from YAML, and after another file in a bundle.
fn saved_forms(pem: &str, other: &str) -> [Vec<u8>; 5] {
    [
        format!("\u{feff}{}", pem.replace('\n', "\r\n")).into(),
        format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        pem.lines().map(|line| format!("    {line} \n")).collect::<String>().into(),
        pem.trim_end().replace('\n', "\r").into(),
        format!("\u{feff}{other}\u{feff}{pem}").into(),
    ]
}

#[test]
fn certificates_and_keys_are_read_however_they_were_saved() {
    let site = Site::asking_for("", "required");
    let root = &site.front.root;
    let read = |name| std::fs::read_to_string(root.join(name)).unwrap();
    let [ca, other, cert, key] = ["ca.crt", "other.crt", "client.crt", "client.key"].map(read);
    let identity = "cert-file = /cert\nkey-file = /key";
    for form in 0..5 {
        for (name, pem, before) in [("ca", &ca, &other), ("cert", &cert, &key), ("key", &key, &cert)] {
            root.write(name, &saved_forms(pem, before)[form]);
        }
        site.node(&format!("ca-file = /ca\n{identity}")).run(GET).success();
        site.node(identity).env("SSL_CERT_FILE", &root.arg("ca")).run(GET).success();

        let (server, user) =
            (format!("https://127.0.0.1:{}", site.front.port), "client-certificate: cert, client-key: key");
        let cluster = format!("clusters: [{{name: a, cluster: {{server: '{server}', certificate-authority: ca}}}}]");
        let context = "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]";
        root.write("kubeconfig", format!("{context}\n{cluster}\nusers: [{{name: a, user: {{{user}}}}}]\n"));
        let requests = || site.front.server.stderr().matches("/api/v1/nodes").count();
        let before = requests();
        site.node(&format!("ca-file = /ca\n{identity}")).run(&["audit", "--kubeconfig", &root.arg("kubeconfig")]);
        site.front.server.wait_until("a request for the Nodes", || requests() > before);
    }
}

#[test]
fn a_client_certificate_may_be_of_version_1_and_share_a_file_with_its_key() {
    let script = "openssl req -new -key client.key -subj /CN=client |
            openssl x509 -req -CA ca.crt -CAkey ca.key -days 1 -text >v1.crt
        grep -q 'Version: 1 ' v1.crt
        cat v1.crt client.key >both.pem";
    let site = Site::asking_for(script, "required");
    for lines in [
        "cert-file = /v1.crt\nkey-file = /client.key",
        "cert-file = /both.pem",
        "cert-file = /both.pem\nkey-file = /both.pem",
    ] {
        site.node(&format!("ca-file = /ca.crt\n{lines}")).run(GET).success();
    }
    let variable = |name| site.front.root.arg(name);
    site.node("ca-file = /ca.crt")
        .env("OS_CERT", &variable("v1.crt"))
        .env("OS_KEY", &variable("client.key"))
        .run(GET)
        .success();
    site.node("ca-file = /ca.crt\ncert-file = /client.crt\nkey-file = /other.key").run(GET).fails(1).says("its key");
}

#[test]
fn no_variable_sends_the_password_to_a_server_that_the_ca_file_does_not_trust() {
    let site = Site::new("");
    let node = site.node("ca-file = /other.crt").env("OS_INSECURE", "true");
    node.run(GET).fails(1).says("ca-file");
    node.env("OS_AUTH_URL", "https://127.0.0.1:9/v3").run(GET).fails(1).says("ca-file");
    assert_eq!(site.api.requests(), (0, 0));
}
