//! What the sources' answers and failures amount to.

use super::{Finding, Verdict};
use crate::discover::Discovery;
use crate::model::text::{excerpt, join};
use crate::model::{Facts, Field, Known, Publish, Report, SourceName, Warning};

pub(super) fn findings(discovery: &Discovery, publish: Publish) -> Vec<Finding> {
    let mut findings = vec![match &discovery.result {
        Ok(identity) => {
            let id = identity.provider_id.as_ref().or(identity.instance_id.as_ref());
            Finding::ok(id.map_or("no id is known, and none is required".into(), |id| format!("this is {id}")))
        }
        Err(error) => Finding::from_error(error),
    }];
    let warnings = discovery.known.iter().flat_map(|identity| &identity.warnings);
    let matters = |warning: &&Warning| match warning {
        Warning::NoNodeIp(_) => publish.node_ip,
        Warning::NoProviderId(_) | Warning::IdContradictsFirmware => publish.provider_id,
        // Each has a finding of its own, as a missing label.
        Warning::UnknownFields { .. } => false,
        _ => true,
    };
    findings.extend(warnings.filter(matters).map(|warning| finding(warning, discovery)));
    findings.extend(disagreements(discovery));
    findings
}

/// The API was not needed, but it will be on the day that another source fails.
pub(super) fn idle_api(report: &Report) -> Option<Finding> {
    match report.error() {
        Some(error) => Some(Finding::new(Verdict::Problem, format!("api: {error}"), remedy(report.source))),
        None => report.answer().map(|_| Finding::ok("the API's credentials work, though they were not needed")),
    }
}

fn finding(warning: &Warning, discovery: &Discovery) -> Finding {
    let text = warning.to_string();
    let accepted = |source| discovery.accepted.contains(&source);
    match *warning {
        Warning::OtherInstance { from, .. } if !from.is_live() && from != SourceName::ConfigDrive => {
            let remedy = "this is usual on a clone; to end it, remove the template's copy before taking the image";
            Finding::new(Verdict::Warning, text, remedy)
        }
        // A cloud may offer the drive in place of the service.
        Warning::SourceFailed(source @ SourceName::MetadataService, _)
            if !accepted(source) && accepted(SourceName::ConfigDrive) =>
        {
            let cost = "the config drive serves, but it will not show a resize or a migration";
            Finding::new(Verdict::Warning, text, format!("{cost}; {}", remedy(source)))
        }
        Warning::SourceFailed(source, _) => Finding::new(Verdict::Problem, text, remedy(source)),
        _ => Finding::from_message(Verdict::Problem, &text),
    }
}

fn remedy(source: SourceName) -> &'static str {
    match source {
        SourceName::Api => "fix the credentials or the way to the API, or set api = never",
        SourceName::MetadataService => "check this machine's route and firewall to the service, or set metadata-url",
        SourceName::ConfigDrive => "run as root with the device in reach, or name a sound drive with config-drive",
        SourceName::State => "make state.json readable, or delete it",
        SourceName::Dmi => "run as root",
        SourceName::CloudInit => "run as root; if the file is damaged, cloud-init writes it again at the next boot",
        SourceName::InstanceIdFile | SourceName::Override | SourceName::Host => "fix the file, or set instance-id",
    }
}

/// The fields to which sources that describe this instance give different values.
fn disagreements(discovery: &Discovery) -> impl Iterator<Item = Finding> {
    type Read = fn(&Facts) -> Option<String>;
    fn text(known: &Known<String>) -> Option<String> {
        (!known.is_unknown()).then(|| known.value().map_or("none".into(), |value| format!("\"{}\"", excerpt(value))))
    }
    const COMPARED: [(Field, Read); 6] = [
        (Field::Name, |facts| text(&facts.name)),
        (Field::Region, |facts| text(&facts.region)),
        (Field::Zone, |facts| text(&facts.zone)),
        (Field::InstanceType, |facts| text(&facts.instance_type)),
        (Field::ProjectId, |facts| text(&facts.project_id)),
        (Field::Vmid, |facts| text(&facts.vmid)),
    ];
    COMPARED.into_iter().filter_map(|(field, read)| {
        let said = |source: &SourceName| {
            let report = discovery.reports.iter().find(|report| report.source == *source)?;
            Some((*source, read(&report.answer()?.facts)?))
        };
        // In order of rank, so the first is the one in use.
        let claims: Vec<_> = discovery.accepted.iter().filter_map(said).collect();
        let ((winner, value), others) = claims.split_first()?;
        let different = others.iter().filter(|(_, other)| other != value);
        let different = join(different.map(|(source, other)| format!("{source} says {other}")), " and ");
        let remedy = match winner {
            SourceName::Override => "remove the setting if the cloud is right",
            _ => "none is needed after a resize, a migration or a new name: the other value is older",
        };
        let text = format!("the {field} is {value} from {winner}, but {different}");
        (!different.is_empty()).then(|| Finding::new(Verdict::Warning, text, remedy))
    })
}
