//! TLS with a private CA, in front of an API.

use std::process::Command;

use testkit::*;

const CERTIFICATES: &str = r#"
key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
for ca in ca other; do openssl req -x509 $key -subj /CN=$ca -keyout $ca.key -out $ca.crt; done
for leaf in server client; do
    openssl req -x509 $key -subj /CN=$leaf -keyout $leaf.key -out $leaf.crt -CA ca.crt -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
done"#;

pub struct Front {
    /// Holds the certificates and keys, such as `ca.crt`.
    pub root: Root,
    pub port: String,
    pub server: Running,
}

impl Front {
    /// The first of `upstreams` gets the paths under `/v3`, and the second all others.
    pub fn start(netns: &Netns, upstreams: [&str; 2], client_certificates: &str) -> Self {
        Self::start_after("", netns, upstreams, client_certificates)
    }

    /// `script` may replace `server.crt`.
    pub fn start_after(script: &str, netns: &Netns, upstreams: [&str; 2], client_certificates: &str) -> Self {
        let root = Root::empty();
        run_tool(Command::new("sh").args(["-ec", &format!("{CERTIFICATES}\n{script}")]).current_dir(root.path()));
        let mut python = netns.command("python3");
        python.arg(repo("tests/e2e/tls_front.py")).current_dir(root.path());
        python.args(upstreams).arg(client_certificates);
        let server = Running::start(python);
        server.wait_until("its port", || server.stdout().ends_with('\n'));
        Self { root, port: server.stdout().trim().to_owned(), server }
    }
}
