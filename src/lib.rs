//! The internals of the `nodemeta` command.
//!
//! This library serves the binary and its tests. It is not a public API, and may change in any release.

mod agent;
pub mod audit;
pub mod cli;
pub mod cloud;
pub mod config;
pub mod context;
mod controller;
mod daemon;
pub mod discover;
mod doctor;
pub mod error;
pub mod host;
pub mod inventory;
pub mod kube;
pub mod kubelet;
pub mod model;
pub mod net;
pub mod node;
pub mod output;

/// The log target of "waiting for …", which is news to a person but no fault.
pub const PROGRESS: &str = "nodemeta::progress";
