//! A vCenter 8, for `cargo test` and for what the simulator in `tests/lab/vsphere` cannot show: rights, running
//! tasks, a failover, and a REST login that checks its password.

mod rest;
mod soap;

use std::collections::{BTreeMap, BTreeSet};

use super::MockCloud;
use crate::{ID, Reply, Request, Root};

const USER: &str = "nodemeta@vsphere.local";
const PASSWORD: &str = "CANARY<&>pass";

/// Each with its type, name and parent.
const ENTITIES: [(&str, &str, &str, &str); 11] = [
    ("group-d1", "Folder", "Datacenters", ""),
    ("datacenter-2", "Datacenter", "DC0", "group-d1"),
    ("group-v3", "Folder", "vm", "datacenter-2"),
    ("group-h4", "Folder", "host", "datacenter-2"),
    ("domain-c10", "ClusterComputeResource", "a", "group-h4"),
    ("domain-c11", "ClusterComputeResource", "b", "group-h4"),
    ("resgroup-12", "ResourcePool", "Resources", "domain-c10"),
    ("host-20", "HostSystem", "esx-a.example.org", "domain-c10"),
    ("host-21", "HostSystem", "esx-b.example.org", "domain-c11"),
    ("group-d5", "Folder", "far", "group-d1"),
    ("datacenter-6", "Datacenter", "DC1", "group-d5"),
];

#[derive(Clone)]
pub struct VSphereVm {
    pub uuid: String,
    pub name: String,
    pub host: &'static str,
    pub cpus: u32,
    pub power: &'static str,
    /// With `inaccessible` or `invalid` it has no config, and so no UUID.
    pub connection: &'static str,
    pub is_template: bool,
    pub is_failing_over: bool,
    /// The state of its latest task.
    pub task: Option<&'static str>,
    /// What the guest reports for each NIC: its network, and addresses with their prefix lengths.
    pub nics: Vec<(&'static str, Vec<&'static str>)>,
}

pub struct VSphere {
    /// By their ids, such as `vm-100`.
    pub vms: BTreeMap<String, VSphereVm>,
    /// The object, the category and the name.
    pub tags: Vec<(&'static str, &'static str, &'static str)>,
    /// The objects that the user may not read.
    pub hidden: Vec<&'static str>,
    pub version: &'static str,
    pub instance_uuid: &'static str,
    /// The cookies and REST tokens that are valid.
    pub sessions: BTreeSet<String>,
    /// Each SOAP method that was called, and each REST request's method and path.
    pub calls: Vec<String>,
    password: &'static str,
    /// By id: the session, the container and the type.
    views: BTreeMap<String, (String, String, String)>,
    /// By token: the objects that remain, and how many go on a page.
    results: BTreeMap<String, (Vec<String>, usize)>,
    serial: usize,
}

impl Default for VSphere {
    fn default() -> Self {
        let vm = VSphereVm {
            uuid: ID.into(),
            name: "worker-1".into(),
            host: "host-20",
            cpus: 2,
            power: "poweredOn",
            connection: "connected",
            is_template: false,
            is_failing_over: false,
            task: None,
            nics: vec![("VM Network", vec!["192.0.2.10/24", "fe80::250:56ff:fe00:1/64"])],
        };
        Self {
            vms: [(Self::VM.to_owned(), vm)].into(),
            tags: vec![
                ("datacenter-2", "k8s-region", "region-1"),
                ("domain-c10", "k8s-zone", Self::ZONE),
                ("domain-c11", "k8s-zone", "zone-b"),
            ],
            hidden: Vec::new(),
            version: "8.0.3.0",
            instance_uuid: "aaaaaaaa-0000-4000-8000-000000000001",
            sessions: BTreeSet::new(),
            calls: Vec::new(),
            password: PASSWORD,
            views: BTreeMap::new(),
            results: BTreeMap::new(),
            serial: 0,
        }
    }
}

impl MockCloud for VSphere {
    const NAME: &str = "vsphere";
    const MAC: &str = "00:50:56:00:00:01";
    const ZONE: &str = "zone-a";
    const CONFIG_PATH: &str = "etc/kubernetes/vsphere.conf";
    const REQUESTS_BEFORE_LOGIN: usize = 1;

    fn is_login(request: &Request) -> bool {
        String::from_utf8_lossy(&request.body).contains("<Login ")
    }

    /// The tagging service's login and its names are among them.
    fn comes_with_login(request: &Request) -> bool {
        let calls = |method: &&str| String::from_utf8_lossy(&request.body).contains(&format!("<{method} "));
        ["RetrieveServiceContent", "CreateContainerView", "Logout"].iter().any(calls)
            || !(request.path == "/sdk" || request.path.ends_with("/tag-association"))
    }

    /// The firmware alone names no cloud, so it has a config without credentials.
    fn guest() -> Root {
        Self::firmware(ID).file(Self::CONFIG_PATH, "[VirtualCenter \"vcenter.invalid\"]\n")
    }

    fn config(url: &str) -> String {
        format!(
            "[Labels]\nzone = k8s-zone\nregion = k8s-region\n\
             [Global]\nserver = {url}\nuser = {USER}\npassword = \"{PASSWORD}\"\n"
        )
    }

    fn answer(&mut self, request: &Request) -> Reply {
        match request.path.strip_prefix("/rest/com/vmware/cis/") {
            Some(path) => self.answer_rest(path, request),
            None if request.path == "/sdk" && request.method == "POST" => self.answer_soap(request),
            None => Reply::status(404),
        }
    }

    fn add(&mut self, id: &str, name: &str) {
        let vm = VSphereVm { uuid: id.into(), name: name.into(), ..self.vm().clone() };
        self.vms.insert(format!("vm-{}", 100 + self.vms.len()), vm);
    }

    /// A type has no name of its own.
    fn resize(&mut self, _: &str) {
        self.vm().cpus = 16;
    }

    fn change_secret(&mut self) {
        self.password = "another";
    }
}

impl VSphere {
    /// The id of the first VM.
    pub const VM: &str = "vm-100";
    pub const USER: &str = USER;
    pub const PASSWORD: &str = PASSWORD;

    /// A VM whose `product_uuid` has the other byte order, as with virtual hardware from version 13 on.
    pub fn firmware(uuid: &str) -> Root {
        let digits = uuid.replace('-', "");
        let bytes: Vec<&str> = (0..16).map(|at| &digits[2 * at..2 * at + 2]).collect();
        Root::empty()
            .dmi("sys_vendor", "VMware, Inc.")
            .dmi("product_name", "VMware20,1")
            .dmi("product_serial", &format!("VMware-{}-{}", bytes[..8].join(" "), bytes[8..].join(" ")))
            .dmi("product_uuid", &Self::swapped(uuid))
            .file("etc/hostname", "worker-1\n")
    }

    pub fn swapped(uuid: &str) -> String {
        let bytes = [6, 4, 2, 0, 11, 9, 16, 14].map(|at| &uuid[at..at + 2]);
        format!("{}-{}-{}{}", bytes[..4].concat(), bytes[4..6].concat(), bytes[6..].concat(), &uuid[18..])
    }

    pub fn vm(&mut self) -> &mut VSphereVm {
        self.vms.get_mut(Self::VM).unwrap()
    }

    pub fn count(&self, call: &str) -> usize {
        self.calls.iter().filter(|each| *each == call).count()
    }

    fn new_id(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}{}", self.serial)
    }

    fn start_session(&mut self) -> String {
        let session = self.new_id("CANARY-session-");
        self.sessions.insert(session.clone());
        session
    }
}
