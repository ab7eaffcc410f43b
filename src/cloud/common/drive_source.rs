//! The `config-drive` source.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::{Documents, Shape, parse_object};
use crate::cloud::{Attempt, CloudContext, Source};
use crate::host::drive::Drive;
use crate::model::{Answer, Facts, Failure, SourceName, Trust};

/// Every cloud that writes a drive puts this file on it.
pub const META_DATA: &str = "openstack/latest/meta_data.json";

/// The drive's `meta_data.json`, whole, for telling who wrote it. Null if it cannot be read.
pub fn meta_data(drive: &Drive) -> Value {
    drive.file(META_DATA).and_then(|bytes| parse_object(bytes).ok()).unwrap_or_default()
}

type Interpret = dyn Fn(&Documents) -> Result<Facts, Failure> + Send + Sync;

pub fn source(
    context: &CloudContext,
    files: Vec<(String, Shape)>,
    interpret: impl Fn(&Documents) -> Result<Facts, Failure> + Send + Sync + 'static,
) -> Arc<dyn Source> {
    Arc::new(DriveSource { context: context.clone(), files, interpret: Box::new(interpret) })
}

struct DriveSource {
    context: CloudContext,
    files: Vec<(String, Shape)>,
    interpret: Box<Interpret>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Kept {
    files: Documents,
    is_copy: bool,
}

impl DriveSource {
    fn extract(&self, drive: &Drive) -> Result<Kept, Failure> {
        let (mut files, tags) = (Documents::new(), self.context.settings.node.wanted_tags());
        for (path, shape) in &self.files {
            let Some(bytes) = drive.file(path) else { continue };
            files.insert(
                path.clone(),
                shape.extract(bytes, &tags).map_err(|why| Failure::Fatal(format!("{path}: {why}")))?,
            );
        }
        Ok(Kept { files, is_copy: drive.is_copy })
    }
}

#[async_trait]
impl Source for DriveSource {
    fn name(&self) -> SourceName {
        SourceName::ConfigDrive
    }

    async fn read(&self, _: &Attempt) -> Result<Answer, Failure> {
        let paths: Vec<&str> = self.files.iter().map(|(path, _)| path.as_str()).collect();
        let given = self.context.settings.config_drive.as_deref();
        let kept = self.context.host.config_drive("files", given, &paths, |drive| self.extract(drive)).await?;
        Ok(Answer {
            facts: (self.interpret)(&kept.files)?,
            trust: if kept.is_copy { Trust::MaybeStale } else { Trust::Direct },
            incomplete: None,
        })
    }
}
