//! Shell variables.

use crate::kubelet::KubeletFlags;
use crate::model::text::printable;
use crate::model::{Field, Identity};

/// One `NODEMETA_*` variable for each field that has a value, and `NODEMETA_LABELS`.
pub fn env(identity: &Identity) -> String {
    let fields = Field::ALL.into_iter().filter_map(|field| Some((field.name(), identity.get(field)?)));
    let assignment = |(name, value): (&str, String)| {
        format!(
            "NODEMETA_{}='{}'\n",
            name.to_ascii_uppercase().replace('-', "_"),
            printable(&value).replace('\'', r"'\''")
        )
    };
    fields.chain([("labels", KubeletFlags::label_list(&identity.labels))]).map(assignment).collect()
}
