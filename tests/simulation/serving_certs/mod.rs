//! Approving serving certificates, from a request's bytes to the approval, in virtual time.

mod form;
mod pace;
mod rule;

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1;
use nodemeta::cloud::openstack::CLOUD;
use nodemeta::config::{Layer, Settings};
use nodemeta::model::{Locator, VmState};
use nodemeta::node::{
    Answer, Answers, ApprovalStep, Approver, Cluster, Desired, Instance, Node, Now, Rules, ServingRequest,
};
use serde_json::{Value, json};
use testkit::CertificateRequest;

fn stored(object: Value) -> Arc<ServingRequest> {
    Arc::new(serde_json::from_value::<CertificateSigningRequest>(object).unwrap().into())
}

fn id(number: usize) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

fn vm(number: usize, name: &str, ips: &[&str]) -> Instance {
    Instance {
        state: VmState::Running,
        status: "ACTIVE".into(),
        start_command: None,
        desired: Desired::bare(id(number), CLOUD.parse_provider_id),
        ips: ips.iter().map(|ip| ip.parse().unwrap()).collect(),
        external_ips_are_known: true,
        addresses_come_from_guest: false,
        configured_ips: Vec::new(),
        other_provider_id: None,
        name: Some(name.into()),
        hostname: None,
        region: None,
        project: None,
        zone: None,
        host: None,
        locator: Locator::new(),
        seen_by: None,
    }
}

/// A Ready Node that claims the VM with this number.
fn node(name: &str, vm: usize, addresses: &[&str]) -> Node {
    let kind = |text: &str| if text.parse::<std::net::IpAddr>().is_ok() { "InternalIP" } else { "Hostname" };
    let addresses = Vec::from_iter(addresses.iter().map(|text| json!({"type": kind(text), "address": text})));
    let object = json!({
        "metadata": {"name": name},
        "spec": {"providerID": format!("openstack:///{}", id(vm))},
        "status": {"addresses": addresses, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    serde_json::from_value::<v1::Node>(object).unwrap().into()
}

fn rules(more: &[(&str, &str)]) -> Rules {
    let mut given = Layer::default();
    for (name, value) in [("approve-serving-certs", "true")].iter().chain(more) {
        given.add(name.parse().unwrap(), value, (*name).into());
    }
    Rules {
        settings: Arc::new(Settings::from_layer(&given, &[]).unwrap()),
        cloud: &CLOUD,
        region: None,
        own_node: None,
    }
}

struct Scene {
    cluster: Cluster,
    approver: Approver,
    answers: Answers,
    now: Now,
    requests: usize,
}

impl Scene {
    fn new(rules: Rules, nodes: impl IntoIterator<Item = Node>) -> Self {
        let (mut cluster, now) = (Cluster::new(rules), Now { instant: Instant::now(), clock: 0 });
        cluster.observe_all(nodes.into_iter().map(Arc::new), now.instant);
        Self { cluster, approver: Approver::default(), answers: Answers::default(), now, requests: 0 }
    }

    fn pass(&mut self, time: Duration) {
        self.now.instant += time;
        self.now.clock += time.as_secs() as i64;
    }

    fn request(&mut self, node: &str, names: &[&str]) {
        self.pass(Duration::from_millis(1));
        self.requests += 1;
        let pem = CertificateRequest::of(node, names).pem();
        let request = stored(CertificateRequest::object(&format!("csr-{}", self.requests), node, &pem));
        self.approver.observe(&request, self.now.instant);
    }

    fn answer(&mut self, vm: &Instance) {
        self.answers.looked_up(vm.id(), Answer::Found(Rc::new(vm.clone())), self.now.instant, self.now.instant);
    }

    fn step(&mut self, node: &str) -> ApprovalStep {
        self.approver.reconcile(node, &self.cluster, &self.answers, self.now)
    }
}
