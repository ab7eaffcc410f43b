//! A VM's record as facts and a state.

use super::instance_type;
use super::objects::{Ancestry, DATACENTER, Objects, Record};
use super::tags::Attached;
use crate::cloud::vsphere::addresses::NodeRules;
use crate::cloud::vsphere::config::Categories;
use crate::model::text::join;
use crate::model::{Facts, Known, Resources, Vm, VmState};

impl Record {
    pub fn has_uuid(&self, uuid: &str) -> bool {
        self.uuid.as_deref() == Some(uuid)
    }

    pub fn runs(&self) -> bool {
        self.is_reachable_machine() && self.power == "poweredOn"
    }

    pub fn is_off(&self) -> bool {
        self.is_reachable_machine() && self.power == "poweredOff"
    }

    /// Of a VM on a host that is cut off, vCenter repeats what it heard last.
    fn is_reachable_machine(&self) -> bool {
        !self.is_template && self.connection == "connected"
    }

    fn state(&self, around: &Objects) -> VmState {
        let is_busy = self.is_failing_over || self.tasks.iter().any(|task| around.tasks.get(task) != Some(&true));
        match (self.runs(), self.is_off()) {
            (true, _) => VmState::Running,
            (_, true) if is_busy => VmState::OffWithTask,
            (_, true) => VmState::Off,
            _ => VmState::Other,
        }
    }

    fn status(&self) -> &str {
        match (self.is_template, self.connection.as_str()) {
            (true, _) => "template",
            (_, "connected") => &self.power,
            _ => &self.connection,
        }
    }

    /// Its datacenter and the folders above that, as far as they can be read.
    pub fn datacenter<'a>(&self, around: &'a Objects) -> Option<Ancestry<'a>> {
        [&self.host, &self.folder].into_iter().find_map(|first| {
            let mut ancestry = around.ancestry(first.as_ref());
            ancestry.steps.drain(..ancestry.steps.iter().position(|(step, _)| step.kind == DATACENTER)?);
            Some(ancestry)
        })
    }

    /// From the first of its host, its pool and itself that has both, or has them above it. The search goes up until
    /// it has both, and meanwhile a higher tag replaces a lower one. That is how existing Nodes got their labels.
    fn zone_and_region(&self, around: &Objects, tags: &Attached, categories: &Categories) -> Option<[String; 2]> {
        for (own, first) in [(None, &self.host), (None, &self.pool), (Some(&self.reference), &self.folder)] {
            let Ancestry { steps, reaches_root } = around.ancestry(first.as_ref());
            let (mut zone, mut region) = (None, None);
            for tags in own.into_iter().chain(steps.iter().map(|(step, _)| *step)).filter_map(|step| tags.get(step)) {
                zone = tags.get(&categories.zone).and_then(|names| names.first()).or(zone);
                region = tags.get(&categories.region).and_then(|names| names.first()).or(region);
                if let (Some(zone), Some(region)) = (zone, region) {
                    return Some([zone.clone(), region.clone()]);
                }
            }
            // What cannot be read may hold other tags than the next place has.
            if !reaches_root {
                break;
            }
        }
        None
    }
}

/// What the config says about the facts of any VM.
pub struct Describer {
    pub categories: Option<Categories>,
    pub rules: NodeRules,
}

impl Describer {
    /// `tags` is `None` if none is wanted.
    pub fn describe(&self, id: String, record: Record, around: &Objects, tags: Option<&Attached>) -> Vm {
        let (state, status) = (record.state(around), record.status().to_owned());
        let can_start = record.is_off() || status == "suspended";
        let start_command = can_start.then(|| format!("govc vm.power -on -vm.uuid {id}"));
        let [zone, region] = match (&self.categories, tags) {
            // vCenter leaves out the tags that a user may not read, so their absence proves nothing.
            (Some(categories), Some(tags)) => {
                record.zone_and_region(around, tags, categories).map(|both| both.map(Known::Value)).unwrap_or_default()
            }
            _ => Default::default(),
        };
        let own_tags = tags.map(|tags| tags.get(&record.reference).into_iter().flatten());
        let Record { name, hostname, cpus, memory_mib, guest_id, host, nics, .. } = record;
        let mut facts = Facts {
            name: Known::text(name),
            hostname: Known::text(hostname),
            zone,
            region,
            instance_type: Known::text(
                cpus.zip(memory_mib).map(|(cpus, mib)| instance_type::name(cpus, mib, &guest_id)),
            ),
            host_id: Known::text(host.and_then(|host| around.entities.get(&host)).map(|host| &host.name)),
            resources: Known::or_unknown(Resources { vcpus: cpus, memory_mib, ..Resources::default() }.if_any()),
            tags: Known::or_unknown(
                own_tags.map(|tags| tags.map(|(category, names)| (category.clone(), join(names, ","))).collect()),
            ),
            ..Facts::with_id(id)
        };
        self.rules.set_addresses(nics, &mut facts);
        Vm { start_command, ..Vm::new(facts, state, status) }
    }
}
