//! Approving serving certificates, with the chart's arguments and account, and each kubelet's own credential.

use std::process::Command;

use serde_json::{Value, json};
use testkit::*;

use super::{condition, openstack};
use crate::kube::chart::Release;
use crate::kube::cluster::{Node, cluster};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

struct Site {
    name: &'static str,
    release: Release,
    nodemeta: Nodemeta,
    _root: Root,
}

struct Kubelet {
    node: Node,
    kubeconfig: String,
}

/// The name of a request.
struct Sent(String);

impl Site {
    fn new(name: &'static str, root: Root, port: u16) -> Self {
        let values = format!(
            "controller.approveServingCerts=true,controller.listen.port={port},controller.settings.node-selector=test={name}"
        );
        let release = Release::of_controller(name, &["--set", &values]);
        Self { name, nodemeta: release.nodemeta(&root), release, _root: root }
    }

    fn on_openstack(name: &'static str, port: u16) -> (Self, OpenStackApi) {
        let api = OpenStackApi::start();
        for (number, server) in api.cloud().servers.iter_mut().enumerate() {
            server["name"] = json!(format!("{name}-{}", [1, 2, 10][number]));
            server["status"] = json!("ACTIVE");
        }
        (Self::new(name, Root::empty().cloud_conf(&api.cloud_conf()), port), api)
    }

    fn controller(&self, flags: &[&str]) -> Running {
        let controller = self.nodemeta.spawn(&[&self.release.args()[..], &["--log", "debug"], flags].concat());
        controller.wait_for_log("a listing has ended");
        controller
    }

    fn kubelet(&self, number: u8, provider_id: &str, address: &str) -> Kubelet {
        let mut status = condition("True");
        status["addresses"] = json!([{"type": "InternalIP", "address": address}]);
        let object =
            json!({"metadata": {"labels": {"test": self.name}}, "spec": {"providerID": provider_id}, "status": status});
        let node = Node(format!("{}-{number}", self.name).leak()).create(object);
        Kubelet { node, kubeconfig: node.kubeconfig() }
    }
}

impl Kubelet {
    fn try_to_send(&self, pem: &str) -> Value {
        let mut object = CertificateRequest::object("", self.node.0, pem);
        // A requester may choose a name that is not plain in a URL.
        object["metadata"] = json!({"generateName": "csr ?#-", "labels": {"kept": "yes"}});
        let script = r#"config=$(mktemp -p .); echo "$1" >"$config"
            kube_curl "$config" "$2" -H 'Content-Type: application/json' -d "$3""#;
        serde_json::from_str(&cluster().sh(script, &[&self.kubeconfig, REQUESTS, &object.to_string()])).unwrap()
    }

    #[track_caller]
    fn send(&self, pem: &str) -> Sent {
        let answer = self.try_to_send(pem);
        Sent(answer["metadata"]["name"].as_str().unwrap_or_else(|| panic!("{answer}")).to_owned())
    }

    #[track_caller]
    fn ask_for(&self, names: &[&str]) -> Sent {
        self.send(&CertificateRequest::of(self.node.0, names).pem())
    }
}

impl Sent {
    fn get(&self) -> Value {
        let path = format!("{REQUESTS}/{}", self.0.replace("csr ?#", "csr%20%3F%23"));
        let object: Value =
            serde_json::from_str(&cluster().sh(r#"kube_curl admin.kubeconfig "$1""#, &[&path])).unwrap();
        assert_eq!(object["metadata"]["labels"]["kept"], "yes", "{object}");
        object
    }

    /// Gives the grounds.
    #[track_caller]
    fn is_approved(&self, controller: &Running) -> String {
        controller.wait_for_log(&format!("approved the request {} ", self.0));
        let conditions = self.get()["status"]["conditions"].take();
        assert!(conditions[0]["type"] == "Approved" && conditions[1].is_null(), "{conditions}");
        conditions[0]["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn stays_pending(&self, controller: &Running, why: &str) {
        controller.wait_for_log(&format!("{} for a serving certificate stays pending: {why}", self.0));
        assert_eq!(self.get()["status"], json!({}));
    }
}

fn metrics(port: u16) -> String {
    run_tool(Command::new("curl").args(["-fsS", "--noproxy", "*", &format!("127.0.0.1:{port}/metrics")]))
}

#[test]
fn a_kubelets_request_is_approved_with_one_look_up_whatever_its_key() {
    let (site, api) = Site::on_openstack("certs", 19761);
    let kubelet = site.kubelet(2, &openstack(SERVER2), "192.0.2.20");
    let controller = site.controller(&["--serving-cert-domain", "example.org"]);
    let script = r#"openssl req -new -newkey $1 -nodes -keyout /dev/null -subj /O=system:nodes/CN=system:node:certs-2 \
        -addext subjectAltName=DNS:certs-2,DNS:certs-2.example.org,IP:192.0.2.20,IP:203.0.113.20,IP:2001:db8:1::20"#;
    for key in ["ec -pkeyopt ec_paramgen_curve:P-256", "rsa:2048", "ed25519"] {
        let before = api.requests().1;
        assert!(kubelet.send(&cluster().sh(script, &[key])).is_approved(&controller).contains(SERVER2));
        assert_eq!(api.requests().1, before + 1);
    }
    let page = metrics(19761);
    assert!(page.contains("serving_certs_approved_total 3\n") && page.contains("serving_certs_pending 0\n"), "{page}");
    assert!(!controller.stderr().contains("may not"), "{}", controller.stderr());
}

#[test]
fn a_request_for_anything_else_stays_pending() {
    let (site, api) = Site::on_openstack("greedy", 19762);
    let kubelet = site.kubelet(1, &openstack(SERVER1), "192.0.2.10");
    let neighbour = site.kubelet(2, &openstack(SERVER2), "192.0.2.20");
    let impostor = site.kubelet(3, &openstack(SERVER3), "192.0.2.30");
    let controller = site.controller(&["--refresh", "300ms"]);
    let mut sent = Vec::new();
    for (name, why) in [
        ("192.0.2.20", "192.0.2.20 is not an address of its VM"),
        ("greedy-2", "greedy-2 is the name of another Node"),
        ("greedy-10", "greedy-10 is not a name of this Node"),
        ("greedy-1.example.org", "greedy-1.example.org is not a name of this Node"),
        ("10.96.0.1", "10.96.0.1 is not an address of its VM"),
        ("kubernetes.default", "the name kubernetes.default is reserved"),
        ("KUBERNETES.Default.SVC", "the name kubernetes.default.svc is reserved"),
        ("*.greedy-1", "it has a wildcard"),
    ] {
        sent.push_mut(kubelet.ask_for(&["greedy-1", "192.0.2.10", name])).stays_pending(&controller, why);
    }
    let good = CertificateRequest::of("greedy-1", &["greedy-1", "192.0.2.10"]);
    let mut two = good.clone();
    two.attributes.push(CertificateRequest::attribute(&[&[CertificateRequest::extension(19, &[0x30, 0])]]));
    sent.push_mut(kubelet.send(&two.pem())).stays_pending(&controller, "it must have one attribute");
    sent.push_mut(impostor.ask_for(&["192.0.2.30"])).stays_pending(&controller, "the Node is not named after its VM");
    // The API server checks the signature itself, so such a request never reaches us.
    let answer = kubelet.try_to_send(&CertificateRequest { has_bad_signature: true, ..good.clone() }.pem());
    assert!(answer["code"] == 422 && answer["message"].as_str().unwrap().contains("verification"), "{answer}");

    neighbour.ask_for(&["greedy-2", "192.0.2.20"]).is_approved(&controller);
    kubelet.send(&good.pem()).is_approved(&controller);
    sent.iter().for_each(|request| assert_eq!(request.get()["status"], json!({})));
    assert_eq!(controller.stderr().matches("stays pending").count(), sent.len());
    assert!(metrics(19762).contains(&format!("serving_certs_pending {}\n", sent.len())));
    impostor.node.wait(&controller, "the Event", |node| node.events("ServingCertRefused").len() == 1);
    assert!((1..=6).contains(&kubelet.node.events("ServingCertRefused").len()));

    api.cloud().servers[2]["name"] = json!("greedy-3");
    sent.last().unwrap().is_approved(&controller);
}

#[test]
fn nothing_is_approved_for_a_stopped_vm_while_the_cloud_is_down_or_while_paused() {
    let (site, api) = Site::on_openstack("waits", 19763);
    let stopped = site.kubelet(1, &openstack(SERVER1), "192.0.2.10");
    let kubelet = site.kubelet(2, &openstack(SERVER2), "192.0.2.20");
    let controller = site.controller(&[]);
    api.cloud().servers[0]["status"] = json!("SHUTOFF");
    let never = stopped.ask_for(&["192.0.2.10"]);
    never.stays_pending(&controller, "the VM is off");

    api.nova.set_handler(|_| Reply::status(503));
    let request = kubelet.ask_for(&["192.0.2.20"]);
    request.stays_pending(&controller, "its VM cannot be looked up");
    let pause = |value: Value| kubelet.node.patch(json!({"metadata": {"annotations": {"nodemeta/paused": value}}}));
    pause(json!("true"));
    kubelet.node.wait_until_reconciled(&controller);
    api.nova.set_handler(api.nova_handler());
    controller.wait_for_log("paused by nodemeta/paused: would approve");
    assert_eq!(request.get()["status"], json!({}));
    pause(Value::Null);
    request.is_approved(&controller);
    assert_eq!(never.get()["status"], json!({}));
}

#[test]
fn on_proxmox_only_a_static_address_is_proof_and_the_audit_says_so_beforehand() {
    let api = CloudApi::<Proxmox>::start();
    let other = Proxmox::other_id(1);
    api.cloud().add(&other, "pve-certs-2");
    api.cloud().vms[0].entry["name"] = json!("pve-certs-1");
    api.cloud().vms[0].config["ipconfig0"] = json!("ip=192.0.2.10/24,gw=192.0.2.1,ip6=auto");
    let site = Site::new("pve-certs", api.workstation(), 19764);
    let fixed = site.kubelet(1, &format!("proxmox://{ID}"), "192.0.2.10");
    let leased = site.kubelet(2, &format!("proxmox://{other}"), "192.0.2.20");
    let audit = ["audit", "--approve-serving-certs", "--node-selector", "test=pve-certs"];
    let report = site.nodemeta.run(&audit).exits(5).stdout;
    assert_eq!(report.matches("serving-cert-refused  pve-certs-").count(), 1, "{report}");
    assert!(report.contains("only the guest says that it has 192.0.2.20"), "{report}");

    let controller = site.controller(&[]);
    assert!(fixed.ask_for(&["192.0.2.10"]).is_approved(&controller).contains("belongs to"));
    let request = leased.ask_for(&["192.0.2.20"]);
    request.stays_pending(&controller, "only the guest says");
    controller.stop().success();
    let controller = site.controller(&["--serving-cert-subnet", "192.0.2.0/24"]);
    assert!(request.is_approved(&controller).contains("only its guest vouches for 192.0.2.20"));
}
