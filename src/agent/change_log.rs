//! One log line for each change, and silence otherwise.

use std::collections::BTreeSet;

use crate::model::text::{excerpt, join};
use crate::model::{Field, Identity, Report, SourceName, labels};

#[derive(Default)]
pub(super) struct ChangeLog {
    /// The errors and warnings that still hold.
    logged: BTreeSet<String>,
    failing: BTreeSet<SourceName>,
}

impl ChangeLog {
    pub fn identity(&self, before: Option<&Identity>, now: &Identity) {
        let Some(before) = before else {
            let shown = [Field::InstanceId, Field::Region, Field::Zone, Field::InstanceType, Field::NodeIp];
            let values = shown.into_iter().filter_map(|field| Some(format!("{field} {}", quoted(&now.get(field)?))));
            return tracing::info!("on {}: {}", now.cloud, join(values, ", "));
        };
        for field in Field::ALL {
            change(field.name(), before.get(field).as_ref(), now.get(field).as_ref());
        }
        for key in before.labels.keys().chain(now.labels.keys()).collect::<BTreeSet<_>>() {
            let (old, new) = (before.labels.get(key), now.labels.get(key));
            let repeats_a_field = labels::FIELDS
                .iter()
                .any(|(field, keys)| keys.contains(&key.as_str()) && before.get(*field) != now.get(*field));
            if !repeats_a_field {
                change(&format!("label {key}"), old, new);
            }
        }
    }

    /// A failure is among the warnings. Its end is logged here.
    pub fn sources(&mut self, reports: &[Report]) {
        for report in reports {
            if report.error().is_some() {
                self.failing.insert(report.source);
            } else if self.failing.remove(&report.source) && report.source.is_live() && report.answer().is_some() {
                tracing::info!("{} answers again", report.source);
            }
        }
    }

    pub fn problems(&mut self, errors: impl Iterator<Item = String>, warnings: impl Iterator<Item = String>) {
        let before = std::mem::take(&mut self.logged);
        let mut is_new = |text: &String| self.logged.insert(text.clone()) && !before.contains(text);
        errors.filter(&mut is_new).for_each(|error| tracing::error!("{error}"));
        warnings.filter(&mut is_new).for_each(|warning| tracing::warn!("{warning}"));
    }
}

fn change(subject: &str, old: Option<&String>, new: Option<&String>) {
    match (old, new) {
        (Some(old), Some(new)) if old != new => {
            tracing::info!("{subject} is now {} (was {})", quoted(new), quoted(old))
        }
        (None, Some(new)) => tracing::info!("{subject} is now {}", quoted(new)),
        (Some(old), None) => tracing::info!("{subject} is gone (was {})", quoted(old)),
        _ => {}
    }
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", excerpt(value))
}
