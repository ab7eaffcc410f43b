//! An engine, of any generation.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::MockCloud;
use crate::{Reply, Request, Root, sample_json};

const PASSWORD: &str = "CANARY p&ss+1";
/// Links from a VM that are collections below it: the element, and the last part of the path.
const PARTS: [(&str, &str); 3] = [("nics", "nics"), ("reported_devices", "reporteddevices"), ("tags", "tags")];

pub struct Ovirt {
    /// In v4's JSON, with all links followed.
    pub vms: Vec<Value>,
    /// What else has an address of its own, by that path below the API's base.
    pub objects: Vec<(String, Value)>,
    /// As major and minor number. Tokens came in 4.0 and `follow` in 4.2.
    pub version: (u8, u8),
    pub issues_tokens: bool,
    pub is_administrator: bool,
    /// Collections that the user may not read.
    pub denied: Vec<&'static str>,
    /// The tokens that are valid. Clear it to end the sessions.
    pub tokens: Vec<String>,
    password: &'static str,
    issued: usize,
}

impl Default for Ovirt {
    fn default() -> Self {
        let mut vm = sample_json("ovirt/v4/vm.json");
        vm["tags"] = json!({"tag": [{"name": "kubernetes"}]});
        let network = json!({"id": Self::other_id(7), "name": "ovirtmgmt"});
        let profile = json!({"id": vm["nics"]["nic"][0]["vnic_profile"]["id"], "name": "a", "network": link(&network)});
        let mut cluster = vm["cluster"].clone();
        cluster["data_center"] = link(&vm["cluster"]["data_center"]);
        let objects = [
            ("instancetypes", sample_json("ovirt/v4/instancetype.json")),
            ("datacenters", vm["cluster"]["data_center"].clone()),
            ("clusters", cluster),
            ("vnicprofiles", profile),
            ("networks", network),
        ];
        Self {
            vms: vec![vm],
            objects: objects.map(|(kind, object)| (format!("{kind}/{}", text(&object["id"])), object)).into(),
            version: (4, 5),
            issues_tokens: true,
            is_administrator: true,
            denied: Vec::new(),
            tokens: Vec::new(),
            password: PASSWORD,
            issued: 0,
        }
    }
}

impl MockCloud for Ovirt {
    const NAME: &str = "ovirt";
    const MAC: &str = "56:6f:00:00:00:01";
    const ZONE: &str = "Production";

    fn guest() -> Root {
        Root::sample("ovirt/roots/ovirt-4.5")
    }

    fn config(url: &str) -> String {
        format!("[connection]\nuri = {url}/ovirt-engine/api\npassword = {PASSWORD}\n")
    }

    fn answer(&mut self, request: &Request) -> Reply {
        let is_v3 = self.version.0 == 3;
        if request.path == "/ovirt-engine/sso/oauth/token" && self.issues_tokens && !is_v3 {
            return self.log_in(request);
        } else if request.path == Self::LOGOUT_PATH && request.method == "POST" {
            let form: Vec<_> = url::form_urlencoded::parse(&request.body).collect();
            self.tokens.retain(|token| !form.contains(&("token".into(), token.into())));
            return Reply::json(200, &json!({}));
        }
        let Some(path) = request.path.strip_prefix("/ovirt-engine/api/") else { return error_page(404) };
        let basic = format!("Basic {}", STANDARD.encode(format!("admin@internal:{}", self.password)));
        let given = request.header("authorization").unwrap_or_default();
        if given != basic && !self.tokens.iter().any(|token| given == format!("Bearer {token}")) {
            return error_page(401);
        } else if request.method != "GET" {
            return error_page(405);
        }
        match self.read(path, request) {
            Some((status, _, body)) if request.header("accept") == Some("application/json") && !is_v3 => {
                Reply::json(status, &body)
            }
            Some((status, root, body)) => {
                Reply::new(status, xml(root, &body)).header("Content-Type", "application/xml")
            }
            None => Reply::status(404),
        }
    }

    fn add(&mut self, id: &str, name: &str) {
        let mut vm = self.vms[0].clone();
        (vm["id"], vm["name"], vm["fqdn"]) = (id.into(), name.into(), format!("{name}.example.net").into());
        self.vms.push(vm);
    }

    fn resize(&mut self, instance_type: &str) {
        let id = Self::other_id(self.objects.len());
        self.objects.push((format!("instancetypes/{id}"), json!({"id": id, "name": instance_type})));
        (self.vms[0]["instance_type"], self.vms[0]["cpu"]["topology"]["sockets"]) = (json!({"id": id}), "8".into());
    }

    fn change_secret(&mut self) {
        self.password = "another";
        self.tokens.clear();
    }
}

impl Ovirt {
    pub const LOGOUT_PATH: &str = "/ovirt-engine/services/sso-logout";

    fn log_in(&mut self, request: &Request) -> Reply {
        let mut form: Vec<_> = url::form_urlencoded::parse(&request.body).collect();
        form.sort();
        let right = [
            ("grant_type", "password"),
            ("password", self.password),
            ("scope", "ovirt-app-api"),
            ("username", "admin@internal"),
        ];
        let is_form = request.header("content-type") == Some("application/x-www-form-urlencoded");
        if request.method != "POST" || !is_form || !form.iter().map(|(name, value)| (&**name, &**value)).eq(right) {
            return Reply::json(400, &sample_json("ovirt/sso/error-400.json"));
        }
        self.issued += 1;
        let mut reply = sample_json("ovirt/sso/token.json");
        reply["access_token"] = format!("{}-{}", text(&reply["access_token"]), self.issued).into();
        self.tokens.push(text(&reply["access_token"]).into());
        Reply::json(200, &reply)
    }

    /// The status, the root element and the content.
    fn read(&self, path: &str, request: &Request) -> Option<(u16, &'static str, Value)> {
        let fault =
            |status, detail: &str| Some((status, "fault", json!({"reason": "Operation Failed", "detail": detail})));
        let follow = request.param("follow").filter(|_| self.version >= (4, 2)).unwrap_or_default();
        let followed: Vec<&str> = follow.split_terminator(',').collect();
        let is_readable = |link: &&str| match *link {
            "cluster.data_center" => !self.denied.contains(&"clusters") && !self.denied.contains(&"datacenters"),
            link => PARTS.iter().any(|(element, part)| *element == link && !self.denied.contains(part)),
        };
        let steps: Vec<&str> = path.split('/').collect();
        let vm = |id: &str| self.vms.iter().find(|vm| vm["id"] == id);
        match steps[..] {
            _ if steps.iter().any(|step| self.denied.contains(step)) => {
                fault(400, "Query execution failed due to insufficient permissions.")
            }
            ["vms", id, ..] if vm(id).is_none() => None,
            _ if !followed.iter().all(is_readable) => fault(500, "Problem following link"),
            ["vms"] => {
                let vms: Vec<_> = self.search(request).into_iter().map(|vm| self.shown(vm, &followed)).collect();
                Some((
                    200,
                    "vms",
                    if vms.is_empty() { sample_json("ovirt/v4/vms-empty.json") } else { json!({"vm": vms}) },
                ))
            }
            ["vms", id] => Some((200, "vm", self.shown(vm(id)?, &followed))),
            ["vms", id, part] => {
                let (element, _) = PARTS.iter().find(|(_, name)| *name == part)?;
                Some((200, element, vm(id)?.get(element).cloned().unwrap_or(json!({}))))
            }
            _ => {
                let roots = ["cluster", "data_center", "instance_type", "vnic_profile", "network"];
                let root = roots.into_iter().find(|root| format!("{}s", root.replace('_', "")) == steps[0])?;
                Some((200, root, self.objects.iter().find(|(own, _)| own == path)?.1.clone()))
            }
        }
    }

    /// `criteria [sortby name asc] [page N]`, where `and` binds closer than `or`. An ordinary user's
    /// criteria are ignored, and so is `max` without the order.
    fn search(&self, request: &Request) -> Vec<&Value> {
        let search = format!(" {}", request.param("search").unwrap_or_default());
        let (rest, page) = search.split_once(" page ").unwrap_or((&search, "1"));
        let criteria = rest.strip_suffix(" sortby name asc").unwrap_or(rest).trim();
        let holds = |vm: &Value, criterion: &str| match criterion.split_once('=') {
            Some(("tag", tag)) => vm["tags"]["tag"].as_array().into_iter().flatten().any(|own| own["name"] == tag),
            Some((field, value)) => text(&vm[field]).eq_ignore_ascii_case(value),
            None => criterion.is_empty(),
        };
        let fits = |vm: &&Value| criteria.split(" or ").any(|all| all.split(" and ").all(|one| holds(vm, one)));
        let mut found: Vec<&Value> = self.vms.iter().filter(|vm| !self.is_administrator || fits(vm)).collect();
        found.sort_by_key(|vm| text(&vm["name"]));
        let is_paged = self.is_administrator || rest.ends_with(" sortby name asc");
        let most = request.param("max").filter(|_| is_paged).map_or(usize::MAX, |most| most.parse().unwrap());
        let offset = (page.parse::<usize>().unwrap() - 1) * most;
        // The query for an ordinary user passes the end of the page as its length.
        found.into_iter().skip(offset).take(if self.is_administrator { most } else { offset + most }).collect()
    }

    fn shown(&self, whole: &Value, followed: &[&str]) -> Value {
        let mut vm = whole.clone();
        let fields = vm.as_object_mut().unwrap();
        for (element, _) in PARTS.iter().filter(|(element, _)| !followed.contains(element)) {
            fields.remove(*element);
        }
        if !followed.contains(&"cluster.data_center") {
            fields["cluster"] = link(&whole["cluster"]);
        }
        if self.version.0 == 3 {
            let devices = whole["reported_devices"]["reported_device"].as_array().into_iter().flatten();
            let ips: Vec<_> = devices.flat_map(|device| device["ips"]["ip"].as_array().unwrap()).collect();
            let fqdn = fields.remove("fqdn");
            (vm["status"], vm["guest_info"]) =
                (json!({"state": whole["status"]}), json!({"fqdn": fqdn, "ips": {"ip": ips}}));
        }
        vm
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn link(object: &Value) -> Value {
    json!({"id": object["id"], "href": object["href"]})
}

fn error_page(status: u16) -> Reply {
    Reply::new(status, format!("<html><head><title>Error</title></head><body>{status}</body></html>"))
        .header("Content-Type", "text/html;charset=UTF-8")
}

/// With the attributes of v3, which has more of them than v4.
fn xml(name: &str, value: &Value) -> String {
    let escaped = |value: &Value| {
        value.as_str().map_or(value.to_string(), |text| text.replace('&', "&amp;").replace('<', "&lt;"))
    };
    match value {
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(|item| xml(name, item)).collect(),
        Value::Object(fields) => {
            let is_attribute = |key: &str| ["id", "href", "address", "version", "sockets", "cores"].contains(&key);
            let (attributes, elements): (Vec<_>, Vec<_>) = fields.iter().partition(|(key, _)| is_attribute(key));
            let attributes: String =
                attributes.iter().map(|(key, value)| format!(" {key}=\"{}\"", escaped(value))).collect();
            let elements: String = elements.iter().map(|(key, value)| xml(key, value)).collect();
            format!("<{name}{attributes}>{elements}</{name}>\n")
        }
        scalar => format!("<{name}>{}</{name}>\n", escaped(scalar)),
    }
}
