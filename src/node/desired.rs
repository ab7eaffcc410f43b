//! What a Node should say.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::config::Settings;
use crate::model::{Conventions, Identity, NodeAddress};

#[derive(Clone, Debug, PartialEq)]
#[allow(unpredictable_function_pointer_comparisons, reason = "a false difference only costs one more plan")]
pub struct Desired {
    pub instance_id: String,
    /// `None` when unknown or not published.
    pub provider_id: Option<String>,
    /// The instance that a provider ID names, or `None` if it is not this cloud's.
    pub parse_provider_id: fn(&str) -> Option<String>,
    /// DMI's product UUID, which the kubelet reports as `systemUUID`.
    pub machine_uuid: Option<String>,
    /// Already valid.
    pub labels: BTreeMap<String, String>,
    /// Keys whose value came from a snapshot or the saved state: it may fill a gap, but replaces nothing.
    pub fill_only: BTreeSet<String>,
    /// Keys that are still wanted, but whose value is unknown now.
    pub undecided: BTreeSet<String>,
    /// The values that our own flags may have put on the Node.
    pub given_to_kubelet: BTreeMap<String, Vec<String>>,
    /// What an earlier release made of the same name. It stays until `overwrite-labels`.
    pub former_values: BTreeMap<String, String>,
    /// Keys that are left to someone else.
    pub skipped: BTreeSet<String>,
    pub annotations: BTreeMap<String, String>,
    /// Whether the Node's addresses are ours to write.
    pub writes_addresses: bool,
    pub addresses: Vec<NodeAddress>,
    /// A rule or the machine itself chose the first address, so it beats the one that the kubelet registered.
    pub first_address_is_chosen: bool,
    /// Addresses that are external only by their network's name.
    pub external_by_default: Vec<IpAddr>,
    /// The live sources are down and nothing is remembered of them, so `addresses` may be short or old.
    pub addresses_may_be_stale: bool,
    /// Those of this machine's interfaces that may be published.
    pub held_ips: BTreeSet<IpAddr>,
    /// Addresses that stood in for the node IP, and have given way again.
    pub former_node_ips: Vec<IpAddr>,
    /// The zone is unknown, and a failing source could still give it.
    pub zone_pending: bool,
}

impl Desired {
    /// Nothing but the instance.
    pub fn bare(instance_id: String, parse_provider_id: fn(&str) -> Option<String>) -> Self {
        Self {
            instance_id,
            provider_id: None,
            parse_provider_id,
            machine_uuid: None,
            labels: BTreeMap::new(),
            fill_only: BTreeSet::new(),
            undecided: BTreeSet::new(),
            given_to_kubelet: BTreeMap::new(),
            former_values: BTreeMap::new(),
            skipped: BTreeSet::new(),
            annotations: BTreeMap::new(),
            writes_addresses: true,
            addresses: Vec::new(),
            first_address_is_chosen: false,
            external_by_default: Vec::new(),
            addresses_may_be_stale: false,
            held_ips: BTreeSet::new(),
            former_node_ips: Vec::new(),
            zone_pending: false,
        }
    }

    /// For any instance, without what only the machine itself knows. `None` without an instance id, since then no
    /// Node can be told from another's.
    pub fn of(
        identity: &Identity,
        parse_provider_id: fn(&str) -> Option<String>,
        conventions: &Conventions,
        settings: &Settings,
    ) -> Option<Self> {
        let (instance_id, certainty) = (identity.instance_id.clone()?, identity.label_certainty.clone());
        let mut skipped: BTreeSet<String> = settings.node.skip_labels.iter().cloned().collect();
        let mut labels = identity.labels.clone();
        if !settings.publish.labels {
            // Workloads may select on those that we wrote earlier, so they are handed over, not removed.
            skipped.extend(std::mem::take(&mut labels).into_keys().chain(certainty.undecided.iter().cloned()));
        }
        // An id that is too uncertain for a provider ID must not steer a load balancer either.
        let id_annotation = conventions.id_annotation.filter(|_| identity.provider_id.is_some());
        Some(Self {
            provider_id: identity.provider_id.clone().filter(|_| settings.publish.provider_id),
            labels,
            fill_only: certainty.fill_only,
            undecided: certainty.undecided,
            former_values: certainty.former_values,
            skipped,
            annotations: BTreeMap::from_iter(id_annotation.map(|key| (key.to_owned(), instance_id.clone()))),
            writes_addresses: settings.publish.node_ip,
            addresses: identity.addresses.clone(),
            first_address_is_chosen: identity.addresses_ordered_by_rule || !identity.node_ips.is_empty(),
            external_by_default: identity.external_by_default.clone(),
            ..Self::bare(instance_id, parse_provider_id)
        })
    }
}
