//! What can happen to a VM, in each cloud's own words.

use serde_json::{Value, json};

use super::{CloudStack, MockCloud, OpenStack, Ovirt, Proxmox, QingCloud, VSphere};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum VmEvent {
    Start,
    Stop,
    /// Or whatever else leaves it neither running nor off.
    Pause,
    /// For good, as an ordinary user sees it.
    Delete,
    /// Its record can no longer be read.
    Corrupt,
}
use VmEvent::{Corrupt, Delete, Pause, Start, Stop};

pub trait VmEvents: MockCloud {
    /// Whether the cloud tells a deleted VM from one that the credentials cannot see.
    const PROVES_DELETION: bool = false;

    fn apply(&mut self, id: &str, event: VmEvent);
}

/// `words` are the statuses after a start, a stop and a pause.
fn apply(records: &mut Vec<Value>, (id_key, id): (&str, &str), status_key: &str, words: [&str; 3], event: VmEvent) {
    let at = records.iter().position(|record| record[id_key] == id).unwrap();
    match event {
        Start | Stop | Pause => records[at][status_key] = words[event as usize].into(),
        Delete => drop(records.remove(at)),
        Corrupt => records[at][id_key] = "not-an-id".into(),
    }
}

impl VmEvents for OpenStack {
    const PROVES_DELETION: bool = true;

    fn apply(&mut self, id: &str, event: VmEvent) {
        apply(&mut self.0.servers, ("id", id), "status", ["ACTIVE", "SHUTOFF", "PAUSED"], event);
        self.0.deleted.extend((event == Delete).then(|| id.to_owned()));
    }
}

impl VmEvents for CloudStack {
    fn apply(&mut self, id: &str, event: VmEvent) {
        apply(&mut self.machines, ("id", id), "state", ["Running", "Stopped", "Error"], event);
    }
}

impl VmEvents for QingCloud {
    const PROVES_DELETION: bool = true;

    fn apply(&mut self, id: &str, event: VmEvent) {
        let (words, event) =
            if event == Delete { (["ceased"; 3], Stop) } else { (["running", "stopped", "suspended"], event) };
        apply(&mut self.instances, ("instance_id", id), "status", words, event);
    }
}

impl VmEvents for Ovirt {
    fn apply(&mut self, id: &str, event: VmEvent) {
        apply(&mut self.vms, ("id", id), "status", ["up", "down", "paused"], event);
    }
}

impl VmEvents for Proxmox {
    fn apply(&mut self, id: &str, event: VmEvent) {
        let at =
            self.vms.iter().position(|vm| vm.config["smbios1"].as_str().is_some_and(|text| text.contains(id))).unwrap();
        match event {
            Start | Stop | Pause => {
                self.vms[at].entry["status"] = ["running", "stopped", "paused"][event as usize].into()
            }
            Delete => drop(self.vms.remove(at)),
            Corrupt => self.vms[at].config = json!({"smbios1": []}),
        }
    }
}

impl VmEvents for VSphere {
    fn apply(&mut self, id: &str, event: VmEvent) {
        let vm = self.vms.values_mut().find(|vm| vm.uuid == id).unwrap();
        match event {
            Start | Stop | Pause => vm.power = ["poweredOn", "poweredOff", "suspended"][event as usize],
            Delete => self.vms.retain(|_, vm| vm.uuid != id),
            Corrupt => vm.connection = "invalid",
        }
    }
}
