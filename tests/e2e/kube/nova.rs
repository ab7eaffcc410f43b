//! From the real Nova to the real API server.

use serde_json::{Value, json};
use testkit::{Nodemeta, OpenStackLab, Root, wait_until};

use super::cluster::{Node, cluster};
use super::machine::KUBECONFIG;
use super::relay::Relay;
use super::{TYPE, ZONE};

/// An image of Nova's stand-in for Glance.
const IMAGE: &str = "155d900f-4e14-4e4c-a73d-069cbf4541e6";

/// A server in the admin's project, where no other test's listing sees it.
pub struct Server {
    lab: &'static OpenStackLab,
    token: String,
    pub id: String,
}

impl Server {
    pub fn boot(lab: &'static OpenStackLab, flavor: &str) -> Self {
        Self::boot_in(lab, flavor, "zone-a")
    }

    pub fn boot_in(lab: &'static OpenStackLab, flavor: &str, zone: &str) -> Self {
        let mut server = Self { lab, token: admin_token(lab), id: String::new() };
        let wish = json!({"server": {
            "name": "resized", "flavorRef": flavor, "imageRef": IMAGE, "networks": "none", "availability_zone": zone,
        }});
        server.id = server.call("", &wish)["server"]["id"].as_str().unwrap().to_owned();
        server.wait_for("ACTIVE");
        server
    }

    fn call(&self, path: &str, body: &Value) -> Value {
        let url = format!("{}/servers{path}", self.lab.var("LAB_COMPUTE_URL"));
        let headers = ["-H", &format!("X-Auth-Token: {}", self.token), "-H", "OpenStack-API-Version: compute 2.60"];
        serde_json::from_str(&self.lab.curl(&url, body, &headers)).unwrap_or_default()
    }

    pub fn act(&self, action: &Value) {
        self.call(&format!("/{}/action", self.id), action);
    }

    pub fn delete(&self) {
        let url = format!("{}/servers/{}", self.lab.var("LAB_COMPUTE_URL"), self.id);
        self.lab.curl(&url, &Value::Null, &["-X", "DELETE", "-H", &format!("X-Auth-Token: {}", self.token)]);
    }

    pub fn wait_for(&self, status: &str) {
        wait_until(status, || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            let server = &self.call(&format!("/{}", self.id), &Value::Null)["server"];
            server["status"] == status && server["OS-EXT-STS:task_state"].is_null()
        });
    }

    fn resize(&self, flavor: &str) {
        self.act(&json!({"resize": {"flavorRef": flavor}}));
        self.wait_for("VERIFY_RESIZE");
        self.act(&json!({"confirmResize": null}));
    }
}

pub fn admin_token(lab: &OpenStackLab) -> String {
    let domain = json!({"id": "default"});
    let user = json!({"name": "admin", "domain": domain, "password": lab.var("LAB_ADMIN_PASSWORD")});
    lab.token(user, json!({"name": "admin", "domain": domain}))
}

pub fn admin_cloud_conf(lab: &OpenStackLab) -> String {
    format!(
        "[Global]\nauth-url = {}\nregion = RegionOne\nusername = admin\npassword = {}\n\
         tenant-name = admin\ndomain-id = default\n",
        lab.var("OS_AUTH_URL"),
        lab.var("LAB_ADMIN_PASSWORD"),
    )
}

#[test]
fn a_real_resize_reaches_the_node() {
    let lab = OpenStackLab::shared();
    let server = Server::boot(lab, "41");
    let node = Node("real-nova").create(json!({}));
    let _relay = Relay::start(&lab.netns, cluster().address());
    let root = Root::openstack(&server.id).file(KUBECONFIG, node.kubeconfig()).cloud_conf(&admin_cloud_conf(lab));
    let nodemeta = Nodemeta::inside(&root, &lab.netns).with(&["--metadata-url", "http://127.0.0.1:9"]);
    let agent = nodemeta.spawn(&["run", "--sync-node", "--kubeconfig", &root.arg(KUBECONFIG), "--refresh", "2s"]);
    node.wait_for_label(&agent, TYPE, "m1.small");
    assert_eq!(node.get()["spec"]["providerID"], format!("openstack:///{}", server.id));

    server.resize("42");
    node.wait_for_label(&agent, TYPE, "m1.large");
    assert_eq!(node.label(ZONE).unwrap(), "zone-a");
}
