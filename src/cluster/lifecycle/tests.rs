use std::rc::Rc;

use super::*;
use crate::cluster::lookup::Instance;
use crate::config::LeaseName;
use crate::kube::plan::tests::wanting;
use crate::model::{Failure, InstanceState};

const MINUTE: Duration = Duration::from_secs(60);
const TRUSTED: View = View { saw_it: true, sees_others: true, unseen_nodes: 1, own_nodes: 3 };

fn settings(lifecycle: Lifecycle) -> ClusterSettings {
    ClusterSettings {
        lifecycle,
        node_selector: None,
        min_node_age: MINUTE * 10,
        confirm_for: MINUTE * 2,
        delete_control_plane: false,
        lease: LeaseName::None,
        skip_findings: Vec::new(),
        approve_serving_certs: false,
        serving_cert_domains: Vec::new(),
        serving_cert_subnets: Vec::new(),
        serving_cert_any_name: false,
    }
}

fn present(power: Power) -> Answer {
    let state = if power == Power::NotOff { InstanceState::Running } else { InstanceState::Stopped };
    Answer::Present(Rc::new(Instance {
        state,
        power,
        desired: wanting(&[]),
        other_provider_id: None,
        ips: Vec::new(),
        external_ips_are_known: true,
    }))
}

fn lookup(answer: Answer) -> Lookup {
    Lookup { id: Some("id".into()), by_provider_id: true, answer, other_machine: None }
}

fn apply(node: &mut Node, action: Action) {
    let patch = taint_patch(node, action);
    node.taints = serde_json::from_value(patch["spec"]["taints"].clone()).unwrap();
    match patch["metadata"]["annotations"][OUR_TAINTS].as_str() {
        Some(record) => node.metadata.annotations.insert(OUR_TAINTS.into(), record.into()),
        None => node.metadata.annotations.remove(OUR_TAINTS),
    };
}

/// An old, silent Node, and all that is found out about it.
struct Case {
    settings: ClusterSettings,
    node: Node,
    lookup: Lookup,
    heartbeat: fn(i64) -> Heartbeat,
    view: View,
    is_own_node: bool,
    may_delete: bool,
}

impl Case {
    fn new(lifecycle: Lifecycle, answer: Answer) -> Self {
        let node = Node { ready: Ready::Unknown, created: Some(-3600), ..Node::default() };
        let (settings, lookup, view) = (settings(lifecycle), lookup(answer), View::default());
        Self { settings, node, lookup, heartbeat: |_| Heartbeat::At(-100), view, is_own_node: false, may_delete: true }
    }

    /// Each action with its minute, from one look-up a minute, and the last refusal.
    fn play(mut self) -> (Vec<(u32, Action)>, Option<Withheld>) {
        let (start, mut confirmation, mut actions, mut withheld) =
            (Instant::now(), Confirmation::default(), Vec::new(), None);
        for minute in 0..8 {
            let (now, clock) = (start + MINUTE * minute, i64::from(minute) * 60);
            let Self { view, is_own_node, may_delete, .. } = self;
            let (node, lookup, heartbeat) = (&self.node, &self.lookup, (self.heartbeat)(clock));
            let evidence = Evidence { node, lookup, heartbeat, view, is_own_node, may_delete, now, clock };
            withheld = None;
            match decide(&self.settings, &evidence, &mut confirmation) {
                Decision::Act(Action::Delete) => return ([actions, vec![(minute, Action::Delete)]].concat(), None),
                Decision::Act(action) => {
                    actions.push((minute, action));
                    apply(&mut self.node, action);
                }
                Decision::Withhold(reason) => withheld = Some(reason),
                Decision::Nothing => {}
            }
        }
        (actions, withheld)
    }
}

#[test]
fn each_lifecycle_goes_as_far_as_its_evidence() {
    use Action::{Delete, Evict, Taint};
    let off = || present(Power::OffWithNoTask);
    for (lifecycle, answer, actions, withheld) in [
        (Lifecycle::Report, off(), vec![], None),
        (Lifecycle::Report, Answer::Deleted, vec![], None),
        (Lifecycle::Taint, off(), vec![(0, Taint)], None),
        (Lifecycle::Taint, Answer::Deleted, vec![], None),
        (Lifecycle::Evict, Answer::Deleted, vec![(2, Evict)], None),
        (Lifecycle::Delete, off(), vec![(0, Taint), (3, Evict)], None),
        (Lifecycle::Delete, present(Power::Off), vec![(0, Taint)], Some(Withheld::Busy)),
        (Lifecycle::Delete, present(Power::NotOff), vec![], None),
        (Lifecycle::Delete, Answer::Deleted, vec![(2, Evict), (3, Delete)], None),
        (Lifecycle::Delete, Answer::Recoverable, vec![], Some(Withheld::Recoverable)),
        (Lifecycle::Delete, Answer::Unseen, vec![], Some(Withheld::NoProof)),
        (Lifecycle::Delete, Answer::Unknown(Failure::silent()), vec![], Some(Withheld::NoAnswer)),
        (Lifecycle::Delete, Answer::Foreign, vec![], None),
    ] {
        assert_eq!(Case::new(lifecycle, answer.clone()).play(), (actions, withheld), "{lifecycle:?} {answer:?}");
    }
}

type Change = fn(&mut Case);

#[test]
fn each_guard_alone_keeps_a_node_whose_instance_is_proven_deleted() {
    let guards: [(Change, Withheld); 12] = [
        (|case| case.lookup.by_provider_id = false, Withheld::NoProviderId),
        (|case| case.lookup.other_machine = Some("new".into()), Withheld::OtherMachine),
        (|case| _ = case.node.metadata.annotations.insert("nodemeta/paused".into(), "true".into()), Withheld::Paused),
        (|case| case.is_own_node = true, Withheld::OwnNode),
        (|case| case.node.ready = Ready::False, Withheld::Heartbeat),
        (|case| case.heartbeat = Heartbeat::At, Withheld::Heartbeat),
        (|case| case.heartbeat = |_| Heartbeat::Unknown, Withheld::Heartbeat),
        // A live kubelet whose clock is a day behind.
        (|case| case.heartbeat = |clock| Heartbeat::At(clock - 86400), Withheld::Confirming),
        (|case| case.node.created = Some(0), Withheld::TooYoung),
        (|case| case.node.created = None, Withheld::TooYoung),
        (|case| _ = case.node.metadata.labels.insert(CONTROL_PLANE[3].into(), "true".into()), Withheld::ControlPlane),
        (|case| case.may_delete = false, Withheld::OneAtATime),
    ];
    for (change, reason) in guards {
        let mut case = Case::new(Lifecycle::Delete, Answer::Deleted);
        change(&mut case);
        let evicts = matches!(reason, Withheld::ControlPlane | Withheld::OneAtATime);
        assert_eq!(case.play(), (Vec::from_iter(evicts.then_some((2, Action::Evict))), Some(reason)));
    }
}

#[test]
fn a_node_that_a_finalizer_holds_is_not_deleted_again() {
    let case = Case::new(Lifecycle::Delete, Answer::Deleted);
    assert_eq!(Case { node: as_after(case.node.clone(), Action::Delete), ..case }.play(), (vec![], None));
}

#[test]
fn without_proof_a_trusted_view_deletes_but_never_evicts() {
    let play = |lifecycle, view| Case { view, ..Case::new(lifecycle, Answer::Unseen) }.play();
    assert_eq!(play(Lifecycle::Delete, TRUSTED), (vec![(2, Action::Delete)], None));
    for (lifecycle, view, reason) in [
        (Lifecycle::Evict, TRUSTED, Withheld::NoProof),
        (Lifecycle::Delete, View { saw_it: false, ..TRUSTED }, Withheld::NoProof),
        (Lifecycle::Delete, View { sees_others: false, ..TRUSTED }, Withheld::BlindCredentials),
        (Lifecycle::Delete, View { unseen_nodes: 2, ..TRUSTED }, Withheld::TooMany),
    ] {
        assert_eq!(play(lifecycle, view), (vec![], Some(reason)));
    }
}

#[test]
fn only_our_own_taints_are_lifted_whatever_the_record_says() {
    let theirs = [OUT_OF_SERVICE, "dedicated"].map(|key| Taint { key: key.into(), ..Taint::default() });
    let mut node = Node { taints: theirs.to_vec(), ..Node::default() };
    node.metadata.annotations.insert(OUR_TAINTS.into(), "dedicated".into());
    apply(&mut node, Action::Taint);
    assert!(!needs_untaint(&settings(Lifecycle::Taint), &node));
    node.ready = Ready::True;
    assert!(needs_untaint(&settings(Lifecycle::Taint), &node) && !needs_untaint(&settings(Lifecycle::Report), &node));
    apply(&mut node, Action::Untaint);
    assert_eq!((node.taints, node.metadata.annotations.len()), (theirs.to_vec(), 0));
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Truth {
    Running,
    Stopped,
    Starting,
    Destroyed,
    Deleted,
}

#[derive(Clone, Copy, PartialEq)]
enum Outage {
    None,
    ApiDown,
    WrongProject,
    LostRights,
}

/// One Node, the VM that its provider ID names, and the VM that has taken the Node over, if any.
struct World {
    node: Node,
    vm: Truth,
    successor_runs: bool,
    is_cut_off: bool,
    last_heartbeat: i64,
    outage: Outage,
    gives_proof: bool,
}

impl World {
    fn runs(&self) -> bool {
        self.vm == Truth::Running || self.successor_runs
    }

    fn register(&mut self, clock: i64) {
        self.node = Node { created: Some(clock), ..Node::default() };
        self.node.metadata.uid = clock.to_string();
        (self.vm, self.successor_runs) = (Truth::Running, false);
    }

    /// What the cloud says, and what the controller finds out about its view.
    fn ask(&self) -> (Lookup, View) {
        let answer = match (self.outage, self.vm) {
            (Outage::ApiDown, _) => Answer::Unknown(Failure::silent()),
            (Outage::WrongProject | Outage::LostRights, _) => Answer::Unseen,
            (_, Truth::Running) => present(Power::NotOff),
            (_, Truth::Stopped) => present(Power::OffWithNoTask),
            (_, Truth::Starting) => present(Power::Off),
            (_, Truth::Destroyed) => Answer::Recoverable,
            (_, Truth::Deleted) if self.gives_proof => Answer::Deleted,
            (_, Truth::Deleted) => Answer::Unseen,
        };
        let sees = self.outage == Outage::None;
        let other_machine = (self.successor_runs && sees).then(|| "successor".into());
        let view =
            View { saw_it: !self.gives_proof && self.outage != Outage::WrongProject, sees_others: sees, ..TRUSTED };
        (Lookup { other_machine, ..lookup(answer) }, view)
    }
}

#[test]
fn in_random_histories_no_node_is_evicted_or_deleted_while_its_vm_runs() {
    let (settings, start, mut taken) = (settings(Lifecycle::Delete), Instant::now(), Vec::new());
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (node, vm, outage, gives_proof) = (Node::default(), Truth::Running, Outage::None, random.bool());
        let mut world =
            World { node, vm, successor_runs: false, is_cut_off: false, last_heartbeat: 0, outage, gives_proof };
        world.register(0);
        // The times of the answers that this leader has had since the VM was last seen to run, or nothing was seen.
        let (mut confirmation, mut answers, mut clock) = (Confirmation::default(), Vec::new(), 0);
        for _ in 0..400 {
            clock += random.i64(1..90);
            match random.u8(..60) {
                0..4 if world.vm != Truth::Deleted => {
                    world.vm = random
                        .choice([Truth::Running, Truth::Stopped, Truth::Starting, Truth::Destroyed, Truth::Deleted])
                        .unwrap();
                }
                4..7 => world.outage = Outage::None,
                7 => world.outage = random.choice([Outage::ApiDown, Outage::WrongProject, Outage::LostRights]).unwrap(),
                8 | 9 => world.is_cut_off = !world.is_cut_off,
                10 => world.successor_runs = world.vm == Truth::Deleted,
                11 => world.register(clock),
                12 => (confirmation, answers) = (Confirmation::default(), Vec::new()),
                _ => {}
            }
            if world.runs() && !world.is_cut_off {
                world.last_heartbeat = clock;
            }
            world.node.ready = if clock - world.last_heartbeat > 50 { Ready::Unknown } else { Ready::True };
            if needs_untaint(&settings, &world.node) {
                apply(&mut world.node, Action::Untaint);
                assert!(world.node.taints.is_empty(), "seed {seed}");
            }
            let (lookup, view) = world.ask();
            answers.push(clock);
            answers.retain(|_| !world.runs() && world.outage == Outage::None);
            let (now, heartbeat) =
                (start + Duration::from_secs(clock.unsigned_abs()), Heartbeat::At(world.last_heartbeat));
            let evidence = Evidence {
                node: &world.node,
                lookup: &lookup,
                heartbeat,
                view,
                is_own_node: false,
                may_delete: true,
                now,
                clock,
            };
            let Decision::Act(action) = decide(&settings, &evidence, &mut confirmation) else { continue };
            taken.push(action);
            assert!(!world.runs() && world.outage == Outage::None, "seed {seed}: {action:?}");
            if action != Action::Taint {
                assert!(answers.len() >= 3 && clock - answers[0] >= 120, "seed {seed}");
                assert!(clock - world.node.created.unwrap() >= 600, "seed {seed}");
                assert!(
                    world.vm == Truth::Deleted || (action, world.vm) == (Action::Evict, Truth::Stopped),
                    "seed {seed}"
                );
            }
            if action == Action::Delete { world.register(clock) } else { apply(&mut world.node, action) }
        }
    }
    for action in [Action::Taint, Action::Evict, Action::Delete] {
        assert!(taken.iter().filter(|taken| **taken == action).count() > 100, "{action:?} was hardly tried");
    }
}
