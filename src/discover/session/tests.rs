//! The rules of "when discovery ends", on a paused clock.

use std::sync::Mutex;

use async_trait::async_trait;
use tokio::time::sleep;

use super::*;
use crate::host::lock;
use crate::model::{Facts, Known, Resolved};

#[derive(Clone)]
enum Act {
    AnswerAfter(u64),
    /// Begins at once, and ends after this many milliseconds.
    Drip(u64),
    Fail(Failure),
    Partly,
    Hang,
}

/// Plays its acts in turn, and then the last one for good.
struct Scripted {
    name: SourceName,
    acts: Vec<Act>,
    started: Instant,
    asked_at: Mutex<Vec<Duration>>,
}

#[async_trait]
impl Source for Scripted {
    fn name(&self) -> SourceName {
        self.name
    }

    async fn read(&self, attempt: &Attempt) -> Result<Answer, Failure> {
        let turn = lock(&self.asked_at).len();
        lock(&self.asked_at).push(self.started.elapsed());
        let answer = Answer::from(Facts { zone: Known::Value("a".into()), ..Facts::default() });
        match self.acts[turn.min(self.acts.len() - 1)].clone() {
            Act::AnswerAfter(ms) => sleep(Duration::from_millis(ms)).await,
            Act::Drip(ms) => {
                attempt.requests.mark_answering();
                sleep(Duration::from_millis(ms)).await;
            }
            Act::Fail(failure) => return Err(failure),
            Act::Partly => return Ok(Answer { incomplete: Some(Failure::retry("503")), ..answer }),
            Act::Hang => std::future::pending().await,
        }
        Ok(answer)
    }
}

struct Run {
    took: f64,
    answered: Vec<SourceName>,
    /// When each source was asked, in seconds.
    asked_at: Vec<Vec<f64>>,
}

async fn run(need: ApiNeed, script: &[(SourceName, &[Act])]) -> Run {
    let started = Instant::now();
    let scripted: Vec<_> = script
        .iter()
        .map(|(name, acts)| {
            Arc::new(Scripted { name: *name, acts: acts.to_vec(), started, asked_at: Mutex::default() })
        })
        .collect();
    let sources: Vec<_> = scripted.iter().map(|source| source.clone() as Arc<dyn Source>).collect();
    let policy = Policy {
        timeout: Duration::from_secs(60),
        live_wait: Duration::from_secs(2),
        retries: true,
        is_refresh: false,
        hurries_api: false,
    };
    let assess = |reports: &[Report]| {
        let described = reports.iter().any(|report| report.answer().is_some());
        let resolved = Resolved { described, id_is_sure: true, ..Resolved::default() };
        Some(Assessment { resolved, api: need, ..Assessment::default() })
    };
    let session = Session { policy, round: Round::default(), started, known: Vec::new() };
    let reports = session.run(&sources, futures_util::stream::pending(), assess).await;
    let tenths = |time: &Duration| (time.as_secs_f64() * 10.0).round() / 10.0;
    Run {
        took: tenths(&started.elapsed()),
        answered: reports.iter().filter(|report| report.failure().is_none()).map(|report| report.source).collect(),
        asked_at: scripted.iter().map(|source| lock(&source.asked_at).iter().map(tenths).collect()).collect(),
    }
}

use Act::*;
use SourceName::{Api, ConfigDrive as Drive, MetadataService as Service};

fn refused() -> Act {
    Fail(Failure::Unreachable("refused".into()))
}

#[tokio::test(start_paused = true)]
async fn a_silent_source_gets_live_wait_once_the_answer_is_enough() {
    let run = run(ApiNeed::None, &[(Drive, &[AnswerAfter(500)]), (Service, &[Hang])]).await;
    assert_eq!((run.took, run.answered), (2.5, vec![Drive]));
}

#[tokio::test(start_paused = true)]
async fn a_source_that_has_begun_to_answer_may_finish() {
    let run = run(ApiNeed::None, &[(Drive, &[AnswerAfter(0)]), (Service, &[Drip(9000)])]).await;
    assert_eq!((run.took, run.answered), (9.0, vec![Drive, Service]));
}

#[tokio::test(start_paused = true)]
async fn once_the_answer_is_enough_a_failed_source_is_retried_only_briefly() {
    for (failure, longest) in [(refused(), 0.5), (Fail(Failure::retry("503")), 2.0)] {
        let drive = (Drive, &[AnswerAfter(0)][..]);
        let recovered =
            run(ApiNeed::None, &[drive, (Service, &[failure.clone(), failure.clone(), AnswerAfter(0)])]).await;
        assert_eq!(recovered.answered, [Drive, Service]);
        let dead = run(ApiNeed::None, &[drive, (Service, &[failure])]).await;
        assert!(dead.took <= longest && dead.answered == [Drive], "{}", dead.took);
    }
}

#[tokio::test(start_paused = true)]
async fn connecting_is_retried_often_and_a_failing_server_seldom() {
    let refusing = run(ApiNeed::None, &[(Service, &[refused()])]).await;
    assert!(refusing.took > 59.0 && refusing.asked_at[0].len() > 390, "{}", refusing.asked_at[0].len());
    let failing = run(ApiNeed::None, &[(Service, &[Fail(Failure::retry("503"))])]).await;
    assert!(failing.took <= 60.0 && (8..20).contains(&failing.asked_at[0].len()), "{:?}", failing.asked_at);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_obeyed() {
    let busy = Fail(Failure::Retry { why: "429".into(), after: Some(Duration::from_secs(7)) });
    let run = run(ApiNeed::None, &[(Service, &[busy, AnswerAfter(0)])]).await;
    assert!(run.asked_at[0][1] >= 7.0 && run.answered == [Service], "{:?}", run.asked_at);
}

#[tokio::test(start_paused = true)]
async fn a_fatal_failure_ends_the_run_and_a_hang_ends_at_the_timeout() {
    assert_eq!(run(ApiNeed::None, &[(Drive, &[Fail(Failure::Fatal("damaged".into()))])]).await.took, 0.0);
    assert_eq!(run(ApiNeed::None, &[(Drive, &[Hang])]).await.took, 60.0);
}

#[tokio::test(start_paused = true)]
async fn a_partial_answer_is_completed_within_live_wait_or_used_as_it_is() {
    assert_eq!(run(ApiNeed::None, &[(Service, &[Partly, AnswerAfter(0)])]).await.answered, [Service]);
    let never = run(ApiNeed::None, &[(Service, &[Partly])]).await;
    assert!(never.took <= 2.0 && never.answered.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_api_waits_for_the_other_sources() {
    let api_asked_at = async |need, service: Act| {
        run(need, &[(Service, &[service]), (Api, &[AnswerAfter(5000)])]).await.asked_at.remove(1)
    };
    assert_eq!(api_asked_at(ApiNeed::None, AnswerAfter(300)).await, [0.0; 0]);
    assert_eq!(api_asked_at(ApiNeed::Fallback, AnswerAfter(300)).await, [0.3]);
    assert_eq!(api_asked_at(ApiNeed::Fallback, refused()).await, [0.0]);
    assert_eq!(api_asked_at(ApiNeed::Fallback, Hang).await, [15.0]);
    assert_eq!(api_asked_at(ApiNeed::Certain, Hang).await, [0.0]);
}

#[tokio::test(start_paused = true)]
async fn the_api_may_finish_once_started() {
    let run = run(ApiNeed::Fallback, &[(Drive, &[AnswerAfter(0)]), (Api, &[AnswerAfter(9000)])]).await;
    assert_eq!((run.took, run.answered), (9.0, vec![Drive, Api]));
}
