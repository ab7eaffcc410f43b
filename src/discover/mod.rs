//! Finding this machine's identity: a `session` asks the `sources` against the clock, the model assesses
//! their reports, and a `memory` is kept for the next session.

mod api_source;
mod memory;
mod provider_id_alone;
mod schedule;
mod session;
mod sources;
mod state;

use std::net::IpAddr;

use tokio::time::{Instant, timeout};

use crate::cloud::detect::{choose, collect_evidence};
use crate::cloud::{self, Attempt, Cloud, CloudConfigs};
use crate::config::CloudConfig;
use crate::context::Context;
use crate::error::Error;
use crate::model::text::join;
use crate::model::{Assessment, Conventions, Failure, Identity, Report, Scope, SourceName, Warning};
use memory::Memory;
pub use provider_id_alone::provider_id_alone;
use schedule::Policy;
use session::Session;
use sources::Sources;
pub use sources::firmware_id;
pub use state::State;

pub struct Discovery {
    pub reports: Vec<Report>,
    /// The sources that describe this instance.
    pub accepted: Vec<SourceName>,
    /// What is known, even if that is not all that is required.
    pub known: Option<Identity>,
    pub result: Result<Identity, Error>,
}

/// One cloud's sources, with the memory of their earlier sessions.
pub struct Discoverer {
    context: Context,
    sources: Sources,
    memory: Memory,
    /// The time that detection took counts against the first discovery.
    detection_started: Option<Instant>,
}

impl Discoverer {
    /// Detects the cloud and reads its config. This sends no packet.
    pub async fn new(context: Context) -> Result<Self, Error> {
        Self::detect(CloudConfigs::read(&context)?, context).await
    }

    async fn detect(configs: CloudConfigs, context: Context) -> Result<Self, Error> {
        let started = Instant::now();
        let cloud = match context.settings.provider.as_deref().and_then(cloud::named) {
            Some(cloud) => cloud,
            None => choose(&collect_evidence(&context, &configs, false).await)?,
        };
        Ok(Self { detection_started: Some(started), ..Self::for_cloud(cloud, configs, context)? })
    }

    pub fn for_cloud(cloud: &'static Cloud, configs: CloudConfigs, context: Context) -> Result<Self, Error> {
        let sources = Sources::new(cloud, configs, &context)?;
        Ok(Self { sources, memory: Memory::load(&context), context, detection_started: None })
    }

    pub fn cloud(&self) -> &'static Cloud {
        self.sources.cloud
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn cloud_config(&self) -> &CloudConfig {
        &self.sources.context.config
    }

    /// Each address that has been the node IP.
    pub fn node_ips_so_far(&self) -> &[IpAddr] {
        &self.memory.node_ips
    }

    /// Starts from the node IPs that an earlier run gave the kubelet. `node-ip-from` may be new, so it overrules them.
    pub fn continue_with_node_ips(&mut self, given: Vec<IpAddr>) {
        if self.context.settings.node.node_ip_from.is_empty() {
            self.memory.node_ips = given;
        }
    }

    /// From now on these are the node IPs while an interface holds them, unless a setting moves them.
    pub fn keep_internal_ips_of_node(&mut self, internal_ips: Vec<IpAddr>) {
        self.memory.internal_ips_of_node = internal_ips;
    }

    pub fn conventions(&self) -> &Conventions {
        &self.sources.conventions
    }

    /// Whether the cloud config has changed since it was read, or the API has refused credentials that may have.
    pub fn is_outdated(&self) -> bool {
        let refused = |report: &Report| {
            report.source == SourceName::Api
                && matches!(report.outcome, Err(Failure::Fatal(_) | Failure::NotThisMachine { .. }))
        };
        let config = || CloudConfigs::read(&self.context).and_then(|configs| configs.of(self.cloud()));
        self.memory.reports.iter().any(refused) || config().as_ref() != Ok(self.cloud_config())
    }

    /// Takes the place of the one that had the earlier settings.
    pub fn replace(&mut self, earlier: Self) {
        let (before, now) = (&earlier.context.settings.node, &self.context.settings.node);
        let same_node_ip_rules =
            (&before.node_ip_from, &before.ip_family, &before.exclude_addresses, &earlier.conventions().addresses)
                == (&now.node_ip_from, &now.ip_family, &now.exclude_addresses, &self.conventions().addresses);
        self.memory.carry_over(earlier.memory, same_node_ip_rules);
    }

    /// Asks the sources. Every call after one that succeeded is a refresh.
    pub async fn discover(&mut self, wanted: Scope) -> Discovery {
        self.begin_round(wanted, false).await;
        self.reassess()
    }

    /// Like `discover`, but where the saved state suffices, a slow API is left to [`Self::finish`].
    pub async fn discover_for_kubelet(&mut self) -> Discovery {
        self.begin_round(Scope::ALL, true).await;
        let Self { sources, memory, context, .. } = self;
        let was_cut_short = |report: &Report| {
            report.source == SourceName::Api && report.error().is_some() && report.elapsed >= context.settings.live_wait
        };
        memory.api_is_unfinished = memory.reports.iter().any(was_cut_short)
            && memory.assess(sources, &memory.reports.clone()).is_ok_and(|found| found.state_suffices);
        self.reassess()
    }

    /// Hears the API out, if the latest discovery has not.
    pub async fn finish(&mut self) -> Discovery {
        if self.memory.api_is_unfinished {
            self.ask_again(SourceName::Api).await;
            self.memory.api_is_unfinished = false;
        }
        self.reassess()
    }

    /// Asks for all that the latest discovery did not want.
    pub async fn discover_the_rest(&mut self) -> Discovery {
        let Memory { reports, round, .. } = &mut self.memory;
        let has_answered = |report: &Report| report.source == SourceName::MetadataService && report.answer().is_some();
        if std::mem::replace(&mut round.scope, Scope::ALL) != Scope::ALL && reports.iter().any(has_answered) {
            self.ask_again(SourceName::MetadataService).await;
        }
        self.reassess()
    }

    async fn begin_round(&mut self, wanted: Scope, hurries_api: bool) {
        let Self { sources, memory, .. } = self;
        let scope = sources.scope_for(wanted).await;
        memory.begin_round(sources, scope);
        let known = [sources.known_without_asking(), memory.known_without_asking(sources)].concat();
        self.run_session(known, hurries_api).await;
    }

    async fn ask_again(&mut self, source: SourceName) {
        let others = self.memory.reports.iter().filter(|report| report.source != source).cloned().collect();
        self.run_session(others, false).await;
    }

    async fn run_session(&mut self, known: Vec<Report>, hurries_api: bool) {
        let Self { context: Context { host, settings, .. }, sources, memory, .. } = self;
        let retries = !host.recorder.is_replaying();
        let session = Session {
            policy: Policy {
                timeout: settings.timeout,
                live_wait: settings.live_wait,
                retries,
                is_refresh: memory.round.is_refresh,
                hurries_api,
            },
            round: memory.round,
            started: self.detection_started.take().unwrap_or_else(Instant::now),
            known,
        };
        let assess = |reports: &[Report]| memory.assess(sources, reports).ok();
        let reports = session.run(&sources.to_ask, host.interface_changes(), assess).await;
        memory.store_reports(sources, reports);
    }

    /// The latest session's result for the interfaces as they are now. It sends nothing.
    pub fn reassess(&mut self) -> Discovery {
        let reports = self.memory.reports.clone();
        let mut assessment = match self.memory.assess(&self.sources, &reports) {
            Ok(assessment) => assessment,
            Err(conflict) => {
                let result = Err(Error::Failed(conflict.to_string()));
                return Discovery { reports, accepted: Vec::new(), known: None, result };
            }
        };
        assessment.identity.warnings.splice(0..0, self.sources.warnings.iter().cloned());
        let result = if assessment.missing_fields.is_empty() {
            self.memory.store_success(&assessment.identity);
            Ok(assessment.identity.clone())
        } else {
            Err(missing_fields_error(&assessment, &reports))
        };
        Discovery { reports, accepted: assessment.resolved.accepted, known: Some(assessment.identity), result }
    }

    /// Tries the API once if `discovery` had no need of it, to tell whether it would work. The answer is not used.
    pub async fn try_idle_api(&self, discovery: &Discovery) -> Option<Report> {
        let was_idle = discovery.reports.iter().all(|report| report.source != SourceName::Api);
        let api = self.sources.to_ask.iter().find(|source| source.name() == SourceName::Api && was_idle)?;
        let id = discovery.known.as_ref()?.instance_id.clone()?;
        self.context.net.may_send().ok()?;
        let (attempt, started) = (Attempt { instance: Some((id, true)), ..Attempt::default() }, Instant::now());
        let outcome =
            timeout(self.context.settings.timeout, api.read(&attempt)).await.unwrap_or(Err(Failure::silent()));
        Some(Report { elapsed: started.elapsed(), ..Report::new(SourceName::Api, outcome) })
    }

    /// The last live values, if there are new ones to save.
    pub fn state(&self) -> Option<&State> {
        self.memory
            .fresh_state()
            .filter(|_| !self.memory.api_is_unfinished && !self.context.host.recorder.is_replaying())
    }
}

fn missing_fields_error(assessment: &Assessment, reports: &[Report]) -> Error {
    let Assessment { resolved, identity, missing_fields, .. } = assessment;
    let outcome = |report: &Report| match report.failure() {
        Some(failure) => format!("{}: {failure}", report.source),
        None if resolved.accepted.contains(&report.source) => format!("{}: does not know it", report.source),
        None => format!("{}: not used", report.source),
    };
    let other_warnings = identity.warnings.iter().filter(|warning| !matches!(warning, Warning::SourceFailed(..)));
    let lines = reports.iter().map(outcome).chain(other_warnings.map(Warning::to_string));
    let flags = missing_fields.iter().filter(|field| field.has_override()).map(|field| format!("--{field}"));
    let remedy = match join(flags, " and ") {
        flags if flags.is_empty() => "change require".into(),
        flags => format!("give {flags}"),
    };
    Error::Failed(format!(
        "no source gave the {} on {}:\n  {}\nFix one of the sources listed above, or {remedy}.",
        join(missing_fields, " or the "),
        identity.cloud,
        join(lines, "\n  ")
    ))
}
