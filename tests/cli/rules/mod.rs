//! Tables for the model's pure rules.

mod addresses;
mod assess;
mod node_ip;
mod resolve;

use nodemeta::model::*;
use testkit::ID;

fn ips(list: &str) -> Vec<std::net::IpAddr> {
    list.split_whitespace().map(|ip| ip.parse().unwrap()).collect()
}

/// `links` are as in `eth0 192.0.2.10/24 192.0.2.11/24:leased`, and `routes` as in `eth0 192.0.2.1`.
fn machine(links: &[&str], routes: &[&str]) -> Interfaces {
    let address = |word: &str| {
        let (net, flag) = word.rsplit_once(':').filter(|(net, _)| net.contains('/')).unwrap_or((word, ""));
        let net = net.parse().unwrap();
        LocalAddress {
            net,
            alias: flag == "alias",
            dynamic: flag == "leased",
            unstable: flag == "temporary",
            was_failover: false,
        }
    };
    let link = |(index, line): (usize, &&str)| {
        let mut words = line.split_whitespace();
        let (name, mac) = (words.next().unwrap().to_owned(), Some(Mac([2, 0, 0, 0, 0, index as u8])));
        Interface { name, index: index as u32, mac, hardware: true, addresses: words.map(address).collect() }
    };
    let route = |line: &&str| {
        let (interface, gateway) = line.split_once(' ').unwrap();
        DefaultRoute { interface: interface.into(), gateway: gateway.parse().unwrap() }
    };
    Interfaces {
        links: links.iter().enumerate().map(link).collect(),
        default_routes: routes.iter().map(route).collect(),
    }
}

/// All that a source is expected to know.
fn described(zone: &str) -> Facts {
    Facts {
        zone: Known::Value(zone.into()),
        instance_type: Known::Value("large".into()),
        fixed_ips: Known::Value(ips("192.0.2.10")),
        ..Facts::with_id(ID.into())
    }
}

fn answer(source: SourceName, facts: Facts) -> Report {
    let trust = if source == SourceName::State { Trust::MaybeStale } else { Trust::Direct };
    Report::new(source, Ok(Answer { facts, trust, incomplete: None }))
}

fn id_only(source: SourceName, id: &str) -> Report {
    answer(source, Facts::with_id(id.into()))
}

fn conventions() -> Conventions {
    Conventions { cloud: "cloud", provider_id_format: "cloud://{id}", ..Conventions::default() }
}
