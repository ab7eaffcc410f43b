//! The files in `output-dir`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{KubeletFlags, json};
use crate::config::Settings;
use crate::error::Error;
use crate::model::Identity;
use crate::world::{World, replace_files};

const DEFAULT_DIR: &str = "/run/nodemeta";

pub fn output_dir(world: &World, settings: &Settings) -> PathBuf {
    settings.output_dir.clone().unwrap_or_else(|| world.root.resolve(DEFAULT_DIR))
}

/// Returns the files that changed.
pub fn write_files(
    world: &World,
    settings: &Settings,
    identity: &Identity,
    withheld: &BTreeSet<String>,
) -> Result<Vec<PathBuf>, Error> {
    let folder = output_dir(world, settings);
    let flags = KubeletFlags::new(identity, settings.publish, withheld);
    let files = [(folder.join("kubelet.env"), flags.env_file()), (folder.join("identity.json"), json(identity))];
    replace_files(&files).map_err(|(path, error)| Error::writing(&path, &error))
}
