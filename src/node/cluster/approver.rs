//! The pending requests for serving certificates, by Node: when to ask the cloud, what to approve and what to say.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::answers::Record;
use super::{Answers, Cluster, Question, Subject, Urgency};
use crate::model::text::excerpt;
use crate::node::duties::lifecycle::FRESH;
use crate::node::duties::serving_certs::rule::{Refusal, check_without_cloud, judge};
use crate::node::report::{Condition, Reported};
use crate::node::time::keep_earlier;
use crate::node::{Message, Now, ServingRequest, doubling};

/// A kubelet waits only for its latest request, so a flood need not be kept.
const MAX_REQUESTS_OF_A_NODE: usize = 16;
/// Between two look-ups for one Node, while a request of its own is refused, and otherwise.
const GAP_WHILE_REFUSED: Duration = Duration::from_secs(10);
const GAP: Duration = Duration::from_millis(500);
/// The cloud may list a new address late. After this long, the listings will do.
const POLL_FOR: Duration = Duration::from_secs(120);
/// A kubelet gives a request up after 15 minutes, and makes a new one.
const ABANDONED_AFTER_SECONDS: i64 = 20 * 60;
const MAX_MESSAGES_AN_HOUR: usize = 20;
const HOUR: Duration = Duration::from_secs(3600);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Approver {
    /// Those that have a pending request.
    nodes: BTreeMap<String, Requester>,
}

/// What the caller is to do after one look at a Node's requests.
#[derive(Debug, Default)]
pub struct ApprovalStep {
    /// The caller reports its result, and then looks at the Node again.
    pub approval: Option<Approval>,
    pub messages: Vec<Message>,
    pub question: Option<Question>,
    pub wake: Option<Instant>,
}

#[derive(Debug)]
pub struct Approval {
    pub request: Arc<ServingRequest>,
    pub grounds: String,
}

#[derive(Default)]
struct Requester {
    /// The oldest first, each with the time at which we learnt of it.
    requests: VecDeque<(Arc<ServingRequest>, Instant)>,
    last_question: Option<Instant>,
    /// How many approvals in a row have failed, and the latest one's time and cause.
    failure: Option<(u32, Instant, String)>,
    reported: Reported,
    message_times: Vec<Instant>,
}

/// What is to become of one Node's requests.
#[derive(Default)]
struct Verdicts {
    approval: Option<Approval>,
    conditions: Vec<Condition>,
    needs_an_answer: bool,
    poll_at: Option<Instant>,
    cloud_refuses_one: bool,
}

impl Approver {
    /// Takes a version of a request, and says whether it is the only pending one of its Node.
    pub fn observe(&mut self, request: &Arc<ServingRequest>, now: Instant) -> bool {
        let Some(node) = request.node().filter(|_| request.pending.is_some()) else {
            self.forget(request);
            return false;
        };
        let requests = &mut self.nodes.entry(node.to_owned()).or_default().requests;
        requests.retain(|(known, _)| known.name != request.name);
        if requests.len() == MAX_REQUESTS_OF_A_NODE {
            requests.pop_front();
        }
        requests.push_back((request.clone(), now));
        requests.len() == 1
    }

    /// Takes a whole list.
    pub fn observe_all(&mut self, mut requests: Vec<Arc<ServingRequest>>, now: Instant) {
        self.nodes.values_mut().for_each(|requester| requester.requests.clear());
        requests.sort_by_key(|request| request.created);
        requests.iter().filter(|it| it.pending.is_some()).for_each(|request| _ = self.observe(request, now));
        self.nodes.retain(|_, requester| !requester.requests.is_empty());
    }

    /// Takes the deletion of a request.
    pub fn forget(&mut self, request: &ServingRequest) {
        self.remove(request.node().unwrap_or_default(), |known| known.name == request.name);
    }

    fn remove(&mut self, node: &str, is_over: impl Fn(&ServingRequest) -> bool) {
        let Some(requester) = self.nodes.get_mut(node) else { return };
        requester.requests.retain(|(known, _)| !is_over(known));
        if requester.requests.is_empty() {
            self.nodes.remove(node);
        }
    }

    /// The Nodes that have a pending request.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.nodes.keys()
    }

    /// How many requests of our own Nodes a kubelet may still be waiting for.
    pub fn pending(&self, cluster: &Cluster, answers: &Answers, now: Now) -> usize {
        let is_ours = |name| cluster.with_subject(name, answers, now, |it| !it.lookup.is_foreign()) == Some(true);
        let requests = self.nodes.iter().filter(|(name, _)| is_ours(name)).flat_map(|(_, it)| &it.requests);
        requests.filter(|(request, _)| now.clock.saturating_sub(request.created) < ABANDONED_AFTER_SECONDS).count()
    }

    pub fn reconcile(&mut self, name: &str, cluster: &Cluster, answers: &Answers, now: Now) -> ApprovalStep {
        let Some(requester) = self.nodes.get_mut(name) else { return ApprovalStep::default() };
        cluster.with_subject(name, answers, now, |subject| requester.step(subject)).unwrap_or_default()
    }

    /// Takes the result of an approval: `Ok(false)` if the request had changed or gone, which the watch will show.
    pub fn wrote(&mut self, approval: &Approval, result: Result<bool, String>, now: Instant) -> Option<Message> {
        let Approval { request, grounds } = approval;
        if let Some(requester) = self.nodes.get_mut(request.node()?) {
            let failures = requester.failure.as_ref().map_or(0, |(count, ..)| *count);
            requester.failure = result.clone().err().map(|why| (failures.saturating_add(1), now, why));
        }
        let is_approved = result.ok()?;
        self.remove(request.node()?, |known| known == &**request);
        is_approved.then(|| Message::info(format!("approved {}: {grounds}", title(request))))
    }
}

impl Requester {
    fn step(&mut self, subject: &Subject) -> ApprovalStep {
        let (mut step, lookup, now) = (ApprovalStep::default(), subject.lookup, subject.now.instant);
        let mut verdicts = Verdicts::default();
        if lookup.is_foreign() {
            let text = "its serving certificate is left to others, since it is no VM of this cloud and region";
            verdicts.conditions.push(Message::info(text).into());
        } else {
            self.requests.iter().for_each(|(request, arrived)| verdicts.add(request, *arrived, subject));
        }
        if let Some((failures, failed, why)) = &self.failure {
            verdicts.conditions.push(Message::warning(format!("cannot approve its serving certificate: {why}")).into());
            step.wake = Some(*failed + doubling(FIRST_RETRY, LONGEST_RETRY, *failures)).filter(|time| *time > now);
        }
        step.approval = verdicts.approval.filter(|_| step.wake.is_none());

        let gap = if verdicts.cloud_refuses_one { GAP_WHILE_REFUSED } else { GAP };
        let earliest = self.last_question.max(lookup.asked).map(|last| last + gap).max(lookup.retry_at);
        let wanted = if verdicts.needs_an_answer { Some(now) } else { verdicts.poll_at };
        match wanted.map(|time| earliest.map_or(time, |earliest| earliest.max(time))) {
            Some(time) if time <= now => {
                // In a rush of requests, one listing answers sooner than a look-up for each.
                let question = subject.questions(verdicts.needs_an_answer).into_iter().next();
                step.question = question.map(|it| Question { urgency: it.urgency.min(Urgency::NotReady), ..it });
                self.last_question = Some(now);
                // The question is dropped if an older look-up is under way.
                keep_earlier(&mut step.wake, now + GAP_WHILE_REFUSED);
            }
            Some(time) => keep_earlier(&mut step.wake, time),
            None => {}
        }

        self.message_times.retain(|time| now - *time < HOUR);
        step.messages = self.reported.news(verdicts.conditions, subject.why_not_to_write().is_none(), now);
        step.messages.truncate(MAX_MESSAGES_AN_HOUR - self.message_times.len());
        self.message_times.extend(step.messages.iter().map(|_| now));
        step
    }
}

impl Verdicts {
    fn add(&mut self, request: &Arc<ServingRequest>, arrived: Instant, subject: &Subject) {
        let names = match &request.pending {
            Some(Ok(names)) => names,
            Some(Err(why)) => {
                let remedy = "a kubelet sends no such request, so find out who has the Node's credentials";
                return self.refuse(request, Refusal { why: (*why).into(), remedy });
            }
            None => return,
        };
        if let Err(refusal) = check_without_cloud(names, &subject.settings().cluster) {
            return self.refuse(request, refusal);
        }
        let (lookup, now) = (subject.lookup, subject.now.instant);
        // Only what the cloud was asked after the request came can decide it.
        let record = lookup.consulted.first().and_then(|(_, record)| *record);
        let answered = record.and_then(Record::confirmed_at).filter(|time| *time >= arrived && lookup.fault.is_none());
        match (judge(names, subject), answered, subject.why_not_to_write()) {
            (Ok(_), Some(_), Some(why)) => {
                self.conditions.push(Message::info(format!("{why}: would approve {}", title(request))).into());
            }
            (Ok(grounds), Some(answered), None) if now.saturating_duration_since(answered) < FRESH => {
                self.approval.get_or_insert(Approval { request: request.clone(), grounds });
            }
            (Ok(_), ..) => self.needs_an_answer = true,
            (Err(refusal), ..) => {
                self.cloud_refuses_one |= !lookup.is_pending();
                self.needs_an_answer |= answered.is_none();
                if let Some(answered) = answered.filter(|answered| *answered - arrived < POLL_FOR) {
                    keep_earlier(&mut self.poll_at, answered + (answered - arrived).max(GAP_WHILE_REFUSED));
                }
                if answered.is_some() || lookup.fault.is_some() {
                    self.refuse(request, refusal);
                }
            }
        }
    }

    /// A kubelet repeats its request under a new name, so the cause is what is said once.
    fn refuse(&mut self, request: &ServingRequest, Refusal { why, remedy }: Refusal) {
        const REASON: &str = "ServingCertRefused";
        let message = Message::warning(format!("{} stays pending: {why}; {remedy}", title(request)));
        let condition = Condition::new(REASON.into(), &why, message.with_event(REASON));
        if !self.conditions.iter().any(|known| known.is_same_as(&condition)) {
            self.conditions.push(condition);
        }
    }
}

fn title(request: &ServingRequest) -> String {
    format!("the request {} for a serving certificate", excerpt(&request.name))
}
