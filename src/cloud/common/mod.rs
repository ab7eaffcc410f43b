//! Sources and helpers that several clouds build on.

pub mod api;
pub mod cloud_init;
pub mod dmi;
pub mod document;
pub mod drive_source;
pub mod lenient;
pub mod pages;
pub mod service_reader;

use std::sync::Arc;

use async_trait::async_trait;

use super::{Attempt, Source};
use crate::model::{Answer, Failure, SourceName};

/// A source that only reads small local files, and so never waits.
pub fn instant_source(
    name: SourceName,
    read: impl Fn() -> Result<Answer, Failure> + Send + Sync + 'static,
) -> Arc<dyn Source> {
    Arc::new(Instant { name, read: Box::new(read) })
}

struct Instant {
    name: SourceName,
    read: Box<dyn Fn() -> Result<Answer, Failure> + Send + Sync>,
}

#[async_trait]
impl Source for Instant {
    fn name(&self) -> SourceName {
        self.name
    }

    async fn read(&self, _: &Attempt) -> Result<Answer, Failure> {
        (self.read)()
    }
}

/// The last part of a provider ID with one of these schemes. Tools differ in what stands before it.
pub fn last_part<'a>(provider_id: &'a str, schemes: &[&str]) -> Option<&'a str> {
    let (scheme, rest) = provider_id.split_once("://")?;
    rest.rsplit('/').next().filter(|_| schemes.contains(&scheme))
}
