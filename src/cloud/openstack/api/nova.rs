//! Reading servers and flavors from Nova.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use secrecy::ExposeSecret;
use tokio::time::Instant;
use url::Url;

use super::keystone::{Keystone, Session};
use super::server::{Flavor, Server};
use super::{JSON, Link, below, faults, message, refusal, versions};
use crate::cloud::common::lenient::{List, Records, Text, lenient_structs};
use crate::cloud::common::pages::{bad_record, largest_page};
use crate::cloud::{Api, Page, Wanted};
use crate::host::lock;
use crate::model::text::excerpt;
use crate::model::{Facts, Vm, VmState, parse_uuid};
use crate::net::{ApiClient, ApiError, Reply, Request, SharedLogin};

/// Tried in this order: with the flavor inside the server, with tags, and the first.
const MICROVERSIONS: [&str; 3] = ["2.47", "2.26", "2.1"];
/// Nova's own default limit.
const PAGE_SIZE: u64 = 1000;

lenient_structs! {
    /// Each reply has its own part of this.
    struct Body {
        server: Option<Server>,
        servers: Option<Records<Server>>,
        servers_links: List<Link>,
        flavor: Option<Flavor>,
        #[serde(rename = "instanceActions")] actions: Option<Vec<Action>>,
    }

    struct Action { instance_uuid: Text }
}

pub enum Access {
    Keystone(Arc<Keystone>),
    Token(Arc<Session>),
}

pub struct Nova {
    client: Arc<ApiClient>,
    access: Access,
    login: SharedLogin<Session>,
    /// The session's URL of Nova, and where version discovery led from it.
    discovered: Mutex<Option<(Url, Url)>>,
    /// An index into [`MICROVERSIONS`].
    microversion: AtomicUsize,
    /// By id. Only an old Nova needs these look-ups. `None` for one that it did not show.
    flavors: Mutex<BTreeMap<String, Option<Flavor>>>,
}

impl Nova {
    pub fn new(client: ApiClient, access: Access) -> Self {
        Self {
            client: Arc::new(client),
            access,
            login: SharedLogin::default(),
            discovered: Mutex::default(),
            microversion: AtomicUsize::new(0),
            flavors: Mutex::default(),
        }
    }

    async fn session(&self) -> Result<Arc<Session>, ApiError> {
        let keystone = match &self.access {
            Access::Keystone(keystone) => keystone,
            Access::Token(session) => return Ok(session.clone()),
        };
        let log_in = || {
            let (keystone, client) = (keystone.clone(), self.client.clone());
            async move { keystone.log_in(&client).await }
        };
        let session = self.login.session(log_in).await?;
        if Instant::now() < session.renew_at {
            return Ok(session);
        }
        self.login.forget(&session);
        self.login.session(log_in).await
    }

    async fn api_url(&self, Session { nova, project_id, .. }: &Session) -> Result<Url, ApiError> {
        if let Some((_, api)) = lock(&self.discovered).clone().filter(|(root, _)| *root == nova.url) {
            return Ok(api);
        }
        let api = versions::find_nova(&self.client, &nova.url, project_id.as_deref(), &nova.setting).await?;
        *lock(&self.discovered) = Some((nova.url.clone(), api.clone()));
        Ok(api)
    }

    /// A reply of any status, after one new login if the token is refused.
    async fn ask(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Reply, ApiError> {
        let mut refused_before = false;
        loop {
            let (session, step) = (self.session().await?, self.microversion.load(Ordering::Relaxed));
            let mut url = below(&self.api_url(&session).await?, path);
            if !query.is_empty() {
                url.query_pairs_mut().extend_pairs(query);
            }
            let request = Request::get(url)
                .chosen_by(&session.nova.setting)
                .header("accept", JSON)
                .header("x-auth-token", session.token.expose_secret())
                .header("openstack-api-version", format!("compute {}", MICROVERSIONS[step]))
                .header("x-openstack-nova-api-version", MICROVERSIONS[step]);
            let reply = self.client.send(request).await?;
            match reply.status.as_u16() {
                401 if matches!(self.access, Access::Keystone(_)) && !std::mem::replace(&mut refused_before, true) => {
                    self.login.forget(&session)
                }
                406 if step + 1 < MICROVERSIONS.len() => self.microversion.store(step + 1, Ordering::Relaxed),
                _ => return Ok(reply),
            }
        }
    }

    fn body(&self, reply: &Reply) -> Result<Body, ApiError> {
        let advice = match reply.status.as_u16() {
            200..=299 => return reply.json(),
            // How an old Nova says 429.
            413 => return Err(self.client.busy(reply, Some("over the rate limit"), None)),
            401 if matches!(self.access, Access::Token(_)) => {
                return Err(self.client.credentials_refused(reply, None, "check that the token has not expired"));
            }
            401 => {
                let advice = "Nova refuses a new token from Keystone; check the region, or tell the cloud's operator";
                return Err(ApiError::Unauthorized(self.client.explain(reply, message(reply).as_deref(), advice)));
            }
            403 => "check that the credentials have the reader role in the project",
            _ => &format!("check {}", reply.url_setting),
        };
        Err(refusal(&self.client, reply, advice))
    }

    /// Another project's server gets the same 404 as a deleted one. But from microversion 2.21, a deleted
    /// server of ours still has its actions. They lack `delete` if it was shelved or its host was down.
    async fn was_deleted(&self, id: &str) -> Result<bool, ApiError> {
        let reply = self.ask(&["servers", id, "os-instance-actions"], &[]).await?;
        if [403, 404].contains(&reply.status.as_u16()) {
            return Ok(false);
        }
        let is_its_own = |action: &Action| action.instance_uuid.get() == Some(id);
        Ok(self.body(&reply)?.actions.is_some_and(|actions| actions.iter().all(is_its_own)))
    }

    async fn vm(&self, server: Server, reply: &Reply) -> Result<Vm, ApiError> {
        let id = server.id.get().and_then(parse_uuid).ok_or_else(|| bad_record(reply))?;
        let flavor = self.flavor(&server.flavor).await?;
        Ok(server.into_vm(id, &flavor))
    }

    /// Fails if the provider ID says that its server is in another region, where it would not be found.
    async fn check_region(&self, provider_id: &str) -> Result<(), ApiError> {
        let place = provider_id.strip_prefix("openstack://").and_then(|rest| rest.split_once('/'));
        let Some((region, _)) = place.filter(|(region, _)| !region.is_empty()) else { return Ok(()) };
        let session = self.session().await?;
        let Some(own) = session.nova.region.as_ref().filter(|own| *own != region) else { return Ok(()) };
        let (named, own) = (excerpt(region), excerpt(own));
        let why = format!("the provider ID names region {named}, but {own} was asked; give --region {named}");
        Err(ApiError::Rejected(why))
    }

    async fn list(&self, name: Option<&str>, marker: Option<&str>, size: u64) -> Result<(Body, Reply), ApiError> {
        let (pattern, size) = (name.map(name_pattern), size.to_string());
        let query = [("limit", Some(size.as_str())), ("name", pattern.as_deref()), ("marker", marker)];
        let query: Vec<_> = query.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        let reply = self.ask(&["servers", "detail"], &query).await?;
        Ok((self.body(&reply)?, reply))
    }

    async fn flavor(&self, mention: &Flavor) -> Result<Flavor, ApiError> {
        let Some(id) = mention.id_to_look_up() else {
            return Ok(mention.clone());
        };
        if let Some(known) = lock(&self.flavors).get(id) {
            return Ok(known.as_ref().unwrap_or(mention).clone());
        }
        let reply = self.ask(&["flavors", id], &[]).await?;
        let flavor = match reply.status.as_u16() {
            // Deleted or private: its id is all that there is.
            403 | 404 => None,
            _ => Some(self.body(&reply)?.flavor.ok_or_else(|| not_novas(&reply))?),
        };
        lock(&self.flavors).insert(id.to_owned(), flavor.clone());
        Ok(flavor.unwrap_or_else(|| mention.clone()))
    }

    /// A flavor may be hidden only for a moment, so that is remembered for no longer than one look-up or listing.
    fn forget_missing_flavors(&self) {
        lock(&self.flavors).retain(|_, flavor| flavor.is_some());
    }
}

#[async_trait]
impl Api for Nova {
    async fn get(&self, Wanted { id, provider_id, .. }: &Wanted) -> Result<Option<Vm>, ApiError> {
        self.check_region(provider_id.as_deref().unwrap_or_default()).await?;
        self.forget_missing_flavors();
        let reply = self.ask(&["servers", id], &[]).await?;
        if is_not_found(&reply) {
            let deleted = || Vm::new(Facts::with_id(id.clone()), VmState::Deleted, "DELETED");
            return Ok(self.was_deleted(id).await?.then(deleted));
        }
        let is_wanted = |server: &Server| server.id.get().is_some_and(|own| own.eq_ignore_ascii_case(id));
        let server = self.body(&reply)?.server.filter(is_wanted).ok_or_else(|| not_novas(&reply))?;
        self.vm(server, &reply).await.map(Some)
    }

    /// A cursor is the number of servers that were asked for so far, and Nova's marker.
    async fn page(&self, name: Option<&str>, cursor: Option<&str>) -> Result<Page, ApiError> {
        if cursor.is_none() {
            self.forget_missing_flavors();
        }
        let (offset, marker) = cursor.and_then(|cursor| cursor.split_once(' ')).unzip();
        let offset = offset.and_then(|offset| offset.parse().ok()).unwrap_or(0);
        let ((body, reply), size) = largest_page(PAGE_SIZE, offset, |size| self.list(name, marker, size)).await?;
        let Records(servers) = body.servers.ok_or_else(|| not_novas(&reply))?;
        let mut page = Page::default();
        // The link itself is not followed: behind a proxy it may name a host that must not get the token.
        if body.servers_links.iter().any(|link| link.rel.get() == Some("next")) && !servers.is_empty() {
            let last = servers.iter().rev().find_map(|server| parse_uuid(server.id.get()?));
            page.next = Some(format!("{} {}", offset + size, last.ok_or_else(|| not_novas(&reply))?));
        }
        for server in servers {
            page.add(self.vm(server, &reply).await)?;
        }
        Ok(page)
    }
}

/// A proxy's 404, or that of a wrong path, says nothing about the server.
fn is_not_found(reply: &Reply) -> bool {
    reply.status == 404 && faults(reply).contains_key("itemNotFound")
}

fn not_novas(reply: &Reply) -> ApiError {
    ApiError::BadReply(format!("{} did not answer as Nova does; check the catalog's URL, and any proxy", reply.place()))
}

/// Nova hands this to its database as a regular expression. Databases differ on letter case and on
/// escapes, so it relies on neither, and may match a little more than the name.
fn name_pattern(name: &str) -> String {
    let piece = |c: char| match c {
        'a'..='z' | 'A'..='Z' => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        '0'..='9' | '-' | '_' => c.to_string(),
        _ if c.is_ascii() => ".".into(),
        // One character, or up to four bytes.
        _ => ".{1,4}".into(),
    };
    format!("^{}$", name.chars().map(piece).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_act_as_a_pattern() {
        assert_eq!(name_pattern("Ab-1"), "^[aA][bB]-1$");
        assert_eq!(name_pattern("(|\\)_华"), "^...._.{1,4}$");
    }
}
