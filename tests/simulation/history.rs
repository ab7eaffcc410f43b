//! What happens to a cloud and its cluster, drawn from a seed.

use fastrand::Rng;

#[derive(Debug, Clone)]
pub struct History {
    /// For the delays of replies and watches.
    pub seed: u64,
    /// Whether the cloud can prove that a VM was deleted.
    pub has_proof: bool,
    /// Machine 0 is the control plane.
    pub machines: usize,
    /// Each with the seconds since the one before.
    pub events: Vec<(u64, Event)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Event {
    Vm(usize, Power),
    /// The VM moves to another zone.
    Move(usize),
    /// A new machine's kubelet registers it.
    Join,
    /// The VM is said to be off or gone, while a copy elsewhere runs its kubelet.
    CopyTakesOver(usize),
    /// Another writer clears the Node's taints.
    ClearTaints(usize),
    RemoveZoneLabel(usize),
    /// Another cloud controller leaves its `shutdown` taint behind.
    ForeignShutdownTaint(usize),
    LeaderRestarts,
    /// For this many seconds.
    Fault(Fault, u64),
}

pub const FOR_GOOD: u64 = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Power {
    Running,
    Paused,
    /// Off, with a start under way.
    Starting,
    Stopped,
    Restorable,
    Deleted,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The kubelet cannot reach the API server.
    CutOff(usize),
    /// The credentials cannot see the VM.
    Hidden(usize),
    /// It is found by id, but not listed.
    Unlisted(usize),
    /// It is listed, but not found by id.
    MissedById(usize),
    LookupsFail(usize),
    CloudDown,
    LoginRefused,
    ListForbidden,
    /// The credentials see no VM.
    RightsLost,
    /// The cloud's answers may be this many seconds old.
    Lag,
    WritesFail,
}

pub const LAG_SECONDS: u64 = 20;

impl History {
    pub fn random(seed: u64, has_proof: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let machines = random.usize(3..=5);
        let events = (0..random.usize(2..=10)).map(|_| (gap(&mut random), event(&mut random, machines))).collect();
        Self { seed, has_proof, machines, events }
    }

    /// The shortest history that still fails, by leaving out one event at a time.
    pub fn shrink(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        let without = |history: &Self, index: usize, keeps_time: bool| {
            let mut shorter = history.clone();
            let (gap, _) = shorter.events.remove(index);
            shorter.events.get_mut(index).filter(|_| keeps_time).into_iter().for_each(|next| next.0 += gap);
            shorter
        };
        let shorter = |history: &Self| {
            let candidates = (0..history.events.len()).flat_map(|index| [(index, false), (index, true)]);
            candidates.map(|(index, keeps_time)| without(history, index, keeps_time)).find(&fails)
        };
        while let Some(next) = shorter(&self) {
            self = next;
        }
        self
    }
}

/// Most faults hide where two things happen close together.
fn gap(random: &mut Rng) -> u64 {
    let longest = [10, 70, 200, 800][random.usize(..4)];
    random.u64(..longest)
}

fn event(random: &mut Rng, machines: usize) -> Event {
    // Half of all events strike one machine.
    let machine = if random.bool() { 1 } else { random.usize(..machines) };
    match random.u8(..32) {
        0..3 => Event::Vm(machine, Power::Running),
        3..7 => Event::Vm(machine, Power::Stopped),
        7..11 => Event::Vm(machine, Power::Deleted),
        11 => Event::Vm(machine, Power::Paused),
        12 => Event::Vm(machine, Power::Starting),
        13 => Event::Vm(machine, Power::Restorable),
        14 => Event::Move(machine),
        15 => Event::Join,
        16 => Event::CopyTakesOver(machine),
        17 => Event::ClearTaints(machine),
        18 if random.bool() => Event::RemoveZoneLabel(machine),
        18 => Event::ForeignShutdownTaint(machine),
        19 | 20 => Event::LeaderRestarts,
        _ => fault(random, machine),
    }
}

fn fault(random: &mut Rng, machine: usize) -> Event {
    let lasting = [
        Fault::CutOff(machine),
        Fault::CutOff(machine),
        Fault::Hidden(machine),
        Fault::Unlisted(machine),
        Fault::MissedById(machine),
        Fault::LookupsFail(machine),
        Fault::ListForbidden,
    ];
    let passing = [Fault::CloudDown, Fault::LoginRefused, Fault::RightsLost, Fault::Lag, Fault::WritesFail];
    let index = random.usize(..lasting.len() + passing.len());
    match lasting.get(index) {
        Some(fault) => Event::Fault(*fault, if random.bool() { FOR_GOOD } else { 1 + gap(random) }),
        None => Event::Fault(passing[index - lasting.len()], 1 + gap(random)),
    }
}
