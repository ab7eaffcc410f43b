//! All that knows an installer: the kubelet's units, flags and config files, and `setup`.
//!
//! `setup` installs a systemd generator. The generator gives the installer's unit a drop-in, and the drop-in runs
//! the [`hook`] before each start. The hook reads what the kubelet will run with ([`layout`]), and passes on those
//! of the agent's values that the operator has not decided ([`selection`]).

mod flags;
mod given_labels;
pub mod hook;
mod installers;
mod kubelet_options;
pub mod layout;
mod node_access;
mod options;
pub mod ownership;
pub mod redact;
pub mod selection;
pub mod setup;
mod unit;

pub use flags::KubeletFlags;
pub use given_labels::GivenLabels;
pub use installers::k3s::target;
pub use installers::{INSTALLERS, Installer};
pub use node_access::NodeAccess;

/// For a unit, an environment file or an installer's config file.
const FILE_LIMIT: u64 = 1 << 20;
