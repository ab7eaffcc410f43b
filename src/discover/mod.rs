//! Picking the cloud, running its sources against the clock, and keeping the state.

mod api_source;
mod cloud_configs;
mod detect;
mod discoverer;
mod gather;
mod instances;
mod judge;
mod query;
mod schedule;
mod state;

pub use cloud_configs::CloudConfigs;
pub use detect::{Evidence, Strength, choose, survey};
pub use discoverer::{Discoverer, Discovery};
pub use instances::Instances;
pub use schedule::backoff;
pub use state::state_dir;

/// The log target of "waiting for …", which is news to a person but no fault.
pub const PROGRESS: &str = "nodemeta::progress";
