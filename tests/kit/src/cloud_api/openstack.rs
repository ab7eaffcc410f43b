//! Keystone and Nova on one port, for the tests that run on every cloud.

use super::MockCloud;
use crate::{OpenStackApi, OpenStackCloud, Reply, Request, Root, SERVER1};

pub struct OpenStack(pub OpenStackCloud);

impl Default for OpenStack {
    fn default() -> Self {
        let mut cloud = OpenStackCloud::new("");
        cloud.servers.truncate(1);
        Self(cloud)
    }
}

impl MockCloud for OpenStack {
    const NAME: &str = "openstack";
    const ID: &str = SERVER1;
    const MAC: &str = "fa:16:3e:00:01:01";
    const ZONE: &str = "zone-a";

    fn guest() -> Root {
        Root::openstack(SERVER1)
    }

    fn config(url: &str) -> String {
        OpenStackApi::cloud_conf_for(&format!("{url}/v3"))
    }

    fn answer(&mut self, request: &Request) -> Reply {
        self.0.endpoints[0].2 = format!("http://{}/v2.1", request.header("host").unwrap());
        if request.path.starts_with("/v2.1/") { self.0.nova(request) } else { self.0.keystone(request) }
    }

    fn add(&mut self, id: &str, name: &str) {
        let mut server = self.0.servers[0].clone();
        (server["id"], server["name"]) = (id.into(), name.into());
        self.0.servers.push(server);
    }

    fn resize(&mut self, instance_type: &str) {
        let flavor = &mut self.0.servers[0]["flavor"];
        (flavor["original_name"], flavor["vcpus"]) = (instance_type.into(), 16.into());
    }

    fn change_secret(&mut self) {
        self.0.password = "another".into();
        self.0.tokens.clear();
    }
}
