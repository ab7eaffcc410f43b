//! Steps 3 to 6, against a model that lists all that a Node may have.

use fastrand::Rng;
use nodemeta::model::VmState;
use nodemeta::node::{FindingKind, Instance};

use super::{Scene, node, rules, vm};

const NODE_NAMES: [&str; 6] = ["node-1", "node-1", "node-1", "node-1.nodes.example", "kubernetes", "a.svc"];
const NEIGHBOUR: &str = "node-10";
const OWN_IP: &str = "192.0.2.1";
const SUBNET_IPS: [&str; 4] = [OWN_IP, "192.0.2.2", "192.0.2.10", "192.0.2.99"];
const OTHER_IPS: [&str; 4] = ["203.0.113.1", "2001:db8::1", "10.96.0.1", "127.0.0.1"];
const HOSTNAMES: [&str; 4] = ["host-1", NEIGHBOUR, "KUBERNETES.default", "localhost"];
const OTHER_NAMES: [&str; 8] =
    ["NODE-1", "node-1.nodes.example", "node-1.evil.example", "node-1xnodes.example", "node-11", "*", "a.svc", "node"];

struct Case {
    name: &'static str,
    vm: Instance,
    on_node: Vec<&'static str>,
    neighbour_claims_the_vm: bool,
    /// `serving-cert-domain`, `serving-cert-subnet` and `serving-cert-any-name`.
    settings: [bool; 3],
}

fn some(rng: &mut Rng, items: &[&'static str], one_in: u8) -> Vec<&'static str> {
    items.iter().copied().filter(|_| rng.u8(..one_in) == 0).collect()
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        let (name, ips) = (rng.choice(NODE_NAMES).unwrap(), [SUBNET_IPS, OTHER_IPS].concat());
        let vm_name = rng.choice([name, name, name, "Node_1", "node-1.nodes.example", NEIGHBOUR, "node"]).unwrap();
        let is_silent = rng.u8(..5) == 0;
        let mut vm = vm(1, vm_name, &if is_silent { vec![] } else { [vec![OWN_IP], some(rng, &ips, 3)].concat() });
        vm.addresses_come_from_guest = rng.bool();
        vm.configured_ips = some(rng, &ips, 8).iter().map(|ip| ip.parse().unwrap()).collect();
        vm.hostname = rng.choice([&HOSTNAMES[..], &[name]].concat()).map(String::from);
        vm.state = if rng.u8(..8) == 0 { rng.choice([VmState::Off, VmState::Other]).unwrap() } else { vm.state };
        let settings = [rng.bool(), rng.bool(), rng.u8(..4) == 0];
        Self { name, vm, on_node: some(rng, &ips, 2), neighbour_claims_the_vm: rng.u8(..10) == 0, settings }
    }

    fn allowed(&self) -> Vec<String> {
        let (Self { name, vm, .. }, [has_domain, has_subnet, any_name]) = (self, self.settings);
        let is_guests = vm.addresses_come_from_guest;
        let hostname = vm.hostname.as_ref().filter(|_| !is_guests).map(|it| it.to_lowercase());
        let short = |name: &str| name.replace(if has_domain { ".nodes.example" } else { "?" }, "");
        let vm_name = vm.name.as_ref().unwrap().to_lowercase().replace('_', "-");
        let is_named = any_name || short(&vm_name) == short(name) || hostname.as_deref() == Some(name);
        if vm.state != VmState::Running || self.neighbour_claims_the_vm || !is_named {
            return Vec::new();
        }
        let mut names = vec![name.to_string()];
        names.extend(hostname.into_iter().chain(has_domain.then(|| format!("{name}.nodes.example"))));
        names.retain(|it| !["kubernetes", "a.svc", "localhost", NEIGHBOUR].iter().any(|bad| it.starts_with(bad)));

        let texts = |ips: &[std::net::IpAddr]| Vec::from_iter(ips.iter().map(ToString::to_string));
        let mut ips = texts(&vm.ips);
        if is_guests {
            ips.extend(self.on_node.iter().filter(|_| vm.ips.is_empty()).map(ToString::to_string));
            ips.retain(|ip| has_subnet && ip != "192.0.2.10");
        }
        ips.extend(texts(&vm.configured_ips));
        ips.retain(|ip| ip != "127.0.0.1" && (!has_subnet || SUBNET_IPS.contains(&ip.as_str())));
        [names, ips].concat()
    }
}

#[test]
fn a_request_is_approved_exactly_when_all_that_it_names_is_allowed() {
    let options = [
        ("serving-cert-domain", "nodes.example"),
        ("serving-cert-subnet", "192.0.2.0/24"),
        ("serving-cert-any-name", "true"),
    ];
    let all_rules = Vec::from_iter(
        (0..8).map(|bits| rules(&Vec::from_iter((0..3).filter(|n| bits >> n & 1 == 1).map(|n| options[n])))),
    );
    let everything = [&SUBNET_IPS[..], &OTHER_IPS, &HOSTNAMES, &OTHER_NAMES, &NODE_NAMES].concat();
    let mut approvals = 0;
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let case = Case::random(rng);
        let neighbour = node(NEIGHBOUR, if case.neighbour_claims_the_vm { 1 } else { 10 }, &["192.0.2.10"]);
        let rules = all_rules[case.settings.iter().rev().fold(0, |bits, on| bits * 2 + usize::from(*on))].clone();
        let mut scene = Scene::new(rules, [node(case.name, 1, &case.on_node), neighbour]);
        // Mostly allowed names, so that the one other decides.
        let allowed = case.allowed();
        let mut names = Vec::from_iter(allowed.iter().map(String::as_str).filter(|_| rng.bool()));
        if names.is_empty() || rng.u8(..4) > 0 {
            names.insert(rng.usize(..=names.len()), rng.choice(&everything).unwrap());
        }
        scene.request(case.name, &names);
        scene.answer(&case.vm);
        let step = scene.step(case.name);
        let is_allowed = names.iter().all(|name| allowed.contains(&name.to_lowercase()));
        assert_eq!(step.approval.is_some(), is_allowed, "seed {seed}: {names:?} of {allowed:?}: {step:?}");
        assert_eq!(step.messages.len(), usize::from(!is_allowed), "seed {seed}: {step:?}");
        approvals += usize::from(is_allowed);
    }
    assert!((500..2500).contains(&approvals), "{approvals}");
}

#[test]
fn an_audit_names_the_nodes_that_would_be_refused() {
    let refusal = |addresses: &[&str], state| {
        let mut scene = Scene::new(rules(&[]), [node("a", 1, addresses)]);
        scene.answer(&Instance { state, ..vm(1, "a", &[OWN_IP]) });
        let findings = scene.cluster.review("a", &scene.answers, scene.now).unwrap().findings;
        findings.into_iter().find(|it| it.kind == FindingKind::ServingCertRefused).map(|it| it.remedy)
    };
    assert_eq!(refusal(&["A", OWN_IP], VmState::Running), None);
    assert_eq!(refusal(&["a", "192.0.2.2"], VmState::Off), None);
    for (addresses, why) in [
        (&["a", OWN_IP, "192.0.2.2"][..], "192.0.2.2 is not an address of its VM"),
        (&["a.novalocal", OWN_IP], "serving-cert-domain"),
        (&["a"], "no IP address"),
    ] {
        assert!(refusal(addresses, VmState::Running).unwrap().contains(why), "{why}");
    }
}
