//! The two snapshots of Nova's metadata: the config drive, and cloud-init's copy.

use std::sync::Arc;

use serde_json::Value;

use super::metadata::{self, EC2_FIELDS, META_FIELDS, MetaData, NETWORK_DATA, NETWORK_FIELDS, parse};
use crate::cloud::common::cloud_init::{self, CONFIG_DRIVE, Reader};
use crate::cloud::common::document::{Shape, document};
use crate::cloud::common::drive_source::{self, META_DATA};
use crate::cloud::common::lenient::lenient_structs;
use crate::cloud::{CloudContext, Source};
use crate::model::{Facts, Failure, Known, parse_uuid};

pub const EC2_TREE: &str = "ec2/latest/meta-data.json";

pub fn drive(context: &CloudContext) -> Arc<dyn Source> {
    let files = [(META_DATA, META_FIELDS), (NETWORK_DATA, NETWORK_FIELDS), (EC2_TREE, EC2_FIELDS)];
    drive_source::source(context, files.map(|(path, fields)| (path.to_owned(), Shape::Json(fields))).into(), |files| {
        metadata::facts(parse(document(files, META_DATA)), document(files, NETWORK_DATA), document(files, EC2_TREE))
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

lenient_structs! {
    struct InstanceData { v1: Value, ds: Value }
    struct Standard { instance_id: Option<String>, availability_zone: Option<String> }
    struct Copies { meta_data: Value, network_json: Value, ec2_metadata: Value }
}

fn from_instance_data(data: &Value) -> Result<Facts, Failure> {
    let InstanceData { v1, ds } = parse(data);
    let (Standard { instance_id, availability_zone }, copies): (_, Copies) = (parse(&v1), parse(&ds));
    let mut meta: MetaData = parse(&copies.meta_data);
    // With no zone, the EC2 tree holds the word "None".
    let zone = availability_zone.filter(|zone| zone != "None");
    match cloud_init::datasource(data).as_str() {
        "ec2" => Ok(Facts {
            zone: Known::text(zone),
            hostname: meta.hostname.known(),
            ..metadata::ec2_facts(&copies.meta_data)
        }),
        "openstack" | CONFIG_DRIVE => {
            // cloud-init promises only `v1`, so that fills what is missing from the rest.
            meta.uuid = meta.uuid.or(instance_id);
            meta.availability_zone = meta.availability_zone.or(zone);
            metadata::facts(meta, &copies.network_json, &copies.ec2_metadata).map_err(|why| Failure::Fatal(why.into()))
        }
        _ => Err(cloud_init::foreign(data)),
    }
}
