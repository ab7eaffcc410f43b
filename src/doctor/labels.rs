//! The labels that the Node will go without, each with the setting that supplies it.

use super::{Finding, Verdict};
use crate::config::Settings;
use crate::model::labels::field_keys;
use crate::model::text::excerpt;
use crate::model::{Field, Identity};

pub(super) fn missing(identity: &Identity, settings: &Settings) -> Vec<Finding> {
    let options = &settings.node;
    let fields = field_keys(options).into_iter().filter(|(field, _)| *field != Field::HostId || options.host_label);
    let fields = fields.filter(|(field, _)| identity.get(*field).is_none()).map(|(field, key)| {
        let remedy = match field {
            Field::Region => "set region, here or in the cloud config".to_owned(),
            Field::HostId => "give the API credentials that may see the hypervisor".to_owned(),
            _ => format!("give the API's credentials, or set {field}"),
        };
        (key, format!("no source knows the {field}"), remedy)
    });
    let tags = options.tag_labels.iter().filter(|wanted| !identity.tags.contains_key(&wanted.tag)).map(|wanted| {
        let remedy = format!("tag the instance and give the API's credentials, or set label = {}=VALUE", wanted.label);
        (wanted.label.as_str(), format!("no source knows the tag {}", excerpt(&wanted.tag)), remedy)
    });
    let is_missing = |key: &str| {
        settings.publish.labels && !identity.labels.contains_key(key) && !options.skip_labels.iter().any(|it| it == key)
    };
    let finding = |(key, why, remedy)| {
        let remedy = format!("{remedy}; to do without it, set skip-label = {key}");
        Finding::new(Verdict::Warning, format!("the label {key} is missing: {why}"), remedy)
    };
    fields.chain(tags).filter(|(key, ..)| is_missing(key)).map(finding).collect()
}
