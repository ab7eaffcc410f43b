//! The controller's core and the inventory's schedule, against a seeded model of a cloud and a cluster.
//!
//! `HISTORIES` and `FIRST_SEED` choose the histories. `tests/simulation/run` sets them, and builds for speed.

mod history;
mod properties;
mod run;
mod scenarios;
mod serving_certs;
mod world;

use std::thread;

use history::History;
use nodemeta::node::Action;

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} is no number")))
}

fn holds_in_random_histories(has_proof: bool) {
    let (first, count) = (number("FIRST_SEED", 0), number("HISTORIES", 1000) / 2);
    let threads = thread::available_parallelism().unwrap().get().div_ceil(2);
    let play = |thread: usize| {
        let mut taken = [0; 4];
        for seed in (first..first + count).skip(thread).step_by(threads) {
            let history = History::random(seed, has_proof);
            let Ok(actions) = properties::check(&history) else {
                let shortest = history.shrink(|history| properties::check(history).is_err());
                panic!("{}\n{shortest:?}", properties::check(&shortest).unwrap_err());
            };
            actions.into_iter().for_each(|action| taken[action as usize] += 1);
        }
        taken
    };
    let taken: Vec<_> = thread::scope(|scope| {
        let players: Vec<_> = (0..threads).map(|thread| scope.spawn(move || play(thread))).collect();
        players.into_iter().map(|player| player.join().unwrap()).collect()
    });
    for action in [Action::Taint, Action::Evict, Action::Delete, Action::Untaint] {
        let times: u64 = taken.iter().map(|taken| taken[action as usize]).sum();
        println!("{action:?}: {times} times in {count} histories");
        assert!(times >= count / 50, "{action:?} was hardly tried");
    }
}

#[test]
fn on_a_cloud_that_proves_deletions() {
    holds_in_random_histories(true);
}

#[test]
fn on_a_cloud_that_proves_nothing() {
    holds_in_random_histories(false);
}
