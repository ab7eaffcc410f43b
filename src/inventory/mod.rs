//! Any instance, through the cloud's API, from any machine that has credentials.

mod cache;
mod connection;
mod paging;
mod query;
mod schedule;

pub use cache::{Inventory, Listener};
pub use connection::Connection;
pub use paging::Paging;
pub use query::Query;
pub use schedule::{Call, ListingEnd, News, Schedule};

use crate::config::ConfigError;
use crate::error::Error;
use crate::model::text::{excerpt, join};
use crate::net::ApiError;

#[derive(Debug, thiserror::Error)]
pub enum InventoryError {
    #[error("\"{}\" is not a provider ID of {cloud}", excerpt(text))]
    BadProviderId { cloud: &'static str, text: String },
    #[error("{cloud} has no instance {} that these credentials can see", excerpt(wanted))]
    NotFound { cloud: &'static str, wanted: String },
    #[error("several instances are named {}: {}; give an id", excerpt(name), join(ids, ", "))]
    Ambiguous { name: String, ids: Vec<String> },
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl From<InventoryError> for Error {
    fn from(error: InventoryError) -> Self {
        let text = error.to_string();
        match error {
            InventoryError::BadProviderId { .. } => ConfigError(text).into(),
            InventoryError::NotFound { .. } => Self::NotFound(text),
            InventoryError::Ambiguous { .. } | InventoryError::Api(_) => Self::Failed(text),
        }
    }
}
