//! The SOAP login, and the calls that are made with it.

use std::sync::Arc;

use roxmltree::Node;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

use super::endpoint::{Endpoint, SoapError};
use super::objects::{Objects, VM};
use super::xml::{Reference, Xml, child, child_text, children};
use crate::net::{ApiError, Reply, SharedLogin, logout};

const COOKIE: &str = "vmware_soap_session";
/// More than a vCenter can hold.
const MAX_OBJECTS: usize = 50_000;
const MAX_MIB: usize = 512;
/// VMs with one UUID. A few replicas are usual.
const MAX_TWINS: usize = 100;

/// Logs in when it must, and out when it is dropped, since vCenter caps open logins.
pub struct Soap {
    endpoint: Arc<Endpoint>,
    /// Apart from the login, so that the exit does not wait for a vCenter that has never answered.
    service: SharedLogin<Service>,
    login: SharedLogin<Session>,
}

/// What a vCenter tells before a login.
pub struct Service {
    /// Another vCenter at the same address has another, and numbers its VMs anew.
    pub uuid: String,
    pub knows_failover: bool,
    pub root_folder: Reference,
    session_manager: Reference,
    search_index: Reference,
    view_manager: Reference,
    property_collector: Reference,
}

pub struct Session {
    endpoint: Arc<Endpoint>,
    cookie: SecretString,
    pub service: Arc<Service>,
    /// The server keeps them current, and destroys them with the session.
    pub vm_views: Mutex<Vec<Reference>>,
}

impl Soap {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, service: SharedLogin::default(), login: SharedLogin::default() }
    }

    /// If the login turns out to have ended, all of `work` is done again, so that no answer to that login counts.
    pub async fn run<T, F>(&self, work: impl Fn(Arc<Session>) -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, SoapError>>,
    {
        let session = self.session().await?;
        match work(session.clone()).await {
            Err(SoapError::LoggedOut(_)) => {
                self.service.forget(&session.service);
                self.login.forget(&session);
                Ok(work(self.session().await?).await?)
            }
            result => Ok(result?),
        }
    }

    async fn session(&self) -> Result<Arc<Session>, ApiError> {
        let service = self.service.session(|| Service::ask(self.endpoint.clone())).await?;
        self.login.session(|| Session::start(self.endpoint.clone(), service)).await
    }
}

impl Drop for Soap {
    fn drop(&mut self) {
        let Some(login) = self.login.take() else { return };
        logout::start(async move {
            if let Ok(session) = login.await
                && let Err(error) =
                    session.call("Logout", &session.service.session_manager, Xml::default(), |_| Some(())).await
            {
                tracing::debug!("the login was not ended: {}", ApiError::from(error));
            }
        });
    }
}

impl Service {
    async fn ask(endpoint: Arc<Endpoint>) -> Result<Self, ApiError> {
        const METHOD: &str = "RetrieveServiceContent";
        let this = Reference::new("ServiceInstance", "ServiceInstance");
        let reply = endpoint.http.send(endpoint.request(METHOD, &this, Xml::default())).await?;
        Ok(endpoint.read(&reply, METHOD, |response| Self::read(child(response, "returnval")?))?)
    }

    fn read(content: Node) -> Option<Self> {
        let (about, object) = (child(content, "about")?, |name| Reference::read(child(content, name)?));
        let version = child_text(about, "apiVersion")?.split('.').map_while(|number| number.parse::<u32>().ok());
        Some(Self {
            uuid: child_text(about, "instanceUuid").unwrap_or_default().to_owned(),
            knows_failover: version.ge([7, 0, 2]),
            root_folder: object("rootFolder")?,
            session_manager: object("sessionManager")?,
            search_index: object("searchIndex")?,
            view_manager: object("viewManager")?,
            property_collector: object("propertyCollector")?,
        })
    }
}

impl Session {
    async fn start(endpoint: Arc<Endpoint>, service: Arc<Service>) -> Result<Self, ApiError> {
        let account = [Xml::text("userName", &endpoint.user), Xml::text("password", endpoint.password.expose_secret())];
        let reply =
            endpoint.http.send(endpoint.request("Login", &service.session_manager, Xml::from_iter(account))).await?;
        let cookie = endpoint.read(&reply, "Login", |_| session_cookie(&reply))?;
        endpoint.http.conceal(cookie.trim_matches('"'));
        Ok(Self { cookie: format!("{COOKIE}={cookie}").into(), endpoint, service, vm_views: Mutex::default() })
    }

    async fn send(&self, method: &'static str, this: &Reference, arguments: Xml) -> Result<Reply, ApiError> {
        let request = self.endpoint.request(method, this, arguments);
        self.endpoint.http.send(request.header("cookie", self.cookie.expose_secret())).await
    }

    async fn call<T>(
        &self,
        method: &'static str,
        this: &Reference,
        arguments: Xml,
        read: impl FnOnce(Node) -> Option<T>,
    ) -> Result<T, SoapError> {
        self.endpoint.read(&self.send(method, this, arguments).await?, method, read)
    }

    /// Unlike a read of properties, this fails if the login has ended. So its success shows that it had not.
    pub async fn find_by_uuid(&self, uuid: &str) -> Result<Vec<Reference>, SoapError> {
        let arguments = Xml::from_iter([Xml::text("uuid", uuid), Xml::text("vmSearch", "true")]);
        let read = |response: Node| {
            let vm = |found| Reference::read(found).filter(|found| found.kind == VM);
            children(response, "returnval").take(MAX_TWINS).map(vm).collect()
        };
        self.call("FindAllByUuid", &self.service.search_index, arguments, read).await
    }

    /// A view of all objects of one type below `container`.
    pub async fn create_view(&self, container: &Reference, kind: &str) -> Result<Reference, SoapError> {
        let arguments =
            [Xml::reference("container", container), Xml::text("type", kind), Xml::text("recursive", "true")];
        let read = |response: Node| Reference::read(child(response, "returnval")?);
        self.call("CreateContainerView", &self.service.view_manager, Xml::from_iter(arguments), read).await
    }

    /// Adds every page of the answer to `objects`.
    pub async fn retrieve(&self, query: Xml, objects: &mut Objects) -> Result<(), SoapError> {
        let (mut method, mut arguments, mut bytes) = ("RetrievePropertiesEx", query, 0);
        loop {
            let (known, reply) =
                (objects.count(), self.send(method, &self.service.property_collector, arguments).await?);
            let token = self.endpoint.read(&reply, method, |response| {
                let Some(page) = child(response, "returnval") else { return Some(None) };
                children(page, "objects").try_for_each(|object| objects.add(object))?;
                Some(child_text(page, "token").map(str::to_owned))
            })?;
            // After a login has ended, the call succeeds, with this fault in place of each property.
            if objects.withheld.values().any(|fault| fault == "NotAuthenticated") {
                return Err(SoapError::LoggedOut(self.endpoint.login_not_kept()));
            }
            let Some(token) = token else { return Ok(()) };
            bytes += reply.body.len();
            if objects.count() == known || objects.count() > MAX_OBJECTS || bytes > MAX_MIB << 20 {
                return Err(SoapError::Other(ApiError::BadReply(format!(
                    "the list of {} does not end within the limit of 50,000 objects or {MAX_MIB} MiB; \
                     name fewer datacenters, or check for a proxy that mangles its paging",
                    self.endpoint.place
                ))));
            }
            (method, arguments) = ("ContinueRetrievePropertiesEx", Xml::text("token", &token));
        }
    }
}

fn session_cookie(reply: &Reply) -> Option<String> {
    let cookies = reply.headers.get_all("set-cookie").iter().filter_map(|header| header.to_str().ok());
    let mut pairs = cookies.filter_map(|cookie| cookie.split(';').next()?.split_once('='));
    pairs.find(|(name, _)| *name == COOKIE).map(|(_, value)| value.to_owned())
}
