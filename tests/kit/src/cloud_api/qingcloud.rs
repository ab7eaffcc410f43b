//! The IaaS API, for the region `pek3`.

use aws_lc_rs::hmac::HMAC_SHA256;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{MockCloud, clock, dated, encode, signature};
use crate::{Reply, Request, Root, sample_json};

const KEY_ID: &str = "CANARYKEYID";
const SECRET: &str = "CANARY#1";

pub struct QingCloud {
    /// One with `"is_cluster_node": 1` belongs to an AppCenter cluster.
    pub instances: Vec<Value>,
    pub page_size: usize,
    /// Whether `is_cluster_node=1` gives the ordinary instances too. Either may be so.
    pub lists_overlap: bool,
    /// Seconds by which the server's clock is ahead.
    pub clock_ahead: i64,
    secret: &'static str,
}

impl Default for QingCloud {
    fn default() -> Self {
        let mut instance = sample_json("qingcloud/replies/running.json")["instance_set"][0].take();
        instance["instance_name"] = "worker-1".into();
        // Unless the tests run as root, nodemeta sees this machine's cards.
        let cards = super::proxmox::own_macs().into_iter().map(|mac| json!({"nic_id": mac, "role": 1}));
        instance["vxnets"].as_array_mut().unwrap().extend(cards);
        Self { instances: vec![instance], page_size: 100, lists_overlap: false, clock_ahead: 0, secret: SECRET }
    }
}

impl MockCloud for QingCloud {
    const NAME: &str = "qingcloud";
    const ID: &str = "i-abcd1234";
    const MAC: &str = "52:54:00:00:00:01";
    const ZONE: &str = "pek3b";
    const CONFIG_PATH: &str = "etc/qingcloud/config.yaml";

    fn guest() -> Root {
        Root::sample("qingcloud/roots/plain")
    }

    fn config(url: &str) -> String {
        let url = url::Url::parse(url).unwrap();
        let (protocol, host, port) = (url.scheme(), url.host_str().unwrap(), url.port().unwrap());
        format!(
            "qy_access_key_id: {KEY_ID}\nqy_secret_access_key: '{SECRET}'\nzone: pek3\n\
             protocol: {protocol}\nhost: {host}\nport: {port}\n"
        )
    }

    fn other_id(number: usize) -> String {
        format!("i-{number:08}")
    }

    fn answer(&mut self, request: &Request) -> Reply {
        if request.method != "GET" || request.path.trim_end_matches('/') != "/iaas" {
            return Reply::new(404, "<html><body>Not Found</body></html>");
        }
        let is = |name, value: &str| request.param(name).as_deref() == Some(value);
        let is_signed = is("access_key_id", KEY_ID)
            && is("signature_method", "HmacSHA256")
            && is("signature_version", "1")
            && is("signature", &right_signature(&request.path, request.params(), self.secret));
        let (now, stamp) = (clock(self.clock_ahead), request.param("time_stamp").filter(|text| text.len() == 20));
        let age = stamp.and_then(|text| text.parse::<Timestamp>().ok()).map(|stamp| now.duration_since(stamp));
        let body = if !is_signed {
            sample_json("qingcloud/replies/error-1200.json")
        } else if age.is_none_or(|age| age.as_secs().abs() > 60) {
            json!({"ret_code": 1300, "message": "RequestHasExpired"})
        } else if !is("action", "DescribeInstances") || !is("zone", "pek3") {
            sample_json("qingcloud/replies/error-1400.json")
        } else {
            self.describe(request)
        };
        dated(Reply::json(200, &body), now)
    }

    fn add(&mut self, id: &str, name: &str) {
        let mut instance = self.instances[0].clone();
        (instance["instance_id"], instance["instance_name"]) = (id.into(), name.into());
        self.instances.push(instance);
    }

    fn resize(&mut self, instance_type: &str) {
        let instance = &mut self.instances[0];
        (instance["instance_type"], instance["vcpus_current"]) = (instance_type.into(), 16.into());
    }

    fn change_secret(&mut self) {
        self.secret = "another";
    }
}

impl QingCloud {
    fn describe(&self, request: &Request) -> Value {
        let number = |name, usual| request.param(name).map_or(usual, |text| text.parse().unwrap());
        let (parameters, word) = (request.params(), request.param("search_word").unwrap_or_default());
        let passes = |list: &str, own: &Value| {
            let mut listed = parameters.iter().filter(|(name, _)| name.starts_with(list)).peekable();
            listed.peek().is_none() || listed.any(|(_, value)| own == value)
        };
        let in_app_cluster = number("is_cluster_node", 0) == 1;
        let fits = |instance: &&Value| {
            passes("instances.", &instance["instance_id"])
                && passes("status.", &instance["status"])
                && ["instance_id", "instance_name"].iter().any(|key| instance[key].as_str().unwrap().contains(&word))
                && ((instance["is_cluster_node"] == 1) == in_app_cluster || (in_app_cluster && self.lists_overlap))
        };
        let found: Vec<&Value> = self.instances.iter().filter(fits).collect();
        let page: Vec<_> =
            found.iter().skip(number("offset", 0)).take(number("limit", 20).min(self.page_size)).collect();
        json!({"action": "DescribeInstancesResponse", "instance_set": page, "total_count": found.len(), "ret_code": 0})
    }
}

fn right_signature(path: &str, mut parameters: Vec<(String, String)>, secret: &str) -> String {
    parameters.retain(|(name, _)| name != "signature");
    parameters.sort();
    let pairs: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}={}", encode(value, b"-_.~"))).collect();
    signature(HMAC_SHA256, secret, &["GET", path, &pairs.join("&")].join("\n"))
}

#[test]
fn the_mock_agrees_with_the_signing_vectors() {
    for vector in sample_json("qingcloud/signing.json").as_array().unwrap() {
        let text = |key: &str| vector[key].as_str().unwrap();
        let sent = url::form_urlencoded::parse(text("signed_query").as_bytes()).into_owned().collect();
        assert_eq!(right_signature(text("path"), sent, text("secret")), text("signature"));
    }
}
