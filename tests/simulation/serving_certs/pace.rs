//! When the cloud is asked, which answers count, and how much is said.

use std::time::Duration;

use nodemeta::model::VmState;
use nodemeta::node::{Fault, Instance, PAUSED};

use super::{Scene, id, node, rules, vm};

const OWN: &str = "192.0.2.1";
const SECOND: Duration = Duration::from_secs(1);

/// The Node `a`, whose VM was looked up a minute ago.
fn scene() -> (Scene, Instance) {
    let (mut scene, vm) = (Scene::new(rules(&[]), [node("a", 1, &[OWN])]), vm(1, "a", &[OWN]));
    scene.answer(&vm);
    scene.pass(SECOND * 60);
    (scene, vm)
}

#[test]
fn only_a_recent_answer_from_after_the_request_counts() {
    let (mut scene, vm) = scene();
    scene.answer(&vm);
    scene.request("a", &[OWN]);
    let step = scene.step("a");
    assert!(step.approval.is_none() && step.messages.is_empty());
    scene.now.instant = step.wake.unwrap();
    assert_eq!(scene.step("a").question.unwrap().id, id(1));
    scene.answer(&vm);
    assert!(scene.step("a").approval.is_some());

    scene.pass(SECOND * 20);
    let step = scene.step("a");
    assert!(step.approval.is_none() && step.question.is_some());
}

#[test]
fn a_later_failure_or_a_listing_that_disagrees_stops_an_approval() {
    let troubles: [fn(&mut Scene, Instance); 2] = [
        |scene, _| scene.answers.failed(&id(1), Fault { message: "503".into(), is_transient: true }, scene.now.instant),
        |scene, vm| {
            _ = scene.answers.listed(Instance { state: VmState::Off, ..vm }, scene.now.instant, scene.now.instant)
        },
    ];
    for trouble in troubles {
        let (mut scene, vm) = scene();
        scene.request("a", &[OWN]);
        scene.answer(&vm);
        scene.pass(SECOND);
        trouble(&mut scene, vm);
        assert!(scene.step("a").approval.is_none());
    }
}

#[test]
fn a_flood_costs_one_look_up_in_ten_seconds_and_few_words() {
    let (mut scene, vm) = scene();
    let (mut questions, mut messages) = (Vec::new(), Vec::new());
    for number in 0..1000 {
        // Good requests in between buy it nothing.
        let address = if number % 4 == 3 { OWN.into() } else { format!("10.0.{}.{}", number / 256, number % 256) };
        scene.request("a", &[&address]);
        scene.pass(SECOND / 10);
        let step = scene.step("a");
        if step.question.is_some() {
            questions.push(scene.now.instant);
            scene.answer(&vm);
        }
        messages.extend(step.messages);
    }
    assert!(questions.len() > 5 && questions.windows(2).all(|pair| pair[1] - pair[0] >= SECOND * 10));
    assert_eq!(messages.len(), 20);
    assert!((1..=5).contains(&messages.iter().filter(|message| message.event.is_some()).count()));
}

#[test]
fn what_no_answer_could_make_right_costs_the_cloud_nothing_and_is_said_once() {
    let (mut scene, _) = scene();
    for (name, is_news) in [("*.example.org", true), ("*.example.com", false), ("kubernetes", true)] {
        scene.request("a", &[name]);
        let step = scene.step("a");
        assert_eq!((step.question, step.wake, step.messages.len()), (None, None, usize::from(is_news)));
    }
    assert_eq!(scene.approver.pending(&scene.cluster, &scene.answers, scene.now), 3);
    scene.pass(SECOND * 20 * 60);
    assert_eq!(scene.approver.pending(&scene.cluster, &scene.answers, scene.now), 0);
}

#[test]
fn a_refused_request_is_asked_about_for_a_while_and_then_follows_the_listings() {
    let (mut scene, old) = scene();
    scene.request("a", &["203.0.113.1"]);
    let (start, mut asked, mut said) = (scene.now.instant, Vec::new(), 0);
    loop {
        let step = scene.step("a");
        said += step.messages.len();
        match (step.question, step.wake) {
            (Some(_), _) => {
                asked.push((scene.now.instant - start).as_secs());
                scene.answer(&old);
            }
            (None, Some(wake)) => scene.now.instant = wake,
            (None, None) => break,
        }
    }
    assert_eq!((asked, said), (vec![0, 10, 20, 40, 80, 160], 1));
    scene.pass(SECOND * 100);
    scene.answers.listed(vm(1, "a", &[OWN, "203.0.113.1"]), scene.now.instant, scene.now.instant);
    assert!(scene.step("a").approval.is_some());
}

#[test]
fn a_failed_approval_is_tried_again_after_a_pause() {
    let (mut scene, vm) = scene();
    scene.request("a", &[OWN]);
    scene.answer(&vm);
    let approval = scene.step("a").approval.unwrap();
    assert_eq!(scene.approver.wrote(&approval, Err("403".into()), scene.now.instant), None);
    let step = scene.step("a");
    assert!(step.approval.is_none() && step.messages[0].text.ends_with("403"));
    scene.now.instant = step.wake.unwrap();
    let approval = scene.step("a").approval.unwrap();
    assert!(scene.approver.wrote(&approval, Ok(true), scene.now.instant).is_some());
    assert_eq!(scene.approver.names().count(), 0);
}

#[test]
fn a_dry_run_and_a_paused_node_only_say_what_would_be_approved() {
    let mut paused = node("a", 1, &[OWN]);
    paused.metadata.annotations.insert(PAUSED.into(), "true".into());
    for mut scene in [Scene::new(rules(&[]), [paused]), Scene::new(rules(&[("dry-run", "true")]), [node("a", 1, &[])])]
    {
        scene.request("a", &[OWN]);
        scene.request("a", &["*"]);
        scene.answer(&vm(1, "a", &[OWN]));
        let step = scene.step("a");
        assert!(step.approval.is_none() && step.messages.iter().all(|message| message.event.is_none()));
        assert!(step.messages[0].text.contains("would approve the request csr-1"), "{step:?}");
    }
}
