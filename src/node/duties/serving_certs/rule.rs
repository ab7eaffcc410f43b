//! Steps 3 to 6 of the rule: whether a Node may have a certificate for these names.

use std::net::IpAddr;

use super::request::{CertificateNames, is_dns_name};
use crate::config::ClusterSettings;
use crate::model::labels::clean_node_name;
use crate::model::text::{excerpt, join};
use crate::node::Instance;
use crate::node::cluster::Subject;

#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub why: String,
    pub remedy: &'static str,
}

const DROP_THE_ADDRESS: &str = "take the address off the Node, with exclude-address or the kubelet's --node-ip";
const SET_THE_SUBNETS: &str = "list the nodes' networks, and not those of Services or Pods, in serving-cert-subnet";
const RENAME: &str = "give the machine another host name";

fn refuse<T>(why: String, remedy: &'static str) -> Result<T, Refusal> {
    Err(Refusal { why, remedy })
}

/// Refuses what no answer of the cloud could make right, so that the cloud need not be asked.
pub fn check_without_cloud(names: &CertificateNames, settings: &ClusterSettings) -> Result<(), Refusal> {
    for name in &names.dns {
        if !is_dns_name(name) {
            return refuse(format!("\"{}\" is no DNS name", excerpt(name)), RENAME);
        } else if is_reserved(name) {
            return refuse(format!("the name {name} is reserved"), RENAME);
        }
    }
    let subnets = &settings.serving_cert_subnets;
    for ip in &names.ips {
        if ip.is_loopback() || ip.is_unspecified() || ip.is_multicast() {
            return refuse(format!("the address {ip} is reserved"), DROP_THE_ADDRESS);
        } else if !subnets.is_empty() && !subnets.iter().any(|subnet| subnet.contains(ip)) {
            return refuse(format!("{ip} is in no serving-cert-subnet"), SET_THE_SUBNETS);
        }
    }
    Ok(())
}

fn is_reserved(name: &str) -> bool {
    let labels = || name.split('.');
    labels().next() == Some("kubernetes") || labels().any(|label| ["svc", "localhost"].contains(&label))
}

/// Gives the grounds for an approval. The caller sees to it that the cloud's answer is fresh.
pub fn judge(names: &CertificateNames, subject: &Subject) -> Result<String, Refusal> {
    check_without_cloud(names, &subject.settings().cluster)?;
    let instance = running_instance(subject)?;
    check_node_name(instance, subject)?;
    let mut unproven = Vec::new();
    for &ip in &names.ips {
        if !is_assigned(ip, instance) {
            check_unproven_address(ip, instance, subject)?;
            unproven.push(ip);
        }
    }
    names.dns.iter().try_for_each(|name| check_dns_name(name, instance, subject))?;
    let vm = format!("{} VM {}", subject.cluster.rules.cloud.name, instance.id());
    Ok(match unproven[..] {
        [] => format!("each name and address belongs to the running {vm}"),
        _ => format!(
            "the {vm} is running; only its guest vouches for {}, within serving-cert-subnet and on no other Node",
            join(unproven, ", ")
        ),
    })
}

fn running_instance<'a>(subject: &Subject<'a>) -> Result<&'a Instance, Refusal> {
    const CHECK_THE_ID: &str = "see what nodemeta audit says about the Node's provider ID";
    if let Some(fault) = subject.lookup.fault {
        return refuse(format!("its VM cannot be looked up: {}", fault.message), "check the cloud's API");
    } else if subject.lookup.other_machine.is_some() {
        return refuse("the Node's provider ID and systemUUID name different VMs".into(), CHECK_THE_ID);
    }
    let Some(instance) = subject.lookup.running() else {
        return refuse(subject.cloud_says(), "it can be approved once the VM runs");
    };
    match subject.duplicates().next() {
        Some(other) => refuse(format!("the Node {} claims the same VM", other.name()), CHECK_THE_ID),
        None => Ok(instance),
    }
}

/// The kubelet chose its provider ID and `systemUUID` itself, so only the name ties it to this VM.
fn check_node_name(instance: &Instance, subject: &Subject) -> Result<(), Refusal> {
    let (node, settings) = (subject.node.name(), &subject.settings().cluster);
    let yields = |vm: String| vm == node || is_in_a_domain(&vm, node, settings) || is_in_a_domain(node, &vm, settings);
    let mut vm_names = instance.name.as_deref().into_iter().chain(clouds_hostname(instance));
    if settings.serving_cert_any_name || vm_names.any(|name| yields(clean_node_name(name))) {
        return Ok(());
    }
    let why = format!("the Node is not named after its VM, \"{}\"", excerpt(instance.name.as_deref().unwrap_or("")));
    refuse(why, "rename the VM; or set serving-cert-domain if only a domain differs, or else serving-cert-any-name")
}

/// Where the guest reports its addresses, it reports its host name too.
fn clouds_hostname(instance: &Instance) -> Option<&str> {
    instance.hostname.as_deref().filter(|_| !instance.addresses_come_from_guest)
}

/// Whether `long` is `short` with one of the configured domains.
fn is_in_a_domain(long: &str, short: &str, settings: &ClusterSettings) -> bool {
    let domain = long.strip_prefix(short).and_then(|rest| rest.strip_prefix('.'));
    settings.serving_cert_domains.iter().any(|allowed| Some(allowed.as_str()) == domain)
}

fn is_assigned(ip: IpAddr, instance: &Instance) -> bool {
    instance.configured_ips.contains(&ip) || (!instance.addresses_come_from_guest && instance.ips.contains(&ip))
}

fn check_unproven_address(ip: IpAddr, instance: &Instance, subject: &Subject) -> Result<(), Refusal> {
    // Where the API passes on no address, the Node's own list is the same guest's word.
    let is_reported = match instance.ips[..] {
        [] => subject.node.ips().any(|own| own == ip),
        _ => instance.ips.contains(&ip),
    };
    if !instance.addresses_come_from_guest || !is_reported {
        return refuse(format!("{ip} is not an address of its VM"), DROP_THE_ADDRESS);
    } else if subject.settings().cluster.serving_cert_subnets.is_empty() {
        return refuse(format!("only the guest says that it has {ip}"), SET_THE_SUBNETS);
    }
    match subject.cluster.nodes_with_ip(ip).find(|other| *other != subject.node.name()) {
        Some(other) => refuse(format!("the Node {other} has {ip} too"), DROP_THE_ADDRESS),
        None => Ok(()),
    }
}

fn check_dns_name(name: &str, instance: &Instance, subject: &Subject) -> Result<(), Refusal> {
    let node = subject.node.name();
    let is_hostname = clouds_hostname(instance).is_some_and(|hostname| hostname.eq_ignore_ascii_case(name));
    if name == node {
        Ok(())
    } else if subject.cluster.node(name).is_some() {
        refuse(format!("{name} is the name of another Node"), RENAME)
    } else if is_hostname || is_in_a_domain(name, node, &subject.settings().cluster) {
        Ok(())
    } else {
        let remedy = "make the machine's host name the Node's name, or list its domain in serving-cert-domain";
        refuse(format!("{name} is not a name of this Node"), remedy)
    }
}
