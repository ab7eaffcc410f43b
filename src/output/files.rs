//! The files in `output-dir`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{KubeletFlags, json, target};
use crate::config::{Settings, Target};
use crate::error::Error;
use crate::model::{Failure, Identity};
use crate::world::{World, read_given, replace_files};

pub const DEFAULT_DIR: &str = "/run/nodemeta";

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
    let mut files =
        vec![(folder.join("kubelet.env"), flags.env_file()), (folder.join("identity.json"), json(identity))];
    files.extend(settings.target.map(|target| target::file(&folder, world, settings, target, flags)));
    replace(&files)
}

/// Makes the target's file anew from `kubelet.env`, for the operator's options as they are now.
pub fn rewrite_target(world: &World, settings: &Settings, target: Target) -> Result<Vec<PathBuf>, Error> {
    const LIMIT: u64 = 1 << 20;
    let folder = output_dir(world, settings);
    let flags = match read_given(&folder.join("kubelet.env"), LIMIT) {
        Ok(bytes) => KubeletFlags::from_env_file(&String::from_utf8_lossy(&bytes)),
        Err(Failure::Absent(_)) => KubeletFlags::default(),
        Err(failure) => return Err(Error::Failed(failure.to_string())),
    };
    replace(&[target::file(&folder, world, settings, target, flags)])
}

fn replace(files: &[(PathBuf, String)]) -> Result<Vec<PathBuf>, Error> {
    replace_files(files).map_err(Error::from)
}
