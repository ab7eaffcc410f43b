use super::*;

/// `nics` are as in `k8s 198.51.100.10 2001:db8::10`.
fn identity(nics: &[&str], rules: AddressRules, node_ip_from: &str, local: Option<&Interfaces>) -> Identity {
    let nic = |line: &&str| {
        let (network, addresses) = line.split_once(' ').unwrap();
        Nic { mac: None, network: Some(network.into()), addresses: ips(addresses) }
    };
    let mut facts = Facts::default();
    facts.set_nics(nics.iter().map(nic).collect());
    let source = |word: &str| word.parse().map_or(NodeIpSource::Name(word.into()), NodeIpSource::Cidr);
    let options =
        NodeOptions { node_ip_from: node_ip_from.split_whitespace().map(source).collect(), ..Default::default() };
    let addresses = AddressRules { usual_public_network: Some("public"), ..rules };
    project(
        &Resolved { facts, ..Resolved::default() },
        &Conventions { addresses, ..conventions() },
        local,
        &options,
        &[],
    )
}

fn of_both_kinds(identity: &Identity) -> [String; 2] {
    [Field::InternalIp, Field::ExternalIp].map(|field| identity.get(field).unwrap_or_default())
}

fn naming(public: &str, internal: &str) -> AddressRules {
    let names = |list: &str| list.split_whitespace().map(str::to_owned).collect();
    AddressRules { public_networks: names(public), internal_networks: names(internal), ..AddressRules::default() }
}

#[test]
fn the_clouds_order_stands_unless_a_rule_chooses() {
    let nics = ["k8s 198.51.100.10", "ceph 192.0.2.10", "backup 10.0.0.10"];
    let sorted = |net: &str| AddressRules { sort_order: vec![net.parse().unwrap()], ..AddressRules::default() };
    for (rules, node_ip_from, internal, by_rule) in [
        (naming("", ""), "", "198.51.100.10,192.0.2.10,10.0.0.10", false),
        (naming("", ""), "eth1 172.16.0.0/12", "198.51.100.10,192.0.2.10,10.0.0.10", false),
        (naming("", ""), "eth1 ceph k8s", "192.0.2.10,198.51.100.10,10.0.0.10", true),
        (naming("", ""), "10.0.0.0/8", "10.0.0.10,198.51.100.10,192.0.2.10", true),
        (naming("", ""), "k8s", "198.51.100.10,192.0.2.10,10.0.0.10", true),
        (sorted("192.0.2.0/24"), "", "192.0.2.10,198.51.100.10,10.0.0.10", true),
        (sorted("172.16.0.0/12"), "", "198.51.100.10,192.0.2.10,10.0.0.10", false),
        (naming("", "ceph"), "", "192.0.2.10", true),
        (naming("k8s", ""), "", "192.0.2.10,10.0.0.10", false),
    ] {
        let identity = identity(&nics, rules.clone(), node_ip_from, None);
        let found = (&*of_both_kinds(&identity)[0], identity.addresses_ordered_by_rule);
        assert_eq!(found, (internal, by_rule), "{rules:?}, {node_ip_from}");
    }
}

#[test]
fn the_name_public_alone_leaves_an_internal_ip_and_never_makes_the_node_ip_external() {
    let (one, two) = (&["public 203.0.113.9 2001:db8::9"][..], &["public 203.0.113.9", "k8s 192.0.2.10"][..]);
    let local = machine(&["eth0 203.0.113.9/24", "eth1 192.0.2.10/24"], &["eth0 203.0.113.1"]);
    for (nics, public, local, expected, by_default) in [
        (one, "", None, ["203.0.113.9,2001:db8::9", ""], ""),
        (one, "", Some(&local), ["203.0.113.9,2001:db8::9", ""], ""),
        (one, "public", None, ["", "203.0.113.9,2001:db8::9"], ""),
        (two, "", None, ["192.0.2.10", "203.0.113.9"], "203.0.113.9"),
        (two, "", Some(&local), ["203.0.113.9,192.0.2.10", ""], ""),
        (two, "public", Some(&local), ["192.0.2.10", "203.0.113.9"], ""),
    ] {
        let identity = identity(nics, naming(public, ""), "", local);
        assert_eq!(of_both_kinds(&identity), expected, "{nics:?}, {public}");
        assert_eq!(identity.external_by_default, ips(by_default), "{nics:?}, {public}");
    }
}
