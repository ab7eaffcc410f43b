//! The two snapshots of Nova's metadata: the config drive, and cloud-init's copy.

use std::sync::Arc;

use serde_json::{Value, json};

use super::metadata::{self, EC2_FIELDS, META_FIELDS, NETWORK_DATA, NETWORK_FIELDS};
use crate::cloud::common::cloud_init::{self, CONFIG_DRIVE, Reader};
use crate::cloud::common::document::{Lookup, Shape, document};
use crate::cloud::common::drive_source::{self, META_DATA};
use crate::cloud::{CloudContext, Source};
use crate::model::{Facts, Failure, Known, parse_uuid};

pub const EC2_TREE: &str = "ec2/latest/meta-data.json";

pub fn drive(context: &CloudContext) -> Arc<dyn Source> {
    let files = [(META_DATA, META_FIELDS), (NETWORK_DATA, NETWORK_FIELDS), (EC2_TREE, EC2_FIELDS)];
    drive_source::source(context, files.map(|(path, fields)| (path.to_owned(), Shape::Json(fields))).into(), |files| {
        metadata::facts(document(files, META_DATA), document(files, NETWORK_DATA), document(files, EC2_TREE))
            .map_err(|why| Failure::Fatal(why.into()))
    })
}

pub fn cloud_init(context: &CloudContext) -> Arc<dyn Source> {
    let keep = &[
        ("ds.meta_data", META_FIELDS),
        ("ds.meta_data", EC2_FIELDS),
        ("ds.ec2_metadata", EC2_FIELDS),
        ("ds.network_json", NETWORK_FIELDS),
    ];
    Reader { keep, id_from: &["openstack", CONFIG_DRIVE], parse_id: parse_uuid }.source(context, from_instance_data)
}

fn from_instance_data(data: &Value) -> Result<Facts, Failure> {
    let copy = data.at("ds.meta_data");
    // With no zone, the EC2 tree holds the word "None".
    let zone = data.text("v1.availability_zone").filter(|zone| *zone != "None");
    match cloud_init::datasource(data).as_str() {
        "ec2" => Ok(Facts {
            zone: Known::text(zone),
            hostname: Known::text(copy.text("hostname")),
            ..metadata::ec2_facts(copy)
        }),
        "openstack" | CONFIG_DRIVE => {
            // cloud-init promises only `v1`, so that fills what the rest lacks.
            let mut meta = json!({"uuid": data.at("v1.instance_id"), "availability_zone": zone});
            for (key, value) in copy.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
                meta[key] = value.clone();
            }
            metadata::facts(&meta, data.at("ds.network_json"), data.at("ds.ec2_metadata"))
                .map_err(|why| Failure::Fatal(why.into()))
        }
        _ => Err(cloud_init::foreign(data)),
    }
}
