//! The config drive, and cloud-init's copy of the metadata.

use std::sync::Arc;

use serde_json::{Value, json};

use super::metadata::{self, KEYS};
use super::type_is_offering_name;
use crate::cloud::common::cloud_init::{self, CONFIG_DRIVE, Reader};
use crate::cloud::common::document::{Lookup, Shape, folder};
use crate::cloud::common::drive_source;
use crate::cloud::{CloudContext, Source};
use crate::model::{Facts, Failure, parse_uuid};

const FOLDER: &str = "cloudstack/metadata/";
/// The rest of the drive looks like Nova's.
pub const DRIVE_MARKS: [&str; 2] = ["cloudstack/metadata/instance-id.txt", "cloudstack/metadata/vm-id.txt"];

pub fn drive(context: &CloudContext) -> Arc<dyn Source> {
    let with_type = !type_is_offering_name(context);
    drive_source::source(
        context,
        KEYS.iter().map(|key| (format!("{FOLDER}{key}.txt"), Shape::Text)).collect(),
        move |files| {
            if !DRIVE_MARKS.iter().any(|path| files.contains_key(*path)) {
                return Err(Failure::Fatal(format!("the drive has no id in {FOLDER}, so CloudStack did not write it")));
            }
            metadata::facts(&folder(files, FOLDER, ".txt"), with_type).map_err(|why| Failure::Fatal(why.into()))
        },
    )
}

pub fn cloud_init(context: &CloudContext) -> Arc<dyn Source> {
    let with_type = !type_is_offering_name(context);
    let keep = &[("ds.meta_data", KEYS), ("ds.meta_data", &["launch_index"] as &[&str])];
    Reader { keep, id_from: &["cloudstack", CONFIG_DRIVE], parse_id: parse_uuid }
        .source(context, move |data| from_instance_data(data, with_type))
}

fn from_instance_data(data: &Value, with_type: bool) -> Result<Facts, Failure> {
    let copy = data.at("ds.meta_data");
    let datasource = cloud_init::datasource(data);
    // Nova's and oVirt's drives have a launch index, and CloudStack's has none.
    if datasource != "cloudstack" && !(datasource == CONFIG_DRIVE && copy.at("launch_index").is_null()) {
        return Err(cloud_init::foreign(data));
    }
    let promised =
        json!({"instance-id": data.at("v1.instance_id"), "availability-zone": data.at("v1.availability_zone")});
    let read = |keys| metadata::facts(keys, with_type).map_err(|why| Failure::Fatal(why.into()));
    let (mut facts, promised) = (read(copy)?, read(&promised)?);
    facts.fill_from(&promised);
    facts.instance_id = facts.instance_id.or(promised.instance_id);
    Ok(facts)
}
