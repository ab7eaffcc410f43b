//! Finds a Node's VM among the answers: by its provider ID, else by its `systemUUID`, and never by name.

use std::sync::LazyLock;
use std::time::Instant;

use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};

use super::answers::{Level, Record};
use super::{Answer, Answers, Fault, Instance, Rules};
use crate::model::{VmState, labels, parse_uuid, swap_byte_order};
use crate::node::Node;
use crate::node::duties::lifecycle::{FRESH, SEEN_BY};

static DISPUTED: LazyLock<Fault> = LazyLock::new(|| Fault {
    message: "the cloud lists the VM, but calls it off or gone when asked for it by id".into(),
    is_transient: false,
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Running,
    Stopped,
    Other,
    Deleted,
    Unseen,
    Unknown,
    Foreign,
}

/// The ways in which a VM is known not to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Down {
    Off,
    OffWithTask,
    Restorable,
    Deleted,
    Missing,
}

/// The ids that a Node's VM may have.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ids {
    by_provider_id: Option<String>,
    /// In both byte orders, since firmware differs. Empty where they agree with the provider ID.
    by_machine: Vec<String>,
}

impl Ids {
    pub fn of(node: &Node, rules: &Rules) -> Self {
        let cloud = rules.cloud;
        let uuids = parse_uuid(&node.system_uuid).into_iter().flat_map(|uuid| [uuid.clone(), swap_byte_order(&uuid)]);
        let mut by_machine: Vec<String> = uuids.filter_map(|uuid| (cloud.parse_id)(&uuid)).collect();
        by_machine.dedup();
        // A VM's number is reused, so a provider ID that holds only that says no more than which cloud it is.
        let by_number = by_machine.first().filter(|_| (cloud.is_other_provider_id)(&node.provider_id));
        let by_provider_id = (cloud.parse_provider_id)(&node.provider_id).or_else(|| by_number.cloned());
        if by_provider_id.as_ref().is_some_and(|id| by_machine.contains(id)) {
            by_machine.clear();
        }
        Self { by_provider_id, by_machine }
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.by_provider_id.iter().chain(&self.by_machine)
    }
}

/// What is known of one Node's VM.
#[derive(Debug)]
pub struct Lookup<'a> {
    /// `None` for a foreign Node.
    pub id: Option<&'a str>,
    pub by_provider_id: bool,
    /// The VM that the Node's `systemUUID` names, where its provider ID names another.
    pub other_machine: Option<String>,
    pub fault: Option<&'a Fault>,
    pub is_listed: bool,
    /// When the oldest of the look-ups behind the answer began. `None` if a listing is all that says so.
    pub asked: Option<Instant>,
    /// The same, whether or not they agree with the listing.
    pub looked_up: Option<Instant>,
    /// The same for answers of either kind.
    pub answered: Option<Instant>,
    pub retry_at: Option<Instant>,
    pub recheck_at: Option<Instant>,
    /// Each id that the answer depends on, with what is known of it. The first is `id`.
    pub(super) consulted: Vec<(&'a str, Option<&'a Record>)>,
    answer: Option<&'a Answer>,
}

impl<'a> Lookup<'a> {
    pub fn new(node: &Node, ids: &'a Ids, answers: &'a Answers, rules: &Rules) -> Self {
        let with_record = |id: &'a String| (id.as_str(), answers.record(id));
        let answer_in = |(_, record): &(&str, Option<&'a Record>)| record.and_then(Record::answer);
        let is_found = |entry: &(&str, Option<&'a Record>)| answer_in(entry).and_then(Answer::instance).is_some();
        let mut machines: Vec<_> = ids.by_machine.iter().map(with_record).collect();
        // The second byte order is asked for only once the first is missed.
        let open = machines.iter().position(is_found).or(machines.iter().position(|it| answer_in(it).is_none()));
        if let Some(index) = open {
            machines = vec![machines[index]];
        }
        let machine = machines.first().and_then(answer_in).and_then(Answer::instance);

        let named = ids.by_provider_id.as_ref().map(with_record);
        let answer = named.as_ref().or(machines.first()).and_then(answer_in);
        let instance = answer.and_then(Answer::instance);
        // A new VM may have taken over the Node of an old one.
        let mut other_machine = machine.filter(|it| named.is_some() && it.exists()).map(|it| it.id().to_owned());
        // A restored copy has the UUID of the Node's VM, but another number.
        if let Some(theirs) = instance.filter(|it| it.exists()).and_then(|it| it.other_provider_id.as_ref())
            && *theirs != node.provider_id
            && (rules.cloud.is_other_provider_id)(&node.provider_id)
        {
            other_machine = Some(theirs.clone());
        }
        if named.is_some() && answer.is_none_or(|answer| answer.level() == Level::MayRun) {
            machines.clear();
        }
        let consulted: Vec<_> = named.into_iter().chain(machines).collect();
        let records = || consulted.iter().filter_map(|(_, record)| *record);
        let oldest =
            |time: fn(&Record) -> Option<Instant>| consulted.iter().map(|(_, it)| time((*it)?)).min().flatten();
        let refresh = rules.settings.refresh;
        let mut lookup = Self {
            id: consulted.first().map(|(id, _)| *id),
            by_provider_id: named.is_some(),
            other_machine,
            fault: records().find_map(|it| if it.is_disputed() { Some(&*DISPUTED) } else { it.fault.as_ref() }),
            is_listed: consulted.first().and_then(|(_, record)| *record).is_some_and(|record| record.is_listed),
            asked: oldest(|record| record.confirming_lookup().map(|(_, asked)| *asked)),
            looked_up: oldest(|record| record.by_id.as_ref().map(|(_, asked)| *asked)),
            answered: oldest(Record::answered),
            retry_at: records().filter_map(|record| record.retry_at(refresh)).max(),
            recheck_at: records().filter_map(|record| answers.recheck_at(record, refresh)).min(),
            answer,
            consulted,
        };
        let is_missed = answer.is_some() && instance.is_none() && !lookup.was_seen(node);
        let is_refused = answer.is_none() && lookup.fault.is_some_and(|fault| !fault.is_transient);
        let is_elsewhere = rules.region.as_deref().zip(node.label(labels::REGION)).is_some_and(|(a, b)| a != b);
        if (is_missed && named.is_none()) || (is_elsewhere && (is_missed || is_refused)) {
            (lookup.id, lookup.fault, lookup.other_machine) = (None, None, None);
        }
        lookup
    }

    pub fn is_foreign(&self) -> bool {
        self.id.is_none()
    }

    pub fn has_ids(&self) -> bool {
        !self.consulted.is_empty()
    }

    /// An answer is still needed, and none has failed.
    pub fn is_pending(&self) -> bool {
        !self.is_foreign() && self.answered.is_none() && self.fault.is_none()
    }

    /// In any state, deleted included.
    pub fn instance(&self) -> Option<&'a Instance> {
        self.answer?.instance()
    }

    pub fn running(&self) -> Option<&'a Instance> {
        self.instance().filter(|instance| instance.state == VmState::Running)
    }

    pub fn state(&self) -> State {
        match self.answer.map(Answer::state) {
            _ if self.is_foreign() => State::Foreign,
            Some(Some(VmState::Deleted)) => State::Deleted,
            _ if self.fault.is_some() && !self.is_listed => State::Unknown,
            None => State::Unknown,
            Some(Some(VmState::Running)) => State::Running,
            Some(Some(VmState::Off | VmState::OffWithTask)) => State::Stopped,
            Some(Some(VmState::Other)) => State::Other,
            Some(Some(VmState::Restorable) | None) => State::Unseen,
        }
    }

    fn record(&self) -> Option<&'a Record> {
        self.consulted.first().filter(|_| !self.is_foreign())?.1
    }

    /// `None` if the VM may be running. Only a look-up knows every task, so its word counts where it agrees.
    pub fn down(&self) -> Option<Down> {
        let record = self.record()?;
        match record.confirming_lookup().map(|(answer, _)| answer).or(self.answer)?.state() {
            None => Some(Down::Missing),
            Some(VmState::Off) => Some(Down::Off),
            Some(VmState::OffWithTask) => Some(Down::OffWithTask),
            Some(VmState::Restorable) => Some(Down::Restorable),
            Some(VmState::Deleted) => Some(Down::Deleted),
            Some(VmState::Running | VmState::Other) => None,
        }
    }

    /// When the look-ups began to give their present answer.
    pub fn since(&self) -> Option<Instant> {
        self.record()?.by_id_since
    }

    /// When the look-up began, if that is recent enough to act on.
    pub fn fresh(&self, now: Instant) -> Option<Instant> {
        self.asked.filter(|asked| self.fault.is_none() && now.saturating_duration_since(*asked) < FRESH)
    }

    /// Whether the credentials that miss the VM now are those that the Node's record names.
    pub fn was_seen(&self, node: &Node) -> bool {
        matches!(self.answer, Some(Answer::Missing { seen_by: Some(ours) }) if node.annotation(SEEN_BY) == Some(ours))
    }

    pub fn may_have_run_since(&self, time: Instant) -> bool {
        self.record().is_some_and(|record| record.has_shown_more_than(Level::Off, time))
    }

    /// Whether a look-up has failed since then, or any answer has shown the VM more alive than `down`.
    pub fn is_overturned_since(&self, down: Down, time: Instant) -> bool {
        let level = match down {
            Down::Off | Down::OffWithTask => Level::Off,
            Down::Restorable => Level::Restorable,
            Down::Deleted | Down::Missing => Level::Gone,
        };
        self.record().is_none_or(|record| record.has_failed_since(time) || record.has_shown_more_than(level, time))
    }
}
