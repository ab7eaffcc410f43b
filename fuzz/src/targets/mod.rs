//! One file a target.

mod apis;
mod audit;
mod capture;
mod certificates;
mod config;
mod credentials;
mod documents;
mod drive;
mod installers;
mod kubeconfig;
mod leases;
mod netlink;
mod nodes;
mod proxy;
mod vsphere;

use std::path::{Path, PathBuf};

pub struct Target {
    pub name: &'static str,
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub run: fn(&[u8]),
}

pub static ALL: &[Target] = &[
    apis::TARGET,
    audit::TARGET,
    capture::TARGET,
    certificates::TARGET,
    config::TARGET,
    credentials::TARGET,
    documents::TARGET,
    drive::TARGET,
    installers::TARGET,
    kubeconfig::TARGET,
    leases::TARGET,
    netlink::TARGET,
    nodes::TARGET,
    proxy::TARGET,
    vsphere::TARGET,
];

/// Just within the limits on YAML, so that a small change takes it over them.
const ALIAS_BOMB: &str = "a: &a [x, x, x, x, x, x]\nb: &b [*a, *a, *a, *a, *a, *a]\nc: &c [*b, *b, *b, *b, *b, *b]\n\
    d: &d [*c, *c, *c, *c, *c, *c]\ne: &e [*d, *d, *d, *d, *d, *d]\nf: {<<: {g: [*e, *e]}}\n";

/// The content of each file under a folder of `tests/samples` whose path ends in `suffix`.
fn samples(folder: &str, suffix: &str) -> Vec<Vec<u8>> {
    let wanted =
        files_under(&testkit::sample(folder)).into_iter().filter(|path| path.to_str().unwrap().ends_with(suffix));
    wanted.map(|path| std::fs::read(path).unwrap()).collect()
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// For a target whose first byte says what the rest is.
fn tagged(tag: usize, seeds: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<Vec<u8>> {
    seeds.into_iter().map(|seed| [&[tag as u8], seed.as_ref()].concat()).collect()
}
