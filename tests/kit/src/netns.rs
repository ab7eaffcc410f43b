//! Network namespaces with no uplink. They need root and iproute2, so only `tests/e2e` uses them.

use std::fs::File;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Mock, Reply, Request, run_tool, sys};

/// A name that no other test, in this process or another, has.
pub(crate) fn unique_name() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    format!("nodemeta-{}-{number}", std::process::id())
}

/// A named namespace, made by this crate or by one of the labs.
pub struct Netns {
    name: String,
    owned: bool,
}

impl Netns {
    /// A new namespace with only loopback, deleted on drop.
    pub fn sealed() -> Self {
        let name = unique_name();
        run_tool(Command::new("ip").args(["netns", "add", &name]));
        let namespace = Self { name, owned: true };
        namespace.ip("link set lo up");
        // Duplicate address detection would hold IPv6 addresses back for a second or two.
        namespace.sysctl("net/ipv6/conf/default/accept_dad", "0");
        namespace
    }

    pub(crate) fn of_lab(name: String) -> Self {
        Self { name, owned: false }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs `ip` here; `words` is split at spaces.
    #[track_caller]
    pub fn ip(&self, words: &str) -> String {
        run_tool((Command::new("ip").args(["-n", &self.name])).args(words.split_whitespace()))
    }

    pub fn sysctl(&self, key: &str, value: &str) {
        self.enter(|| std::fs::write(format!("/proc/sys/{key}"), value).unwrap());
    }

    /// A command that will run here.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.name]).arg(program);
        command
    }

    /// Calls `work` on a thread in this namespace. Sockets, mocks, threads and processes that it
    /// makes stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(format!("/run/netns/{}", self.name)).unwrap();
        std::thread::scope(|scope| {
            let thread = scope.spawn(|| {
                sys::join_network(&namespace);
                work()
            });
            (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// A mock on an address of this namespace, such as `169.254.169.254:80` or `[::]:80`.
    pub fn mock(&self, address: &str, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Mock {
        let mock = self.enter(|| Mock::bind(address.parse().unwrap(), handler));
        mock.open();
        mock
    }
}

impl Drop for Netns {
    fn drop(&mut self) {
        if self.owned {
            let _ = (Command::new("ip").args(["netns", "delete", &self.name])).status();
        }
    }
}

/// A guest's network, and the far end of its cables. Both are sealed.
pub struct Vm {
    pub guest: Netns,
    /// Each NIC's peer is here, under the same name.
    pub cloud: Netns,
}

impl Vm {
    pub fn without_nics() -> Self {
        Self { guest: Netns::sealed(), cloud: Netns::sealed() }
    }

    /// Adds a NIC with these addresses, in this order. Each is what `ip address add` takes, such
    /// as `192.0.2.10/24` or `2001:db8::10/64 preferred_lft 0`.
    pub fn nic(self, name: &str, mac: &str, addresses: &[&str]) -> Self {
        let far = self.cloud.name();
        (self.guest).ip(&format!("link add {name} address {mac} type veth peer name {name} netns {far}"));
        for end in [&self.guest, &self.cloud] {
            end.ip(&format!("link set {name} up"));
        }
        for address in addresses {
            self.guest.ip(&format!("address add dev {name} {address}"));
        }
        // The kernel notices the carrier, and adds the link-local address, a moment later.
        crate::wait_until("the link", || {
            [&self.guest, &self.cloud].iter().all(|end| {
                let shown = end.ip(&format!("address show dev {name}"));
                shown.contains("state UP") && shown.contains("fe80") && !shown.contains("tentative")
            })
        });
        self
    }

    /// Puts `gateway`, such as `192.0.2.1/24`, at the far end of `nic` and routes everything to it.
    pub fn gateway(self, nic: &str, gateway: &str) -> Self {
        self.cloud.ip(&format!("address add {gateway} dev {nic}"));
        let (address, _) = gateway.split_once('/').unwrap();
        (self.guest).ip(&format!("route add default via {address} dev {nic}"));
        self
    }
}
