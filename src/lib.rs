//! The internals of the `nodemeta` command.
//!
//! This library serves the binary and its tests. It is not a public API, and may change in any release.

pub mod agent;
pub mod cli;
pub mod cloud;
pub mod config;
pub mod discover;
pub mod doctor;
pub mod error;
pub mod kube;
pub mod model;
pub mod output;
pub mod setup;
pub mod world;
