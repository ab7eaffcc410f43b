//! All that knows an installer: the kubelet's units, flags and config files, and `setup`.

mod flags;
pub mod setup;
pub mod target;
mod units;

pub use flags::KubeletFlags;
pub use units::{Unit, UnitLine};
