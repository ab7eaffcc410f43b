//! Which VM a UUID means. Replicas, restored copies and templates keep the UUID of their original.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::Record;
use super::vcenter::{Found, VCenter};
use crate::model::text::{excerpt, join};
use crate::net::ApiError;

const MAX_NAMED: usize = 3;

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub vcenter: &'a VCenter,
    pub found: &'a Found,
    pub record: &'a Record,
}

/// The only one, or the only one that runs while the others are off. A template counts only if there is nothing else.
pub fn choose<'a>(uuid: &str, mut candidates: Vec<Candidate<'a>>) -> Result<Option<Candidate<'a>>, ApiError> {
    if candidates.iter().any(|each| !each.record.is_template) {
        candidates.retain(|each| !each.record.is_template);
    }
    let not_off = Vec::from_iter(candidates.iter().filter(|each| !each.record.is_off()));
    match (&candidates[..], &not_off[..]) {
        ([] | [_], _) => Ok(candidates.first().copied()),
        (_, [only]) if only.record.runs() => Ok(Some(**only)),
        _ => {
            let place = |each: &Candidate| {
                let (name, id) = (each.record.name.as_deref().unwrap_or_default(), &each.record.reference.id);
                format!("{} ({} of {})", excerpt(name), excerpt(id), each.vcenter.endpoint.name)
            };
            Err(ApiError::Rejected(format!(
                "{} share the UUID {uuid}, as after a restore; give the copy another uuid.bios, or remove it",
                join(candidates.iter().take(MAX_NAMED).map(place), " and ")
            )))
        }
    }
}

/// Keeps in a listing what a look-up would give for the UUID of each `wanted` VM, but no template. It tells why a
/// few UUIDs are left out.
pub fn keep_one_for_each_uuid(lists: &mut [(&VCenter, Found)], wanted: impl Fn(&Record) -> bool) -> Vec<ApiError> {
    let mut by_uuid = BTreeMap::<&str, Vec<Candidate>>::new();
    for (vcenter, found) in &*lists {
        for record in found.objects.vms.values().filter(|record| !record.is_template) {
            if let Some(uuid) = &record.uuid {
                by_uuid.entry(uuid).or_insert_with(|| Vec::with_capacity(1)).push(Candidate { vcenter, found, record });
            }
        }
    }
    by_uuid.retain(|_, candidates| candidates.iter().any(|each| wanted(each.record)));
    let (mut kept, mut left_out) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
    for (uuid, candidates) in by_uuid {
        match choose(uuid, candidates) {
            Ok(Some(one)) => {
                _ = kept.entry(one.vcenter.endpoint.name.clone()).or_default().insert(one.record.reference.clone())
            }
            Err(error) if left_out.len() < MAX_NAMED => left_out.push(error),
            _ => {}
        }
    }
    for (vcenter, found) in lists {
        let kept = kept.remove(&vcenter.endpoint.name).unwrap_or_default();
        found.objects.vms.retain(|vm, _| kept.contains(vm));
    }
    left_out
}
