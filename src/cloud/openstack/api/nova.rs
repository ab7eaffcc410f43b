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
use super::{JSON, Link, below, faults, refusal, versions};
use crate::cloud::common::lenient::{List, Text, lenient_structs};
use crate::cloud::{Api, Page, Presence};
use crate::host::lock;
use crate::model::text::excerpt;
use crate::model::{Facts, Failure, parse_uuid};
use crate::net::{ApiClient, Reply, Request};

/// Tried in this order: with the flavor inside the server, with tags, and the first.
const MICROVERSIONS: [&str; 3] = ["2.47", "2.26", "2.1"];
/// An administrator sees each server's user data, of up to 64 KiB, and a page must fit the limit for a reply.
const PAGE_SIZE: &str = "200";

lenient_structs! {
    /// Each reply has its own part of this.
    struct Body {
        server: Option<Server>,
        servers: Option<Vec<Server>>,
        servers_links: List<Link>,
        flavor: Option<Flavor>,
        #[serde(rename = "instanceActions")] actions: Option<Vec<Action>>,
    }

    struct Action { action: Text, instance_uuid: Text }
}

pub enum Access {
    Keystone(Box<Keystone>),
    Token(Arc<Session>),
}

pub struct Nova {
    client: ApiClient,
    access: Access,
    session: Mutex<Option<Arc<Session>>>,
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
            client,
            access,
            session: Mutex::default(),
            discovered: Mutex::default(),
            microversion: AtomicUsize::new(0),
            flavors: Mutex::default(),
        }
    }

    async fn session(&self) -> Result<Arc<Session>, Failure> {
        let current = lock(&self.session).clone().filter(|session| Instant::now() < session.renew_at);
        if let Some(session) = current {
            return Ok(session);
        }
        let session = match &self.access {
            Access::Keystone(keystone) => Arc::new(keystone.log_in(&self.client).await?),
            Access::Token(session) => session.clone(),
        };
        Ok(lock(&self.session).insert(session).clone())
    }

    async fn api_url(&self, Session { nova, project_id, .. }: &Session) -> Result<Url, Failure> {
        if let Some((_, api)) = lock(&self.discovered).clone().filter(|(root, _)| *root == nova.url) {
            return Ok(api);
        }
        let api = versions::find_nova(&self.client, &nova.url, project_id.as_deref(), &nova.setting).await?;
        *lock(&self.discovered) = Some((nova.url.clone(), api.clone()));
        Ok(api)
    }

    /// A reply of any status, after one new login if the token is refused.
    async fn ask(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Reply, Failure> {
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
                    *lock(&self.session) = None
                }
                406 if step + 1 < MICROVERSIONS.len() => self.microversion.store(step + 1, Ordering::Relaxed),
                _ => return Ok(reply),
            }
        }
    }

    fn body(&self, reply: &Reply) -> Result<Body, Failure> {
        let advice = match reply.status.as_u16() {
            200..=299 => return reply.json(),
            // How an old Nova says 429.
            413 => return Err(self.client.busy(reply, Some("over the rate limit"), None)),
            401 if matches!(self.access, Access::Token(_)) => {
                return Err(self.client.credentials_refused(reply, None, "check that the token has not expired"));
            }
            401 => "Nova refuses a new token from Keystone; check the region, or tell the cloud's operator",
            403 => "check that the credentials have the reader role in the project",
            _ => &format!("check {}", reply.url_setting),
        };
        Err(refusal(&self.client, reply, advice))
    }

    async fn server(&self, id: &str) -> Result<Option<(Server, Reply)>, Failure> {
        self.forget_missing_flavors();
        let reply = self.ask(&["servers", id], &[]).await?;
        if is_not_found(&reply) {
            return Ok(None);
        }
        let is_wanted = |server: &Server| server.id.get().is_some_and(|own| own.eq_ignore_ascii_case(id));
        Ok(Some((self.body(&reply)?.server.filter(is_wanted).ok_or_else(|| not_novas(&reply))?, reply)))
    }

    /// Another project's server gets the same 404 as a deleted one. But from microversion 2.21, a deleted
    /// server of ours still has its actions, the latest first.
    async fn was_deleted(&self, id: &str) -> Result<bool, Failure> {
        let reply = self.ask(&["servers", id, "os-instance-actions"], &[]).await?;
        if is_not_found(&reply) {
            return Ok(false);
        }
        let actions = self.body(&reply)?.actions.ok_or_else(|| not_novas(&reply))?;
        Ok(actions
            .first()
            .is_some_and(|last| last.action.get() == Some("delete") && last.instance_uuid.get() == Some(id)))
    }

    async fn facts(&self, server: Server, reply: &Reply) -> Result<Option<Facts>, Failure> {
        let id = server.id.get().and_then(parse_uuid).ok_or_else(|| not_novas(reply))?;
        if server.is_deleted() {
            return Ok(None);
        }
        let flavor = self.flavor(&server.flavor).await?;
        Ok(Some(server.into_facts(id, &flavor)))
    }

    async fn flavor(&self, mention: &Flavor) -> Result<Flavor, Failure> {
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
    async fn get(&self, id: &str) -> Result<Option<Facts>, Failure> {
        let Some((server, reply)) = self.server(id).await? else { return Ok(None) };
        self.facts(server, &reply).await
    }

    async fn presence(&self, id: &str) -> Result<Presence, Failure> {
        let Some((server, reply)) = self.server(id).await? else {
            return Ok(if self.was_deleted(id).await? { Presence::Deleted } else { Presence::Unseen });
        };
        let (power, gone) =
            (server.power(), if server.can_be_restored() { Presence::Recoverable } else { Presence::Deleted });
        Ok(self.facts(server, &reply).await?.map_or(gone, |facts| Presence::Present(Box::new(facts), power)))
    }

    async fn page(&self, name: Option<&str>, cursor: Option<&str>) -> Result<Page, Failure> {
        if cursor.is_none() {
            self.forget_missing_flavors();
        }
        let pattern = name.map(name_pattern);
        let query = [("limit", Some(PAGE_SIZE)), ("name", pattern.as_deref()), ("marker", cursor)];
        let query: Vec<_> = query.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        let reply = self.ask(&["servers", "detail"], &query).await?;
        let body = self.body(&reply)?;
        let servers = body.servers.ok_or_else(|| not_novas(&reply))?;
        // The link itself is not followed: behind a proxy it may name a host that must not get the token.
        let has_next = body.servers_links.iter().any(|link| link.rel.get() == Some("next"));
        let next = servers.last().filter(|_| has_next).and_then(|server| server.id.owned());
        let mut instances = Vec::new();
        for server in servers {
            instances.extend(self.facts(server, &reply).await?);
        }
        Ok(Page { instances, next })
    }

    async fn check_provider_id(&self, provider_id: &str) -> Result<(), Failure> {
        let place = provider_id.strip_prefix("openstack://").and_then(|rest| rest.split_once('/'));
        let Some((region, _)) = place.filter(|(region, _)| !region.is_empty()) else { return Ok(()) };
        let session = self.session().await?;
        let Some(own) = session.nova.region.as_ref().filter(|own| *own != region) else { return Ok(()) };
        let (named, own) = (excerpt(region), excerpt(own));
        Err(Failure::Fatal(format!("the provider ID names region {named}, but {own} was asked; give --region {named}")))
    }
}

/// A proxy's 404, or that of a wrong path, says nothing about the server.
fn is_not_found(reply: &Reply) -> bool {
    reply.status == 404 && faults(reply).contains_key("itemNotFound")
}

fn not_novas(reply: &Reply) -> Failure {
    Failure::Fatal(format!("{} did not answer as Nova does; check the catalog's URL, and any proxy", reply.place()))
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
