//! Kubeconfigs as the distributions write them, and their rotation.

use serde_json::{Value, json};
use testkit::Running;

use super::ZONE;
use super::cluster::{Node, SERVER, cluster};
use super::machine::{KUBECONFIG, Machine};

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
    let proxy = machine.vm.guest.mock("127.0.0.1:0", |_| testkit::Reply::status(403));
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
fn bad_kubeconfigs_are_explained_without_secrets_and_can_be_mended() {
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
        ("exec: {command: login, args: [CANARY]}", "needs an exec plugin"),
        ("token: [CANARY", "not the YAML that is expected"),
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
