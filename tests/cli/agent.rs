//! The agent: `nodemeta run`.
