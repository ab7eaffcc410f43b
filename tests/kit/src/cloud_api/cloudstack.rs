//! A management server.

use aws_lc_rs::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{MockCloud, clock, dated, encode, signature};
use crate::{ID, Reply, Request, Root, sample_json, sample_text};

const API_KEY: &str = "CANARY-api-key";
const SECRET: &str = "CANARY-secret";
/// In seconds, as with `enforce.post.requests.and.timestamps`.
const LONGEST_LIFE: i64 = 15 * 60;

pub struct CloudStack {
    pub machines: Vec<Value>,
    pub offerings: Vec<Value>,
    pub projects: Vec<Value>,
    pub page_size: usize,
    /// Seconds by which the server's clock is ahead.
    pub clock_ahead: i64,
    secret: &'static str,
}

impl Default for CloudStack {
    fn default() -> Self {
        let machines = Self::machines_of("200-one");
        let offering = json!({
            "id": machines[0]["serviceofferingid"],
            "name": machines[0]["serviceofferingname"],
            "displaytext": sample_text("cloudstack/metadata/isolated/service-offering"),
        });
        let projects = vec![
            json!({"id": Self::other_id(1), "name": "k8s-prod-old"}),
            json!({"id": Self::PROJECT, "name": "k8s-prod"}),
        ];
        Self { machines, offerings: vec![offering], projects, page_size: 500, clock_ahead: 0, secret: SECRET }
    }
}

impl MockCloud for CloudStack {
    const NAME: &str = "cloudstack";
    const MAC: &str = "02:00:00:00:02:0a";
    const ZONE: &str = "Zone A";

    fn guest() -> Root {
        Root::cloudstack(ID)
    }

    fn config(url: &str) -> String {
        format!("[Global]\napi-url = {url}/client/api\napi-key = {API_KEY}\nsecret-key = {SECRET}\n")
    }

    fn answer(&mut self, request: &Request) -> Reply {
        if request.path != "/client/api" || request.param("response").as_deref() != Some("json") {
            return Reply::new(404, "<html><body>Not Found</body></html>");
        }
        let (command, now) = (request.param("command").unwrap_or_default(), clock(self.clock_ahead));
        let listing = match command.as_str() {
            _ if !self.is_signed(request, now) => Err(refusal("401-signature")),
            "listVirtualMachines" => self.machines_for(request).map(|found| ("virtualmachine", found)),
            "listServiceOfferings" => Ok(("serviceoffering", self.offerings.iter().collect())),
            "listProjects" => Ok(("project", self.projects.iter().collect())),
            _ => Err(json!({"errorcode": 432, "errortext": "The given command does not exist"})),
        };
        let content = listing.map_or_else(|refusal| refusal, |(key, found)| self.page(request, key, found));
        let status = content["errorcode"].as_u64().unwrap_or(200) as u16;
        dated(Reply::json(status, &json!({format!("{}response", command.to_lowercase()): content})), now)
    }

    fn add(&mut self, id: &str, name: &str) {
        let mut machine = self.machines[0].clone();
        (machine["id"], machine["name"]) = (id.into(), name.into());
        self.machines.push(machine);
    }

    fn resize(&mut self, instance_type: &str) {
        let id = Self::other_id(self.offerings.len());
        self.offerings.push(json!({"id": id, "name": "resized", "displaytext": instance_type}));
        let machine = &mut self.machines[0];
        (machine["serviceofferingid"], machine["serviceofferingname"]) = (id.into(), "resized".into());
        machine["cpunumber"] = 16.into();
    }

    fn change_secret(&mut self) {
        self.secret = "another";
    }
}

impl CloudStack {
    /// The id of the project `k8s-prod`.
    pub const PROJECT: &str = "aaaaaaaa-0000-4000-8000-000000000007";

    /// The VMs in a sample reply, such as `200-twins`.
    pub fn machines_of(sample: &str) -> Vec<Value> {
        let reply = sample_json(&format!("cloudstack/api/{sample}.json"));
        reply["listvirtualmachinesresponse"]["virtualmachine"].as_array().unwrap().clone()
    }

    fn is_signed(&self, request: &Request, now: Timestamp) -> bool {
        let expires = request.param("expires").and_then(|text| text.parse::<Timestamp>().ok());
        request.param("apiKey").as_deref() == Some(API_KEY)
            && request.param("signatureVersion").as_deref() == Some("3")
            && expires.is_some_and(|expires| expires > now && now.duration_until(expires).as_secs() <= LONGEST_LIFE)
            && request.param("signature") == Some(right_signature(request.params(), self.secret))
    }

    /// A project's VMs are seen only with its id, and then no others.
    fn machines_for(&self, request: &Request) -> Result<Vec<&Value>, Value> {
        let project = request.param("projectid");
        let is_known = |id: &str, among: &[Value]| among.iter().any(|each| each["id"] == id);
        if project.as_ref().is_some_and(|id| id != "-1" && !is_known(id, &self.projects)) {
            return Err(refusal("431-unknown-project"));
        } else if request.param("id").is_some_and(|id| !is_known(&id, &self.machines)) {
            return Err(refusal("431-unknown-id"));
        }
        let in_view = |machine: &&Value| match project.as_deref() {
            Some("-1") => true,
            project => machine["projectid"].as_str() == project,
        };
        Ok(self.machines.iter().filter(in_view).collect())
    }

    /// `name` matches in part, as on older servers.
    fn page(&self, request: &Request, key: &str, mut found: Vec<&Value>) -> Value {
        let (id, name) = (request.param("id"), request.param("name").unwrap_or_default().to_lowercase());
        found.retain(|each| id.as_ref().is_none_or(|id| each["id"] == *id));
        found.retain(|each| each["name"].as_str().unwrap().to_lowercase().contains(&name));
        let number = |name| request.param(name).map(|text| text.parse::<usize>().unwrap());
        let (page, size) = match (number("page"), number("pagesize")) {
            (None, None) => (1, self.page_size),
            (Some(page), Some(size)) if size <= self.page_size => (page, size),
            (Some(_), Some(_)) => {
                let text = format!("Page size can't exceed max allowed page size value: {}", self.page_size);
                return json!({"errorcode": 431, "errortext": text});
            }
            _ => return refusal("431-page"),
        };
        match found.chunks(size).nth(page - 1) {
            Some(items) => json!({"count": found.len(), key: items}),
            None => json!({}),
        }
    }
}

fn refusal(sample: &str) -> Value {
    sample_json(&format!("cloudstack/api/{sample}.json"))["listvirtualmachinesresponse"].take()
}

fn right_signature(mut parameters: Vec<(String, String)>, secret: &str) -> String {
    parameters.retain(|(name, _)| name != "signature");
    parameters.sort();
    let pairs: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}={}", encode(value, b".-_*"))).collect();
    signature(HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret, &pairs.join("&").to_lowercase())
}

#[test]
fn the_mock_agrees_with_the_signing_vectors() {
    let file = sample_json("cloudstack/signing.json");
    for vector in file["vectors"].as_array().unwrap() {
        let parameters = vector["params"].as_object().unwrap().iter();
        let parameters = parameters.map(|(name, value)| (name.clone(), value.as_str().unwrap().into())).collect();
        assert_eq!(vector["signature"], right_signature(parameters, file["secret_key"].as_str().unwrap()));
    }
}
