//! One record of a VM, whether it came from a listing, a look-up or the agent's own query.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::{Facts, InstanceState, Known};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VmState {
    Running,
    /// Off, with no task under way.
    Off,
    /// Off, but a task such as a start may be under way.
    OffWithTask,
    /// Paused, suspended, failed, cut off, or in a state that we do not know. It may be running.
    Other,
    /// Deleted, but it can be restored.
    Restorable,
    /// The cloud proves that it was deleted for good.
    Deleted,
}

/// What a cloud needs to find a VM again, and to tell a deleted one from a hidden one, such as its number.
/// The controller records it on the Node and hands it back unread. A kubelet can edit it there.
pub type Locator = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq)]
pub struct Vm {
    /// They hold the id, and all tags and metadata. Of a deleted VM they may hold only the id.
    pub facts: Facts,
    pub state: VmState,
    /// The cloud's own word for the state, such as `SHELVED_OFFLOADED`.
    pub status: String,
    pub locator: Locator,
    /// The command that makes the VM run again from this status, if there is one.
    pub start_command: Option<String>,
    /// The static addresses that its config tells the guest to take. Unlike those in `facts`, it may not have them.
    pub configured_ips: Vec<IpAddr>,
}

impl Vm {
    pub fn new(mut facts: Facts, state: VmState, status: impl Into<String>) -> Self {
        facts.state = Known::Value(match state {
            VmState::Running => InstanceState::Running,
            VmState::Off | VmState::OffWithTask => InstanceState::Stopped,
            VmState::Other | VmState::Restorable | VmState::Deleted => InstanceState::Other,
        });
        Self {
            facts,
            state,
            status: status.into(),
            locator: Locator::new(),
            start_command: None,
            configured_ips: Vec::new(),
        }
    }

    pub fn id(&self) -> &str {
        self.facts.instance_id.as_deref().unwrap_or_default()
    }

    /// Whether it is neither deleted nor waiting to be restored.
    pub fn exists(&self) -> bool {
        !matches!(self.state, VmState::Restorable | VmState::Deleted)
    }
}
