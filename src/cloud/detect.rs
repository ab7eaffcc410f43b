//! Which cloud this is, from local evidence alone.

use std::time::Duration;

use tokio::time::timeout;

use super::CloudConfigs;
use crate::cloud::common::cloud_init::{self, CONFIG_DRIVE, DATASOURCE_FILE, INSTANCE_DATA};
use crate::cloud::common::dmi::Dmi;
use crate::cloud::common::document::{Lookup, parse_object};
use crate::cloud::{self, Cloud};
use crate::context::Context;
use crate::error::Error;
use crate::host::Host;
use crate::host::drive::Drive;
use crate::model::Failure;
use crate::model::text::{excerpt, join};

/// Weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// A file that an image may have carried here from another cloud.
    OnDisk,
    /// cloud-init's word from this boot, which it may have restored from its cache.
    CloudInit,
    Drive,
    Firmware,
}

pub struct Evidence {
    pub cloud: &'static Cloud,
    pub strength: Strength,
    pub what: String,
}

#[derive(Default)]
pub struct Detection {
    pub evidence: Vec<Evidence>,
    /// What was seen that names no cloud, or could not be read.
    pub notes: Vec<String>,
}

impl Detection {
    fn add(&mut self, strength: Strength, found: impl Fn(&'static Cloud) -> Option<String>) {
        self.evidence
            .extend(cloud::ALL.into_iter().filter_map(|cloud| Some(Evidence { cloud, strength, what: found(cloud)? })));
    }

    /// Adds the clouds that one place names.
    fn add_named(&mut self, strength: Strength, names: Result<Vec<String>, Failure>, what: &str) {
        match names {
            Ok(names) => {
                self.add(strength, |cloud| names.iter().any(|name| name == cloud.name).then(|| what.to_owned()))
            }
            Err(Failure::Absent(why)) => tracing::debug!("{why}"),
            Err(failure) => self.notes.push(failure.to_string()),
        }
    }
}

fn clouds_that(recognise: impl Fn(&Cloud) -> bool) -> Vec<String> {
    cloud::ALL.into_iter().filter(|cloud| recognise(cloud)).map(|cloud| cloud.name.to_owned()).collect()
}

/// Unless it is to be `thorough`, this stops once nothing further could outweigh what it has.
pub async fn collect_evidence(context: &Context, configs: &CloudConfigs, thorough: bool) -> Detection {
    let Context { host, settings, .. } = context;
    let mut detection = Detection::default();
    let dmi = Dmi::read(host);
    detection.add(Strength::Firmware, |cloud| (cloud.marks.firmware)(&dmi));
    match detection.evidence.len() {
        0 if dmi.product.is_empty() => detection.notes.push("DMI has no product name".into()),
        0 => detection.notes.push(format!("DMI says \"{}\" by \"{}\"", excerpt(&dmi.product), excerpt(&dmi.vendor))),
        1 if !thorough => return detection,
        _ => {}
    }

    let in_cloud_init = clouds_in_cloud_init(host);
    let cloud_init_was_read = was_read(&in_cloud_init);
    detection.add_named(Strength::CloudInit, in_cloud_init, "cloud-init's datasource in this boot");
    let last_datasource = cloud_init::last_datasource(host);
    detection.add(Strength::OnDisk, |cloud| {
        cloud
            .marks
            .datasource
            .filter(|name| Some(*name) == last_datasource.as_deref())
            .map(|_| DATASOURCE_FILE.to_owned())
    });
    detection.add(Strength::OnDisk, |cloud| {
        let exists = |path: &&&str| !host.text(path).is_err_and(|failure| failure.is_absent());
        cloud.marks.files.iter().find(exists).map(|path| (*path).to_owned())
    });
    let by_config = |cloud| configs.claimed_by(cloud).map(|config| format!("its keys in {}", config.path));
    detection.add(Strength::OnDisk, |cloud| by_config(cloud).filter(|_| cloud.marks.shared_firmware.is_none()));
    detection.notes.extend(configs.errors().chain(&configs.warnings).cloned());

    let wait = if detection.evidence.is_empty() { settings.timeout } else { settings.live_wait.min(settings.timeout) };
    let on_drive = clouds_on_drive(context, wait).await;
    let configs_were_read = configs.errors().chain(&configs.warnings).next().is_none();
    let all_was_read = cloud_init_was_read && configs_were_read && was_read(&on_drive);
    match on_drive {
        Ok((names, true)) => detection.add_named(Strength::OnDisk, Ok(names), "an unpacked config drive"),
        result => detection.add_named(Strength::Drive, result.map(|(names, _)| names), "the config drive"),
    }
    // What could not be read may name the cloud that really runs this hypervisor.
    if detection.evidence.is_empty() && all_was_read {
        let with_config =
            |cloud: &'static Cloud| Some(format!("{}, and {}", cloud.marks.shared_firmware?(&dmi)?, by_config(cloud)?));
        detection.add(Strength::OnDisk, with_config);
    }
    detection
}

fn was_read<T>(result: &Result<T, Failure>) -> bool {
    result.as_ref().err().is_none_or(Failure::is_absent)
}

fn clouds_in_cloud_init(host: &Host) -> Result<Vec<String>, Failure> {
    let read = || {
        let data = parse_object(&host.root.read(INSTANCE_DATA, cloud_init::LIMIT)?)
            .map_err(|why| Failure::Fatal(format!("{INSTANCE_DATA}: {why}")))?;
        let datasource = cloud_init::datasource(&data);
        let from_drive =
            |cloud: &Cloud| datasource == CONFIG_DRIVE && (cloud.marks.wrote_drive_copy)(data.at("ds.meta_data"));
        Ok(clouds_that(|cloud| cloud.marks.datasource == Some(&datasource) || from_drive(cloud)))
    };
    host.recorder.observe_now("cloud-init marks", read).or_else(|failure| {
        let cloud_id = host.text("/run/cloud-init/cloud-id").map_err(|_| failure)?;
        Ok(clouds_that(|cloud| cloud.marks.datasource == Some(&cloud_id)))
    })
}

/// The clouds that claim the drive, and whether it is only a copy on the disk.
async fn clouds_on_drive(context: &Context, wait: Duration) -> Result<(Vec<String>, bool), Failure> {
    let mut files: Vec<&str> = cloud::ALL.iter().flat_map(|cloud| cloud.marks.drive_files).copied().collect();
    files.sort_unstable();
    files.dedup();
    let recognise = |drive: &Drive| Ok((clouds_that(|cloud| (cloud.marks.wrote_drive)(drive)), drive.is_copy));
    let read = context.host.config_drive("marks", context.settings.config_drive.as_deref(), &files, recognise);
    timeout(wait, read)
        .await
        .unwrap_or_else(|_| Err(Failure::silent()))
        .map_err(|failure| failure.reword(|why| format!("config drive: {why}")))
}

/// The cloud with the strongest evidence. Where two tie, the next strongest piece of this boot decides.
pub fn choose(detection: &Detection) -> Result<&'static Cloud, Error> {
    let weight = |cloud: &Cloud| {
        let mut strengths: Vec<_> = detection
            .evidence
            .iter()
            .filter(|evidence| evidence.cloud.name == cloud.name)
            .map(|evidence| evidence.strength)
            .collect();
        strengths.sort_by(|a, b| b.cmp(a));
        let has_any = !strengths.is_empty();
        strengths.retain(|strength| *strength != Strength::OnDisk);
        (strengths, has_any)
    };
    let Some(best) = detection.evidence.iter().map(|evidence| evidence.cloud).max_by_key(|cloud| weight(cloud)) else {
        let looked_for =
            join(cloud::ALL.iter().map(|cloud| format!("\n  {}: {}", cloud.name, cloud.marks.summary)), "");
        let seen = join(detection.notes.iter().map(|note| format!("\n  {note}")), "");
        return Err(Error::NoCloud(format!(
            "this machine is not on a supported cloud. Looked for:{looked_for}\nSeen:{seen}\nIf it is on one, name it with --provider."
        )));
    };
    let tied: Vec<&Evidence> =
        detection.evidence.iter().filter(|evidence| weight(evidence.cloud) == weight(best)).collect();
    if tied.iter().any(|evidence| evidence.cloud.name != best.name) {
        let each = join(tied.iter().map(|evidence| format!("\n  {}: {}", evidence.cloud.name, evidence.what)), "");
        return Err(Error::Failed(format!(
            "the evidence names more than one cloud:{each}\nName the right one with --provider, or remove the other's files."
        )));
    }
    Ok(best)
}
