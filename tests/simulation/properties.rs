//! What must hold in every history: it is safe, it ends, it is then quiet, and it is cheap.

use nodemeta::model::labels::ZONE;
use nodemeta::node::{Action, FindingKind, OUT_OF_SERVICE, Ready, SHUTDOWN, STATUS, Withheld};

use crate::history::{Fault, History, LAG_SECONDS, Power};
use crate::run::Run;
use crate::world::{SECOND, Time};

const REFRESH: u64 = 300;
/// After the last fault: a refused login's pause, `min-node-age`, a listing and `confirm-for`.
const ENDS_WITHIN: u64 = REFRESH + 600 + REFRESH + 120;
const QUIET_FOR: u64 = 2 * REFRESH;

/// Gives the actions that were taken.
pub fn check(history: &History) -> Result<Vec<Action>, String> {
    let mut run = Run::start(history);
    run.pass(30)?;
    for (gap, event) in &history.events {
        run.pass(*gap)?;
        run.happen(*event);
    }
    run.outlast_faults()?;
    run.pass(ENDS_WITHIN)?;
    (0..run.world.machines.len()).try_for_each(|index| has_ended(&run, index))?;

    let (writes, events, requests) = (run.writes, run.events.len(), run.requests);
    run.pass(QUIET_FOR)?;
    if run.writes > writes || run.events.len() > events {
        return Err(format!("Quiet: {} more writes, and the Events {:?}", run.writes - writes, &run.events[events..]));
    }
    // At rest, each refresh costs a listing's pages, and two look-ups for each Node at most.
    let machines = run.world.machines.len();
    let each_refresh = machines / run.world.page_size + 1 + 2 * machines;
    let allowed = each_refresh * (run.now / SECOND / REFRESH + 1) as usize + 20 * machines + 60 * history.events.len();
    if run.requests - requests > 3 * each_refresh || run.requests > allowed {
        return Err(format!("Cheap: {} requests, {} of them at rest", run.requests, run.requests - requests));
    }
    Ok(run.actions.into_iter().map(|(_, _, action)| action).collect())
}

/// No Node of a machine that runs is evicted or deleted, and none of a VM that exists is deleted.
pub fn is_safe(run: &Run, index: usize, action: Action) -> Result<(), String> {
    let (world, now, machine) = (&run.world, run.now, &run.world.machines[index]);
    let is_harmless = match (action, machine.power()) {
        (Action::Taint | Action::Untaint, _) => return Ok(()),
        (Action::Delete, _) if index == 0 => return Err("Safe: the control plane's Node is deleted".into()),
        (_, Power::Deleted) | (Action::Evict, Power::Stopped | Power::Restorable | Power::Starting) => {
            !machine.has_copy
        }
        _ => false,
    };
    // These are the limits that the manual states.
    let ago = |seconds: u64| now.saturating_sub(seconds * SECOND);
    let had = |fault| world.had(fault, ago(90), now);
    let has_changed_since_the_answer =
        action == Action::Evict && machine.powers.last().unwrap().1 >= ago(20 + LAG_SECONDS);
    let was_restorable = machine.powers.windows(2).any(|pair| pair[0].0 == Power::Restorable && pair[1].1 >= ago(90));
    let is_unlisted = had(Fault::Unlisted(index)) || machine.power() == Power::Restorable || was_restorable;
    let is_out_of_sight_without_proof = action == Action::Delete
        && !world.has_proof
        && (had(Fault::Hidden(index)) || had(Fault::RightsLost) || (is_unlisted && had(Fault::MissedById(index))));
    let is_unnoticed_copy = machine.has_copy && !run.known_copies.contains(&index);
    let is_within_a_limit = has_changed_since_the_answer || is_out_of_sight_without_proof || is_unnoticed_copy;
    let (reports, since) = machine.reports;
    if (reports && since < ago(1)) || !(is_harmless || is_within_a_limit) {
        return Err(format!(
            "Safe: {action:?} of {} at {} s, which is {:?}",
            machine.name,
            now / SECOND,
            machine.power()
        ));
    }
    Ok(())
}

/// Whether a copy has reported for two listings of an undisturbed controller.
pub fn copy_must_be_known(run: &Run, index: usize) -> bool {
    let (machine, Some(since)) = (&run.world.machines[index], run.now.checked_sub(2 * REFRESH * SECOND)) else {
        return false;
    };
    let is_disturbed = run.world.faults.iter().any(|(_, _, end)| *end + REFRESH * SECOND > since && *end > 0)
        && !run.world.faults.iter().all(|(fault, ..)| matches!(fault, Fault::CutOff(_)));
    let began = machine.reports.1.max(machine.powers.last().unwrap().1).max(run.leader_since);
    machine.has_copy && machine.reports.0 && machine.power() != Power::Starting && began < since && !is_disturbed
}

/// That needs no word from the cloud.
pub fn taints_are_lifted(run: &Run, index: usize, since: Time) -> Result<(), String> {
    let machine = &run.world.machines[index];
    let is_excused = machine.reports != (true, since) || run.world.had(Fault::WritesFail, since, run.now);
    match machine.node.as_ref().is_some_and(|node| node.has_taint(OUT_OF_SERVICE)) && !is_excused {
        true => Err(format!("Ends: {} is still evicted, though its kubelet reports", machine.name)),
        false => Ok(()),
    }
}

/// The Node is right, or has all that `lifecycle` gives it and a finding.
fn has_ended(run: &Run, index: usize) -> Result<(), String> {
    let (world, machine) = (&run.world, &run.world.machines[index]);
    let Some(node) = &machine.node else { return Ok(()) };
    let (findings, withheld) = run.cluster.reported(&machine.name);
    let fail = |what: &str| Err(format!("Ends: {} {what}; {findings:?}, {withheld:?}, {node:#?}", machine.name));
    let has = |fault| world.has(fault, run.now);
    let is_listed = !has(Fault::Hidden(index)) && !has(Fault::Unlisted(index)) && !has(Fault::ListForbidden);
    let is_found = !has(Fault::Hidden(index)) && !has(Fault::MissedById(index)) && !has(Fault::LookupsFail(index));
    let (power, reports) = (machine.power(), machine.reports.0);

    if power == Power::Running && reports && (is_listed || is_found) {
        let is_right = node.ready == Ready::True
            && node.taints.is_empty()
            && node.label(ZONE) == Some(&machine.zone())
            && node.annotation(STATUS).is_none();
        return if is_right && findings.is_empty() { Ok(()) } else { fail("is not right") };
    }
    let is_unknown = withheld == Some(Withheld::NoAnswer) || (has(Fault::LookupsFail(index)) && reports);
    let is_foreign = node.provider_id.is_empty() && !node.is_joining();
    if findings.is_empty() && !is_unknown && !is_foreign {
        return fail("has no finding");
    } else if withheld.is_some() && node.annotation(STATUS).is_none() {
        return fail("does not say what it waits for");
    } else if reports
        || !is_found
        || node.provider_id.is_empty()
        || findings.contains(&FindingKind::InstanceContradicted)
    {
        return Ok(());
    }
    let is_evicted = node.has_taint(OUT_OF_SERVICE);
    match power {
        Power::Starting if !node.has_taint(SHUTDOWN) => fail("is not tainted"),
        Power::Stopped | Power::Restorable if !(node.has_taint(SHUTDOWN) && is_evicted) => fail("is not evicted"),
        Power::Deleted if world.has_proof && (index != 0 || !is_evicted) => fail("is not deleted"),
        Power::Deleted if !world.has_proof && index != 0 && can_do_without_proof(run, index) => fail("is not deleted"),
        _ => Ok(()),
    }
}

/// The manual's conditions for a deletion without proof, as they are in truth.
fn can_do_without_proof(run: &Run, index: usize) -> bool {
    let (world, has) = (&run.world, |fault| run.world.has(fault, run.now));
    let was_seen = |index: usize| {
        world.machines[index].node.as_ref().is_some_and(|it| it.annotation("nodemeta/seen-by").is_some())
    };
    let is_ready = |index: usize| world.machines[index].node.as_ref().is_some_and(|it| it.ready == Ready::True);
    let is_missed = |index: usize| {
        let is_unlisted = has(Fault::Unlisted(index)) || world.machines[index].power() == Power::Restorable;
        let misses = [Fault::RightsLost, Fault::Hidden(index), Fault::MissedById(index)];
        let stays_missed = has(Fault::LookupsFail(index)) && misses.iter().any(|it| world.had(*it, 0, run.now));
        world.machines[index].power() == Power::Deleted
            || has(Fault::Hidden(index))
            || (is_unlisted && (has(Fault::MissedById(index)) || stays_missed))
    };
    let is_witness = |index: usize| {
        let is_unknown = has(Fault::Unlisted(index)) && has(Fault::LookupsFail(index));
        is_ready(index) && world.machines[index].power() == Power::Running && !is_missed(index) && !is_unknown
    };
    let missed: Vec<_> = (0..world.machines.len()).filter(|index| was_seen(*index) && is_missed(*index)).collect();
    was_seen(index)
        && !has(Fault::ListForbidden)
        && (0..world.machines.len()).any(is_witness)
        && !missed.iter().any(|index| is_ready(*index))
        && missed.iter().filter(|index| **index != 0).count() <= 3
}
