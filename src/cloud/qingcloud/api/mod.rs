//! Reading instances with `DescribeInstances`.

mod sdk_config;
mod signature;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use secrecy::ExposeSecret;

use super::instance::Instance;
use super::{ZONE, parse_id};
use crate::cloud::common::api::{SYSTEM_CA_ADVICE, ServerClock, USUAL_REQUEST_TIMEOUT, foreign_reply};
use crate::cloud::common::lenient::{Records, Text, lenient_structs};
use crate::cloud::common::pages::{bad_record, largest_page};
use crate::cloud::{Api, CloudContext, Page, Wanted};
use crate::config::ConfigError;
use crate::model::Vm;
use crate::net::{ApiClient, ApiError, FirstRequest, Reply, Request, Tls};
use sdk_config::SdkConfig;

const IS_APP: &str = "global.isapp";
/// The most that the API allows.
const PAGE_SIZE: u64 = 100;
const NOT_DELETED: [(&str, &str); 4] =
    [("status.1", "pending"), ("status.2", "running"), ("status.3", "stopped"), ("status.4", "suspended")];
/// The `ret_code` for a `time_stamp` that is over a minute old.
const EXPIRED: u64 = 1300;
/// All of an account's nodes share its quota of requests, which is renewed daily.
const QUOTA_PAUSE: Duration = Duration::from_mins(15);

pub fn connect(context: &CloudContext) -> Result<Option<Box<dyn Api>>, ConfigError> {
    let Some(sdk) = SdkConfig::find(context)? else { return Ok(None) };
    // The old provider asks in the zone of its cloud config, and today's controller in that of the SDK's file.
    let mut zones = [context.config.string(ZONE)?, sdk.zone.clone()];
    if context.config.is_yaml {
        zones.reverse();
    }
    let zone = zones.into_iter().flatten().next().or_else(|| context.settings.region.clone());
    let zone = zone.ok_or_else(|| ConfigError(format!("{}: it needs a zone, such as zone: pek3", sdk.path)))?;
    let url_setting = format!("protocol, host, port and uri in {}", sdk.path);
    let tls = Tls { ca_advice: SYSTEM_CA_ADVICE.into(), ..Tls::default() };
    let login = [sdk.endpoint.as_str(), &sdk.key_id, sdk.secret.expose_secret()];
    let http = ApiClient::new(context.net.clone(), tls, USUAL_REQUEST_TIMEOUT, url_setting.clone(), &login);
    http.conceal(&sdk.key_id);
    http.conceal(sdk.secret.expose_secret());
    let in_app_cluster = AtomicBool::new(context.config.boolean(IS_APP)?);
    Ok(Some(Box::new(Iaas {
        http,
        sdk,
        url_setting,
        zone: zone.to_lowercase(),
        in_app_cluster,
        clock: ServerClock::default(),
        first_request: FirstRequest::default(),
    })))
}

struct Iaas {
    http: ApiClient,
    sdk: SdkConfig,
    url_setting: String,
    zone: String,
    clock: ServerClock,
    first_request: FirstRequest,
    /// The nodes of AppCenter clusters are a list of their own. This says which list to try first.
    in_app_cluster: AtomicBool,
}

lenient_structs! {
    struct Body { ret_code: u64, message: Text, instance_set: Option<Records<Instance>>, total_count: u64 }
}

struct Described {
    instances: Vec<Result<Vm, ApiError>>,
    total: u64,
    reply: Reply,
}

impl Iaas {
    async fn send(&self, in_app_cluster: bool, filters: &[(&str, &str)]) -> Result<(Body, Reply), ApiError> {
        let now = self.clock.now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let always = [
            ("action", "DescribeInstances"),
            ("zone", &self.zone),
            ("verbose", "1"),
            ("is_cluster_node", if in_app_cluster { "1" } else { "0" }),
            ("access_key_id", &self.sdk.key_id),
            ("signature_method", "HmacSHA256"),
            ("signature_version", "1"),
            ("time_stamp", &now),
        ];
        let mut url = self.sdk.endpoint.clone();
        url.set_query(Some(&signature::signed_query(url.path(), &[&always, filters].concat(), &self.sdk.secret)));
        let reply = self.http.send(Request::get(url)).await?;
        if !reply.status.is_success() {
            return Err(self.http.refusal(&reply, None, &format!("check {}", self.url_setting)));
        }
        Ok((reply.json()?, reply))
    }

    async fn describe(&self, in_app_cluster: bool, filters: &[(&str, &str)]) -> Result<Described, ApiError> {
        let call = async {
            let (mut body, mut reply) = self.send(in_app_cluster, filters).await?;
            if body.ret_code == EXPIRED && self.clock.correct(&reply) {
                (body, reply) = self.send(in_app_cluster, filters).await?;
            }
            if body.ret_code == 0 {
                Ok((body, reply))
            } else {
                Err(self.refusal(&reply, body.ret_code, body.message.get()))
            }
        };
        let (body, reply) = self.first_request.alone(call).await?;
        let Records(instances) = body.instance_set.ok_or_else(|| self.foreign(&reply))?;
        let vm = |instance: &Instance| {
            Ok(instance.vm(instance.instance_id.get().and_then(parse_id).ok_or_else(|| bad_record(&reply))?))
        };
        Ok(Described { instances: instances.iter().map(vm).collect(), total: body.total_count, reply })
    }

    /// These arrive with the status 200.
    fn refusal(&self, reply: &Reply, code: u64, message: Option<&str>) -> ApiError {
        let words = message.map_or_else(|| format!("error {code}"), |message| format!("error {code}: {message}"));
        let advice = match code {
            5000..6000 => return self.http.busy(reply, Some(&words), None),
            2500 => {
                let minutes = QUOTA_PAUSE.as_secs() / 60;
                let advice =
                    format!("the account's quota of requests is used up, so none is sent for {minutes} minutes");
                let busy = self.http.busy(reply, Some(&words), Some(QUOTA_PAUSE));
                let message = format!("{busy}; {advice}; lengthen refresh, or have the quota raised");
                return ApiError::RateLimited { message, retry_after: busy.retry_after() };
            }
            1200 => {
                let advice = format!("check qy_access_key_id and qy_secret_access_key in {}", self.sdk.path);
                return self.http.credentials_refused(reply, Some(&words), &advice);
            }
            EXPIRED => "the request has expired, so check this machine's clock",
            1400 => {
                let advice =
                    format!("check that the key may call DescribeInstances in zone {}", self.http.quote(&self.zone));
                return ApiError::Forbidden(self.http.explain(reply, Some(&words), &advice));
            }
            _ => &format!("check the zone, which is {}, and the account", self.http.quote(&self.zone)),
        };
        self.http.fatal(reply, Some(&words), advice)
    }

    fn foreign(&self, reply: &Reply) -> ApiError {
        foreign_reply(reply, "QingCloud", &self.url_setting)
    }
}

#[async_trait]
impl Api for Iaas {
    async fn get(&self, Wanted { id, .. }: &Wanted) -> Result<Option<Vm>, ApiError> {
        let first = self.in_app_cluster.load(Ordering::Relaxed);
        for in_app_cluster in [first, !first] {
            let Described { instances, reply, .. } = self.describe(in_app_cluster, &[("instances.1", id)]).await?;
            if !instances.iter().all(|vm| vm.as_ref().is_ok_and(|vm| vm.id() == id)) {
                return Err(self.foreign(&reply));
            } else if let Some(vm) = instances.into_iter().next() {
                self.in_app_cluster.store(in_app_cluster, Ordering::Relaxed);
                return vm.map(Some);
            }
        }
        Ok(None)
    }

    /// The ordinary instances, then those of AppCenter clusters. A cursor is the list and an offset.
    async fn page(&self, name: Option<&str>, cursor: Option<&str>) -> Result<Page, ApiError> {
        let (list, offset_text) = cursor.and_then(|cursor| cursor.split_once(' ')).unwrap_or(("plain", "0"));
        let ask = |size: u64| async move {
            let size = size.to_string();
            let mut filters = [&NOT_DELETED[..], &[("limit", &size), ("offset", offset_text)]].concat();
            filters.extend(name.map(|name| ("search_word", name)));
            self.describe(list == "app", &filters).await
        };
        // Any offset goes with any size here.
        let (Described { instances, total, .. }, _) = largest_page(PAGE_SIZE, 0, ask).await?;
        let end = offset_text.parse().unwrap_or(0) + instances.len() as u64;
        let next = if !instances.is_empty() && end < total {
            Some(format!("{list} {end}"))
        } else {
            (list != "app").then(|| "app 0".into())
        };
        let mut page = Page { next, ..Page::default() };
        instances.into_iter().try_for_each(|vm| page.add(vm))?;
        Ok(page)
    }
}
