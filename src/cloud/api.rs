//! What nodemeta asks of a cloud's API.

use async_trait::async_trait;

use crate::model::{Locator, Vm};
use crate::net::ApiError;

/// Read-only access to a cloud. Each call is one attempt, but for one new login when a token has expired.
/// Calls may overlap, and may be dropped at any point. They share one login.
#[async_trait]
pub trait Api: Send + Sync {
    /// One VM, in any state. `None` only when the cloud itself says that it has no such VM for these credentials.
    /// Its cost does not grow with the number of VMs, once the VM has a locator.
    async fn get(&self, wanted: &Wanted) -> Result<Option<Vm>, ApiError>;

    /// One page of VMs, from the start or from an earlier page's `next`. A `name` only narrows the
    /// search: near misses may come too, and the caller compares it with each name, host name and id.
    async fn page(&self, name: Option<&str>, cursor: Option<&str>) -> Result<Page, ApiError>;

    /// This machine's VM. A cloud overrides it where the machine can tell itself from a copy with the same id.
    async fn this_machine(&self, id: &str) -> Result<Option<Vm>, ApiError> {
        self.get(&Wanted::id(id)).await
    }

    /// What to check if `this_machine` finds nothing.
    fn advice_for_missing_machine(&self) -> &'static str {
        "check that the credentials are for this instance's project and region"
    }

    /// Only for a cloud that cannot prove a deletion: all that decides which VMs are seen, such as the endpoint,
    /// account and project. A VM that vanishes from an unchanged scope may then count as deleted.
    /// `None` also where `get` cannot tell a deleted VM from a hidden one with this locator.
    fn credential_scope(&self, _locator: &Locator) -> Option<String> {
        None
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Wanted {
    pub id: String,
    /// Where the id came from. If it names a region that is not asked, the look-up fails.
    pub provider_id: Option<String>,
    /// From an earlier answer, or empty.
    pub locator: Locator,
}

impl Wanted {
    pub fn id(id: &str) -> Self {
        Self { id: id.to_owned(), ..Self::default() }
    }
}

#[derive(Debug, Default)]
pub struct Page {
    pub vms: Vec<Vm>,
    /// Why some records or hosts were left out. That costs only their VMs.
    pub skipped: Vec<ApiError>,
    pub next: Option<String>,
}
