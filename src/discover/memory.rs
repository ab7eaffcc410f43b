//! What is kept from one session to the next.

use std::net::IpAddr;
use std::sync::Arc;

use super::session::Round;
use super::sources::Sources;
use super::state::State;
use crate::config::ApiMode;
use crate::context::Context;
use crate::model::{
    Answer, Assessment, Conflict, Criteria, Failure, Identity, Interfaces, Report, Scope, SourceName, Trust, assess,
};

const MOST_EARLIER_NODE_IPS: usize = 8;

pub(super) struct Memory {
    /// Those of the latest session.
    pub reports: Vec<Report>,
    pub round: Round,
    /// The latest session did not hear the API out, so that the kubelet need not wait.
    pub api_is_unfinished: bool,
    state: Result<State, Failure>,
    /// Whether a live source has answered since this process started.
    state_is_fresh: bool,
    sessions: u64,
    has_succeeded: bool,
    /// All so far, oldest first.
    pub node_ips: Vec<IpAddr>,
    /// What the Node has. These come before all others.
    pub internal_ips_of_node: Vec<IpAddr>,
    /// The last good reading. One that fails must not take the node IP away.
    local: Arc<Interfaces>,
    addresses_last_session: Vec<IpAddr>,
}

impl Memory {
    pub fn load(context: &Context) -> Self {
        Self {
            reports: Vec::new(),
            round: Round::default(),
            api_is_unfinished: false,
            state: State::load(context),
            state_is_fresh: false,
            sessions: 0,
            has_succeeded: false,
            node_ips: Vec::new(),
            internal_ips_of_node: Vec::new(),
            local: Arc::default(),
            addresses_last_session: Vec::new(),
        }
    }

    /// Takes what a reload of the settings must not lose.
    pub fn carry_over(&mut self, earlier: Self, same_node_ip_rules: bool) {
        self.has_succeeded = earlier.has_succeeded;
        if earlier.state_is_fresh {
            (self.state, self.state_is_fresh) = (earlier.state, true);
        }
        self.internal_ips_of_node = earlier.internal_ips_of_node;
        self.node_ips = if same_node_ip_rules { earlier.node_ips } else { Vec::new() };
    }

    pub fn begin_round(&mut self, sources: &Sources, scope: Scope) {
        self.read_interfaces(sources);
        let addresses: Vec<IpAddr> = self.local.usable_ips().collect();
        let addresses_changed = addresses != self.addresses_last_session;
        self.round = Round { number: self.sessions, is_refresh: self.has_succeeded, addresses_changed, scope };
        (self.sessions, self.addresses_last_session) = (self.sessions + 1, addresses);
    }

    /// The saved state, and the drive's answer: a drive does not change, and reading it would wake the device.
    pub fn known_without_asking(&self, sources: &Sources) -> Vec<Report> {
        let is_good_drive = |report: &&Report| report.source == SourceName::ConfigDrive && report.failure().is_none();
        self.reports.iter().filter(is_good_drive).cloned().chain([self.state_report(sources)]).collect()
    }

    /// Against the interfaces as they are now, since the network may have come up a moment before an answer.
    pub fn assess(&mut self, sources: &Sources, reports: &[Report]) -> Result<Assessment, Conflict> {
        self.read_interfaces(sources);
        let settings = &sources.context.settings;
        let of_node = if settings.node.node_ip_from.is_empty() { &self.internal_ips_of_node[..] } else { &[] };
        let criteria = Criteria {
            conventions: &sources.conventions,
            options: &settings.node,
            required: &settings.require,
            scope: self.round.scope,
            may_ask_api: settings.api != ApiMode::Never && !settings.offline,
            always_ask_api: settings.api == ApiMode::Always && !settings.offline,
            local: &self.local,
            earlier_node_ips: &[of_node, &self.node_ips].concat(),
            is_refresh: self.has_succeeded && !self.api_is_unfinished,
            state_is_fresh: self.state_is_fresh,
        };
        assess(reports, criteria)
    }

    /// Keeps a session's reports, and makes its live answers the state.
    pub fn store_reports(&mut self, sources: &Sources, mut reports: Vec<Report>) {
        reports.sort_by_key(|report| report.source);
        if let Ok(assessment) = self.assess(sources, &reports)
            && let Some(state) = State::after(&assessment, &sources.conventions)
        {
            (self.state, self.state_is_fresh) = (Ok(state), true);
            // What the live answer has shown to be out of date must not come back from the old state.
            if assessment.resolved.accepted.contains(&SourceName::State) {
                let old = reports.iter_mut().filter(|report| report.source == SourceName::State);
                old.for_each(|report| *report = self.state_report(sources));
            }
        }
        self.reports = reports;
    }

    pub fn store_success(&mut self, identity: &Identity) {
        self.has_succeeded = true;
        for ip in &identity.node_ips {
            if !self.node_ips.contains(ip) {
                self.node_ips.push(*ip);
            }
        }
        if self.node_ips.len() > MOST_EARLIER_NODE_IPS {
            self.node_ips.remove(self.node_ips.iter().position(|ip| !identity.node_ips.contains(ip)).unwrap_or(0));
        }
    }

    /// The last live values, if this process has had any.
    pub fn fresh_state(&self) -> Option<&State> {
        self.state.as_ref().ok().filter(|_| self.state_is_fresh)
    }

    fn state_report(&self, sources: &Sources) -> Report {
        let state = self.state.as_ref().map_err(Failure::clone);
        let trust = if self.state_is_fresh { Trust::Remembered } else { Trust::MaybeStale };
        let facts = state.and_then(|state| state.facts(&sources.conventions));
        Report::new(SourceName::State, facts.map(|facts| Answer { facts, trust, incomplete: None }))
    }

    fn read_interfaces(&mut self, sources: &Sources) {
        if let Ok(local) = sources.context.host.interfaces() {
            self.local = local.with_failover_marks_of(&self.local).map_or(local, Arc::new);
        }
    }
}
