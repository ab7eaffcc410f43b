//! Every rule about a Node. Nothing here reads a clock, waits or does I/O.
//!
//! Each file in `duties` is one job. [`plan`] runs them for one Node and what it should say. [`OwnNode`] adds the
//! agent's memory, and [`Cluster`] that of the controller and `audit`. Both answer with a [`Step`] to carry out.

mod cluster;
mod conflict_backoff;
mod desired;
mod duties;
mod edit;
mod finding;
mod object;
mod own_node;
mod plan;
mod report;
mod step;
#[cfg(test)]
mod tests;
mod time;
mod writes;

pub use cluster::{Answer, Answers, Cluster, Fault, Instance, Question, Review, Rules, State, Urgency};
pub use cluster::{Approval, ApprovalStep, Approver};
pub use desired::Desired;
pub use duties::lifecycle::{Action, Heartbeat, Withheld};
pub use duties::serving_certs::{CertificateNames, SERVING_SIGNER, ServingRequest};
pub use duties::{MEMBER_LABELS, NODE_LEASES, Right, rights, storage_zones};
pub use edit::{Edit, Op, Write, WriteKind};
pub use finding::{Finding, FindingKind};
pub use object::{Node, OUT_OF_SERVICE, PAUSED, Ready, SHUTDOWN, STATUS, UNINITIALIZED};
pub use own_node::{Locks, OwnNode, Progress};
pub use plan::{Options, Plan, Writer, plan};
pub use report::{Message, Severity};
pub use step::{Request, Step};
pub use time::{Now, doubling};
pub use writes::WriteError;
