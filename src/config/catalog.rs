//! Every setting, once. Flags, variables, file keys and help all come from this list.

use strum::{Display, EnumString, IntoStaticStr, VariantArray};

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Command {
    Show,
    Labels,
    Get,
    Write,
    Run,
    Instance,
    Audit,
    Controller,
    Setup,
    Hook,
    Doctor,
    Capture,
}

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
    Cluster,
    Logging,
}

/// Makes [`Setting`] from rows of `Name: group, commands, kind, default, help;`.
macro_rules! settings {
    ($($name:ident: $group:ident, $commands:expr, $kind:expr, $default:literal, $help:literal;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, IntoStaticStr)]
        #[strum(serialize_all = "kebab-case")]
        pub enum Setting { $($name),* }

        impl Setting {
            pub const ALL: &[Self] = &[$(Self::$name),*];
            pub fn group(self) -> Group { match self { $(Self::$name => Group::$group),* } }
            pub fn kind(self) -> Kind { match self { $(Self::$name => $kind),* } }
            /// Empty when there is none, or when it is not a plain value.
            pub fn default(self) -> &'static str { match self { $(Self::$name => $default),* } }
            pub fn help(self) -> &'static str { match self { $(Self::$name => $help),* } }
            /// Whether the command's help lists it. Every command accepts every setting.
            pub fn serves(self, command: Command) -> bool { match self { $(Self::$name => $commands.contains(&command)),* } }
        }
    };
}

impl Setting {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn variable(self) -> String {
        format!("NODEMETA_{}", self.name().to_ascii_uppercase().replace('-', "_"))
    }

    /// Whether it says where the settings file is, and so cannot be set in that file.
    pub fn locates_settings(self) -> bool {
        matches!(self, Self::Config | Self::Root)
    }

    /// Whether a capture needs it to give the same answer again.
    pub fn is_captured(self) -> bool {
        matches!(self.group(), Group::Discovery | Group::Result) && !self.locates_settings() && self != Self::Offline
    }
}

use Command::{Audit, Capture, Controller, Doctor, Get, Hook, Instance, Labels, Run, Setup, Show, Write};
use Kind::{List, One, Switch};

// `setup` is in every set, since it saves its settings for the agent.
const ALL: &[Command] = Command::VARIANTS;
const ON_NODE: &[Command] = &[Show, Labels, Get, Write, Run, Setup, Doctor, Capture];
const LABELS: &[Command] = &[Audit, Controller, Show, Labels, Write, Run, Instance, Setup, Doctor, Capture];
const FIELDS: &[Command] = &[Audit, Controller, Show, Get, Write, Run, Instance, Setup, Doctor, Capture];
const NODE_IP: &[Command] = &[Show, Get, Write, Run, Setup, Doctor, Capture];
const FILES: &[Command] = &[Write, Run, Setup, Hook, Doctor];
const NODE: &[Command] = &[Run, Controller, Setup, Doctor];
const KUBERNETES: &[Command] = &[Run, Audit, Controller, Setup, Doctor];
const AGENT: &[Command] = &[Run, Controller, Setup];

settings! {
    Config: Discovery, ALL, One("FILE"), "", "The settings file [default: /etc/nodemeta/nodemeta.conf]";
    Root: Discovery, ALL, One("DIR"), "/", "Prefix for every default path, or a capture to replay";
    Provider: Discovery, ALL, One("CLOUD"), "", "The cloud, instead of detecting it";
    Offline: Discovery, ON_NODE, Switch, "", "Send no packet";
    MetadataUrl: Discovery, ON_NODE, One("URL"), "", "Base URL of the metadata service, instead of searching for it";
    ConfigDrive: Discovery, ON_NODE, One("PATH"), "", "The config drive: a device, an image or a folder [default: found by label]";
    CloudConfig: Discovery, ALL, One("FILE"), "", "The cloud provider's config [default: cloud.conf or cloud-config in /etc/kubernetes, or the usual path of the cloud's own file]";
    Api: Discovery, ON_NODE, One("WHEN"), "auto", "When to ask the cloud's API: auto, always or never";
    Timeout: Discovery, ALL, One("DURATION"), "60s", "The longest that discovery may take";
    LiveWait: Discovery, ON_NODE, One("DURATION"), "2s", "How long to wait for a source that has not answered, once the required fields are known";
    Require: Discovery, ON_NODE, List("FIELD"), "instance-id", "Fields without which the run fails";
    InstanceId: Result, ON_NODE, One("ID"), "", "Use this instance id";
    Region: Result, ALL, One("NAME"), "", "Use this region";
    Zone: Result, ON_NODE, One("NAME"), "", "Use this zone";
    InstanceType: Result, ON_NODE, One("NAME"), "", "Use this instance type";
    Publish: Result, [Labels, Write, Run, Audit, Controller, Setup, Doctor], List("WHAT"), "labels,node-ip,provider-id", "What reaches the kubelet and the Node";
    ProviderIdFormat: Result, FIELDS, One("TEMPLATE"), "", "Form of the provider ID, with {id}, {region}, {zone} and {vmid} [default: the cloud's own]";
    Label: Result, LABELS, List("KEY=VALUE"), "", "Add a fixed label";
    LabelFromTag: Result, LABELS, List("KEY[=LABEL]"), "", "Add a label from the instance's tags or metadata";
    HostLabel: Result, LABELS, Switch, "", "Add the hypervisor as a label (needs the API)";
    HostLabelKey: Result, LABELS, One("KEY"), "nodemeta/host-id", "The label that host-label writes";
    BetaLabels: Result, LABELS, Switch, "", "Add the old beta keys for region, zone and instance type";
    SkipLabel: Result, LABELS, List("KEY"), "", "Leave a label to someone else";
    NodeIpFrom: Result, NODE_IP, List("WHERE"), "", "Interfaces, cloud networks or CIDRs for the node IP, in order of preference";
    ExcludeAddress: Result, FIELDS, List("CIDR"), "", "Never publish these addresses";
    IpFamily: Result, NODE_IP, List("FAMILY"), "auto", "Families of the node IP: auto, ipv4, ipv6, ipv4,ipv6 or ipv6,ipv4";
    OutputDir: Agent, FILES, One("DIR"), "", "Where identity.json and kubelet.env go [default: /run/nodemeta]";
    StateDir: Agent, ON_NODE, One("DIR"), "", "Where the last live values are kept [default: /var/lib/nodemeta]";
    Target: Agent, FILES, One("NAME"), "", "Also write a config file for k3s or rke2";
    Refresh: Agent, AGENT, One("DURATION"), "5m", "How often the agent repeats discovery, or the controller its listing";
    SyncNode: Agent, NODE, Switch, "", "Keep the Node's labels and provider ID up to date";
    InitializeNode: Agent, NODE, Switch, "", "Also write addresses and remove the uninitialized taint, in place of a cloud controller";
    OverwriteLabels: Agent, NODE, Switch, "", "Replace label values that someone else wrote";
    DryRun: Agent, [Write, Run, Controller, Setup], Switch, "", "Only report what would change on the Node, or what setup would do";
    NodeName: Agent, NODE, One("NAME"), "", "The Node [default: the kubelet's --hostname-override after setup, else its certificate's name, else the host's]";
    Kubeconfig: Agent, KUBERNETES, One("FILE"), "", "Credentials for the cluster [default: the pod's service account; after setup, the kubelet's; for audit and controller, kubectl's first]";
    KubeApiServer: Agent, KUBERNETES, One("URL"), "", "The Kubernetes API server, instead of the one that the credentials name";
    Listen: Agent, AGENT, One("ADDRESS"), "", "Serve /healthz, /readyz and /metrics here, as in 127.0.0.1:19743";
    NodeSelector: Cluster, [Audit, Controller], One("SELECTOR"), "", "Only the Nodes that this label selector matches";
    Lifecycle: Cluster, [Controller], One("STEP"), "report", "How far to go with the Node of a stopped or deleted VM: report, taint, evict or delete";
    MinNodeAge: Cluster, [Controller], One("DURATION"), "10m", "No younger Node is evicted or deleted";
    ConfirmFor: Cluster, [Controller], One("DURATION"), "2m", "Eviction and deletion need three agreeing answers, spread over this time";
    DeleteControlPlane: Cluster, [Controller], Switch, "", "Allow the deletion of control-plane and etcd Nodes";
    Lease: Cluster, [Controller], One("NAMESPACE/NAME"), "", "The Lease that elects the leader, or none [default: nodemeta-controller in the pod's namespace, else in kube-system]";
    SkipFinding: Cluster, [Audit, Controller], List("KIND"), "", "Leave these kinds of finding out of the reports; it changes no action";
    ApproveServingCerts: Cluster, [Audit, Controller], Switch, "", "Approve a kubelet's serving certificate when the cloud confirms all that it names; audit names the Nodes that would be refused";
    ServingCertDomain: Cluster, [Audit, Controller], List("DOMAIN"), "", "A serving certificate may also name NODE.DOMAIN";
    ServingCertSubnet: Cluster, [Audit, Controller], List("CIDR"), "", "Every address in a serving certificate must be in one of these";
    ServingCertAnyName: Cluster, [Audit, Controller], Switch, "", "Approve serving certificates for Nodes that are not named after their VMs";
    Log: Logging, ALL, One("LEVEL"), "", "error, warn, info, debug or trace [default: warn; info for run and controller]";
    LogFormat: Logging, ALL, One("FORMAT"), "auto", "text, json, journald, or auto for journald under systemd and text elsewhere";
}
