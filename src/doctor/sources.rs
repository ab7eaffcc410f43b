//! What the sources' answers and failures amount to.

use super::{Finding, Verdict};
use crate::discover::Discovery;
use crate::model::text::{excerpt, join};
use crate::model::{Facts, Field, Identity, Known, Publish, Report, SourceName};

pub(super) fn findings(discovery: &Discovery, publish: Publish) -> Vec<Finding> {
    let mut findings = vec![match &discovery.result {
        Ok(identity) => {
            let id = identity.provider_id.as_ref().or(identity.instance_id.as_ref());
            Finding::ok(id.map_or("no id is known, and none is required".into(), |id| format!("this is {id}")))
        }
        Err(error) => Finding::from_error(error),
    }];
    let warnings = discovery.known.iter().flat_map(|identity| &identity.warnings);
    let is_about_unpublished = |warning: &&String| {
        (!publish.node_ip && warning.starts_with(Identity::NO_NODE_IP))
            || (!publish.provider_id && warning.starts_with(Identity::NO_PROVIDER_ID))
    };
    findings.extend(warnings.filter(|warning| !is_about_unpublished(warning)).map(|warning| weigh(warning, discovery)));
    findings.extend(disagreements(discovery));
    findings
}

/// The API was not needed, but it will be on the day that another source fails.
pub(super) fn idle_api(report: &Report) -> Option<Finding> {
    match report.error() {
        Some(fault) => Some(Finding::new(Verdict::Problem, format!("api: {fault}"), remedy(report.source))),
        None => report.answer().map(|_| Finding::ok("the API's credentials work, though they were not needed")),
    }
}

fn weigh(warning: &str, discovery: &Discovery) -> Finding {
    let about = |report: &&Report| warning.split([':', ' ']).next() == Some(report.source.name());
    let answered = |source| discovery.accepted.contains(&source);
    let Some(report) = discovery.reports.iter().find(about) else {
        if !warning.starts_with(Discovery::NO_SOURCE_KNOWS) {
            return Finding::from_message(Verdict::Problem, warning);
        }
        // Some clouds tell these to nobody without credentials.
        let remedy = "give the API's credentials, set the value, or give up its label with skip-label";
        return Finding::new(Verdict::Warning, warning, remedy);
    };
    match report.source {
        source if report.error().is_none() && !source.is_live() && source != SourceName::ConfigDrive => Finding::new(
            Verdict::Warning,
            warning,
            "this is usual on a clone; to end it, remove the template's copy before taking the image",
        ),
        _ if report.error().is_none() => Finding::from_message(Verdict::Problem, warning),
        // A cloud may offer the drive in place of the service.
        SourceName::MetadataService if report.answer().is_none() && answered(SourceName::ConfigDrive) => Finding::new(
            Verdict::Warning,
            warning,
            format!("the config drive serves, but it will not show a resize or a migration; {}", remedy(report.source)),
        ),
        source => Finding::new(Verdict::Problem, warning, remedy(source)),
    }
}

fn remedy(source: SourceName) -> &'static str {
    match source {
        SourceName::Api => "mend the credentials or the way to the API, or set api = never",
        SourceName::MetadataService => "check this machine's route and firewall to the service, or set metadata-url",
        SourceName::ConfigDrive => "run as root with the device in reach, or name a sound drive with config-drive",
        SourceName::State => "make state.json readable, or delete it",
        SourceName::Dmi => "run as root",
        SourceName::CloudInit => "run as root; if the file is damaged, cloud-init writes it again at the next boot",
        SourceName::InstanceIdFile | SourceName::Override | SourceName::Host => "mend the file, or set instance-id",
    }
}

/// The fields to which sources that describe this instance give different values.
fn disagreements(discovery: &Discovery) -> impl Iterator<Item = Finding> {
    type Read = fn(&Facts) -> Option<String>;
    fn text(known: &Known<String>) -> Option<String> {
        (!known.is_unknown()).then(|| known.value().map_or("none".into(), |value| format!("\"{}\"", excerpt(value))))
    }
    const COMPARED: [(Field, Read); 5] = [
        (Field::Name, |facts| text(&facts.name)),
        (Field::Region, |facts| text(&facts.region)),
        (Field::Zone, |facts| text(&facts.zone)),
        (Field::InstanceType, |facts| text(&facts.instance_type)),
        (Field::ProjectId, |facts| text(&facts.project_id)),
    ];
    COMPARED.into_iter().filter_map(|(field, read)| {
        let said = |source: &SourceName| {
            let report = discovery.reports.iter().find(|report| report.source == *source)?;
            Some((*source, read(&report.answer()?.facts)?))
        };
        // In order of rank, so the first is the one in use.
        let claims: Vec<_> = discovery.accepted.iter().filter_map(said).collect();
        let ((winner, value), others) = claims.split_first()?;
        let dissent = others.iter().filter(|(_, other)| other != value);
        let dissent = join(dissent.map(|(source, other)| format!("{source} says {other}")), " and ");
        let remedy = match winner {
            SourceName::Override => "remove the setting if the cloud is right",
            _ => "none is needed after a resize, a migration or a new name: the other value is older",
        };
        let text = format!("the {field} is {value} from {winner}, but {dissent}");
        (!dissent.is_empty()).then(|| Finding::new(Verdict::Warning, text, remedy))
    })
}
