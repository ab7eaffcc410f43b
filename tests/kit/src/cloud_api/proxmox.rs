//! A Proxmox VE cluster with the hosts `pve1` and `pve2`, as `pve1` answers.

use std::time::Instant;

use serde_json::{Value, json};

use super::MockCloud;
use crate::{ID, Reply, Request, Root};

const TOKEN_ID: &str = "nodemeta@pve!reader";
const SECRET: &str = "CANARY-0000-4000-8000-000000000000";

#[derive(Clone)]
pub struct ProxmoxVm {
    /// Its entry in `/cluster/resources`, but for the uptime.
    pub entry: Value,
    pub config: Value,
    /// Changes to the config that wait for the next start.
    pub pending: Value,
    /// What its host says, where the list lags behind.
    pub live_status: Option<&'static str>,
    /// Whether the token has `VM.Audit` on it.
    pub is_visible: bool,
    /// In seconds, when the mock started.
    pub uptime: u64,
}

pub struct Proxmox {
    pub vms: Vec<ProxmoxVm>,
    pub down_hosts: Vec<&'static str>,
    /// They have just gone down, so the list still has their VMs as they were.
    pub unreachable_hosts: Vec<&'static str>,
    /// They answer, but send no statistics, as when `pvestatd` hangs.
    pub hosts_without_statistics: Vec<&'static str>,
    pub has_quorum: bool,
    /// Whether the token has `Sys.Audit` on `/`.
    pub may_audit_system: bool,
    /// Whether the token's `VM.Audit` is on a pool, which a destroyed VM leaves.
    pub rights_come_from_pool: bool,
    /// Each with its hosts.
    pub ha_groups: Vec<(&'static str, &'static str)>,
    /// Whether a failure's cause is in the status line alone, as in older versions.
    pub is_old: bool,
    /// What the cluster says of a VM that it lacks, in place of saying so.
    pub fault: Option<&'static str>,
    secret: &'static str,
    started: Instant,
}

impl Default for Proxmox {
    fn default() -> Self {
        let entry = json!({
            "id": "qemu/100", "type": "qemu", "vmid": 100, "name": "worker-1", "node": Self::ZONE, "status": "running",
            "template": 0, "maxcpu": 4, "maxmem": 8_u64 << 30, "maxdisk": 32_u64 << 30, "cpu": 0.02, "mem": 1 << 30,
            "memhost": 1 << 30, "disk": 0, "diskread": 1 << 29, "diskwrite": 1 << 28, "netin": 1 << 27, "netout": 1 << 26,
        });
        let mut config = json!({
            "digest": "0123456789abcdef0123456789abcdef01234567", "name": "worker-1", "bios": "ovmf", "cores": 4,
            "sockets": 1, "memory": "8192", "smbios1": format!("uuid={ID}"), "description": "CANARY",
            "net0": format!("virtio={},bridge=vmbr0,firewall=1", Self::MAC.to_uppercase()),
        });
        // Unless the tests run as root, nodemeta sees this machine's cards.
        for (number, mac) in (1..32).zip(own_macs()) {
            config[format!("net{number}")] = format!("virtio={mac},bridge=vmbr1").into();
        }
        Self {
            vms: vec![ProxmoxVm {
                entry,
                config,
                pending: json!({}),
                live_status: None,
                is_visible: true,
                uptime: 9000,
            }],
            down_hosts: Vec::new(),
            hosts_without_statistics: Vec::new(),
            unreachable_hosts: Vec::new(),
            rights_come_from_pool: false,
            ha_groups: Vec::new(),
            has_quorum: true,
            may_audit_system: true,
            is_old: false,
            fault: None,
            secret: SECRET,
            started: Instant::now(),
        }
    }
}

impl MockCloud for Proxmox {
    const NAME: &str = "proxmox";
    const MAC: &str = "bc:24:11:00:00:01";
    const ZONE: &str = "pve1";
    const CONFIG_PATH: &str = "etc/proxmox/config.yaml";

    fn guest() -> Root {
        Root::empty()
            .dmi("sys_vendor", "QEMU")
            .dmi("product_name", "Standard PC (Q35 + ICH9, 2009)")
            .dmi("bios_vendor", "Proxmox distribution of EDK II")
            .dmi("product_uuid", ID)
            .file("etc/hostname", "worker-1\n")
    }

    fn config(url: &str) -> String {
        format!("clusters:\n{}", Self::cluster_entry(url, "cluster-1"))
    }

    fn answer(&mut self, request: &Request) -> Reply {
        let Some(path) = request.path.strip_prefix("/api2/json/") else { return self.failure(500, "no such file") };
        if request.header("authorization") != Some(&format!("PVEAPIToken={TOKEN_ID}={}", self.secret)) {
            return Reply::status(401);
        }
        let steps: Vec<&str> = path.split('/').collect();
        match (request.method.as_str(), &steps[..], request.query.as_str()) {
            ("GET", ["cluster", "resources"], "type=vm") => {
                data(self.vms.iter().filter(|vm| vm.is_visible).map(|vm| self.listed(vm)).collect())
            }
            ("GET", ["cluster", "status"] | ["cluster", "ha", "groups"], "") if !self.may_audit_system => {
                self.failure(403, "Permission check failed (/, Sys.Audit)\n")
            }
            ("GET", ["cluster", "status"], "") => self.status(),
            ("GET", ["cluster", "ha", "groups"], "") => data(
                self.ha_groups
                    .iter()
                    .map(|(group, nodes)| json!({"type": "group", "group": group, "nodes": nodes}))
                    .collect(),
            ),
            ("GET", ["cluster", "nextid"], _) => self.next_id(&request.param("vmid").unwrap()),
            ("GET", ["nodes", host, "qemu", vmid, "config"], query @ ("" | "current=1")) => {
                self.on_host(host, vmid, |vm| {
                    let mut config = vm.config.as_object().unwrap().clone();
                    config.extend(vm.pending.as_object().unwrap().clone().into_iter().filter(|_| query.is_empty()));
                    config.into()
                })
            }
            ("GET", ["nodes", host, "qemu", vmid, "status", "current"], "") => self.on_host(host, vmid, |vm| {
                let status = vm.live_status.map_or(vm.entry["status"].clone(), Value::from);
                let process = if status == "stopped" { "stopped" } else { "running" };
                json!({"vmid": vm.entry["vmid"], "status": process, "qmpstatus": status, "ha": {"managed": 0}})
            }),
            _ => self.failure(501, "Method not implemented"),
        }
    }

    fn add(&mut self, id: &str, name: &str) {
        let mut vm = self.vms[0].clone();
        let vmid = self.vms.last().unwrap().entry["vmid"].as_u64().unwrap() + 1;
        (vm.entry["id"], vm.entry["vmid"]) = (format!("qemu/{vmid}").into(), vmid.into());
        (vm.entry["name"], vm.config["name"]) = (name.into(), name.into());
        vm.config["smbios1"] = format!("uuid={id}").into();
        self.vms.push(vm);
    }

    /// A SKU holds no space.
    fn resize(&mut self, instance_type: &str) {
        use base64::Engine;
        let sku = base64::engine::general_purpose::STANDARD.encode(instance_type.replace(' ', "-"));
        self.vms[0].config["smbios1"] = format!("base64=1,sku={sku},uuid={ID}").into();
        self.vms[0].entry["maxcpu"] = 16.into();
    }

    fn change_secret(&mut self) {
        self.secret = "another";
    }
}

impl Proxmox {
    /// One item of the config's `clusters`.
    pub fn cluster_entry(url: &str, region: &str) -> String {
        format!(
            "  - url: {url}/api2/json\n    token_id: \"{TOKEN_ID}\"\n    token_secret: {SECRET}\n    region: {region}\n"
        )
    }

    /// Moves the first VM, live.
    pub fn migrate(&mut self, host: &str) {
        (self.vms[0].entry["node"], self.vms[0].uptime) = (host.into(), 0);
    }

    fn failure(&self, status: u16, message: &str) -> Reply {
        let body = if self.is_old { json!({"data": null}) } else { json!({"data": null, "message": message}) };
        Reply::json(status, &body).reason(message.trim())
    }

    fn is_down(&self, host: &Value) -> bool {
        self.down_hosts.iter().chain(&self.unreachable_hosts).any(|down| host == down)
    }

    fn listed(&self, vm: &ProxmoxVm) -> Value {
        let mut entry = vm.entry.clone();
        if self.down_hosts.iter().chain(&self.hosts_without_statistics).any(|host| entry["node"] == *host) {
            // These come from the cluster's shared files.
            let kept = ["id", "type", "vmid", "node", "pool", "tags", "lock", "hastate"];
            entry.as_object_mut().unwrap().retain(|key, _| kept.contains(&key.as_str()));
            entry["status"] = "unknown".into();
            return entry;
        }
        entry["uptime"] =
            if entry["status"] != "stopped" { vm.uptime + self.started.elapsed().as_secs() } else { 0 }.into();
        entry
    }

    fn status(&self) -> Reply {
        let host = |number: u8| {
            let name = format!("pve{number}");
            json!({
                "id": format!("node/{name}"), "type": "node", "name": name, "nodeid": number, "level": "",
                "ip": format!("198.51.100.{number}"), "local": u8::from(number == 1),
                "online": u8::from(!self.is_down(&name.as_str().into())),
            })
        };
        let quorate = u8::from(self.has_quorum);
        let cluster =
            json!({"id": "cluster", "type": "cluster", "name": "lab", "nodes": 2, "quorate": quorate, "version": 2});
        data(json!([cluster, host(1), host(2)]))
    }

    fn vm(&self, vmid: &str) -> Option<&ProxmoxVm> {
        let id = format!("qemu/{vmid}");
        self.vms.iter().find(|vm| vm.entry["id"] == id)
    }

    fn next_id(&self, vmid: &str) -> Reply {
        match (self.vm(vmid), self.fault) {
            (Some(_), _) => {
                Reply::json(400, &json!({"data": null, "errors": {"vmid": format!("VM {vmid} already exists")}}))
            }
            (None, Some(fault)) => self.failure(500, fault),
            (None, None) => data(vmid.into()),
        }
    }

    fn on_host(&self, host: &str, vmid: &str, read: impl Fn(&ProxmoxVm) -> Value) -> Reply {
        match self.vm(vmid) {
            vm if vm.map_or(self.rights_come_from_pool, |vm| !vm.is_visible) => {
                self.failure(403, &format!("Permission check failed (/vms/{vmid}, VM.Audit)\n"))
            }
            _ if self.is_down(&host.into()) => Reply::new(595, "No route to host"),
            Some(vm) if vm.entry["node"] == host => data(read(vm)),
            _ => {
                let missing = format!("Configuration file 'nodes/{host}/qemu-server/{vmid}.conf' does not exist\n");
                self.failure(500, self.fault.unwrap_or(&missing))
            }
        }
    }
}

pub(super) fn own_macs() -> Vec<String> {
    let cards = std::fs::read_dir("/sys/class/net").into_iter().flatten().flatten().filter(|_| !crate::sys::is_root());
    cards
        .filter_map(|card| Some(std::fs::read_to_string(card.path().join("address")).ok()?.trim().to_owned()))
        .collect()
}

fn data(data: Value) -> Reply {
    Reply::json(200, &json!({"data": data}))
}
