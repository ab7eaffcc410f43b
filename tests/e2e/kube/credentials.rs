//! Kubeconfigs as the distributions write them, and their rotation.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};
use testkit::{Reply, Running};

use super::ZONE;
use super::cluster::{Node, SERVER, cluster};
use super::machine::{KUBECONFIG, LISTEN, Machine};
use super::relay::pump;

fn kubeconfig(cluster: &str, user: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: Default\npreferences: {{}}\n\
         contexts:\n- {{name: Default, context: {{cluster: local, user: user}}}}\n\
         clusters:\n- {{name: local, cluster: {{{cluster}}}}}\n\
         users:\n- {{name: user, user: {{{user}}}}}\n"
    )
}

fn kubelet_certificate(node: Node) -> (String, String) {
    cluster().certificate(node.0, &format!("/O=system:nodes/CN=system:node:{}", node.0))
}

/// A machine whose kubeconfig names files, in the manner of k3s and RKE2.
fn with_files(node: Node, cluster_keys: &str) -> Machine {
    let (machine, folder) = (Machine::bare(), "var/lib/rancher/k3s/agent");
    let ((certificate, key), ca) = (kubelet_certificate(node), cluster().read("ca.crt"));
    let write = |name: &str, text: &str| machine.root.write(&format!("{folder}/{name}"), text);
    write("client-kubelet.crt", &(certificate + &ca));
    write("client-kubelet.key", &key);
    write("server-ca.crt", &ca);
    let text = kubeconfig(
        &format!("certificate-authority: /{folder}/server-ca.crt, {cluster_keys}"),
        &format!(
            "client-certificate: /{folder}/client-kubelet.crt, \
             client-key: /{folder}/client-kubelet.key"
        ),
    );
    machine.root.write(KUBECONFIG, text);
    machine
}

/// Provokes a write, and returns what the server knew its credential by.
pub fn credential_in_use(node: Node, agent: &Running) -> Value {
    node.wait_for_label(agent, ZONE, "zone-b");
    let before = node.writes().len();
    node.set_label(ZONE, None);
    node.wait_for_label(agent, ZONE, "zone-b");
    node.wait(agent, "the audit log", |node| node.writes().len() > before);
    let mut write = node.writes().pop().unwrap();
    let id = write["user"]["extra"]["authentication.kubernetes.io/credential-id"].take();
    assert!(id.is_array(), "{write}");
    id
}

#[test]
fn kubeadms_certificate_is_followed_through_a_rotation() {
    let node = Node("kubeadm").create(json!({}));
    let machine = Machine::bare();
    let current = "var/lib/kubelet/pki/kubelet-client-current.pem";
    let rotate = |date: &str| {
        let (certificate, key) = kubelet_certificate(node);
        let file = current.replace("current", date);
        machine.root.write(&file, certificate + &key);
        let link = machine.root.join("link");
        std::os::unix::fs::symlink(format!("/{file}"), &link).unwrap();
        std::fs::rename(link, machine.root.join(current)).unwrap();
    };
    rotate("2026-01-01");
    machine.root.write("etc/kubernetes/pki/ca.crt", cluster().read("ca.crt"));
    let text = kubeconfig(
        &format!("server: 'https://{SERVER}', certificate-authority: pki/ca.crt"),
        &format!("client-certificate: /{current}, client-key: /{current}"),
    );
    machine.root.write(KUBECONFIG, text);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run"]);
    let first = credential_in_use(node, &agent);
    rotate("2026-10-01");
    assert_ne!(credential_in_use(node, &agent), first);
}

#[test]
fn without_a_kubelets_certificate_the_hosts_name_in_lower_case_is_the_node() {
    let node = Node("prod-worker-1").create(json!({}));
    let machine = Machine::bare();
    machine.root.write("etc/kubernetes/ca.crt", cluster().read("ca.crt"));
    machine.root.write("etc/kubernetes/admin.pem", cluster().read("admin.crt") + &cluster().read("admin.key"));
    let server = format!("server: 'https://{SERVER}', certificate-authority: ca.crt");
    machine.root.write(KUBECONFIG, kubeconfig(&server, "client-certificate: admin.pem, client-key: admin.pem"));
    let rename = r#"echo Prod-Worker-1 >/proc/sys/kernel/hostname && exec "$0" "$@""#;
    let nodemeta = machine.agent().under(&["unshare", "--uts", "sh", "-c", rename]);
    node.wait_for_label(&nodemeta.spawn(&["run"]), ZONE, "zone-b");
}

#[test]
fn k3s_files_work_and_its_provider_id_names_no_other_instance() {
    let node = Node("k3s").create(json!({"spec": {"providerID": "k3s://k3s"}}));
    let machine = with_files(node, &format!("server: 'https://{SERVER}'"));
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run"]);
    node.wait_for_label(&agent, ZONE, "zone-b");
    agent.wait_for_log("provider ID is \"k3s://k3s\"");
}

#[test]
fn the_servers_name_is_verified_and_kube_api_server_replaces_it() {
    let node = Node("server-name").create(json!({}));
    let machine = with_files(node, "server: 'https://localhost:16443'");
    let nodemeta = machine.agent();
    nodemeta.spawn(&["run"]).wait_for_log("not valid for name \"localhost\"");
    let agent = nodemeta.spawn(&["run", "--kube-api-server", &format!("https://{SERVER}")]);
    node.wait_for_label(&agent, ZONE, "zone-b");

    let keys = format!("server: 'https://{SERVER}', tls-server-name: api.invalid");
    let machine = with_files(node, &keys);
    let nodemeta = machine.agent();
    nodemeta.spawn(&["run"]).wait_for_log("not valid for name \"api.invalid\"");
}

#[test]
fn a_proxy_is_used_where_kubectl_would_use_it() {
    let node = Node("proxied").create(json!({}));
    let machine = with_files(node, "server: 'https://192.0.2.1:6443'");
    let proxy = machine.vm.guest.mock("127.0.0.1:0", |_| Reply::status(403));
    let nodemeta = machine.agent().env("HTTPS_PROXY", &proxy.url());
    let agent = nodemeta.spawn(&["run"]);
    agent.wait_until("CONNECT", || proxy.requests().iter().any(|r| r.method == "CONNECT"));
    drop(agent);

    for spared in ["a.invalid, 192.0.2.0/24", "192.0.2.1:6443"] {
        let nodemeta = machine.agent().env("HTTPS_PROXY", &proxy.url()).env("no_proxy", spared);
        nodemeta.spawn(&["run"]).wait_for_log("Connection refused");
    }
    let agent = nodemeta.spawn(&["run", "--kube-api-server", &format!("https://{SERVER}")]);
    node.wait_for_label(&agent, ZONE, "zone-b");
}

#[test]
fn bad_kubeconfigs_are_explained_without_secrets_and_can_be_fixed() {
    let node = Node("secrets").create(json!({}));
    let machine = Machine::bare();
    machine.root.write("etc/kubernetes/ca.crt", cluster().read("ca.crt"));
    let cloud_conf = "[Global]\nauth-url = http://127.0.0.1:9/v3\nuser-id = a\npassword = CANARY\n\
                      tenant-id = b\n";
    machine.root.write("etc/kubernetes/cloud.conf", cloud_conf);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--log", "trace", "--api", "always"]);
    let server = format!("server: 'https://a:CANARY@{SERVER}', certificate-authority: ca.crt");
    for (user, explanation) in [
        ("exec: {command: absent-plugin, args: [CANARY]}", "exec plugin does not start"),
        ("token: [CANARY", "not valid YAML"),
        ("token: CANARY", "answered 401"),
    ] {
        machine.root.write(KUBECONFIG, kubeconfig(&server, user));
        agent.wait_for_log(explanation);
    }
    machine.join(node);
    node.wait_for_label(&agent, ZONE, "zone-b");
    agent.stop().success().never_shows("CANARY");
    let written = json!([node.writes(), node.events("NodeUpdated")]).to_string();
    assert!(written.contains("zone-b") && !written.contains("CANARY"));
}

#[test]
fn a_join_under_another_name_is_noticed_while_a_watch_is_open() {
    let (old, new) = (Node("before-reset").create(json!({})), Node("after-reset").create(json!({})));
    let machine = Machine::of(old);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run"]);
    old.wait_for_label(&agent, ZONE, "zone-b");
    machine.join(new);
    new.wait_for_label(&agent, ZONE, "zone-b");
}

#[test]
fn a_version_1_certificate_works_and_names_the_node() {
    let node = Node("x509-v1").create(json!({}));
    let script = "openssl ecparam -name prime256v1 -genkey -out v1.key
        openssl req -new -key v1.key -subj /O=system:nodes/CN=system:node:x509-v1 |
            openssl x509 -req -CA ca.crt -CAkey ca.key -days 1 -text";
    let certificate = cluster().sh(script, &[]);
    assert!(certificate.contains("Version: 1 "), "{certificate}");
    let machine = with_files(node, &format!("server: 'https://{SERVER}'"));
    machine.root.write("var/lib/rancher/k3s/agent/client-kubelet.crt", certificate);
    machine.root.write("var/lib/rancher/k3s/agent/client-kubelet.key", cluster().read("v1.key"));
    let nodemeta = machine.agent();
    node.wait_for_label(&nodemeta.spawn(&["run"]), ZONE, "zone-b");
}

#[test]
fn tls_server_name_is_only_for_tls_and_the_proxy_is_asked_for_the_server() {
    for (name, proxy_url) in [("name-and-variable", ""), ("name-and-url", "http://127.0.0.1:3128")] {
        let node = Node(name).create(json!({}));
        let keys = format!("server: 'https://api.invalid:6443', tls-server-name: kubernetes, proxy-url: '{proxy_url}'");
        let machine = with_files(node, &keys);
        let proxy = machine.vm.guest.mock("127.0.0.1:3128", |_| {
            Reply::raw(|client| {
                let mut server = TcpStream::connect(SERVER)?;
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                pump(client, &server);
                std::io::copy(&mut server, client).map(drop)
            })
        });
        // NO_PROXY applies to the server's host, and never to proxy-url.
        let spared = if proxy_url.is_empty() { "kubernetes," } else { "*" };
        let nodemeta = machine.agent().env("HTTPS_PROXY", &proxy.url()).env("NO_PROXY", spared);
        node.wait_for_label(&nodemeta.spawn(&["run"]), ZONE, "zone-b");
        assert!(proxy.paths().iter().all(|target| target == "api.invalid:6443"), "{:?}", proxy.paths());
    }
}

#[test]
fn an_exec_plugin_gives_a_token_or_a_certificate_and_may_take_its_time() {
    let token = "kubectl create clusterrolebinding exec --clusterrole cluster-admin --serviceaccount default:exec >&2
        pod_token default exec exec-token";
    let (certificate, key) = kubelet_certificate(Node("exec-certificate"));
    for (name, status, runs) in [
        ("exec-token", json!({"token": cluster().sh(token, &[]).trim()}), 1),
        ("exec-certificate", json!({"clientCertificateData": certificate, "clientKeyData": key}), 2),
    ] {
        let (node, machine) = (Node(name).create(json!({})), Machine::bare());
        let plugin = "cd $0; echo >>runs; for _ in $(seq 900); do cat answer && break; sleep 0.1; done";
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", plugin, machine.root.arg("")]});
        machine.root.write("etc/kubernetes/ca.crt", cluster().read("ca.crt"));
        let server = format!("server: 'https://{SERVER}', certificate-authority: ca.crt");
        machine.root.write(KUBECONFIG, kubeconfig(&server, &format!("exec: {exec}")));
        let nodemeta = machine.agent();
        let agent = nodemeta.spawn(&["run", "--node-name", name, "--listen", LISTEN]);
        agent.wait_until("the plugin", || machine.root.join("runs").exists());
        assert_eq!(machine.page("/healthz").0, 200);

        machine.root.write("ready", json!({"kind": "ExecCredential", "status": status}).to_string());
        std::fs::rename(machine.root.join("ready"), machine.root.join("answer")).unwrap();
        node.wait_for_label(&agent, ZONE, "zone-b");
        assert_eq!(std::fs::read(machine.root.join("runs")).unwrap().len(), runs);
    }
}
