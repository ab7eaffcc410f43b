//! A sealed OpenStack guest that can reach the API server: Nova's sample `server2`.

use testkit::{Mock, Nodemeta, Reply, Request, Root, Running, Vm, nova_metadata, run_tool};

use super::cluster::{Node, cluster};
use super::relay::Relay;

pub const INSTANCE: &str = "9d9469cb-d98f-4d18-b05d-f616294b648e";
pub const PROVIDER_ID: &str = "openstack:///9d9469cb-d98f-4d18-b05d-f616294b648e";
pub const FLAVOR: &str = "Big-Memory-8-GB";
pub const KUBECONFIG: &str = "etc/kubernetes/kubelet.conf";
pub const LISTEN: &str = "127.0.0.1:19743";

pub struct Machine {
    pub root: Root,
    pub metadata: Mock,
    pub relay: Relay,
    pub vm: Vm,
}

impl Machine {
    /// Without a kubeconfig.
    pub fn bare() -> Self {
        let vm = Vm::without_nics()
            .nic("eth0", "fa:16:3e:00:02:02", &["192.0.2.20/24", "2001:db8:1::20/64"])
            .gateway("eth0", "192.0.2.1/24")
            .gateway("eth0", "2001:db8:1::1/64");
        vm.cloud.ip("address add 169.254.169.254/32 dev lo");
        Self {
            root: Root::openstack(INSTANCE).cloud_conf("[Global]\nregion = RegionOne\n"),
            metadata: vm.cloud.mock("169.254.169.254:80", nova_metadata("server2")),
            relay: Relay::start(&vm.guest, cluster().address()),
            vm,
        }
    }

    /// With the kubeconfig of this Node's kubelet.
    pub fn of(node: Node) -> Self {
        let machine = Self::bare();
        machine.join(node);
        machine
    }

    pub fn join(&self, node: Node) {
        self.root.write(KUBECONFIG, node.kubeconfig());
    }

    /// An agent with an output folder, and so a lock, of its own.
    pub fn agent(&self) -> Nodemeta {
        let kubeconfig = self.root.arg(KUBECONFIG);
        Nodemeta::inside(&self.root, &self.vm.guest).with(&["--sync-node", "--kubeconfig", &kubeconfig])
    }

    /// The status and body of a page that an agent serves at [`LISTEN`].
    pub fn page(&self, path: &str) -> (u16, String) {
        let mut curl = self.vm.guest.command("curl");
        curl.args(["-sS", "--noproxy", "*", "-w", "%{http_code}"]);
        let mut body = run_tool(curl.arg(format!("http://{LISTEN}{path}")));
        let status = body.split_off(body.len() - 3);
        (status.parse().unwrap(), body)
    }

    /// Lets an agent that refreshes often ask the metadata service this many times more.
    #[track_caller]
    pub fn refreshes(&self, agent: &Running, count: usize) {
        let asked = || {
            let paths = self.metadata.paths();
            paths.iter().filter(|path| path.ends_with("meta_data.json")).count()
        };
        let goal = asked() + count;
        agent.wait_until("refreshes", || asked() >= goal);
    }
}

/// The service after a resize and a migration.
pub fn nova_with(flavor: &'static str, zone: &'static str) -> impl Fn(&Request) -> Reply + Send + Sync {
    let recorded = nova_metadata("server2");
    move |request| match request.path.rsplit('/').next() {
        Some("instance-type") => Reply::ok(flavor),
        Some("availability-zone") => Reply::ok(zone),
        Some("meta_data.json") => {
            let path = "openstack/server2/metadata/openstack/latest/meta_data.json";
            Reply::ok(testkit::sample_text(path).replace("zone-b", zone))
        }
        _ => recorded(request),
    }
}
