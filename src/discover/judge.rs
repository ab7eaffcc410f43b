//! Whether the reports so far are enough, and whether the API should be asked.

use super::gather::{ApiNeed, Standing};
use crate::config::{ApiMode, Settings};
use crate::model::{Conventions, Facts, Field, Identity, Interfaces, NodeIpSource, Report, Resolved, SourceName};

pub(super) struct Judge<'a> {
    pub settings: &'a Settings,
    pub conventions: &'a Conventions,
    pub local: &'a Interfaces,
    pub is_refresh: bool,
}

impl Judge<'_> {
    pub fn standing(&self, reports: &[Report], resolved: &Resolved, identity: &Identity) -> Standing {
        let awaits_node_ip = self.awaits_node_ip(identity);
        Standing {
            enough: resolved.described && missing(self.settings, identity).is_empty() && !awaits_node_ip,
            hopeless: false,
            awaits_node_ip,
            api: self.api_need(reports, resolved, identity),
            instance: resolved.facts.instance_id.clone().map(|id| (id, resolved.id_is_sure)),
        }
    }

    /// At boot an interface may get its address late. Later, the agent notices when it does.
    pub fn awaits_node_ip(&self, identity: &Identity) -> bool {
        let demanded = self.settings.node.node_ip_is_explicit() || self.settings.require.contains(&Field::NodeIp);
        demanded && identity.node_ips.is_empty() && !self.is_refresh
    }

    fn api_need(&self, reports: &[Report], resolved: &Resolved, identity: &Identity) -> ApiNeed {
        let node = &self.settings.node;
        let is_network =
            |source: &NodeIpSource| matches!(source, NodeIpSource::Name(name) if self.local.named(name).is_none());
        if self.settings.api == ApiMode::Always
            || self.conventions.addresses.name_networks()
            || node.node_ip_from.iter().any(is_network)
        {
            return ApiNeed::Certain;
        }
        let counts = |source: SourceName| {
            resolved.accepted.contains(&source)
                && !matches!(source, SourceName::State | SourceName::Host)
                && !(self.is_refresh && source.is_snapshot())
        };
        let mut known = Facts::default();
        for answer in reports.iter().filter(|report| counts(report.source)).filter_map(Report::answer) {
            known.fill_from(&answer.facts);
        }
        let lacking = !resolved.id_is_sure
            || known.zone.is_unknown()
            || known.instance_type.is_unknown()
            || known.fixed_ips.is_unknown()
            || (node.host_label && known.host_id.is_unknown())
            || node.tag_labels.iter().any(|wanted| known.tag(&wanted.tag).is_none())
            || missing(self.settings, identity).iter().any(|field| *field != Field::NodeIp);
        if lacking { ApiNeed::Fallback } else { ApiNeed::None }
    }
}

/// The required fields that have no value.
pub(super) fn missing(settings: &Settings, identity: &Identity) -> Vec<Field> {
    settings.require.iter().copied().filter(|field| identity.get(*field).is_none()).collect()
}
