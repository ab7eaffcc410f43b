//! What the clouds' listings share: pages that fit the limit for a reply, and records that cannot be read.

use crate::cloud::Page;
use crate::model::Vm;
use crate::net::{ApiError, Reply};

/// Asks for the page at `offset` in ever smaller sizes, until its reply is within the limits. Gives the size too.
///
/// Each size divides the offset, as numbered pages need. So after some large records, the pages grow again.
pub async fn largest_page<T, F>(largest: u64, offset: u64, ask: impl Fn(u64) -> F) -> Result<(T, u64), ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    let mut size = largest.max(1);
    loop {
        if offset.is_multiple_of(size) {
            match ask(size).await {
                Err(ApiError::TooLarge(why)) if size > 1 => tracing::debug!("asking for a smaller page, since {why}"),
                result => return result.map(|page| (page, size)),
            }
        }
        size /= [5, 2].into_iter().find(|factor| size.is_multiple_of(*factor)).unwrap_or(size);
    }
}

/// For a record without a readable id or status.
pub fn bad_record(reply: &Reply) -> ApiError {
    ApiError::BadReply(format!("{} gave a record that is no VM's; check the URL and any proxy", reply.place()))
}

impl Page {
    /// One record's failure costs only that record, unless the others would fail likewise.
    pub fn add(&mut self, record: Result<Vm, ApiError>) -> Result<(), ApiError> {
        match record {
            Ok(vm) => self.vms.push(vm),
            Err(error) if error.affects_endpoint() => return Err(error),
            Err(error) => self.skipped.push(error),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test]
    async fn pages_shrink_around_a_large_record_and_leave_no_gap() {
        let (mut offset, mut sizes) = (0, Vec::new());
        while offset < 300 {
            let fits = |size| size <= 4 || !(offset..offset + size).contains(&130);
            let ask = |size| ready(if fits(size) { Ok(()) } else { Err(ApiError::TooLarge(String::new())) });
            let ((), size) = largest_page(100, offset, ask).await.unwrap();
            sizes.push(size);
            offset += size;
        }
        assert_eq!(sizes, [100, 20, 4, 4, 4, 4, 4, 20, 20, 20, 100]);
    }
}
