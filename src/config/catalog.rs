//! Every setting, once. Flags, variables, file keys and help all come from this list.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// On or off.
    Switch,
    /// One value, with the word that stands for it in help.
    One(&'static str),
    /// Repeatable, and split at commas.
    List(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Discovery,
    Result,
    Agent,
    Logging,
}

#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub group: Group,
    /// Empty when there is none, or when it is not a plain value.
    pub default: &'static str,
    pub help: &'static str,
}

impl Setting {
    pub fn variable(&self) -> String {
        format!("NODEMETA_{}", self.name.to_ascii_uppercase().replace('-', "_"))
    }

    /// Whether it says where the other settings are, and so cannot stand among them.
    pub fn locates_settings(&self) -> bool {
        matches!(self.name, "config" | "root")
    }

    /// Whether a capture needs it to give the same answer again.
    pub fn shapes_answer(&self) -> bool {
        matches!(self.group, Group::Discovery | Group::Result) && !self.locates_settings() && self.name != "offline"
    }
}

pub fn find(name: &str) -> Option<&'static Setting> {
    SETTINGS.iter().find(|setting| setting.name == name)
}

const fn setting(group: Group, name: &'static str, kind: Kind, default: &'static str, help: &'static str) -> Setting {
    Setting { name, kind, group, default, help }
}

use Group::{Agent, Discovery, Logging, Result as Outcome};
use Kind::{List, One, Switch};

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    setting(Discovery, "config", One("FILE"), "", "The settings file [default: /etc/nodemeta/nodemeta.conf]"),
    setting(Discovery, "root", One("DIR"), "/", "Prefix for every default path, or a capture to replay"),
    setting(Discovery, "provider", One("CLOUD"), "", "The cloud, instead of detecting it"),
    setting(Discovery, "offline", Switch, "", "Send no packet"),
    setting(Discovery, "metadata-url", One("URL"), "", "Base URL of the metadata service, instead of searching for it"),
    setting(Discovery, "config-drive", One("PATH"), "", "The config drive: a device, an image or a folder [default: found by label]"),
    setting(Discovery, "cloud-config", One("FILE"), "", "The cloud provider's config [default: cloud.conf or its like in /etc/kubernetes]"),
    setting(Discovery, "api", One("WHEN"), "auto", "When to ask the cloud's API: auto, always or never"),
    setting(Discovery, "timeout", One("DURATION"), "60s", "The longest that discovery may take"),
    setting(Discovery, "live-wait", One("DURATION"), "2s", "How long a silent source is waited for once the answer is enough"),
    setting(Discovery, "require", List("FIELD"), "instance-id", "Fields without which the run fails"),
    setting(Outcome, "instance-id", One("ID"), "", "Use this instance id"),
    setting(Outcome, "region", One("NAME"), "", "Use this region"),
    setting(Outcome, "zone", One("NAME"), "", "Use this zone"),
    setting(Outcome, "instance-type", One("NAME"), "", "Use this instance type"),
    setting(Outcome, "publish", List("WHAT"), "labels,node-ip,provider-id", "What reaches the kubelet and the Node"),
    setting(Outcome, "provider-id-format", One("TEMPLATE"), "", "Form of the provider ID, with {id}, {region} and {zone} [default: the cloud's own]"),
    setting(Outcome, "label", List("KEY=VALUE"), "", "Add a fixed label"),
    setting(Outcome, "label-from-tag", List("KEY[=LABEL]"), "", "Add a label from the instance's tags or metadata"),
    setting(Outcome, "host-label", Switch, "", "Add the hypervisor as nodemeta/host-id (needs the API)"),
    setting(Outcome, "beta-labels", Switch, "", "Add the old beta keys for region, zone and instance type"),
    setting(Outcome, "skip-label", List("KEY"), "", "Leave a label to someone else"),
    setting(Outcome, "node-ip-from", List("WHERE"), "", "Interfaces, cloud networks or CIDRs for the node IP, in order of preference"),
    setting(Outcome, "exclude-address", List("CIDR"), "", "Never publish these addresses"),
    setting(Outcome, "ip-family", List("FAMILY"), "auto", "Families of the node IP: auto, ipv4, ipv6, ipv4,ipv6 or ipv6,ipv4"),
    setting(Agent, "output-dir", One("DIR"), "", "Where identity.json and kubelet.env go [default: /run/nodemeta]"),
    setting(Agent, "state-dir", One("DIR"), "", "Where the last live values are kept [default: /var/lib/nodemeta]"),
    setting(Agent, "target", One("NAME"), "", "Also write a config file for k3s or rke2"),
    setting(Agent, "refresh", One("DURATION"), "5m", "How often the agent asks again"),
    setting(Agent, "sync-node", Switch, "", "Keep the Node's labels and provider ID true"),
    setting(Agent, "initialize-node", Switch, "", "Also write addresses and remove the uninitialized taint, in place of a cloud controller"),
    setting(Agent, "overwrite-labels", Switch, "", "Replace label values that someone else wrote"),
    setting(Agent, "dry-run", Switch, "", "Only report what would change on the Node, or what setup would do"),
    setting(Agent, "node-name", One("NAME"), "", "The Node [default: from the kubelet's certificate, else the host's name]"),
    setting(Agent, "kubeconfig", One("FILE"), "", "Credentials for the Node [default: the pod's service account]"),
    setting(Agent, "kube-api-server", One("URL"), "", "The Kubernetes API server, instead of the one that the credentials name"),
    setting(Agent, "listen", One("ADDRESS"), "", "Serve /healthz, /readyz and /metrics here, as in 127.0.0.1:19743"),
    setting(Logging, "log", One("LEVEL"), "", "error, warn, info, debug or trace [default: warn; info for run]"),
    setting(Logging, "log-format", One("FORMAT"), "auto", "text, json, journald, or auto for journald under systemd and text elsewhere"),
];
