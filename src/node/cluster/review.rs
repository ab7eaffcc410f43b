//! What the duties are given about one Node of a cluster, and what they make of it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::tracked::Tracked;
use super::{Answers, Cluster, Down, Instance, Lookup, State};
use crate::config::Settings;
use crate::model::labels::key_refusal;
use crate::model::text::excerpt;
use crate::node::duties::addresses::{provided_node_ips, wrong_addresses};
use crate::node::duties::initialization::GRACE;
use crate::node::duties::status::SEES_THE_VM;
use crate::node::plan::Difference;
use crate::node::time::keep_earlier;
use crate::node::{Edit, Finding, FindingKind, Message, Node, Now, Options, Ready, Withheld, Writer, duties, plan};

const FIRST_POLL: Duration = Duration::from_secs(2);

pub struct Subject<'a> {
    pub node: &'a Node,
    pub lookup: &'a Lookup<'a>,
    pub tracked: &'a Tracked,
    pub cluster: &'a Cluster,
    pub answers: &'a Answers,
    pub now: Now,
}

#[derive(Debug, Default)]
pub struct Review {
    pub findings: Vec<Finding>,
    /// The Node is in the control plane, and the credentials do not show every member's host.
    pub host_is_unknown: bool,
    pub(in crate::node) edits: Vec<Edit>,
    /// For the log alone.
    pub(in crate::node) notices: Vec<Message>,
    pub(in crate::node) withheld: Option<Withheld>,
    /// The cloud's status, the next action, and its time or what blocks it.
    pub(in crate::node) status: Option<String>,
    /// Something is about to change, so this is no time to report.
    pub(in crate::node) is_waiting: bool,
    pub(in crate::node) wake: Option<Instant>,
    pub(in crate::node) ask: Option<Instant>,
    pub(in crate::node) ask_by_id: Option<Instant>,
    pub(in crate::node) wants_listing: bool,
    /// The Node's turn to be deleted, and the gap that must follow it.
    pub(in crate::node) turn: Option<(Instant, Duration)>,
}

impl Review {
    pub(in crate::node) fn find(&mut self, kind: FindingKind, remedy: impl Into<Cow<'static, str>>) -> &mut Finding {
        self.findings.push_mut(Finding { kind, key: None, node: None, cloud: None, remedy: remedy.into() })
    }

    pub(in crate::node) fn wake_by(&mut self, time: Instant) {
        keep_earlier(&mut self.wake, time);
    }

    pub(in crate::node) fn wait(&mut self) {
        self.is_waiting = true;
    }

    pub(in crate::node) fn wait_until(&mut self, time: Instant) {
        self.wait();
        self.wake_by(time);
    }

    /// Has the cloud asked about the VM by then. A listing will do.
    pub(in crate::node) fn ask(&mut self, time: Instant) {
        keep_earlier(&mut self.ask, time);
    }

    pub(in crate::node) fn ask_by_id(&mut self, time: Instant) {
        keep_earlier(&mut self.ask_by_id, time);
    }
}

impl<'a> Subject<'a> {
    pub fn review(&self) -> Review {
        let mut review = Review::default();
        if self.settings().sync.enabled && !self.is_left_to_cloud_controller() {
            self.sync(&mut review);
        }
        duties::ALL.iter().for_each(|duty| (duty.review)(&mut review, self));
        let skipped = &self.settings().cluster.skip_findings;
        let is_reported = |kind: FindingKind| !skipped.iter().any(|name| name == kind.name());
        review.findings.retain(|finding| is_reported(finding.kind));
        review.host_is_unknown &= is_reported(FindingKind::ControlPlaneOnOneHost);
        review.findings.sort();
        review
    }

    pub fn settings(&self) -> &'a Settings {
        &self.cluster.rules.settings
    }

    /// The VM, if it exists and the Node is its own.
    pub fn own_instance(&self) -> Option<&'a Instance> {
        self.lookup.instance().filter(|instance| instance.exists() && self.lookup.other_machine.is_none())
    }

    /// The other Nodes of this Node's VM.
    pub fn duplicates(&self) -> impl Iterator<Item = &'a Node> {
        let (cluster, answers, id, own_name) = (self.cluster, self.answers, self.lookup.id, self.node.name());
        let others = id.into_iter().flat_map(|id| cluster.nodes_with_id(id)).filter(move |name| *name != own_name);
        let others = others.filter_map(|name| cluster.nodes.get(name)).filter(|other| other.is_selected);
        others.filter(move |other| other.lookup(answers, &cluster.rules).id == id).map(|other| other.view())
    }

    pub fn why_not_to_write(&self) -> Option<String> {
        self.node.why_not_to_write(self.settings().dry_run)
    }

    pub fn is_left_to_cloud_controller(&self) -> bool {
        self.cluster.cloud_controller_runs
            && self.node.is_joining()
            && self.now.instant < self.tracked.first_seen + GRACE
    }

    /// When to ask again after asking at `last`: at growing intervals since the Node or its VM last changed.
    pub fn next_poll(&self, last: Option<Instant>) -> Instant {
        let changed = self.tracked.readiness_changed.max(self.lookup.since()).unwrap_or(self.tracked.first_seen);
        match last.and_then(|last| Some((last, last.checked_duration_since(changed)?))) {
            Some((last, elapsed)) => last + elapsed.max(FIRST_POLL).min(self.settings().refresh),
            None => self.now.instant,
        }
    }

    pub fn cloud_says(&self) -> String {
        let status = self.lookup.instance().map(|instance| excerpt(&instance.status)).unwrap_or_default();
        match (self.lookup.state(), self.lookup.down()) {
            (State::Unknown, _) => "the VM's state is unknown".into(),
            (State::Foreign, _) | (_, Some(Down::Missing)) => "the cloud does not find the VM".into(),
            (_, Some(Down::Deleted)) => format!("{SEES_THE_VM}deleted"),
            (_, Some(Down::Restorable)) => format!("{SEES_THE_VM}deleted but restorable ({status})"),
            (_, Some(Down::Off | Down::OffWithTask)) => format!("{SEES_THE_VM}off ({status})"),
            (_, None) => format!("{SEES_THE_VM}{status}"),
        }
    }

    /// Whether a Node may get this VM's provider ID, which is for good. If not, `review` says why, or asks again.
    fn is_sure_of(&self, instance: &Instance, review: &mut Review) -> bool {
        let id_holds_a_number =
            instance.other_provider_id.is_some() && instance.other_provider_id == instance.desired.provider_id;
        if self.lookup.answered < Some(self.tracked.first_seen) {
            // The answer was for an earlier Node, and its VM may have been restored or rebuilt since.
            review.ask(self.now.instant);
            review.is_waiting |= self.lookup.fault.is_none();
        } else if let Some(other) = self.duplicates().find(|other| other.ready == Ready::True) {
            let text = format!("nothing is written while the Ready Node {} has the same VM", other.name());
            review.notices.push(Message::warning(text));
        } else if id_holds_a_number && self.lookup.running().is_none() {
            let text = "nothing is written until its VM runs, since the machine may be a copy with another number";
            review.notices.push(Message::warning(text));
        } else {
            return true;
        }
        false
    }

    /// The agent's plan, from what the API knows instead of the machine.
    fn sync(&self, review: &mut Review) {
        let (Some(instance), node, settings) = (self.own_instance(), self.node, self.settings()) else { return };
        if node.provider_id.is_empty() && !self.is_sure_of(instance, review) {
            return;
        }
        let keys = settings.node.tag_labels.iter().map(|wanted| wanted.label.clone());
        let restricted: BTreeSet<String> = keys.filter(|key| key_refusal(key).is_some()).collect();
        let mut desired = instance.desired.clone();
        // A kubelet may edit our record, so a label that it may not set is never restored from there.
        desired.skipped.extend(desired.undecided.intersection(&restricted).cloned());
        // A kubelet can register with another VM's ids, and must not get that VM's restricted labels.
        desired.skipped.extend(restricted.iter().filter(|_| self.duplicates().next().is_some()).cloned());
        desired.held_ips = provided_node_ips(node).into_iter().filter(|ip| !settings.node.excludes(*ip)).collect();
        // A dry run is to show what happens once the cloud controller has gone.
        let has_other_writer = (self.cluster.cloud_controller_runs && !settings.dry_run)
            || (node.agent_writes_addresses && wrong_addresses(node, instance).is_empty());
        desired.writes_addresses &= node.is_joining() || (self.lookup.running().is_some() && !has_other_writer);
        let options = Options {
            initialize: settings.sync.initialize,
            overwrite_labels: settings.sync.overwrite_labels,
            writer: Writer::Controller { restricted },
            written_addresses: self.tracked.writes.written_addresses.clone(),
        };
        let plan = plan(node, &desired, &options);
        review.notices.extend(plan.refusal.map(Message::warning));
        for Difference { message, is_in_a_value, .. } in plan.differences {
            // Where a value is wrong, a finding says so.
            review.notices.push(if is_in_a_value { Message::info(message) } else { Message::warning(message) });
        }
        review.edits = plan.edits;
    }
}
