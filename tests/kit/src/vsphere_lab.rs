//! VMware's vCenter simulator, for one test. `tests/lab/vsphere/README.md` lists its VMs.

use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Root, repo, run_tool, temp_dir};

/// It listens on the test process's own loopback, and is taken down on drop.
pub struct VSphereLab {
    folder: TempDir,
    pub port: u16,
}

impl VSphereLab {
    pub const CONFIG_PATH: &str = "etc/kubernetes/vsphere.conf";
    pub const PASSWORD: &str = "lab-password";

    /// `flags` are those of `tests/lab/vsphere/up`.
    pub fn up(flags: &[&str]) -> Self {
        // Below the ports that the kernel hands out.
        static NEXT_PORT: AtomicU16 = AtomicU16::new(18989);
        let port = NEXT_PORT.fetch_add(1, Ordering::Relaxed);
        let folder = temp_dir();
        let mut up = Command::new(repo("tests/lab/vsphere/up"));
        run_tool(up.args(["--port", &port.to_string()]).args(flags).arg(folder.path().join("lab")));
        Self { folder, port }
    }

    /// The UUID of VM 1 to 5.
    pub fn uuid(number: u8) -> String {
        format!("4210a1b2-c3d4-e5f6-0718-293a4b5c6d0{number}")
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.path().join("lab").join(file)).unwrap()
    }

    /// `hash` is `sha1` or `sha256`.
    pub fn thumbprint(&self, hash: &str) -> String {
        let mut openssl = Command::new("openssl");
        openssl.args(["x509", "-noout", "-fingerprint", &format!("-{hash}"), "-in", "lab/server.crt"]);
        run_tool(openssl.current_dir(self.folder.path())).trim().split_once('=').unwrap().1.to_owned()
    }

    /// The config as the chart of vSphere's cloud controller lays it out. `trust` is one more key of the vCenter.
    pub fn config(&self, trust: &str) -> String {
        format!(
            "global:\n  port: {}\n  user: lab@vsphere.local\n  password: {}\n\
             labels:\n  region: k8s-region\n  zone: k8s-zone\n\
             vcenter:\n  lab:\n    server: 127.0.0.1\n    datacenters:\n      - DC0\n    {trust}\n",
            self.port,
            Self::PASSWORD
        )
    }

    /// Gives `root` the credentials and the lab's CA.
    pub fn credentials(&self, root: Root) -> Root {
        root.file(Self::CONFIG_PATH, self.config("caFile: /etc/kubernetes/ca.crt"))
            .file("etc/kubernetes/ca.crt", self.read("ca.crt"))
    }

    /// Each request so far: a SOAP call's name, or a REST request's method and last word.
    pub fn calls(&self) -> Vec<String> {
        let name = |request: Value| {
            let text = |key: &str| request[key].as_str().unwrap_or_default();
            let word = text("path").rsplit('/').find(|step| !step.starts_with("id:")).unwrap().split('?').next();
            if text("call").is_empty() { format!("{} {}", text("method"), word.unwrap()) } else { text("call").into() }
        };
        self.read("requests.jsonl").lines().flat_map(serde_json::from_str).map(name).collect()
    }

    pub fn count(&self, call: &str) -> usize {
        self.calls().iter().filter(|each| *each == call).count()
    }

    /// Calls a method such as `PowerOffVM_Task` on a VM, in a login of its own. The simulator ends a task at once.
    #[track_caller]
    pub fn change(&self, vm: u8, method: &str, arguments: &str) {
        self.as_administrator(|| {
            let search = format!("<uuid>{}</uuid><vmSearch>true</vmSearch>", Self::uuid(vm));
            let found = self.call("FindByUuid", "SearchIndex", "SearchIndex", &search);
            self.call(method, "VirtualMachine", returned(&found), arguments);
        });
    }

    /// Sets a property such as `runtime.connectionState`, as only the simulator allows.
    pub fn set(&self, vm: u8, path: &str, value: &str) {
        let option = format!("<key>SET.{path}</key><value xsi:type=\"xsd:string\">{value}</value>");
        self.change(vm, "ReconfigVM_Task", &format!("<spec><extraConfig>{option}</extraConfig></spec>"));
    }

    /// `host` is a path below the datacenter's hosts, such as `DC0_C1/DC0_C1_H0`.
    pub fn migrate(&self, vm: u8, host: &str) {
        let path = format!("<inventoryPath>/DC0/host/{host}</inventoryPath>");
        let found = self.as_administrator(|| self.call("FindByInventoryPath", "SearchIndex", "SearchIndex", &path));
        self.change(
            vm,
            "RelocateVM_Task",
            &format!("<spec><host type=\"HostSystem\">{}</host></spec>", returned(&found)),
        );
    }

    /// Ends every SOAP login, as a restart of vCenter does.
    pub fn end_logins(&self) {
        self.as_administrator(|| {
            let spec = "<specSet><propSet><type>SessionManager</type><pathSet>PATH</pathSet></propSet>\
                <objectSet><obj type=\"SessionManager\">SessionManager</obj></objectSet></specSet>";
            let keys = |path| {
                let reply = self.call(
                    "RetrieveProperties",
                    "PropertyCollector",
                    "propertyCollector",
                    &spec.replace("PATH", path),
                );
                Vec::from_iter(reply.split("<key>").skip(1).map(|rest| rest.split('<').next().unwrap().to_owned()))
            };
            let own = keys("currentSession");
            for key in keys("sessionList").iter().filter(|key| !own.contains(key)) {
                self.call(
                    "TerminateSession",
                    "SessionManager",
                    "SessionManager",
                    &format!("<sessionId>{key}</sessionId>"),
                );
            }
        });
    }

    fn as_administrator<T>(&self, work: impl FnOnce() -> T) -> T {
        let account = format!("<userName>lab@vsphere.local</userName><password>{}</password>", Self::PASSWORD);
        self.call("Login", "SessionManager", "SessionManager", &account);
        let result = work();
        self.call("Logout", "SessionManager", "SessionManager", "");
        result
    }

    #[track_caller]
    fn call(&self, method: &str, kind: &str, id: &str, arguments: &str) -> String {
        let body = format!(
            "<Envelope xmlns=\"http://schemas.xmlsoap.org/soap/envelope/\" xmlns:xsd=\"http://www.w3.org/2001/XMLSchema\" \
             xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"><Body><{method} xmlns=\"urn:vim25\">\
             <_this type=\"{kind}\">{id}</_this>{arguments}</{method}></Body></Envelope>"
        );
        let mut curl = Command::new("curl");
        curl.args([
            "-sS",
            "--fail-with-body",
            "--noproxy",
            "*",
            "--cacert",
            "lab/ca.crt",
            "-b",
            "cookies",
            "-c",
            "cookies",
        ]);
        curl.args(["-H", "Content-Type: text/xml", "-d", &body, &format!("https://127.0.0.1:{}/sdk", self.port)]);
        run_tool(curl.current_dir(self.folder.path()))
    }
}

#[track_caller]
fn returned(reply: &str) -> &str {
    let (start, _) = reply.split_once("</returnval>").unwrap_or_else(|| panic!("nothing was found: {reply}"));
    start.rsplit('>').next().unwrap()
}

impl Drop for VSphereLab {
    fn drop(&mut self) {
        let _ = Command::new(repo("tests/lab/vsphere/down")).arg(self.folder.path().join("lab")).status();
    }
}
