//! Kubeconfigs that cannot be used, and answers that a healthy API server cannot be made to give.

use std::io::Write;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::json;
use testkit::*;

struct Guest {
    root: Root,
    metadata: Mock,
}

impl Guest {
    fn new(cluster: &str, user: &str) -> Self {
        let kubeconfig = format!(
            "current-context: b\npreferences: {{}}\n\
             contexts:\n- {{name: a, context: {{cluster: x, user: x}}}}\n\
             - {{name: b, context: {{cluster: c, user: 0123, namespace: default}}}}\n\
             clusters:\n- {{name: c, cluster: {{{cluster}}}}}\n\
             users:\n- {{name: 0123, user: {{{user}}}}}\n"
        );
        Self {
            root: Root::openstack(SERVER1).file("kubelet.conf", kubeconfig),
            metadata: Mock::start(nova_metadata("server1")),
        }
    }

    fn of(server: &Mock) -> Self {
        Self::new(&format!("server: '{}'", server.url()), "token: CANARY")
    }

    fn nodemeta(&self) -> Nodemeta {
        let flags = ["--sync-node", "--node-name", "a", "--kubeconfig", &self.root.arg("kubelet.conf")];
        Nodemeta::loopback(&self.root, &self.metadata.url()).with(&flags)
    }
}

#[test]
fn a_bad_kubeconfig_is_explained_without_its_secrets() {
    let server = "server: 'https://127.0.0.1:9', insecure-skip-tls-verify: true";
    let pasted = format!("client-key: {}", "CANARY".repeat(50));
    let failing = "exec: {command: sh, args: [-c, 'echo CANARY; echo CANARY >&2; exit 3']}";
    for (cluster, user, expected) in [
        (server, "exec: {command: absent-plugin, args: [CANARY]}", "plugin does not start"),
        (server, failing, "ended with exit status: 3"),
        (server, "exec: {command: echo, args: ['[CANARY']}", "no usable credential"),
        (server, "client-key-data: CANARY!", "not base64"),
        (server, "client-key-data: CANARYAA", "needs both"),
        (server, "client-key-data: CANARYAA, client-certificate-data: CANARYAA", "unencrypted PEM"),
        (server, "client-key: /absent.key", "/absent.key"),
        (server, &pasted, "must be the path"),
        (server, "token: [CANARY", "line 9"),
        (server, r#"token: "CANARY\nx""#, "line break"),
        ("insecure-skip-tls-verify: CANARY", "", "line 7"),
        ("server: 'ftp://a:CANARY@b'", "", "https:// URL"),
        ("server: 'http://127.0.0.1:9', proxy-url: 'ftp://a:CANARY@b'", "", "proxy-url must be"),
        ("server: 127.0.0.1:9, certificate-authority-data: CANARYAA", "", "no PEM certificate"),
        ("", "", "no server"),
    ] {
        let guest = Guest::new(cluster, user);
        let report = guest.nodemeta().run(&["doctor", "--log", "trace"]).exits(1).never_shows("CANARY");
        // Under qemu-user, a program that is missing shows only in the child's exit status.
        let is_emulated_start = user.contains("absent-plugin") && report.stdout.contains("exit status: 127");
        assert!(report.stdout.contains(expected) || is_emulated_start, "{expected}: {report}");
    }
}

#[test]
fn no_credential_goes_over_plain_http() {
    let server = Mock::start(|_| Reply::status(401));
    Guest::of(&server).nodemeta().run(&["doctor"]).exits(1);
    assert_eq!(server.requests()[0].header("authorization"), None);
}

#[test]
fn a_kubeconfig_is_read_as_kubectl_reads_it() {
    let server = Mock::start(|_| Reply::status(401));
    let guest = Guest::of(&server);
    let plain = std::fs::read_to_string(guest.root.join("kubelet.conf")).unwrap();
    for text in [format!("{plain}---\n"), format!("current-context: a\n{plain}"), format!("\u{feff}{plain}")] {
        let before = server.requests().len();
        guest.root.write("kubelet.conf", &text);
        guest.nodemeta().run(&["doctor"]).exits(1);
        assert!(server.requests().len() > before, "{text}");
    }
}

#[test]
fn a_kubeconfig_may_be_a_pipe() {
    let server = Mock::start(|_| Reply::status(401));
    let guest = Guest::of(&server);
    let script = format!(r#"exec "$@" --kubeconfig <(cat {})"#, guest.root.arg("kubelet.conf"));
    let node = Nodemeta::loopback(&guest.root, &guest.metadata.url()).under(&["bash", "-c", &script, "bash"]);
    // After each refusal, the agent loads its credentials again.
    let agent = node.spawn(&["run", "--sync-node", "--node-name", "a"]);
    agent.wait_until("three requests", || server.requests().len() >= 3);
}

#[test]
fn retry_after_is_obeyed() {
    let (sender, times) = mpsc::channel();
    let server = Mock::start(move |_| {
        sender.send(Instant::now()).ok();
        Reply::status(429).header("Retry-After", "2")
    });
    let guest = Guest::of(&server);
    let nodemeta = guest.nodemeta();
    let _agent = nodemeta.spawn(&["run"]);
    let [first, second] = [(); 2].map(|()| times.recv_timeout(PATIENCE).unwrap());
    assert!(second - first >= Duration::from_secs(2));
}

#[test]
fn an_endless_answer_is_cut_off() {
    let server = Mock::start(|_| Reply::endless());
    let guest = Guest::of(&server);
    let nodemeta = guest.nodemeta();
    let agent = nodemeta.spawn(&["run"]);
    agent.wait_for_log("not a Kubernetes object of a usual size");

    let (sender, hung_up) = mpsc::channel();
    server.set_handler(move |request| {
        if request.param("watch").is_none() {
            return Reply::json(200, &json!({"metadata": {"resourceVersion": "1"}, "items": []}));
        }
        let sender = sender.clone();
        Reply::stream(move |stream| {
            let written = (0..1024).take_while(|_| stream.write_all(&[b'x'; 1 << 16]).is_ok()).count();
            sender.send(written).map_err(std::io::Error::other)
        })
    });
    assert!(hung_up.recv_timeout(PATIENCE).unwrap() < 1024);
}
