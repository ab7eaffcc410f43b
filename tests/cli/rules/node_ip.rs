use super::*;

const V4: &str = "eth0 192.0.2.1";
const V6: &str = "eth0 fe80::1";

/// `named` are the addresses that the cloud names, and `earlier` the node IPs so far.
fn chosen(local: &Interfaces, named: &str, earlier: &str, options: &NodeOptions) -> Vec<std::net::IpAddr> {
    let facts = Facts { fixed_ips: Known::Value(ips(named)), ..Facts::default() };
    project(&Resolved { facts, ..Resolved::default() }, &conventions(), Some(local), options, &ips(earlier)).node_ips
}

#[test]
fn one_interface() {
    for (addresses, route, named, expected) in [
        ("192.0.2.10/24", V4, "", "192.0.2.10"),
        ("192.0.2.10/24", V4, "192.0.2.99", "192.0.2.10"),
        ("192.0.2.10/24 192.0.2.5/24", V4, "", "192.0.2.10"),
        ("192.0.2.5/24 192.0.2.10/24", V4, "192.0.2.10", "192.0.2.10"),
        ("192.0.2.5/32 192.0.2.10/24", V4, "", "192.0.2.10"),
        ("198.51.100.5/24:alias 192.0.2.10/24", V4, "", "192.0.2.10"),
        ("198.51.100.5/24 192.0.2.10/24", V4, "", "192.0.2.10"),
        ("2001:db8::10/64 192.0.2.10/24", V4, "", "192.0.2.10"),
        ("192.0.2.5/24 192.0.2.10/24:leased", V4, "", "192.0.2.10"),
        ("192.0.2.5/24 192.0.2.10/24:leased", V4, "192.0.2.5 192.0.2.10", "192.0.2.10"),
        ("192.0.2.5/24 192.0.2.10/24:leased", V4, "192.0.2.5", "192.0.2.5"),
        ("192.0.2.5/24 198.51.100.10/32:leased", V4, "", "198.51.100.10"),
        ("192.0.2.10/24 192.0.2.5/24", V4, "192.0.2.5 192.0.2.10", "192.0.2.10"),
        ("192.0.2.5/32 192.0.2.10/24", V4, "192.0.2.5 192.0.2.10", "192.0.2.10"),
        ("2001:db8::5/64 2001:db8::10/128:leased", V6, "2001:db8::5 2001:db8::10", "2001:db8::10"),
        ("192.0.2.5/32", V4, "192.0.2.10", ""),
        ("192.0.2.5/32", V4, "", "192.0.2.5"),
        ("169.254.3.4/16 fe80::2/64", V4, "", ""),
        ("2001:db8::5/64:temporary 2001:db8::10/64:leased", V6, "", "2001:db8::10"),
        ("2001:db8::5/64 2001:db8::10/64", V6, "", ""),
    ] {
        let local = machine(&[&format!("eth0 {addresses}")], &[route]);
        assert_eq!(chosen(&local, named, "", &NodeOptions::default()), ips(expected), "{addresses}, named: {named}");
    }
}

fn two_interfaces(routes: &[&str]) -> Interfaces {
    machine(&["eth0 192.0.2.10/24 2001:db8::10/64", "eth1 198.51.100.10/24"], routes)
}

#[test]
fn the_default_route_decides_unless_a_setting_does() {
    let from = |source| NodeOptions { node_ip_from: vec![source], ..NodeOptions::default() };
    let families =
        |families: &[Family]| NodeOptions { ip_family: IpFamily::Each(families.into()), ..Default::default() };
    for (routes, options, expected) in [
        (&[V4][..], NodeOptions::default(), "192.0.2.10"),
        (&["eth1 198.51.100.1", V4], NodeOptions::default(), "198.51.100.10"),
        (&[], NodeOptions::default(), ""),
        (&[V4], from(NodeIpSource::Name("eth1".into())), "198.51.100.10"),
        (&[], from(NodeIpSource::Cidr("198.51.100.0/24".parse().unwrap())), "198.51.100.10"),
        (&[V4], from(NodeIpSource::Name("eth9".into())), ""),
        (&[V4], families(&[Family::V6, Family::V4]), "2001:db8::10 192.0.2.10"),
        (&["eth1 198.51.100.1"], families(&[Family::V4, Family::V6]), ""),
    ] {
        assert_eq!(chosen(&two_interfaces(routes), "", "", &options), ips(expected), "{routes:?} {options:?}");
    }
}

#[test]
fn the_oldest_earlier_node_ip_that_is_held_wins() {
    for (earlier, expected) in [
        ("198.51.100.10", "198.51.100.10"),
        ("198.51.100.99", "192.0.2.10"),
        ("192.0.2.10 2001:db8::10", "192.0.2.10"),
        ("192.0.2.99 198.51.100.10 192.0.2.10", "198.51.100.10"),
    ] {
        assert_eq!(chosen(&two_interfaces(&[V4]), "", earlier, &NodeOptions::default()), ips(expected), "{earlier}");
    }
}

#[test]
fn the_loss_of_one_familys_node_ip_leaves_the_others() {
    let options = NodeOptions { ip_family: IpFamily::Each(vec![Family::V4, Family::V6]), ..NodeOptions::default() };
    let both = chosen(&two_interfaces(&[V4]), "", "198.51.100.10 2001:db8::99", &options);
    assert_eq!(both, ips("198.51.100.10 2001:db8::10"));
}

#[test]
fn a_vip_that_stood_in_gives_way_to_a_new_lease() {
    let local = machine(&["eth0 192.0.2.5/24 192.0.2.11/24:leased"], &[V4]);
    assert_eq!(chosen(&local, "", "192.0.2.10 192.0.2.5", &NodeOptions::default()), ips("192.0.2.11"));
}

#[test]
fn a_vip_does_not_stand_in_while_the_address_beside_it_is_away() {
    for vip in ["192.0.2.5/32", "192.0.2.5/24", "192.0.2.5/24:alias"] {
        for own in ["192.0.2.10/24:leased", "192.0.2.10/24"] {
            for named in ["", "192.0.2.10", "192.0.2.10 192.0.2.5"] {
                let before = machine(&[&format!("eth0 {own} {vip}")], &[V4]);
                let alone = machine(&[&format!("eth0 {vip}")], &[V4]);
                let during = alone.with_failover_marks_of(&before).unwrap();
                let later = alone.with_failover_marks_of(&during).unwrap();
                let after = machine(&[&format!("eth0 {vip} {own}")], &[V4]).with_failover_marks_of(&later).unwrap();
                let found =
                    [during, later, after].map(|local| chosen(&local, named, "192.0.2.10", &NodeOptions::default()));
                assert_eq!(found, ["", "", "192.0.2.10"].map(ips), "{own} {vip}, named: {named}");
            }
        }
    }
}
