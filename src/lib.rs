//! The internals of the `nodemeta` command.
//!
//! This library serves the binary and its tests. It is not a public API, and may change in any release.

pub mod cloud;
pub mod config;
pub mod model;
pub mod world;
