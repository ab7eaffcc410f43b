//! The pipeline from settings to an identity, ready to be run again.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::api_source::ApiSource;
use super::gather::{NODE_IP_POLL, Round, Standing, gather};
use super::judge::{Judge, missing};
use super::schedule::Policy;
use super::state::State;
use crate::PROGRESS;
use crate::cloud::CloudConfigs;
use crate::cloud::detect::{choose, collect_evidence};
use crate::cloud::{self, Attempt, Cloud, CloudContext, Source};
use crate::config::{ApiMode, ConfigError, Settings};
use crate::context::Context;
use crate::error::Error;
use crate::model::text::{excerpt, join};
use crate::model::{
    Conflict, Conventions, Facts, Failure, Field, Identity, Interfaces, Known, Report, Resolved, SourceName, labels,
    project, resolve,
};

/// How long a reading of the interfaces serves while answers are arriving.
const INTERFACES_KEEP: Duration = Duration::from_millis(20);

pub struct Discovery {
    pub reports: Vec<Report>,
    /// The sources that describe this instance.
    pub accepted: Vec<SourceName>,
    /// What is known, even if that is not all that is required.
    pub known: Option<Identity>,
    pub result: Result<Identity, Error>,
}

impl Discovery {
    /// How the warning about a label's unknown value begins.
    pub const NO_SOURCE_KNOWS: &str = "no source knows the";
}

pub struct Discoverer {
    cloud: &'static Cloud,
    context: CloudContext,
    base: Context,
    sources: Vec<Arc<dyn Source>>,
    overrides: Facts,
    conventions: Conventions,
    config_warnings: Vec<String>,
    /// The time that detection took counts against the first discovery.
    detection_started: Option<Instant>,
    rounds: u64,
    is_refresh: bool,
    state: Result<State, Failure>,
    /// Whether a live source has answered since this process started.
    state_is_fresh: bool,
    reports: Vec<Report>,
    local: (Interfaces, Instant),
    addresses_last_round: Vec<IpAddr>,
    node_ips: Vec<IpAddr>,
}

impl Discoverer {
    /// Detects the cloud and reads its config. This sends no packet.
    pub async fn new(context: Context) -> Result<Self, Error> {
        let started = Instant::now();
        let configs = CloudConfigs::read(&context)?;
        let cloud = match context.settings.provider.as_deref().and_then(cloud::named) {
            Some(cloud) => cloud,
            None => choose(&collect_evidence(&context, &configs, false).await)?,
        };
        Ok(Self { detection_started: Some(started), ..Self::for_cloud(cloud, configs, context)? })
    }

    pub fn for_cloud(cloud: &'static Cloud, configs: CloudConfigs, context: Context) -> Result<Self, Error> {
        let (base, context) = (context.clone(), CloudContext::new(&context, configs.of(cloud)?, false));
        let provider = (cloud.configure)(&context)?;
        let mut sources = provider.sources;
        if context.settings.api != ApiMode::Never {
            sources.push(Arc::new(ApiSource::new(cloud, &context)));
        }
        let mut overrides = overrides(cloud, &context.settings)?;
        overrides.fill_from(&provider.overrides);
        Ok(Self {
            cloud,
            sources,
            overrides,
            conventions: provider.conventions,
            config_warnings: [configs.warnings, context.config.warnings(), provider.warnings].concat(),
            detection_started: None,
            rounds: 0,
            is_refresh: false,
            state: State::load(&base),
            state_is_fresh: false,
            reports: Vec::new(),
            local: (context.host.interfaces().unwrap_or_default(), Instant::now()),
            addresses_last_round: Vec::new(),
            node_ips: Vec::new(),
            context,
            base,
        })
    }

    pub fn cloud(&self) -> &'static Cloud {
        self.cloud
    }

    pub fn context(&self) -> &CloudContext {
        &self.context
    }

    pub fn conventions(&self) -> &Conventions {
        &self.conventions
    }

    /// Whether the cloud config has changed since it was read, or the API has refused credentials that may have.
    pub fn is_outdated(&self) -> bool {
        let (context, config) = (&self.base, &self.context.config);
        let refused =
            |report: &Report| report.source == SourceName::Api && matches!(report.outcome, Err(Failure::Fatal(_)));
        self.reports.iter().any(refused)
            || CloudConfigs::read(context).and_then(|configs| configs.of(self.cloud)).as_ref() != Ok(config)
    }

    /// Carries over what a reload of the settings must not lose.
    pub fn succeed(&mut self, earlier: Self) {
        self.is_refresh = earlier.is_refresh;
        if earlier.state_is_fresh {
            (self.state, self.state_is_fresh) = (earlier.state, true);
        }
        let (before, now) = (&earlier.context.settings.node, &self.context.settings.node);
        let same_choice =
            (&before.node_ip_from, &before.ip_family, &before.exclude_addresses, &earlier.conventions.addresses)
                == (&now.node_ip_from, &now.ip_family, &now.exclude_addresses, &self.conventions.addresses);
        if same_choice {
            self.node_ips = earlier.node_ips;
        }
    }

    /// Asks the sources. Every call after one that succeeded is a refresh.
    pub async fn discover(&mut self) -> Discovery {
        let (settings, replaying) = (self.context.settings.clone(), self.context.host.recorder.is_replaying());
        self.read_interfaces_if_old();
        let addresses: Vec<IpAddr> = self.local.0.usable_ips().collect();
        let round = Round {
            number: self.rounds,
            is_refresh: self.is_refresh,
            addresses_changed: addresses != self.addresses_last_round,
            started: self.detection_started.take().unwrap_or_else(Instant::now),
        };
        (self.rounds, self.addresses_last_round) = (self.rounds + 1, addresses);

        let known = self.known_without_asking();
        let to_ask: Vec<_> = self
            .sources
            .iter()
            .filter(|source| known.iter().all(|report| report.source != source.name()))
            .cloned()
            .collect();
        let policy = Policy { timeout: settings.timeout, live_wait: settings.live_wait, retries: !replaying };
        self.reports = gather(&to_ask, known, &policy, round, |reports| self.standing(reports)).await;
        self.reports.sort_by_key(|report| report.source);
        // The network may have come up a moment before the answer, which no earlier reading shows.
        self.read_interfaces();
        self.remember();

        let mut said_waiting = false;
        while !replaying && round.started.elapsed() + NODE_IP_POLL < settings.timeout && self.awaits_node_ip() {
            if round.started.elapsed() > Duration::from_secs(1) && !std::mem::replace(&mut said_waiting, true) {
                tracing::warn!(target: PROGRESS, "waiting for an address that can be the node IP");
            }
            sleep(NODE_IP_POLL).await;
            self.read_interfaces();
        }
        self.conclude()
    }

    /// Reruns only the local steps, for when this machine's addresses may have changed.
    pub fn reconsider(&mut self) -> Discovery {
        self.read_interfaces();
        self.conclude()
    }

    fn conclude(&mut self) -> Discovery {
        let (accepted, known, result) = match self.evaluate(&self.reports) {
            Err(conflict) => (Vec::new(), None, Err(Error::Failed(conflict.to_string()))),
            Ok((resolved, mut identity)) => {
                identity.warnings.splice(0..0, self.config_warnings.iter().cloned());
                identity.warnings.extend(self.shortfalls(&identity));
                let missing = missing(&self.context.settings, &identity);
                let result = if missing.is_empty() {
                    Ok(identity.clone())
                } else {
                    Err(self.lack(&missing, &resolved, &identity))
                };
                (resolved.accepted, Some(identity), result)
            }
        };
        if let Ok(identity) = &result {
            (self.node_ips, self.is_refresh) = (identity.node_ips.clone(), true);
        }
        Discovery { reports: self.reports.clone(), accepted, known, result }
    }

    /// Tries the API once if `discovery` had no need of it, to tell whether it would work. The answer is not used.
    pub async fn try_idle_api(&self, discovery: &Discovery) -> Option<Report> {
        let was_idle = discovery.reports.iter().all(|report| report.source != SourceName::Api);
        let api = self.sources.iter().find(|source| source.name() == SourceName::Api && was_idle)?;
        let id = discovery.known.as_ref()?.instance_id.clone()?;
        self.context.net.may_send().ok()?;
        let (attempt, started) = (Attempt { instance: Some((id, true)), ..Attempt::default() }, Instant::now());
        let outcome =
            timeout(self.context.settings.timeout, api.read(&attempt)).await.unwrap_or(Err(Failure::silent()));
        Some(Report { elapsed: started.elapsed(), ..Report::new(SourceName::Api, outcome) })
    }

    /// Saves the last live values, if there are new ones.
    pub fn save_state(&self) -> Result<(), Error> {
        match &self.state {
            Ok(state) if self.state_is_fresh && !self.context.host.recorder.is_replaying() => state.save(&self.base),
            _ => Ok(()),
        }
    }

    fn known_without_asking(&self) -> Vec<Report> {
        let host = &self.context.host;
        let host = Facts { hostname: Known::text(host.hostname()), ..Facts::default() };
        let mut known = vec![Report::new(SourceName::Host, Ok(host.into())), self.state_report()];
        if self.overrides != Facts::default() {
            known.push(Report::new(SourceName::Override, Ok(self.overrides.clone().into())));
        }
        // A drive does not change, and reading it would wake the device.
        known.extend(
            self.reports
                .iter()
                .filter(|report| report.source == SourceName::ConfigDrive && report.failure().is_none())
                .cloned(),
        );
        known
    }

    fn state_report(&self) -> Report {
        Report::new(
            SourceName::State,
            self.state.as_ref().map_err(Failure::clone).and_then(|state| state.answer(&self.conventions)),
        )
    }

    fn remember(&mut self) {
        let Ok((resolved, _)) = self.evaluate(&self.reports) else { return };
        let Some(state) = State::after(&self.reports, &resolved, &self.conventions) else { return };
        (self.state, self.state_is_fresh) = (Ok(state), true);
        // What the live answer has shown to be out of date must not come back from the old state.
        let renewed = self.state_report();
        if let Some(report) = self
            .reports
            .iter_mut()
            .find(|report| report.source == SourceName::State && resolved.accepted.contains(&report.source))
        {
            *report = renewed;
        }
    }

    fn read_interfaces(&mut self) {
        // A reading that fails must not take the node IP away.
        let interfaces = self.context.host.interfaces().unwrap_or_else(|_| self.local.0.clone());
        self.local = (interfaces, Instant::now());
    }

    /// Good for steering a discovery, never for its result.
    fn read_interfaces_if_old(&mut self) {
        if self.local.1.elapsed() > INTERFACES_KEEP {
            self.read_interfaces();
        }
    }

    fn evaluate(&self, reports: &[Report]) -> Result<(Resolved, Identity), Conflict> {
        // cloud-init's copy is as old as this boot, so a live answer since then is newer.
        let resolved = resolve(reports, self.conventions.cloud_init_is_fresh && !self.state_is_fresh, &self.local.0)?;
        let identity =
            project(&resolved, &self.conventions, Some(&self.local.0), &self.context.settings.node, &self.node_ips);
        Ok((resolved, identity))
    }

    fn judge(&self) -> Judge<'_> {
        Judge {
            settings: &self.context.settings,
            conventions: &self.conventions,
            local: &self.local.0,
            is_refresh: self.is_refresh,
        }
    }

    fn standing(&mut self, reports: &[Report]) -> Standing {
        self.read_interfaces_if_old();
        match self.evaluate(reports) {
            Ok((resolved, identity)) => self.judge().standing(reports, &resolved, &identity),
            Err(_) => Standing { hopeless: true, ..Standing::default() },
        }
    }

    fn awaits_node_ip(&self) -> bool {
        self.evaluate(&self.reports).is_ok_and(|(_, identity)| self.judge().awaits_node_ip(&identity))
    }

    /// Warnings about what was wanted but is not known.
    fn shortfalls(&self, identity: &Identity) -> Vec<String> {
        let settings = &self.context.settings;
        let api_absence = self
            .reports
            .iter()
            .find(|report| report.source == SourceName::Api)
            .and_then(Report::failure)
            .filter(|failure| failure.is_absent());
        let because = api_absence.map(|why| format!(" (api: {why})")).unwrap_or_default();
        // Many clouds have no regions.
        let unknown: Vec<Field> = labels::FIELDS
            .into_iter()
            .filter(|(field, keys)| *field != Field::Region && identity.label_certainty.undecided.contains(keys[0]))
            .map(|(field, _)| field)
            .collect();
        if !unknown.is_empty() {
            vec![format!("{} {}{because}", Discovery::NO_SOURCE_KNOWS, join(unknown, " or the "))]
        } else if settings.api == ApiMode::Always && api_absence.is_some() && !settings.offline {
            vec![format!("the API was not asked, though api is always{because}")]
        } else {
            Vec::new()
        }
    }

    fn lack(&self, missing: &[Field], resolved: &Resolved, identity: &Identity) -> Error {
        let outcome = |report: &Report| match report.failure() {
            Some(failure) => failure.to_string(),
            None if resolved.accepted.contains(&report.source) => "does not know it".into(),
            None => "not believed".into(),
        };
        let mut lines: Vec<String> =
            self.reports.iter().map(|report| format!("{}: {}", report.source, outcome(report))).collect();
        lines.extend(identity.warnings.iter().filter(|warning| !lines.contains(warning)).cloned().collect::<Vec<_>>());
        let overrides: Vec<String> =
            missing.iter().filter(|field| field.has_override()).map(|field| format!("--{field}")).collect();
        let remedy =
            if overrides.is_empty() { "change require".into() } else { format!("give {}", overrides.join(" and ")) };
        Error::Failed(format!(
            "no source gave the {} on {}:\n  {}\nMend a source, or {remedy}.",
            join(missing, " or the "),
            self.cloud.name,
            lines.join("\n  ")
        ))
    }
}

fn overrides(cloud: &Cloud, settings: &Settings) -> Result<Facts, ConfigError> {
    let parse = |id: &String| {
        let bad = || {
            ConfigError(format!(
                "instance-id: bad value \"{}\": on {} an id is {}",
                excerpt(id),
                cloud.name,
                cloud.id_shape
            ))
        };
        (cloud.parse_id)(id).or_else(|| (cloud.parse_provider_id)(id)).ok_or_else(bad)
    };
    Ok(Facts {
        instance_id: settings.instance_id.as_ref().map(parse).transpose()?,
        region: Known::text(settings.region.clone()),
        zone: Known::text(settings.zone.clone()),
        instance_type: Known::text(settings.instance_type.clone()),
        ..Facts::default()
    })
}
