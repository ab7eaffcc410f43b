//! Handles for the labs in `tests/lab`.

use std::collections::HashMap;
use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::netns::unique_name;
use crate::{Netns, repo, run_tool};

/// The real Keystone and Nova that `tests/e2e/run` starts, on the loopback of a namespace of their
/// own. All tests share them: one that changes the cloud makes a server of its own to change.
pub struct OpenStackLab {
    pub netns: Netns,
    variables: HashMap<String, String>,
}

impl OpenStackLab {
    pub fn shared() -> &'static Self {
        static LAB: OnceLock<OpenStackLab> = OnceLock::new();
        LAB.get_or_init(|| {
            let name = std::env::var("OPENSTACK_LAB_NETNS")
                .expect("use tests/e2e/run, and put `nova` or `openstack` in the test's path");
            let netns = Netns::of_lab(name);
            let links = netns.ip("-oneline link");
            assert_eq!(links.lines().count(), 1, "not sealed:\n{links}");
            Self { netns, variables: std::env::vars().collect() }
        })
    }

    /// A variable of the lab's env file, such as `OS_AUTH_URL` or `LAB_CLOUD_CONF`.
    #[track_caller]
    pub fn var(&self, name: &str) -> &str {
        (self.variables.get(name)).unwrap_or_else(|| panic!("the lab sets no {name}"))
    }

    /// `ID`, `NAME`, `METADATA_URL`, `ISO` or `VFAT` of server 1, 2 or 3.
    #[track_caller]
    pub fn server(&self, number: u8, what: &str) -> &str {
        self.var(&format!("LAB_SERVER{number}_{what}"))
    }

    /// Posts `body`, or with none gets `url`. `more` are further arguments of curl.
    #[track_caller]
    pub fn curl(&self, url: &str, body: &Value, more: &[&str]) -> String {
        let mut curl = self.netns.command("curl");
        curl.args(["-sS", "--fail-with-body", "--noproxy", "*", url]).args(more);
        if !body.is_null() {
            curl.args(["--json", &body.to_string()]);
        }
        run_tool(&mut curl)
    }

    /// A token from a login by password. `user` and `project` are in Keystone's form.
    #[track_caller]
    pub fn token(&self, user: Value, project: Value) -> String {
        let identity = json!({"methods": ["password"], "password": {"user": user}});
        let login = json!({"auth": {"identity": identity, "scope": {"project": project}}});
        let url = format!("{}/auth/tokens", self.var("OS_AUTH_URL"));
        self.curl(&url, &login, &["-o", "/dev/null", "-w", "%header{x-subject-token}"])
    }
}

/// Real dnsmasq as a CloudStack virtual router, for one test. Taken down on drop.
pub struct RouterLab {
    name: String,
    pub vm: Netns,
    pub router: Netns,
}

impl RouterLab {
    /// `settings` are the variables of `tests/lab/router/up`, such as `("BARE", "1")`.
    pub fn up(settings: &[(&str, &str)]) -> Self {
        let name = unique_name();
        let mut up = Command::new(repo("tests/lab/router/up"));
        run_tool(up.arg(&name).envs(settings.iter().copied()));
        Self { vm: Netns::of_lab(format!("{name}-vm")), router: Netns::of_lab(format!("{name}-router")), name }
    }

    /// One of the lab's files: `dnsmasq.log`, `dnsmasq.leases` or `http.log`.
    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/run/router-lab/{}/{file}", self.name)).unwrap()
    }

    /// Points the VM at a name server that does not exist, so that `data-server.` does not resolve.
    pub fn without_dns(self) -> Self {
        let file = format!("/etc/netns/{}/resolv.conf", self.vm.name());
        std::fs::write(file, "nameserver 127.0.0.1\n").unwrap();
        self
    }
}

impl Drop for RouterLab {
    fn drop(&mut self) {
        let mut down = Command::new(repo("tests/lab/router/down"));
        let _ = down.arg(&self.name).status();
    }
}
