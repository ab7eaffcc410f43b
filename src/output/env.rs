//! Shell variables.

use crate::config::{Setting, printed};
use crate::kubelet::KubeletFlags;
use crate::model::text::printable;
use crate::model::{Field, Identity};

/// One `NODEMETA_*` variable for each field that has a value, `NODEMETA_LABELS`, and the list of those that a later
/// run must not take for settings.
pub fn env(identity: &Identity) -> String {
    let fields = Field::ALL.into_iter().filter_map(|field| Some((field.name(), identity.get(field)?)));
    let named = |(name, value): (&str, String)| {
        (format!("NODEMETA_{}", name.to_ascii_uppercase().replace('-', "_")), printable(&value).into_owned())
    };
    let all = Vec::from_iter(fields.chain([("labels", KubeletFlags::label_list(&identity.labels))]).map(named));
    let all = all.iter().map(|(variable, value)| (variable.as_str(), value.as_str()));
    let is_setting = |variable: &str| Setting::ALL.iter().any(|setting| setting.variable() == variable);
    let list =
        printed::list(all.clone().filter(|(variable, value)| is_setting(variable) && !is_operators(variable, value)));
    let assignment = |(variable, value): (&str, &str)| format!("{variable}='{}'\n", value.replace('\'', r"'\''"));
    all.map(assignment).chain([assignment((printed::VARIABLE, &list))]).collect()
}

/// Whether the operator has set the variable to this value, so that it is to stay a setting.
fn is_operators(variable: &str, value: &str) -> bool {
    let earlier_list = std::env::var(printed::VARIABLE).unwrap_or_default();
    std::env::var(variable).is_ok_and(|given| given == value) && !printed::is_in(&earlier_list, variable, value)
}
