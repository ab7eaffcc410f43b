//! Looks at every step from the evidence to the Node, and says what is wrong and what would fix it. It changes nothing.

mod boot;
mod finding;
mod kubelet;
mod labels;
mod locks;
mod node;
mod render;
mod sources;

use crate::cloud::CloudConfigs;
use crate::cloud::detect::{Evidence, choose, collect_evidence};
use crate::cloud::{self, Cloud};
use crate::context::Context;
use crate::discover::Discoverer;
use crate::error::Error;
use crate::host::read_given;
use crate::model::{Identity, Report, Scope, SourceName};
use crate::node::Desired;
use crate::output::{ForeignLabels, NodeIps, kubelet_flags};
pub use finding::{Finding, Verdict};

#[derive(Default)]
pub struct Diagnosis {
    evidence: Vec<Evidence>,
    /// What was seen that names no cloud.
    notes: Vec<String>,
    reports: Vec<Report>,
    accepted: Vec<SourceName>,
    findings: Vec<Finding>,
    /// What kept the examination from reaching the sources.
    early_error: Option<Error>,
}

impl Diagnosis {
    /// `warnings` are those about the settings.
    pub async fn make(context: Context, warnings: &[String]) -> Self {
        let mut diagnosis = Self::default();
        diagnosis.findings.extend(warnings.iter().map(|text| Finding::from_message(Verdict::Warning, text)));
        if let Err(error) = diagnosis.examine(&context).await {
            diagnosis.findings.push(Finding::from_error(&error));
            diagnosis.early_error = Some(error);
        }
        diagnosis.findings.extend(boot::findings(&context));
        diagnosis
    }

    /// An error if there is a problem, with the exit code that `show` would give where it could not start.
    pub fn outcome(&self) -> Result<(), Error> {
        let summary = match self.findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count() {
            0 => return Ok(()),
            1 => "found 1 problem".to_owned(),
            count => format!("found {count} problems"),
        };
        Err(match self.early_error {
            Some(Error::NoCloud(_)) => Error::NoCloud(summary),
            Some(Error::Config(_)) => crate::config::ConfigError(summary).into(),
            _ => Error::Failed(summary),
        })
    }

    async fn examine(&mut self, context: &Context) -> Result<(), Error> {
        let configs = CloudConfigs::read(context)?;
        let cloud = self.detect(context, &configs).await?;
        let mut discoverer = Discoverer::for_cloud(cloud, configs, context.clone())?;
        NodeIps::recall(&mut discoverer);
        self.findings.push(Finding::ok(match discoverer.cloud_config().path.as_str() {
            "" => "there is no cloud config, and none is required".to_owned(),
            path => format!("the cloud config {path} is well-formed"),
        }));

        let discovery = discoverer.discover(Scope::ALL).await;
        (self.reports, self.accepted) = (discovery.reports.clone(), discovery.accepted.clone());
        self.findings.extend(sources::findings(&discovery, context.settings.publish));
        if let Some(report) = discoverer.try_idle_api(&discovery).await {
            self.findings.extend(sources::idle_api(&report));
            self.accepted.push(report.source);
            self.reports.push(report);
            self.reports.sort_by_key(|report| report.source);
        }

        let Ok(identity) = &discovery.result else { return Ok(()) };
        self.findings.extend(labels::missing(identity, &context.settings));
        self.findings.extend(kubelet_env(context, identity));
        if let Some(desired) = Desired::new(&discoverer, &discovery.reports, identity) {
            self.findings.extend(node::findings(context, &desired, identity).await);
        }
        Ok(())
    }

    async fn detect(&mut self, context: &Context, configs: &CloudConfigs) -> Result<&'static Cloud, Error> {
        let survey = collect_evidence(context, configs, true).await;
        let detected = choose(&survey);
        (self.evidence, self.notes) = (survey.evidence, survey.notes);
        let Some(named) = context.settings.provider.as_deref().and_then(cloud::named) else {
            return detected.inspect(|cloud| self.findings.push(Finding::ok(format!("the cloud is {}", cloud.name))));
        };
        self.findings.push(match detected {
            Ok(other) if other.name != named.name => Finding::new(
                Verdict::Warning,
                format!("the provider setting says {}, but the evidence is for {}", named.name, other.name),
                "remove the setting, unless you know the evidence to be wrong",
            ),
            _ => Finding::ok(format!("the cloud is {}, as the provider setting says", named.name)),
        });
        Ok(named)
    }
}

/// Whether the kubelet's next start would get what is known now.
fn kubelet_env(context: &Context, identity: &Identity) -> Option<Finding> {
    const LIMIT: u64 = 1 << 20;
    let path = context.output_dir().join("kubelet.env");
    let written = read_given(&path, LIMIT).ok().filter(|_| !context.host.recorder.is_replaying())?;
    let flags = kubelet_flags(context, identity, &ForeignLabels::load(context, identity), None);
    Some(if written == flags.env_file().as_bytes() {
        Finding::ok(format!("{} is current", path.display()))
    } else {
        Finding::new(
            Verdict::Warning,
            format!("{} differs from what would be written now", path.display()),
            "if the agent has these settings, make it refresh: systemctl reload nodemeta",
        )
    })
}
