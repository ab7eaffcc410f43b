//! Plays a history in virtual time. The controller's wiring is the model's; its core and its schedule are the real ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use fastrand::Rng;
use nodemeta::cloud::Page;
use nodemeta::cloud::openstack::CLOUD;
use nodemeta::config::{Layer, Settings};
use nodemeta::inventory::{Call, Schedule};
use nodemeta::model::labels::ZONE;
use nodemeta::net::ApiError;
use nodemeta::node::{
    Action, Answer, Cluster, Heartbeat, Node, Now, Request, Rules, SHUTDOWN, UNINITIALIZED, Write, WriteError,
};

use crate::history::{Event, FOR_GOOD, Fault, History, LAG_SECONDS, Power};
use crate::properties;
use crate::world::{EPOCH, SECOND, Time, World, index_of, taint};

/// The defaults, with every duty turned on.
static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let mut given = Layer::default();
    for (name, value) in [("initialize-node", "true"), ("lifecycle", "delete")] {
        given.add(name.parse().unwrap(), value, name.into());
    }
    let settings = Arc::new(Settings::from_layer(&given, &[]).unwrap());
    Rules { settings, cloud: &CLOUD, region: None, own_node: None }
});

/// More steps than this for one machine at one instant are a loop.
const MAX_STEPS: usize = 100;

pub struct Run {
    pub world: World,
    pub cluster: Cluster,
    pub now: Time,
    pub requests: usize,
    pub writes: usize,
    pub actions: Vec<(Time, usize, Action)>,
    /// The reason and the text of each Event.
    pub events: Vec<(usize, &'static str, String)>,
    pub leader_since: Time,
    /// Machines whose copy has reported for long enough that the controller must know.
    pub known_copies: BTreeSet<usize>,
    schedule: Schedule,
    start: Instant,
    random: Rng,
    agenda: BTreeMap<(Time, u64), Due>,
    entries: u64,
    wakes: BTreeMap<usize, Time>,
    queue: BTreeSet<usize>,
}

enum Due {
    Kubelet(usize),
    Watch(usize, Option<Arc<Node>>),
    Wake(usize),
    /// Each with the time at which it was asked for.
    Page(Time, Result<Page, ApiError>),
    Answer(Time, String, Result<Answer, ApiError>),
    TaintsMustBeLifted(usize, Time),
}

impl Run {
    /// A cluster that has run for a day, and a new controller.
    pub fn start(history: &History) -> Self {
        let (start, mut world) = (Instant::now(), World::new(history.has_proof));
        (0..history.machines).for_each(|index| {
            world.add_machine(0);
            world.register(index, EPOCH - 86_400);
        });
        let mut run = Self {
            world,
            cluster: Cluster::new(RULES.clone()),
            now: 0,
            requests: 0,
            writes: 0,
            actions: Vec::new(),
            events: Vec::new(),
            leader_since: 0,
            known_copies: BTreeSet::new(),
            schedule: Schedule::new(RULES.settings.refresh, start),
            start,
            random: Rng::with_seed(history.seed),
            agenda: BTreeMap::new(),
            entries: 0,
            wakes: BTreeMap::new(),
            queue: BTreeSet::new(),
        };
        run.happen(Event::LeaderRestarts);
        run
    }

    fn instant(&self, time: Time) -> Instant {
        self.start + Duration::from_millis(time)
    }

    fn time_of(&self, instant: Instant) -> Time {
        (instant - self.start).as_nanos().div_ceil(1_000_000) as Time
    }

    fn at(&mut self, time: Time, due: Due) {
        self.entries += 1;
        self.agenda.insert((time, self.entries), due);
    }

    pub fn happen(&mut self, event: Event) {
        let now = self.now;
        match event {
            Event::Vm(index, power) => {
                let machine = &mut self.world.machines[index];
                if machine.power() != Power::Deleted {
                    machine.powers.push((power, now));
                    machine.has_copy &= !matches!(power, Power::Running | Power::Paused);
                }
                self.at(now, Due::Kubelet(index));
            }
            Event::Move(index) => self.world.machines[index].zone += 1,
            Event::Join => {
                let index = self.world.add_machine(now);
                self.at(now, Due::Kubelet(index));
            }
            Event::CopyTakesOver(index) => {
                self.world.machines[index].has_copy = true;
                self.happen(Event::Vm(index, if self.random.clone().bool() { Power::Stopped } else { Power::Deleted }));
            }
            Event::ClearTaints(index) => self.change(index, |node| node.taints.retain(|it| it.key == UNINITIALIZED)),
            Event::RemoveZoneLabel(index) => self.change(index, |node| _ = node.metadata.labels.remove(ZONE)),
            Event::ForeignShutdownTaint(index) => {
                self.change(index, |node| node.taints.extend((!node.has_taint(SHUTDOWN)).then(|| taint(SHUTDOWN))));
            }
            Event::LeaderRestarts => {
                self.agenda.retain(|_, due| matches!(due, Due::Kubelet(_)));
                self.wakes.clear();
                self.leader_since = now;
                self.schedule = Schedule::new(RULES.settings.refresh, self.instant(now));
                self.cluster = Cluster::new(RULES.clone());
                self.cluster
                    .observe_all(self.world.machines.iter().filter_map(|it| it.node.clone()), self.instant(now));
                self.queue.extend(0..self.world.machines.len());
            }
            Event::Fault(fault, seconds) => {
                self.world.faults.push((fault, now, now + seconds * SECOND));
                if let Fault::CutOff(index) = fault {
                    self.at(now, Due::Kubelet(index));
                    self.at(now + seconds * SECOND, Due::Kubelet(index));
                }
            }
        }
    }

    /// Lets time pass until every fault that ends has ended.
    pub fn outlast_faults(&mut self) -> Result<(), String> {
        let ends = self.world.faults.iter().map(|(_, _, end)| *end).filter(|end| *end < FOR_GOOD * SECOND);
        self.pass(ends.max().unwrap_or(0).saturating_sub(self.now).div_ceil(SECOND))
    }

    pub fn pass(&mut self, seconds: u64) -> Result<(), String> {
        let end = self.now + seconds * SECOND;
        loop {
            let next_call = self.work()?;
            let next_due = self.agenda.first_key_value().map(|((time, _), _)| *time);
            self.now = next_call.into_iter().chain(next_due).fold(end, Time::min);
            match self.agenda.first_entry().filter(|entry| entry.key().0 <= self.now).map(|entry| entry.remove()) {
                Some(due) => self.take(due)?,
                None if self.now == end => return Ok(()),
                None => {}
            }
        }
    }

    fn take(&mut self, due: Due) -> Result<(), String> {
        let now = self.instant(self.now);
        match due {
            Due::Kubelet(index) => self.run_kubelet(index),
            Due::Watch(index, node) => {
                match node {
                    Some(node) => self.cluster.observe(node, now),
                    None => self.cluster.forget(&self.world.machines[index].name),
                };
                self.queue.insert(index);
            }
            Due::Wake(index) if self.wakes.get(&index) == Some(&self.now) => {
                self.wakes.remove(&index);
                self.queue.insert(index);
            }
            Due::Wake(_) => {}
            Due::Page(asked, page) => {
                let (asked, cluster, world) = (self.instant(asked), &self.cluster, &self.world);
                self.schedule.paged(asked, page, now, |id| cluster.wants(id), |vm| Some(world.describe(vm)));
            }
            Due::Answer(asked, id, answer) => self.schedule.looked_up(&id, self.instant(asked), answer, now),
            Due::TaintsMustBeLifted(index, since) => properties::taints_are_lifted(self, index, since)?,
        }
        Ok(())
    }

    /// Does for one Node what its kubelet and Kubernetes' node controller do.
    fn run_kubelet(&mut self, index: usize) {
        let (now, reports) = (self.now, self.world.can_report(index, self.now));
        if reports != self.world.machines[index].reports.0 {
            if properties::copy_must_be_known(self, index) {
                self.known_copies.insert(index);
            }
            self.world.machines[index].reports = (reports, now);
            self.at(now + 50 * SECOND, if reports { Due::TaintsMustBeLifted(index, now) } else { Due::Kubelet(index) });
        }
        if !self.world.machines[index].has_copy {
            self.known_copies.remove(&index);
        }
        if reports && self.world.machines[index].node.is_none() {
            self.world.register(index, EPOCH + (now / SECOND) as i64);
            self.tell_watch(index);
        }
        let known = self.world.machines[index].node.as_ref().map(|node| node.ready);
        if let Some(ready) = self.world.readiness(index, now).filter(|ready| Some(*ready) != known) {
            self.change(index, |node| node.ready = ready);
        }
    }

    pub fn change(&mut self, index: usize, change: impl FnOnce(&mut Node)) {
        self.world.change(index, change);
        self.tell_watch(index);
    }

    /// The watch is late, but keeps the order.
    fn tell_watch(&mut self, index: usize) {
        self.at(self.now + 200, Due::Watch(index, self.world.machines[index].node.clone()));
        self.at(self.now + 3 * SECOND, Due::Kubelet(index));
    }

    /// All that the controller does at this instant. Gives the time of its next call to the cloud.
    fn work(&mut self) -> Result<Option<Time>, String> {
        for _ in 0..MAX_STEPS * self.world.machines.len() {
            let news = self.schedule.take_news();
            self.queue
                .extend(news.ids.iter().flat_map(|id| self.cluster.concerned_by(id)).filter_map(|it| index_of(&it)));
            self.queue.extend((0..self.world.machines.len()).take_while(|_| news.listing.is_some()));
            if let Some(index) = self.queue.pop_first() {
                self.reconcile(index)?;
                continue;
            }
            match self.schedule.next(self.instant(self.now)) {
                Ok(call) => self.call(call),
                Err(time) => return Ok(time.map(|time| self.time_of(time))),
            }
        }
        Err("Cheap: the controller does not come to rest".into())
    }

    fn call(&mut self, call: Call) {
        self.requests += 1;
        let longest = if self.random.u8(..20) == 0 { 10 * SECOND } else { 200 };
        let (now, delay) = (self.now, self.random.u64(5..longest));
        let lag = if self.world.has(Fault::Lag, now) { self.random.u64(..LAG_SECONDS * SECOND) } else { 0 };
        let as_of = now.saturating_sub(lag);
        let due = match call {
            Call::Page(cursor) => Due::Page(now, self.world.page(cursor.as_deref(), now, as_of)),
            Call::Get(wanted) => Due::Answer(now, wanted.id.clone(), self.world.get(&wanted.id, now, as_of)),
        };
        self.at(now + delay, due);
    }

    fn reconcile(&mut self, index: usize) -> Result<(), String> {
        let name = &self.world.machines[index].name.clone();
        let now = Now { instant: self.instant(self.now), clock: EPOCH + (self.now / SECOND) as i64 };
        let mut step = self.cluster.reconcile(name, self.schedule.answers(), now);
        step.questions.into_iter().for_each(|question| self.schedule.ask(question));
        if step.wants_listing {
            self.schedule.want_listing();
        }
        self.queue.extend(step.request.is_some().then_some(index));
        match step.request {
            Some(Request::ReadLease(asked)) => {
                self.cluster.lease_read(name, asked, Heartbeat::At(self.world.machines[index].lease(self.now)));
            }
            Some(Request::Write(node, write)) => {
                let error = self.write(index, &node, &write)?;
                step.messages.extend(self.cluster.wrote(&node, &write, error.as_ref(), now.instant));
                match self.world.machines[index].node.clone().filter(|_| error.is_none_or(|it| it.is_conflict())) {
                    Some(latest) if latest.metadata.uid == node.metadata.uid => {
                        _ = self.cluster.observe(latest, now.instant)
                    }
                    _ => {}
                }
            }
            // As kube-runtime's queue does, this keeps the earlier of two times.
            None => {
                if let Some(wake) = step.wake.map(|wake| self.time_of(wake).max(self.now + 1))
                    && self.wakes.get(&index).is_none_or(|earlier| wake < *earlier)
                {
                    self.wakes.insert(index, wake);
                    self.at(wake, Due::Wake(index));
                }
            }
        }
        self.events.extend(step.messages.into_iter().filter_map(|it| Some((index, it.event?, it.text))));
        Ok(())
    }

    /// The API server's part.
    fn write(&mut self, index: usize, node: &Node, write: &Write) -> Result<Option<WriteError>, String> {
        self.writes += 1;
        let error = |code| Ok(Some(WriteError { code: Some(code), message: String::new() }));
        match &self.world.machines[index].node {
            _ if self.world.has(Fault::WritesFail, self.now) => return error(500),
            None => return error(404),
            Some(stored) if stored.metadata.resource_version != node.metadata.resource_version => return error(409),
            Some(_) => {}
        }
        if let Some(action) = write.action() {
            properties::is_safe(self, index, action)?;
            self.actions.push((self.now, index, action));
        }
        self.world.machines[index].node.take_if(|_| write.deletes());
        self.change(index, |node| write.ops().for_each(|op| op.apply(node)));
        Ok(None)
    }
}
