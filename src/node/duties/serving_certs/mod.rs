//! Kubelets' serving certificates. The whole cluster trusts one, so a request that is in doubt stays pending.

mod request;
pub(in crate::node) mod rule;

pub use request::{CertificateNames, SERVING_SIGNER, ServingRequest};

use super::{Duty, Right};
use crate::config::Settings;
use crate::node::cluster::Subject;
use crate::node::{FindingKind, Node, Review};

pub(super) const DUTY: Duty = Duty { rights, ..Duty::reviewing(review) };

fn rights(settings: &Settings) -> Vec<Right> {
    let to = |verb, resource| Right { group: "certificates.k8s.io", ..Right::to(verb, resource) };
    let read = ["get", "list", "watch"].map(|verb| to(verb, "certificatesigningrequests"));
    let approve = [
        to("update", "certificatesigningrequests/approval"),
        Right { name: SERVING_SIGNER, ..to("approve", "signers") },
    ];
    read.into_iter().chain(approve).filter(|_| settings.cluster.approve_serving_certs).collect()
}

/// Judges the request that the kubelet would make now. A VM that does not run has a finding of its own.
fn review(review: &mut Review, subject: &Subject) {
    let (node, lookup) = (subject.node, subject.lookup);
    let is_settled = lookup.running().is_some() && lookup.fault.is_none() && !node.is_joining();
    if !subject.settings().cluster.approve_serving_certs || !is_settled {
        return;
    }
    let names = names_of(node);
    let refusal = match rule::judge(&names, subject) {
        Err(refusal) => refusal,
        Ok(_) if names.ips.is_empty() => rule::Refusal {
            why: "the Node has no IP address, and without one its kubelet asks for no certificate".into(),
            remedy: "set the kubelet's --node-ip",
        },
        Ok(_) => return,
    };
    review.find(FindingKind::ServingCertRefused, format!("{}; {}", refusal.why, refusal.remedy));
}

fn names_of(node: &Node) -> CertificateNames {
    let is_name = |kind: &str| ["Hostname", "InternalDNS", "ExternalDNS"].contains(&kind);
    let names =
        node.addresses.iter().filter(|it| is_name(&it.type_) && it.address.parse::<std::net::IpAddr>().is_err());
    CertificateNames { dns: names.map(|it| it.address.to_ascii_lowercase()).collect(), ips: node.ips().collect() }
}
