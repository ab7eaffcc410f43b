//! Histories written by hand, with the right outcome and its time.

use nodemeta::node::{Action, FindingKind, Node, OUT_OF_SERVICE, Ready, SHUTDOWN, STATUS, Withheld};

use crate::history::Event::{self, *};
use crate::history::Fault::*;
use crate::history::Power::*;
use crate::history::{FOR_GOOD, History};
use crate::run::Run;
use crate::world::SECOND;

/// A cluster that is initialised and at rest.
fn cluster(machines: usize, has_proof: bool) -> Run {
    let mut run = Run::start(&History { seed: 1, has_proof, machines, events: Vec::new() });
    run.world.page_size = 200;
    run.pass(60).unwrap();
    run
}

impl Run {
    #[track_caller]
    fn play(&mut self, events: impl IntoIterator<Item = Event>, seconds: u64) {
        events.into_iter().for_each(|event| self.happen(event));
        self.pass(seconds).unwrap();
    }

    fn node(&self, index: usize) -> Option<&Node> {
        self.world.machines[index].node.as_deref()
    }

    fn taints(&self, index: usize) -> Vec<&str> {
        self.node(index).unwrap().taints.iter().map(|taint| taint.key.as_str()).collect()
    }

    fn reported(&self, index: usize) -> (&[FindingKind], Option<Withheld>) {
        self.cluster.reported(&self.world.machines[index].name)
    }

    fn status(&self, index: usize) -> &str {
        self.node(index).unwrap().annotation(STATUS).unwrap_or_default()
    }
}

#[test]
fn a_joining_node_costs_two_writes_one_event_and_one_request() {
    let mut run = cluster(3, true);
    let before = (run.writes, run.events.len(), run.requests);
    run.play([Join], 30);
    assert_eq!((run.writes - before.0, run.events.len() - before.1, run.requests - before.2), (2, 1, 1));
    assert_eq!((run.taints(3).len(), run.events.last().unwrap().1), (0, "NodeUpdated"));
}

#[test]
fn a_node_joins_while_the_list_is_forbidden() {
    let mut run = cluster(3, true);
    run.play([Fault(ListForbidden, FOR_GOOD), LeaderRestarts, Join], 15);
    assert_eq!(run.taints(3), [""; 0]);
}

#[test]
fn a_joining_node_that_the_credentials_cannot_see_is_reported_and_taken_up_later() {
    let mut run = cluster(3, true);
    run.play([Fault(Hidden(3), 100), Join], 40);
    assert_eq!(run.reported(3).0, [FindingKind::Uninitialized]);
    assert!(run.status(3).contains("kubectl taint node node-3") && run.events.last().unwrap().1 == "NodeDiffers");
    run.play([], 120);
    assert_eq!((run.taints(3).len(), run.status(3)), (0, ""));
}

#[test]
fn a_node_that_registers_again_is_not_initialised_from_the_answer_for_the_earlier_one() {
    let mut run = cluster(3, true);
    run.world.machines[1].node = None;
    run.play([Move(1), Vm(1, Running)], 15);
    let zone = |index| run.node(index).unwrap().label(nodemeta::model::labels::ZONE).unwrap();
    assert_eq!((run.taints(1).len(), zone(1)), (0, "zone-1"));
}

#[test]
fn the_status_follows_a_vm_that_is_stopped_and_then_vanishes() {
    let mut run = cluster(3, true);
    run.play([Vm(1, Stopped)], 70);
    assert!(run.status(1).contains("will be evicted"), "{}", run.status(1));
    run.play([Fault(Hidden(1), FOR_GOOD)], 400);
    assert!(run.status(1).contains("nothing proves that it was deleted"), "{}", run.status(1));
}

#[test]
fn a_deleted_vms_node_says_when_it_will_go_and_goes_then() {
    let mut run = cluster(3, true);
    run.play([Vm(1, Deleted)], 70);
    let expected = "the VM is deleted; the Node will be deleted at about 08:03:50 UTC (confirm-for)";
    assert_eq!(run.status(1), expected);
    assert!(run.events.iter().any(|(_, reason, text)| (*reason, text.as_str()) == ("ActionWithheld", expected)));
    run.play([], 115);
    let actions: Vec<_> = run.actions.iter().map(|(time, _, action)| (time / SECOND, *action)).collect();
    assert!(matches!(actions[..], [(230..240, Action::Evict), (230..245, Action::Delete)]), "{actions:?}");
}

#[test]
fn a_restorable_vms_node_is_evicted_and_stays() {
    let mut run = cluster(3, true);
    run.play([Vm(1, Restorable)], 1000);
    assert_eq!((run.taints(1), run.reported(1).1), (vec![SHUTDOWN, OUT_OF_SERVICE], Some(Withheld::Recoverable)));
}

#[test]
fn a_vm_that_every_listing_has_keeps_its_node_though_no_look_up_finds_it() {
    let mut run = cluster(3, false);
    run.play([Fault(MissedById(1), FOR_GOOD), Fault(CutOff(1), FOR_GOOD)], 3000);
    assert_eq!((run.taints(1).len(), run.reported(1).1), (0, Some(Withheld::NoAnswer)));
}

#[test]
fn a_copy_that_has_run_the_kubelet_keeps_the_node_across_a_restart() {
    for (power, has_proof) in [(Stopped, true), (Deleted, true), (Deleted, false)] {
        let mut run = cluster(3, has_proof);
        run.world.machines[1].has_copy = true;
        run.play([Vm(1, power)], 700);
        run.play([LeaderRestarts, Fault(CutOff(1), FOR_GOOD)], 2000);
        assert!(!run.taints(1).contains(&OUT_OF_SERVICE));
        assert_eq!(run.reported(1), (&[FindingKind::InstanceContradicted][..], Some(Withheld::Contradicted)));
    }
}

#[test]
fn removing_the_annotation_ends_a_contradiction() {
    let mut run = cluster(3, true);
    run.world.machines[1].has_copy = true;
    run.play([Vm(1, Deleted)], 700);
    run.world.machines[1].has_copy = false;
    run.play([Vm(1, Deleted)], 100);
    run.change(1, |node| assert!(node.metadata.annotations.remove("nodemeta/contradicted").is_some()));
    run.play([], 150);
    assert!(run.node(1).is_none());
}

#[test]
fn a_deletion_that_fails_is_tried_ever_less_often() {
    let mut run = cluster(3, false);
    run.play([Vm(1, Deleted)], 100);
    run.play([Fault(WritesFail, 1000)], 300);
    let writes = run.writes;
    run.play([], 200);
    assert!((1..=10).contains(&(run.writes - writes)), "{}", run.writes - writes);
}

#[test]
fn a_ready_node_whose_vm_is_listed_as_off_and_missed_by_id_costs_little() {
    let mut run = cluster(3, true);
    run.world.machines[1].has_copy = true;
    run.play([Fault(MissedById(1), FOR_GOOD), Vm(1, Stopped)], 3000);
    assert!(run.requests < 50, "{}", run.requests);
}

#[test]
fn taints_go_at_once_while_the_cloud_is_down_and_the_network_plugin_waits_for_that() {
    let mut run = cluster(41, true);
    run.play((1..41).map(|index| Vm(index, Stopped)), 300);
    assert!((1..41).all(|index| run.taints(index) == [SHUTDOWN, OUT_OF_SERVICE]));
    run.play([Fault(CloudDown, 1000)].into_iter().chain((1..41).map(|index| Vm(index, Running))), 5);
    assert!((1..41).all(|index| run.taints(index).is_empty() && run.node(index).unwrap().ready == Ready::True));
}

#[test]
fn a_hundred_failing_look_ups_hold_up_no_other_node() {
    let mut run = cluster(102, true);
    run.play((2..102).flat_map(|index| [Fault(LookupsFail(index), FOR_GOOD), Fault(CutOff(index), FOR_GOOD)]), 100);
    let requests = run.requests;
    run.play([Vm(1, Stopped)], 50 + 120 + 25);
    assert_eq!(run.taints(1), [SHUTDOWN, OUT_OF_SERVICE]);
    assert!(run.requests - requests < 110, "{}", run.requests - requests);
}

#[test]
fn a_cloud_that_is_down_gets_thirty_look_ups_a_minute() {
    let mut run = cluster(200, true);
    run.play([Fault(CloudDown, 1000)].into_iter().chain((1..200).map(|index| Vm(index, Stopped))), 120);
    let requests = run.requests;
    run.play([], 60);
    assert!(run.requests - requests <= 31, "{}", run.requests - requests);
    assert!((1..200).all(|index| run.reported(index).1 == Some(Withheld::NoAnswer)));
}

#[test]
fn cleared_taints_come_back_and_another_controllers_goes() {
    let mut run = cluster(3, true);
    run.play([Vm(1, Stopped)], 1000);
    run.play([ClearTaints(1), ForeignShutdownTaint(2)], 15);
    assert_eq!((run.taints(1), run.taints(2)), (vec![SHUTDOWN, OUT_OF_SERVICE], vec![]));
}

#[test]
fn paused_unlisted_and_kept_nodes_do_not_block_a_deletion_without_proof() {
    let mut run = cluster(8, false);
    run.play([Vm(0, Deleted), Vm(1, Paused), Fault(Unlisted(2), FOR_GOOD)], 600);
    run.play([3, 4, 5].map(|index| Vm(index, Deleted)), 300);
    assert_eq!(Vec::from_iter((0..8).filter(|index| run.node(*index).is_none())), [3, 4, 5]);
    assert_eq!(
        (run.reported(0).1, run.reported(1).0),
        (Some(Withheld::ControlPlane), &[FindingKind::InstanceOther][..])
    );
}

#[test]
fn more_than_three_and_a_tenth_are_too_many() {
    for (machines, stay) in [(8, 4), (40, 0)] {
        let mut run = cluster(machines, false);
        run.play((1..5).map(|index| Vm(index, Deleted)), 600);
        assert_eq!((1..5).filter(|index| run.reported(*index).1 == Some(Withheld::TooMany)).count(), stay);
        assert_eq!((1..5).filter_map(|index| run.node(index)).count(), stay);
    }
}

#[test]
fn a_new_leader_goes_on_without_proof() {
    let mut run = cluster(3, false);
    run.play([Vm(1, Deleted)], 100);
    run.play([LeaderRestarts], 150);
    assert!(run.node(1).is_none());
}

#[test]
fn proven_deletions_come_one_a_second_and_a_node_costs_nothing_while_it_waits() {
    let mut run = cluster(301, true);
    let requests = run.requests;
    run.play((1..301).map(|index| Vm(index, Deleted)), 50 + 120 + 300 + 60);
    let times: Vec<_> = run.actions.iter().filter(|it| it.2 == Action::Delete).map(|it| it.0).collect();
    assert!(times.len() == 300 && times.windows(2).all(|pair| pair[1] - pair[0] >= SECOND), "{}", times.len());
    assert!(run.requests - requests <= 300 * 5, "{}", run.requests - requests);
}

#[test]
fn requests_grow_no_faster_than_the_cluster() {
    for has_proof in [true, false] {
        let [small, large] = [30, 300].map(|machines| {
            let mut run = cluster(machines, has_proof);
            let event = |index| if index % 2 == 0 { Vm(index, Deleted) } else { Fault(CutOff(index), FOR_GOOD) };
            run.play((1..=machines / 5).map(event), 900);
            run.requests
        });
        assert!(large <= small * 12, "{small} and {large}");
    }
}

#[test]
fn a_silent_kubelet_on_a_running_vm_is_a_finding_and_no_more() {
    let mut run = cluster(3, true);
    run.play([Fault(CutOff(1), FOR_GOOD)], 1000);
    assert_eq!((run.reported(1), run.actions.len()), ((&[FindingKind::KubeletSilent][..], None), 0));
}

#[test]
fn a_failing_look_up_does_not_undo_the_loss_of_a_ready_nodes_vm() {
    let mut run = cluster(3, false);
    run.play([Fault(Unlisted(1), FOR_GOOD), Fault(Hidden(1), 400)], 399);
    run.play([Fault(LookupsFail(1), 1200), Vm(2, Deleted)], 1190);
    assert_eq!(run.reported(2), (&[FindingKind::InstanceUnseen][..], Some(Withheld::BlindCredentials)));
    run.play([], 400);
    assert!(run.node(2).is_none());
}
