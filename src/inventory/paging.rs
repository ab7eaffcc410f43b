//! Where a listing has got to, and whether it will ever end.

use std::collections::BTreeSet;

use crate::cloud::Page;
use crate::net::ApiError;

/// Far above any real project, and within a small machine's memory.
const MAX_INSTANCES: usize = 100_000;
/// A page may be empty because all that it held was deleted, and a cloud with two overlapping lists gives
/// its pages twice. Beyond those, this many may bring nothing new.
const MAX_PAGES_WITHOUT_NEWS: u32 = 20;

#[derive(Debug, Clone)]
pub struct Paging {
    cursor: Option<String>,
    seen: BTreeSet<String>,
    spare_pages: u32,
}

impl Default for Paging {
    fn default() -> Self {
        Self { cursor: None, seen: BTreeSet::new(), spare_pages: MAX_PAGES_WITHOUT_NEWS }
    }
}

impl Paging {
    /// What to ask for next.
    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }

    /// How many different VMs the pages so far have held.
    pub fn vms_seen(&self) -> usize {
        self.seen.len()
    }

    /// Takes the page that [`cursor`](Self::cursor) gave, and says whether there are more.
    pub fn advance(&mut self, page: &Page) -> Result<bool, ApiError> {
        let seen_before = self.seen.len();
        self.seen.extend(page.vms.iter().map(|vm| vm.id().to_owned()));
        self.spare_pages = if self.seen.len() == seen_before {
            self.spare_pages.saturating_sub(1)
        } else {
            MAX_PAGES_WITHOUT_NEWS.max(self.spare_pages + 1)
        };
        if page.next.is_none() {
            return Ok(false);
        } else if self.seen.len() > MAX_INSTANCES {
            return Err(too_long("100,000 instances"));
        } else if page.next == self.cursor || self.spare_pages == 0 {
            return Err(ApiError::BadReply(format!(
                "the API's list does not end, after {} instances; check for a proxy that mangles its paging",
                self.seen.len()
            )));
        }
        self.cursor.clone_from(&page.next);
        Ok(true)
    }
}

pub(super) fn too_long(limit: &str) -> ApiError {
    ApiError::TooLarge(format!(
        "the API's list does not end within the limit of {limit}; \
         use credentials that see fewer, or check for a proxy that mangles its paging"
    ))
}
