use super::*;
use crate::model::AddressType::{self, ExternalIp, Hostname, InternalIp};
use crate::model::NodeAddress;
use crate::node::duties::addresses::PROVIDED_NODE_IP;
use crate::node::object::address;

fn uninitialized() -> (Node, Desired) {
    let (mut node, mut desired) = (node(&[], &[]), wanting(&[(ZONE, "a")]));
    node.taints =
        serde_json::from_value(json!([{"key": UNINITIALIZED}, {"key": "a", "timeAdded": "2026-01-01T00:00:00Z"}]))
            .unwrap();
    node.addresses = vec![address(Hostname, "worker-1".into())];
    desired.provider_id = Some(format!("cloud:///{ID}"));
    let addresses = [(InternalIp, "192.0.2.10"), (InternalIp, "2001:db8::10"), (ExternalIp, "203.0.113.7")];
    let address = |(kind, address): (_, &str)| NodeAddress { kind, address: address.into() };
    desired.addresses = addresses.map(address).into();
    (node, desired)
}

/// The Node's addresses once the plan is carried out, which must leave nothing more to do about them.
#[track_caller]
fn settled(node: &Node, desired: &Desired) -> Vec<String> {
    let mut node = node.clone();
    plan(&node, desired, &options(true, false))
        .edits
        .iter()
        .flat_map(|edit| &edit.ops)
        .for_each(|op| op.apply(&mut node));
    assert!(!kinds(&plan(&node, desired, &options(true, false))).contains(&WriteKind::Addresses), "{node:?}");
    node.addresses.iter().map(|it| format!("{} {}", &it.type_[..1], it.address)).collect()
}

fn planned_addresses(plan: &Plan) -> Vec<&str> {
    let [Op::Addresses(list)] = &plan.edits[0].ops[..] else { panic!("{plan:?}") };
    list.iter().map(|it| it.address.as_str()).collect()
}

fn listing(desired: &mut Desired, addresses: &[(AddressType, &str)]) {
    desired.addresses =
        addresses.iter().map(|&(kind, address)| NodeAddress { kind, address: address.into() }).collect();
}

#[test]
fn only_initializing_writes_addresses_and_last_the_taint() {
    let (node, desired) = uninitialized();
    let plain = plan(&node, &desired, &Options::default());
    assert_eq!(kinds(&plain), [WriteKind::ProviderId, WriteKind::Labels]);

    let plan = plan(&node, &desired, &options(true, false));
    assert_eq!(kinds(&plan), [WriteKind::Addresses, WriteKind::ProviderId, WriteKind::Labels, WriteKind::Taint]);
    let expected = ["192.0.2.10", "2001:db8::10", "203.0.113.7", "worker-1"];
    assert_eq!(planned_addresses(&plan), expected);

    // That takes two requests.
    assert_eq!(Write::merging(plan.edits.clone()).unwrap().edits.len(), 1);
    let patch = Write::merging(plan.edits[1..].to_vec()).unwrap().patch(&node);
    assert_eq!(patch["spec"], json!({"providerID": desired.provider_id, "taints": [node.taints[1]]}));
    assert_eq!(
        (&patch["metadata"]["resourceVersion"], &patch["metadata"]["labels"]),
        (&json!("7"), &json!({ZONE: "a"}))
    );
}

#[test]
fn the_kubelets_node_ip_comes_first() {
    let (mut node, desired) = uninitialized();
    node.metadata.annotations = map(&[(PROVIDED_NODE_IP, "2001:DB8:0::10,192.0.2.99")]);
    let plan = plan(&node, &desired, &options(true, false));
    assert_eq!(planned_addresses(&plan)[..2], ["2001:db8::10", "192.0.2.10"]);
    assert!(plan.differences[0].message.contains("192.0.2.99"));
}

#[test]
fn a_node_ip_that_only_the_machine_knows_is_kept() {
    let (mut node, mut desired) = uninitialized();
    node.metadata.annotations = map(&[(PROVIDED_NODE_IP, "198.51.100.9")]);
    desired.held_ips = ["198.51.100.9".parse().unwrap()].into();
    let plan = plan(&node, &desired, &options(true, false));
    assert_eq!(planned_addresses(&plan)[..2], ["198.51.100.9", "192.0.2.10"]);
    assert_eq!(plan.differences, []);
}

#[test]
fn stale_addresses_serve_only_a_new_node_or_a_new_local_address() {
    let (mut node, mut desired) = uninitialized();
    let writes = |node: &Node, desired: &Desired| {
        kinds(&plan(node, desired, &options(true, false))).contains(&WriteKind::Addresses)
    };
    desired.addresses_may_be_stale = true;
    desired.held_ips = ["192.0.2.10".parse().unwrap()].into();
    node.addresses.insert(0, address(InternalIp, "192.0.2.10".into()));
    assert!(writes(&node, &desired));
    node.taints.clear();
    assert!(!writes(&node, &desired));
    desired.held_ips.insert("2001:db8::10".parse().unwrap());
    assert!(writes(&node, &desired));
}

#[test]
fn a_pending_zone_keeps_the_taint_and_no_addresses_erase_none() {
    let (node, mut desired) = uninitialized();
    desired.zone_pending = true;
    desired.addresses.clear();
    let plan = plan(&node, &desired, &options(true, false));
    assert_eq!(kinds(&plan), [WriteKind::ProviderId, WriteKind::Labels]);
    assert!(plan.differences[0].message.contains("zone is unknown"));
}

#[test]
fn an_initialised_node_keeps_its_first_address_while_that_is_valid() {
    let (mut node, mut desired) = uninitialized();
    node.taints.clear();
    desired.held_ips = ["198.51.100.9".parse().unwrap()].into();
    for (first, stays) in [("2001:db8::10", true), ("203.0.113.7", true), ("198.51.100.9", true), ("192.0.2.99", false)]
    {
        node.addresses = vec![address(InternalIp, first.into())];
        let plan = plan(&node, &desired, &options(true, false));
        assert_eq!(planned_addresses(&plan)[0], if stays { first } else { "192.0.2.10" });
    }
}

#[test]
fn a_stand_in_for_the_node_ip_does_not_stay_first() {
    let (own, stand_in) = ("192.0.2.10", "2001:db8::10");
    let mut desired = wanting(&[]);
    desired.addresses = vec![NodeAddress { kind: InternalIp, address: own.into() }];
    desired.held_ips = [own, stand_in].map(|ip| ip.parse().unwrap()).into();
    desired.former_node_ips = vec![stand_in.parse().unwrap()];
    let node = Node { addresses: vec![address(InternalIp, stand_in.into())], ..node(&[], &[]) };
    assert_eq!(settled(&node, &desired), [format!("I {own}")]);
}

#[test]
fn a_new_node_leads_with_a_rules_choice_then_with_what_it_registered_then_with_the_clouds_first() {
    let (mut node, mut desired) = uninitialized();
    listing(&mut desired, &[(InternalIp, "198.51.100.10"), (InternalIp, "192.0.2.10")]);
    assert_eq!(settled(&node, &desired)[0], "I 198.51.100.10");
    node.addresses.insert(0, address(InternalIp, "192.0.2.10".into()));
    assert_eq!(settled(&node, &desired)[0], "I 192.0.2.10");
    desired.first_address_is_chosen = true;
    assert_eq!(settled(&node, &desired)[0], "I 198.51.100.10");
}

#[test]
fn addresses_keep_their_order_when_a_reply_has_another() {
    let (mut node, mut desired) = uninitialized();
    node.taints.clear();
    node.addresses = ["192.0.2.3", "192.0.2.1", "192.0.2.2"].map(|ip| address(InternalIp, ip.into())).into();
    listing(&mut desired, &["192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"].map(|ip| (InternalIp, ip)));
    assert_eq!(settled(&node, &desired), ["I 192.0.2.3", "I 192.0.2.1", "I 192.0.2.2", "I 192.0.2.4"]);
}

#[test]
fn a_node_ip_on_a_network_that_is_only_named_public_is_internal() {
    let (mut node, mut desired) = uninitialized();
    node.metadata.annotations = map(&[(PROVIDED_NODE_IP, "203.0.113.7")]);
    listing(&mut desired, &[(InternalIp, "192.0.2.10"), (ExternalIp, "203.0.113.7")]);
    desired.external_by_default = vec!["203.0.113.7".parse().unwrap()];
    assert_eq!(settled(&node, &desired), ["I 203.0.113.7", "I 192.0.2.10", "H worker-1"]);
}

#[test]
fn where_the_cloud_knows_no_address_the_node_ip_is_taken_as_it_is() {
    let (mut node, mut desired) = uninitialized();
    node.taints.clear();
    node.metadata.annotations = map(&[(PROVIDED_NODE_IP, "192.0.2.20")]);
    (desired.addresses, desired.held_ips) = (Vec::new(), ["192.0.2.20".parse().unwrap()].into());
    assert_eq!(settled(&node, &desired), ["I 192.0.2.20", "H worker-1"]);
    node.addresses.insert(0, address(InternalIp, "192.0.2.99".into()));
    assert_eq!(settled(&node, &desired), ["I 192.0.2.20", "I 192.0.2.99", "H worker-1"]);
}

#[test]
fn a_kubelet_that_writes_its_own_addresses_keeps_them() {
    let (mut node, desired) = uninitialized();
    node.taints.clear();
    node.addresses = vec![address(InternalIp, "192.0.2.10".into()), address(Hostname, "worker-1".into())];
    let mut options = options(true, false);
    let [Op::Addresses(ours)] = &plan(&node, &desired, &options).edits[0].ops[..] else { panic!() };

    options.written_addresses = Some(ours.clone());
    let undone = plan(&node, &desired, &options);
    assert!(!kinds(&undone).contains(&WriteKind::Addresses));
    assert!(undone.differences[0].message.contains("without --cloud-provider=external"));

    options.written_addresses = Some(node.addresses.clone());
    assert!(kinds(&plan(&node, &desired, &options)).contains(&WriteKind::Addresses), "a new floating address");
}
