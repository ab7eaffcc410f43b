//! Keystone and Nova, built from `samples/openstack`. Both check authentication.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::{Mock, Reply, Request, sample_json};

/// What the mocks answer from. A test may change it at any time.
pub struct OpenStackCloud {
    /// As at microversion 2.47, but that each flavor has its `id` too.
    pub servers: Vec<Value>,
    /// The ids of deleted servers, whose actions remain.
    pub deleted: Vec<String>,
    /// The latest first. `delete` is missing if the server was shelved, or its host was down.
    pub actions_of_deleted: &'static [&'static str],
    pub flavors: Vec<Value>,
    /// The minor number of the newest microversion.
    pub microversion: u32,
    pub page_size: usize,
    /// Nova's endpoints: region, interface and URL.
    pub endpoints: Vec<(String, String, String)>,
    pub password: String,
    pub expires_at: String,
    /// The tokens that are valid. Clear it to revoke them.
    pub tokens: Vec<String>,
    issued: usize,
}

/// To script a fault, give `keystone` or `nova` a handler that wraps the real one:
///
/// ```text
/// let real = api.nova_handler();
/// api.nova.set_handler(move |request| if request.index == 0 { Reply::status(503) } else { real(request) });
/// ```
pub struct OpenStackApi {
    pub keystone: Mock,
    pub nova: Mock,
    cloud: Arc<Mutex<OpenStackCloud>>,
}

impl OpenStackApi {
    /// Every secret here, and every token, holds this word.
    pub const CANARY: &str = "CANARY";
    pub const PASSWORD: &str = "CANARY-password";
    /// Of the application credential `credential-id`.
    pub const SECRET: &str = "CANARY-secret";

    /// The three sample servers in region `RegionOne`, for user `nodemeta` in project `k8s` of domain `Default`.
    pub fn start() -> Self {
        let unset = || Mock::start(|_| Reply::status(500));
        let (keystone, nova) = (unset(), unset());
        let cloud = OpenStackCloud::new(&nova.url());
        let api = Self { keystone, nova, cloud: Arc::new(Mutex::new(cloud)) };
        api.keystone.set_handler(api.keystone_handler());
        api.nova.set_handler(api.nova_handler());
        api
    }

    pub fn cloud(&self) -> MutexGuard<'_, OpenStackCloud> {
        self.cloud.lock().unwrap()
    }

    pub fn auth_url(&self) -> String {
        format!("{}/v3", self.keystone.url())
    }

    /// A password login. It ends inside `[Global]`, where a later key replaces an earlier one.
    pub fn cloud_conf(&self) -> String {
        Self::cloud_conf_for(&self.auth_url())
    }

    pub(crate) fn cloud_conf_for(auth_url: &str) -> String {
        let login = "username = nodemeta\ntenant-name = k8s\ndomain-name = Default\nregion = RegionOne";
        format!("[Global]\nauth-url = {auth_url}\npassword = {}\n{login}\n", Self::PASSWORD)
    }

    /// How many requests Keystone and Nova have had.
    pub fn requests(&self) -> (usize, usize) {
        (self.keystone.requests().len(), self.nova.requests().len())
    }

    pub fn keystone_handler(&self) -> impl Fn(&Request) -> Reply + Clone + Send + Sync + use<> {
        let cloud = self.cloud.clone();
        move |request| cloud.lock().unwrap().keystone(request)
    }

    pub fn nova_handler(&self) -> impl Fn(&Request) -> Reply + Clone + Send + Sync + use<> {
        let cloud = self.cloud.clone();
        move |request| cloud.lock().unwrap().nova(request)
    }
}

impl OpenStackCloud {
    pub(crate) fn new(nova_url: &str) -> Self {
        let of_each = |file: &str, key: &str| {
            [1, 2, 3].map(|number| sample_json(&format!("openstack/server{number}/{file}.json"))[key].take()).to_vec()
        };
        let (mut servers, flavors) = (of_each("server-2.47", "server"), of_each("flavor", "flavor"));
        for (server, flavor) in servers.iter_mut().zip(&flavors) {
            server["flavor"]["id"] = flavor["id"].clone();
        }
        Self {
            servers,
            deleted: Vec::new(),
            actions_of_deleted: &["delete", "create"],
            flavors,
            microversion: 93,
            page_size: 1000,
            endpoints: vec![("RegionOne".into(), "public".into(), format!("{nova_url}/v2.1"))],
            password: OpenStackApi::PASSWORD.into(),
            expires_at: "2099-01-01T00:00:00.000000Z".into(),
            tokens: Vec::new(),
            issued: 0,
        }
    }

    pub(crate) fn keystone(&mut self, request: &Request) -> Reply {
        let auth = &request.json()["auth"];
        match (request.method.as_str(), request.path.as_str()) {
            ("GET", "/") => recorded(300, "keystone/versions-300"),
            ("POST", _) if request.header("content-type") != Some("application/json") => Reply::status(400),
            ("POST", "/v3/auth/tokens") => self.log_in_v3(auth),
            ("POST", "/v2.0/tokens") => self.log_in_v2(auth),
            ("GET", "/v3/auth/tokens") if self.admits(request) => Reply::json(200, &self.token_v3()),
            ("GET", "/v3/auth/tokens") => recorded(401, "keystone/401-wrong-password"),
            _ => Reply::new(404, "<html>Not Found</html>"),
        }
    }

    fn log_in_v3(&mut self, auth: &Value) -> Reply {
        let method = auth["identity"]["methods"][0].as_str().unwrap_or_default();
        let (proof, scope) = (&auth["identity"][method], &auth["scope"]);
        let is = |given: &Value, name: &str| {
            let in_default =
                given["domain"] == json!({"name": "Default"}) || given["domain"] == json!({"id": "default"});
            given["id"] == format!("{name}-id") || (given["name"] == name && in_default)
        };
        let proven = match method {
            "password" => is(&proof["user"], "nodemeta") && proof["user"]["password"] == self.password,
            "application_credential" if !scope.is_null() => return recorded(401, "keystone/401-credential-with-scope"),
            "application_credential" if proof["id"] != "credential-id" => {
                return recorded(404, "keystone/404-unknown-credential");
            }
            "application_credential" => proof["secret"] == OpenStackApi::SECRET,
            "token" => self.tokens.iter().any(|token| proof["id"] == *token),
            _ => false,
        };
        if !proven || !(scope.is_null() || is(&scope["project"], "k8s")) {
            recorded(401, "keystone/401-wrong-password")
        } else if scope.is_null() && method != "application_credential" {
            recorded(201, "keystone/token-unscoped").header("X-Subject-Token", "CANARY-unscoped")
        } else {
            Reply::json(201, &self.token_v3()).header("X-Subject-Token", &self.issue())
        }
    }

    fn token_v3(&self) -> Value {
        let mut body = sample_json("openstack/keystone/token-password.json");
        let endpoint = |(region, interface, url): &_| json!({"region": region, "region_id": region, "interface": interface, "url": url});
        body["token"]["catalog"][1]["endpoints"] = self.endpoints.iter().map(endpoint).collect();
        body["token"]["expires_at"] = json!(self.expires_at);
        body
    }

    fn log_in_v2(&mut self, auth: &Value) -> Reply {
        let login = json!({"username": "nodemeta", "password": self.password});
        if auth["passwordCredentials"] != login || (auth["tenantName"] != "k8s" && auth["tenantId"] != "k8s-id") {
            return recorded(401, "keystone/401-wrong-password");
        }
        let endpoint = |(region, interface, url): &_| json!({"region": region, format!("{interface}URL"): url});
        let catalog = json!([{"type": "compute", "endpoints": Vec::from_iter(self.endpoints.iter().map(endpoint))}]);
        let token = json!({"id": self.issue(), "expires": self.expires_at});
        Reply::json(200, &json!({"access": {"token": token, "serviceCatalog": catalog}}))
    }

    fn issue(&mut self) -> String {
        self.issued += 1;
        let token = format!("CANARY-token-{}", self.issued);
        self.tokens.push(token.clone());
        token
    }

    fn admits(&self, request: &Request) -> bool {
        self.tokens.iter().any(|token| request.header("x-auth-token") == Some(token))
    }

    pub(crate) fn nova(&self, request: &Request) -> Reply {
        let asked = request.header("x-openstack-nova-api-version").and_then(|version| version.strip_prefix("2."));
        let version = asked.map_or(1, |minor| minor.parse().unwrap());
        let find = |items: &[Value], id: &str| items.iter().find(|item| item["id"] == id).cloned();
        match request.path.split('/').collect::<Vec<_>>()[..] {
            _ if !self.admits(request) => recorded(401, "nova/401"),
            _ if request.method != "GET" => Reply::status(405),
            _ if version > self.microversion => recorded(406, "nova/406-microversion"),
            ["", "v2.1", "servers", "detail"] => self.page(request, version),
            ["", "v2.1", "servers", id] => match find(&self.servers, id) {
                Some(server) => Reply::json(200, &json!({"server": view(&server, version)})),
                None => recorded(404, "nova/404-server"),
            },
            ["", "v2.1", "servers", id, "os-instance-actions"]
                if version >= 21 && self.deleted.contains(&id.into()) =>
            {
                let actions = Vec::from_iter(
                    self.actions_of_deleted.iter().map(|action| json!({"action": action, "instance_uuid": id})),
                );
                Reply::json(200, &json!({"instanceActions": actions}))
            }
            ["", "v2.1", "servers", _, "os-instance-actions"] => recorded(404, "nova/404-server"),
            ["", "v2.1", "flavors", id] => match find(&self.flavors, id) {
                Some(flavor) => Reply::json(200, &json!({"flavor": flavor})),
                None => recorded(404, "nova/404-flavor"),
            },
            _ => Reply::new(404, "<html>Not Found</html>"),
        }
    }

    /// The `name` filter is ignored, so the client must compare names itself.
    fn page(&self, request: &Request, version: u32) -> Reply {
        let after = |marker: String| Some(self.servers.iter().position(|server| server["id"] == marker)? + 1);
        let Some(start) = request.param("marker").map_or(Some(0), after) else {
            return Reply::json(400, &json!({"badRequest": {"code": 400, "message": "marker not found"}}));
        };
        let limit = request.param("limit").map_or(usize::MAX, |limit| limit.parse().unwrap()).min(self.page_size);
        let servers = self.servers.iter().skip(start).take(limit);
        let servers: Vec<Value> = servers.map(|server| view(server, version)).collect();
        let mut body = json!({"servers": servers});
        if servers.len() == limit {
            // Behind a proxy, Nova names itself by an address that is of no use to a client.
            body["servers_links"] = json!([{"rel": "next", "href": "http://127.0.0.1:9/v2.1/servers/detail"}]);
        }
        Reply::json(200, &body)
    }
}

fn view(server: &Value, version: u32) -> Value {
    let mut server = server.clone();
    let id = server["flavor"].as_object_mut().unwrap().remove("id");
    if version < 47 {
        server["flavor"] = json!({"id": id});
    }
    if version < 26 {
        server.as_object_mut().unwrap().remove("tags");
    }
    server
}

fn recorded(status: u16, name: &str) -> Reply {
    Reply::json(status, &sample_json(&format!("openstack/{name}.json")))
}
