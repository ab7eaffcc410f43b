//! The calls to one cluster's API.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::hosts::Hosts;
use super::vm::{Config, Flag, HaGroup, LiveStatus, Resource, Zones};
use crate::cloud::CloudContext;
use crate::cloud::common::api::{below, foreign_reply};
use crate::cloud::common::lenient::{List, Records, Text, lenient_structs};
use crate::cloud::proxmox::config::ClusterConfig;
use crate::model::text::excerpt;
use crate::net::{ApiClient, ApiError, FirstRequest, Reply, Request, Tls};

/// Short, since a silent cluster holds up the answer about the others.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// Shorter than any caller waits, or a silent host would never be noticed.
const HOST_TIMEOUT: Duration = Duration::from_secs(8);
/// What the host that was asked answers when it cannot reach the VM's host.
const HOST_UNREACHABLE: [u16; 2] = [595, 596];

pub struct Client {
    pub region: String,
    pub hosts: Hosts,
    http: ApiClient,
    first_request: FirstRequest,
    zone_is_ha_group: bool,
    base: Url,
    token_id: String,
    authorization: SecretString,
    /// As in "region cluster-1 in /etc/proxmox/config.yaml".
    entry: String,
    may_read_quorum: AtomicBool,
}

lenient_structs! {
    struct Body { data: Value, message: Text }

    /// Only the entry for the cluster itself has this, and a single host has no such entry.
    struct ClusterEntry { quorate: Option<Flag> }
}

impl Client {
    pub fn new(context: &CloudContext, config: ClusterConfig) -> Self {
        let ClusterConfig { region, url, token_id, token_secret, insecure, ca, zone_is_ha_group } = config;
        let entry = format!("region {} in {}", excerpt(&region), context.config.path);
        if insecure {
            tracing::warn!("insecure for {entry}: the API's certificates are not verified");
        }
        let verb = if ca.is_some() { "check" } else { "set" };
        let ca_advice = format!("{verb} ca_file for {entry}, with a copy of the cluster's /etc/pve/pve-root-ca.pem");
        let tls = Tls { ca, insecure, ca_advice, ..Tls::default() };
        let credentials = [url.as_str(), &token_id, token_secret.expose_secret()];
        let http = ApiClient::new(context.net.clone(), tls, REQUEST_TIMEOUT, format!("url for {entry}"), &credentials);
        http.conceal(token_secret.expose_secret());
        let authorization = format!("PVEAPIToken={token_id}={}", token_secret.expose_secret()).into();
        Self {
            region,
            hosts: Hosts::default(),
            http,
            first_request: FirstRequest::default(),
            zone_is_ha_group,
            base: url,
            token_id,
            authorization,
            entry,
            may_read_quorum: AtomicBool::new(true),
        }
    }

    /// The guests that the token may see. The server leaves the others out without a word.
    pub async fn guests(&self) -> Result<Vec<Resource>, ApiError> {
        let reply = self.get(&["cluster", "resources"], Some("type=vm")).await?;
        let Records(guests) = self.data(&reply)?;
        if guests.is_empty() {
            let why = format!("the token for {} sees no VM", self.entry);
            return Err(ApiError::Forbidden(format!("{why}; give both it and its user the right VM.Audit on /vms")));
        }
        Ok(guests)
    }

    /// Without `current`, changes that wait for the VM's next start would show.
    pub async fn config(&self, vm: &Resource) -> Result<Config, ApiError> {
        self.ask_host(vm, &["config"], Some("current=1")).await
    }

    /// The list's status is up to ten seconds old. This one is not.
    pub async fn with_live_status(&self, vm: &Resource) -> Result<Resource, ApiError> {
        self.ask_host(vm, &["status", "current"], None).await.map(|live: LiveStatus| vm.with(live))
    }

    /// Whether no guest has this VM id. Any token may ask that, even about a VM that it may not see.
    pub async fn is_free(&self, vmid: u32) -> Result<bool, ApiError> {
        let reply = self.get(&["cluster", "nextid"], Some(&format!("vmid={vmid}"))).await?;
        if reply.status == 400 {
            return Ok(false);
        }
        let free: Value = self.data(&reply)?;
        Ok(free == vmid || free.as_str() == Some(&vmid.to_string()))
    }

    pub fn hidden(&self, vmid: u32) -> ApiError {
        let why = format!("a guest has the VM id {vmid}, but the token for {} does not see it", self.entry);
        ApiError::Forbidden(format!("{why}; give both the token and its user the right VM.Audit on it"))
    }

    pub async fn zones(&self) -> Result<Zones, ApiError> {
        if !self.zone_is_ha_group {
            return Ok(Zones::Hosts);
        }
        let reply = self.get(&["cluster", "ha", "groups"], None).await?;
        match self.data::<List<HaGroup>>(&reply) {
            Ok(groups) => Ok(Zones::HaGroups(groups.to_vec())),
            Err(error) if error.affects_endpoint() => Err(error),
            // The token lacks Sys.Audit, or the cluster has replaced its groups with rules.
            Err(error) => {
                tracing::debug!("the HA groups are not known: {error}");
                Ok(Zones::Unknown)
            }
        }
    }

    /// Whom we ask, and as who.
    pub fn account(&self) -> String {
        format!("{} {}", self.base, self.token_id)
    }

    /// A host that is cut off from the others lists VMs where they were. A token that may not ask passes.
    pub async fn check_quorum(&self) -> Result<(), ApiError> {
        if !self.may_read_quorum.load(Ordering::Relaxed) {
            return Ok(());
        }
        let reply = self.get(&["cluster", "status"], None).await?;
        if reply.status == 403 {
            self.may_read_quorum.store(false, Ordering::Relaxed);
        } else if self.data::<List<ClusterEntry>>(&reply)?.iter().any(|entry| entry.quorate == Some(Flag(false))) {
            let why = format!("the cluster of {} has no quorum, so its list may be out of date", self.entry);
            return Err(ApiError::partial(format!("{why}; check pvecm status on its hosts")));
        }
        Ok(())
    }

    async fn ask_host<T: DeserializeOwned>(
        &self,
        vm: &Resource,
        path: &[&str],
        query: Option<&str>,
    ) -> Result<T, ApiError> {
        let vmid = vm.vmid.to_string();
        let down = |how: &str| {
            let (host, entry) = (excerpt(vm.host()), &self.entry);
            ApiError::partial(format!("host {host} of {entry} {how}, so its VMs cannot be read"))
        };
        let request = async {
            match timeout(HOST_TIMEOUT, self.get(&[&["nodes", vm.host(), "qemu", &vmid], path].concat(), query)).await {
                Ok(Ok(reply)) if HOST_UNREACHABLE.contains(&reply.status.as_u16()) => Err(down("is down")),
                Ok(result) => result,
                Err(_) => Err(down("gives no answer")),
            }
        };
        // A VM that has just moved or gone is a 500 like any other fault, so it is retried and never taken as absent.
        self.data(&self.hosts.ask(vm.host(), request).await?)
    }

    async fn get(&self, path: &[&str], query: Option<&str>) -> Result<Reply, ApiError> {
        let mut url = below(&self.base, path);
        url.set_query(query);
        let request = async {
            let reply =
                self.http.send(Request::get(url).header("authorization", self.authorization.expose_secret())).await?;
            if reply.status == 401 {
                let advice =
                    format!("check token_id and token_secret for {}, and that the token has not expired", self.entry);
                return Err(self.http.credentials_refused(&reply, cause(&reply).as_deref(), &advice));
            }
            Ok(reply)
        };
        self.first_request.alone(request).await
    }

    fn data<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T, ApiError> {
        let url_setting = format!("url for {}", self.entry);
        if reply.status.is_success() {
            let data = reply.json::<Body>()?.data;
            return T::deserialize(data).map_err(|_| foreign_reply(reply, "Proxmox VE", &url_setting));
        }
        let cause = cause(reply);
        let words = cause.as_deref();
        let advice = match reply.status.as_u16() {
            403 => format!("give both the token for {} and its user the right VM.Audit on the VM", self.entry),
            _ => format!("check {url_setting}"),
        };
        Err(self.http.refusal(reply, words, &advice))
    }
}

/// Older versions give the cause of a failure in the status line alone.
fn cause(reply: &Reply) -> Option<String> {
    let body = reply.json::<Body>().unwrap_or_default();
    body.message.get().or(reply.reason.as_deref()).map(|words| words.trim().to_owned())
}
