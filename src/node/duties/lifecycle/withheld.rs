//! Why an action that `lifecycle` allows is not taken.

use strum::{IntoStaticStr, VariantArray};

use super::CONTRADICTED;
use crate::node::Node;
use crate::node::duties::instance::delete;
use crate::node::duties::{NODE_LEASES, resume};

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Withheld {
    NoAnswer,
    NoProviderId,
    OtherMachine,
    Paused,
    OwnNode,
    Contradicted,
    NoProof,
    Recoverable,
    BlindCredentials,
    TooMany,
    Busy,
    Heartbeat,
    TooYoung,
    Confirming,
    ControlPlane,
    OneAtATime,
}

impl Withheld {
    /// What blocks the action, and what ends that.
    pub(super) fn explain(self, node: &Node) -> String {
        let name = node.name();
        match self {
            Self::NoAnswer => "the cloud gives no usable answer; the controller's log has the error".into(),
            Self::NoProviderId => "it has no provider ID of this cloud; sync-node sets a missing one".into(),
            Self::OtherMachine => {
                "its systemUUID names a live instance, and its provider ID another; nodemeta audit has the remedy"
                    .into()
            }
            Self::Paused => format!("it is paused; to end that, {}", resume(node)),
            Self::OwnNode => "this controller runs on it".into(),
            Self::Contradicted => format!(
                "its kubelet reported while the cloud said so; once you know that the machine is off, run kubectl \
                 annotate node {name} {CONTRADICTED}-"
            ),
            Self::NoProof => format!("nothing proves that it was deleted; if you know that it was, {}", delete(node)),
            Self::Recoverable => "it can be restored; the Node goes once the cloud deletes the VM for good".into(),
            Self::BlindCredentials => "these credentials see no Ready Node's instance, or have lost sight of one; \
                                       check their rights, and the Ready Nodes that nodemeta audit calls unseen or \
                                       unknown"
                .into(),
            Self::TooMany => format!(
                "too many instances are not found at once; check the credentials' rights, and if the VM is gone, {}",
                delete(node)
            ),
            Self::Busy => "a task is under way on the VM".into(),
            Self::Heartbeat => format!(
                "its kubelet may still report; if this lasts, read the controller's log, and see whether the last \
                 report is dated in the future: run kubectl -n {NODE_LEASES} get lease {name} -o yaml"
            ),
            Self::TooYoung => "min-node-age".into(),
            Self::Confirming => "confirm-for".into(),
            Self::ControlPlane => {
                format!("it is a control-plane or etcd Node (see delete-control-plane); {}", delete(node))
            }
            Self::OneAtATime => "Nodes are deleted one at a time".into(),
        }
    }
}
