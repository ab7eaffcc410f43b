//! CloudStack's virtual router, as its own configuration makes Apache answer.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use crate::{Reply, Request, sample};

/// In the order of writing, which is that of the listing.
const KEYS: [&str; 11] = [
    "service-offering",
    "availability-zone",
    "local-ipv4",
    "local-hostname",
    "public-ipv4",
    "public-hostname",
    "instance-id",
    "vm-id",
    "public-keys",
    "cloud-identifier",
    "hypervisor-host-name",
];

/// A router that knows one VM. Its clones share their state.
#[derive(Clone)]
pub struct Router(Arc<Mutex<Vm>>);

struct Vm {
    /// `None` is a null value.
    values: Vec<(&'static str, Option<String>)>,
    /// The only source address that is served. Until it is set, whoever asks is the VM.
    address: Option<IpAddr>,
}

/// The handler of a router that never changes.
pub fn cloudstack_router(name: &str) -> impl Fn(&Request) -> Reply + Clone + Send + Sync + use<> {
    Router::new(name).handler()
}

impl Router {
    /// With the values of `isolated`, `shared` or `no-uuid` from `cloudstack/metadata`.
    pub fn new(name: &str) -> Self {
        let folder = sample(&format!("cloudstack/metadata/{name}"));
        assert!(folder.is_dir(), "no sample named {name}");
        let value = |key| std::fs::read_to_string(folder.join(key)).ok().filter(|text| !text.is_empty());
        let values = KEYS.into_iter().map(|key| (key, value(key))).chain([("user-data", None)]).collect();
        Self(Arc::new(Mutex::new(Vm { values, address: None })))
    }

    pub fn set(&self, key: &str, value: Option<&str>) {
        let mut vm = self.0.lock().unwrap();
        vm.values.iter_mut().find(|(own, _)| *own == key).unwrap().1 = value.map(str::to_owned);
    }

    pub fn serve_only(&self, address: &str) {
        self.0.lock().unwrap().address = Some(address.parse().unwrap());
    }

    pub fn handler(&self) -> impl Fn(&Request) -> Reply + Clone + Send + Sync + use<> {
        let vm = self.0.clone();
        move |request| vm.lock().unwrap().answer(&request.path, request.peer).header("Server", "Apache")
    }
}

impl Vm {
    fn answer(&self, path: &str, peer: IpAddr) -> Reply {
        if path == "/latest" {
            return page(301, "Moved Permanently").header("Location", "/latest/");
        }
        let steps: Vec<&str> = path.trim_matches('/').split('/').collect();
        let key = match steps[..] {
            [""] | ["latest"] | ["metadata"] | ["metadata", _] => return page(403, "Forbidden"),
            ["metadata", folder, _] if folder != peer.to_string() => return page(403, "Forbidden"),
            // The router's own slip.
            ["latest", "cloud-domain"] => "vm-id",
            ["latest", "meta-data", key] | ["latest", key] | ["metadata", _, key] => key,
            _ => return page(404, "Not Found"),
        };
        match self.values.iter().find(|(own, _)| *own == key) {
            _ if self.address.is_some_and(|address| address != peer) => page(404, "Not Found"),
            _ if key == "meta-data" => Reply::ok(KEYS.map(|key| format!("{key}\n")).concat()),
            Some((_, None)) => Reply::ok(""),
            Some((_, Some(value))) if !value.is_empty() => Reply::ok(value.as_str()),
            _ => page(404, "Not Found"),
        }
    }
}

fn page(status: u16, title: &str) -> Reply {
    let head = format!("<!DOCTYPE HTML>\n<html><head>\n<title>{status} {title}</title>\n</head>");
    Reply::new(status, format!("{head}<body>\n<h1>{title}</h1>\n</body></html>\n"))
        .header("Content-Type", "text/html; charset=iso-8859-1")
}

#[test]
fn the_mock_answers_as_the_routers_apache_did() {
    let router = Router::new("isolated");
    router.set("public-hostname", Some(""));
    router.serve_only("192.0.2.10");
    let ask = |path: &str, peer: &str| router.0.lock().unwrap().answer(path, peer.parse().unwrap());
    for (path, status, body) in [
        ("/latest/meta-data/vm-id", 200, Some(crate::ID)),
        ("/latest/meta-data/vm-id/", 200, Some(crate::ID)),
        ("/latest/vm-id", 200, Some(crate::ID)),
        ("/latest/cloud-domain", 200, Some(crate::ID)),
        ("/metadata/192.0.2.10/vm-id", 200, Some(crate::ID)),
        ("/latest/meta-data/hypervisor-host-name", 200, Some("")),
        ("/latest/user-data", 200, Some("")),
        ("/latest/meta-data", 200, None),
        ("/latest/meta-data/", 200, None),
        ("/latest/meta-data/public-hostname", 404, None),
        ("/latest/meta-data/VM-ID", 404, None),
        ("/openstack/latest/meta_data.json", 404, None),
        ("/2009-04-04/meta-data/instance-id", 404, None),
        ("/latest", 301, None),
        ("/", 403, None),
        ("/latest/", 403, None),
        ("/metadata/192.0.2.10/", 403, None),
        ("/metadata/192.0.2.11/vm-id", 403, None),
    ] {
        let reply = ask(path, "192.0.2.10");
        assert_eq!(reply.status, status, "{path}");
        assert!(body.is_none_or(|body| reply.body == body.as_bytes()), "{path}");
    }
    assert_eq!(ask("/latest/meta-data/vm-id", "192.0.2.5").status, 404);
}
