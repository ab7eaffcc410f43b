//! The client for Kubernetes, and its I/O. It decides nothing.

mod cached;
mod certificates;
mod client;
mod connection;
pub mod credentials;
mod error;
mod events;
mod nodes;
mod own_node;
mod watch;

pub use cached::{CachedNode, CachedRequest};
pub use client::{Client, MAX_OBJECT};
pub use error::Error;
pub use events::Events;
pub use nodes::{PAGE_SIZE, write_result};
pub use own_node::{Options, Status, read_node};
pub use watch::{Queue, Update, watch};
