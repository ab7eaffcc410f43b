use std::fs;
use std::os::unix::fs::symlink;

use super::*;

struct Host(tempfile::TempDir);

impl Host {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, path: &str, content: &str) -> PathBuf {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn load_text(&self, text: &str) -> Result<Credentials, Error> {
        Credentials::load(&Options {
            kubeconfig: Some(self.write("etc/kubernetes/kubelet.conf", text)),
            root: self.0.path().to_owned(),
            host_name: "Worker-1.Example.org".into(),
            ..Options::default()
        })
    }

    fn load(&self, cluster: &str, user: &str) -> Result<Credentials, Error> {
        self.load_text(&format!(
            "current-context: b\npreferences: {{}}\n\
             contexts:\n- {{name: a, context: {{cluster: x, user: x}}}}\n\
             - {{name: b, context: {{cluster: c, user: 0123, namespace: default}}}}\n\
             clusters:\n- {{name: c, cluster: {{{cluster}}}}}\n\
             users:\n- {{name: 0123, user: {{{user}}}}}\n"
        ))
    }
}

const SERVER: &str = "server: 'https://127.0.0.1:6443'";

fn identity(credentials: &Credentials) -> &[u8] {
    let identity = credentials.transport.identity.as_ref();
    identity.unwrap().expose_secret()
}

#[test]
fn kubeadms_link_is_followed_inside_the_root() {
    let host = Host::new();
    let pem = host.write("var/lib/kubelet/pki/dated.pem", "both");
    symlink("/var/lib/kubelet/pki/dated.pem", pem.with_file_name("current.pem")).unwrap();
    let current = "/var/lib/kubelet/pki/current.pem";
    let user = format!("client-certificate: {current}, client-key: {current}");
    let cluster = format!("{SERVER}, certificate-authority-data: Y2E=");
    let credentials = host.load(&cluster, &user).unwrap();
    assert_eq!(identity(&credentials), b"both");
    assert_eq!(credentials.transport.roots.unwrap(), b"ca");
    assert_eq!(credentials.node_name, "worker-1.example.org");
}

#[test]
fn relative_paths_start_at_the_kubeconfig_and_a_token_file_wins() {
    let host = Host::new();
    host.write("etc/kubernetes/pki/a.crt", "certificate");
    host.write("etc/a.key", "key");
    host.write("etc/kubernetes/token", "fresh\n");
    let user = "client-certificate: pki/a.crt, client-key: ../a.key, token: old, tokenFile: token";
    let credentials = host.load(SERVER, user).unwrap();
    assert_eq!(identity(&credentials), b"certificate\nkey");
    assert_eq!(credentials.token.unwrap().expose_secret(), "fresh");
}

#[test]
fn a_kubeconfig_outside_the_root_names_paths_outside_it() {
    let files = Files::beside(Path::new("/secret/kubeconfig"), Path::new("/host"));
    assert_eq!(files.root, Root::new("/"));
}

#[test]
fn json_is_read_too() {
    let text = r#"{"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "127.0.0.1:1"}}], "users": null}"#;
    let credentials = Host::new().load_text(text).unwrap();
    assert_eq!(credentials.transport.server.as_str(), "https://127.0.0.1:1/");
}

#[test]
fn no_credential_goes_over_plain_http() {
    let credentials = Host::new().load("server: 'http://127.0.0.1:8001'", "token: t");
    assert!(credentials.unwrap().token.is_none());
}

#[test]
fn a_pod_uses_its_service_account() {
    let host = Host::new();
    host.write("token", "t\n");
    host.write("ca.crt", "ca");
    let options = Options { api_server: "https://127.0.0.1:6443".parse().ok(), ..Options::default() };
    let (transport, token) = from_pod(host.0.path(), &options).unwrap();
    assert_eq!(transport.roots.unwrap(), b"ca");
    assert_eq!(token.unwrap().expose_secret(), "t");
}

#[test]
fn errors_name_the_cause_and_no_secret() {
    let host = Host::new();
    let pasted = format!("client-key: {}", "CANARY".repeat(50));
    let cases = [
        (host.load(SERVER, "exec: {command: CANARY}"), "exec plugin"),
        (host.load(SERVER, "auth-provider: {name: oidc}"), "auth-provider"),
        (host.load(SERVER, "username: a, password: CANARY"), "password"),
        (host.load(SERVER, "as: admin, token: CANARY"), "impersonation"),
        (host.load(SERVER, "client-key-data: CANARY!"), "not base64"),
        (host.load(SERVER, "client-key-data: CANARYAA"), "needs both"),
        (host.load(SERVER, "client-key: /absent.key"), "/absent.key"),
        (host.load(SERVER, &pasted), "must be the path"),
        (host.load(SERVER, "token: [CANARY"), "line 9"),
        (host.load("insecure-skip-tls-verify: CANARY", ""), "line 7"),
        (host.load("server: 'ftp://a:CANARY@b'", ""), "https:// URL"),
        (host.load("", ""), "no server"),
        (host.load_text(""), "no current-context"),
        (host.load_text("current-context: a"), "\"a\" is used, but not"),
    ];
    for (result, expected) in cases {
        let message = result.err().expect(expected).to_string();
        assert!(message.contains(expected), "{message}");
        assert!(message.contains("kubelet.conf"), "{message}");
        assert!(!message.contains("CANARY"), "{message}");
    }
}
