//! Tags, which only the REST service knows. It has a login of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{StreamExt, TryStreamExt, stream};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::Instant;
use url::Url;

use super::endpoint::Endpoint;
use super::xml::Reference;
use crate::cloud::common::api::below;
use crate::cloud::vsphere::config::Categories;
use crate::host::lock;
use crate::model::text::excerpt;
use crate::net::{ApiError, Reply, Request, SharedLogin, logout};

const SESSION_HEADER: &str = "vmware-api-session-id";
const JSON: &str = "application/json";
/// Half of what vCenter takes.
const OBJECTS_A_REQUEST: usize = 1000;
const REQUESTS_AT_ONCE: usize = 8;
/// More than a vCenter can hold.
const MAX_NAMES: usize = 20_000;
const LONGEST_TEXT: usize = 256;
/// Each name costs a request, and is rarely changed.
const NAMES_LAST: Duration = Duration::from_secs(3600);

/// For each object that has tags: their names, by the name of their category.
pub type Attached = BTreeMap<Reference, BTreeMap<String, BTreeSet<String>>>;

pub struct Tags {
    endpoint: Arc<Endpoint>,
    login: SharedLogin<SecretString>,
    /// Tags and categories by their ids, with the time of the answer.
    names: Mutex<BTreeMap<String, (Instant, Named)>>,
    /// Held while names are asked for, so that each is asked for once.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct Body<T> {
    /// It may be null, but not missing.
    #[serde(deserialize_with = "T::deserialize")]
    value: T,
}

#[derive(Deserialize)]
struct Association {
    object_id: Reference,
    tag_ids: Option<Vec<String>>,
}

/// A tag or a category.
#[derive(Clone, Deserialize)]
struct Named {
    name: String,
    category_id: Option<String>,
}

impl Tags {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, login: SharedLogin::default(), names: Mutex::default(), asking: Default::default() }
    }

    pub async fn attached_to(&self, objects: &[&Reference]) -> Result<Attached, ApiError> {
        let mut url = url(&self.endpoint, &["tagging", "tag-association"]);
        url.set_query(Some("~action=list-attached-tags-on-objects"));
        let mut attached = Attached::new();
        for batch in objects.chunks(OBJECTS_A_REQUEST) {
            let body = json!({"object_ids": batch}).to_string();
            let reply = self.send(|| Request::post(url.clone(), JSON, body.clone())).await?;
            let associations = self.value::<Option<Vec<Association>>>(&reply)?.unwrap_or_default();
            let tags = self
                .names("tag", associations.iter().flat_map(|each| each.tag_ids.iter().flatten().cloned()).collect())
                .await?;
            let categories =
                self.names("category", tags.values().filter_map(|tag| tag.category_id.clone()).collect()).await?;
            for Association { object_id, tag_ids } in associations {
                let own = attached.entry(object_id).or_default();
                for tag in tag_ids.iter().flatten().filter_map(|id| tags.get(id)) {
                    let Some(category) = tag.category_id.as_ref().and_then(|id| categories.get(id)) else { continue };
                    own.entry(category.name.clone()).or_default().insert(tag.name.clone());
                }
            }
        }
        Ok(attached)
    }

    /// Fails if the config names a category that does not exist. One that was seen costs no request.
    pub async fn check(&self, Categories { zone, region }: &Categories) -> Result<(), ApiError> {
        let missing = || {
            let names = lock(&self.names);
            let exists =
                |name: &str| names.values().any(|(_, known)| known.category_id.is_none() && known.name == name);
            [zone, region].into_iter().find(|name| !exists(name))
        };
        if missing().is_some() {
            let reply = self.send(|| Request::get(url(&self.endpoint, &["tagging", "category"]))).await?;
            self.names("category", self.value::<Option<_>>(&reply)?.unwrap_or_default()).await?;
        }
        missing().map_or(Ok(()), |name| {
            let why =
                format!("{} has no tag category \"{}\" that its user may read", self.endpoint.place, excerpt(name));
            Err(ApiError::Config(format!("{why}; check zone and region under labels")))
        })
    }

    /// One that has just been deleted is left out.
    async fn names(&self, kind: &'static str, ids: BTreeSet<String>) -> Result<BTreeMap<String, Named>, ApiError> {
        if ids.len() > MAX_NAMES || ids.iter().any(|id| id.len() > LONGEST_TEXT) {
            let why =
                format!("{} names more than the limit of 20,000 tags, or an id over 256 bytes", self.endpoint.place);
            return Err(ApiError::TooLarge(format!("{why}; check any proxy")));
        }
        let unknown = || {
            let mut names = lock(&self.names);
            names.retain(|_, (since, _)| since.elapsed() < NAMES_LAST);
            Vec::from_iter(ids.iter().filter(|id| !names.contains_key(*id)).cloned())
        };
        if !unknown().is_empty() {
            let _turn = self.asking.lock().await;
            stream::iter(unknown())
                .map(Ok)
                .try_for_each_concurrent(REQUESTS_AT_ONCE, |id| self.learn(kind, id))
                .await?;
        }
        let names = lock(&self.names);
        Ok(ids.iter().filter_map(|id| Some((id.clone(), names.get(id)?.1.clone()))).collect())
    }

    async fn learn(&self, kind: &str, id: String) -> Result<(), ApiError> {
        let url = url(&self.endpoint, &["tagging", kind, &format!("id:{id}")]);
        let reply = self.send(|| Request::get(url.clone())).await?;
        if reply.status != 404 {
            let mut named: Named = self.value(&reply)?;
            named.name = named.name.chars().take(LONGEST_TEXT).collect();
            named.category_id.take_if(|id| id.len() > LONGEST_TEXT);
            lock(&self.names).insert(id, (Instant::now(), named));
        }
        Ok(())
    }

    /// A reply of any status, after one new login if the last has ended.
    async fn send(&self, request: impl Fn() -> Request) -> Result<Reply, ApiError> {
        let send = async || {
            let token = self.login.session(|| log_in(self.endpoint.clone())).await?;
            let request = request().header("accept", JSON).header(SESSION_HEADER, token.expose_secret());
            Ok::<_, ApiError>((self.endpoint.http.send(request).await?, token))
        };
        let (reply, token) = send().await?;
        if reply.status != 401 {
            return Ok(reply);
        }
        self.login.forget(&token);
        Ok(send().await?.0)
    }

    fn value<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T, ApiError> {
        match reply.status.as_u16() {
            200..=299 => Ok(reply.json::<Body<T>>()?.value),
            401 => Err(self.endpoint.login_not_kept()),
            403 => Err(self.endpoint.forbidden("403 for tags")),
            _ => Err(self.endpoint.refusal(reply)),
        }
    }
}

impl Drop for Tags {
    fn drop(&mut self) {
        let (Some(login), endpoint) = (self.login.take(), self.endpoint.clone()) else { return };
        logout::start(async move {
            let Ok(token) = login.await else { return };
            let request = Request::delete(url(&endpoint, &["session"])).header(SESSION_HEADER, token.expose_secret());
            if let Err(error) = endpoint.http.send(request).await {
                tracing::debug!("the login for tags was not ended: {error}");
            }
        });
    }
}

fn url(endpoint: &Endpoint, path: &[&str]) -> Url {
    below(&endpoint.url, &[&["rest", "com", "vmware", "cis"], path].concat())
}

async fn log_in(endpoint: Arc<Endpoint>) -> Result<SecretString, ApiError> {
    let basic = STANDARD.encode(format!("{}:{}", endpoint.user, endpoint.password.expose_secret()));
    endpoint.http.conceal(&basic);
    let request = Request::post(url(&endpoint, &["session"]), JSON, String::new()).header("accept", JSON);
    let reply = endpoint.http.send(request.header("authorization", format!("Basic {basic}"))).await?;
    let token = match reply.status.as_u16() {
        200..=299 => reply.json::<Body<String>>()?.value,
        401 => return Err(endpoint.wrong_password(&reply, None)),
        _ => return Err(endpoint.refusal(&reply)),
    };
    endpoint.http.conceal(&token);
    Ok(token.into())
}
