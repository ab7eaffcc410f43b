//! The VMs of a listing that wait to be described. All are read first, since any two may share a UUID.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::objects::Record;
use super::vcenter::Found;

/// With their hosts and folders, about as many as one request for tags takes.
const VMS_A_BATCH: usize = 800;

pub struct Batch {
    /// The index of its vCenter.
    pub vcenter: usize,
    pub vcenter_uuid: String,
    pub records: Vec<Record>,
}

impl Batch {
    pub fn all_of(vcenter: usize, found: Found) -> impl Iterator<Item = Self> {
        let mut records = found.objects.vms.into_values().map(|record| *record);
        std::iter::from_fn(move || {
            let records = Vec::from_iter(records.by_ref().take(VMS_A_BATCH));
            (!records.is_empty()).then(|| Self { vcenter, vcenter_uuid: found.vcenter_uuid.clone(), records })
        })
    }
}

/// The batches of the latest listing, by their cursors. No cursor is given twice.
#[derive(Default)]
pub struct Waiting {
    batches: BTreeMap<u64, Arc<Batch>>,
    next_cursor: u64,
}

impl Waiting {
    /// Gives the cursor of the first.
    pub fn replace(&mut self, batches: impl Iterator<Item = Batch>) -> Option<String> {
        self.batches = (self.next_cursor..).zip(batches.map(Arc::new)).collect();
        self.next_cursor += self.batches.len() as u64;
        self.first()
    }

    /// It stays until it is finished, so that a failed page can be asked for again.
    pub fn get(&self, cursor: &str) -> Option<Arc<Batch>> {
        self.batches.get(&cursor.parse().ok()?).cloned()
    }

    /// Gives the cursor of the next.
    pub fn finish(&mut self, cursor: &str) -> Option<String> {
        self.batches.remove(&cursor.parse().ok()?)?;
        self.first()
    }

    fn first(&self) -> Option<String> {
        self.batches.keys().next().map(u64::to_string)
    }
}
