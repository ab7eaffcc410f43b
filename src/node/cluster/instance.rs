//! What the rules need to know of one VM. Thousands are held at once.

use std::net::IpAddr;

use aws_lc_rs::digest::{SHA256, digest};

use crate::model::text::join;
use crate::model::{Conventions, Identity, Locator, Vm, VmState};
use crate::node::Desired;

#[derive(Debug, Clone, PartialEq)]
pub struct Instance {
    pub state: VmState,
    /// The cloud's own word for the state.
    pub status: String,
    pub start_command: Option<String>,
    pub desired: Desired,
    /// Of any kind.
    pub ips: Vec<IpAddr>,
    pub external_ips_are_known: bool,
    /// `ips` and `hostname` only repeat what the guest says.
    pub addresses_come_from_guest: bool,
    /// See [`Vm::configured_ips`].
    pub configured_ips: Vec<IpAddr>,
    /// The form of its provider ID that does not hold its id, if the cloud has one.
    pub other_provider_id: Option<String>,
    pub name: Option<String>,
    pub hostname: Option<String>,
    /// These four are the cloud's raw values, not labels.
    pub region: Option<String>,
    pub project: Option<String>,
    pub zone: Option<String>,
    pub host: Option<String>,
    pub locator: Locator,
    /// See [`Instance::seen_by`].
    pub seen_by: Option<String>,
}

impl Instance {
    pub fn new(
        vm: Vm,
        identity: Identity,
        mut desired: Desired,
        conventions: &Conventions,
        credential_scope: Option<String>,
    ) -> Self {
        // An instance that is being built, or whose cell is down, may get its zone yet.
        desired.zone_pending = identity.zone.is_none() && vm.state != VmState::Running;
        let facts = &vm.facts;
        Self {
            seen_by: credential_scope.map(|scope| Self::seen_by(&scope, &desired.instance_id)),
            desired,
            ips: [facts.fixed_ips.items(), facts.external_ips.items()].concat(),
            external_ips_are_known: !facts.external_ips.is_unknown(),
            addresses_come_from_guest: conventions.addresses_come_from_guest,
            configured_ips: vm.configured_ips,
            other_provider_id: facts.other_provider_id.value().cloned(),
            name: identity.name,
            hostname: identity.hostname,
            region: identity.region,
            project: identity.project_id,
            zone: identity.zone,
            host: identity.host_id,
            state: vm.state,
            status: vm.status,
            start_command: vm.start_command,
            locator: vm.locator,
        }
    }

    /// The value of `nodemeta/seen-by` for a VM and the credentials that see it.
    pub fn seen_by(credential_scope: &str, id: &str) -> String {
        let hash = digest(&SHA256, format!("{credential_scope} {id}").as_bytes());
        join(hash.as_ref()[..12].iter().map(|byte| format!("{byte:02x}")), "")
    }

    pub fn id(&self) -> &str {
        &self.desired.instance_id
    }

    pub(in crate::node) fn exists(&self) -> bool {
        !matches!(self.state, VmState::Restorable | VmState::Deleted)
    }
}
