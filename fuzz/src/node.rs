//! Running the whole pipeline in this process, which reaches the parsers that are private.

use std::path::Path;

use nodemeta::cli::Invocation;
use nodemeta::config::Layer;
use nodemeta::context::Context;
use nodemeta::discover::Discoverer;
use nodemeta::model::{Identity, Scope};

/// `settings` are `NAME=VALUE`.
pub fn context(root: &Path, settings: &[&str]) -> Option<Context> {
    let mut flags = Layer::default();
    let root = format!("root={}", root.display());
    for setting in settings.iter().chain([&root.as_str()]) {
        let (name, value) = setting.split_once('=').unwrap();
        flags.add(name.parse().unwrap(), value, name.to_owned());
    }
    Some(Invocation::load(&flags).ok()?.context)
}

/// Discovers once, and checks whatever comes of it.
pub async fn discover(context: &Context) -> Option<(Identity, Discoverer)> {
    let mut discoverer = Discoverer::new(context.clone()).await.ok()?;
    let identity = discoverer.discover(Scope::ALL).await.known?;
    crate::oracle::check(&identity);
    Some((identity, discoverer))
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
