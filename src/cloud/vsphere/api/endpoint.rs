//! One vCenter's address and account, and one SOAP call to it.

use std::sync::Arc;

use roxmltree::Node;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::xml::{self, Reference, Unreadable, Xml, child, child_text, subtype};
use crate::cloud::CloudContext;
use crate::cloud::common::api::{USUAL_REQUEST_TIMEOUT, below, foreign_reply};
use crate::cloud::vsphere::config::{self, VCenterConfig};
use crate::net::{ApiClient, ApiError, Reply, Request};

/// An older vCenter answers in its own version.
const SOAP_ACTION: &str = "urn:vim25/7.0.2.0";

pub struct Endpoint {
    pub http: ApiClient,
    pub name: String,
    pub url: Url,
    pub user: String,
    pub password: SecretString,
    /// As in "vCenter vc.example.org in /etc/kubernetes/vsphere.conf".
    pub place: String,
}

pub enum SoapError {
    LoggedOut(ApiError),
    NotFound(Option<Reference>, ApiError),
    Other(ApiError),
}

impl From<ApiError> for SoapError {
    fn from(error: ApiError) -> Self {
        Self::Other(error)
    }
}

impl From<SoapError> for ApiError {
    fn from(error: SoapError) -> Self {
        let (SoapError::LoggedOut(error) | SoapError::NotFound(_, error) | SoapError::Other(error)) = error;
        error
    }
}

impl Endpoint {
    pub fn new(context: &CloudContext, config: VCenterConfig) -> Self {
        let VCenterConfig { name, url, user, password, tls, .. } = config;
        let place = config::place(&name, context);
        let account = [url.as_str(), &user, password.expose_secret()];
        let http = ApiClient::new(context.net.clone(), tls, USUAL_REQUEST_TIMEOUT, place.clone(), &account);
        http.conceal(password.expose_secret());
        Self { http, name, url, user, password, place }
    }

    pub fn request(&self, method: &'static str, this: &Reference, arguments: Xml) -> Request {
        let body = arguments.into_call(method, this);
        Request::post(below(&self.url, &["sdk"]), "text/xml; charset=utf-8", body).header("soapaction", SOAP_ACTION)
    }

    /// What `read` makes of the element that answers `method`. It gives `None` for what no vCenter says.
    pub fn read<T>(&self, reply: &Reply, method: &str, read: impl FnOnce(Node) -> Option<T>) -> Result<T, SoapError> {
        let document = match xml::parse(&reply.body) {
            Ok(document) => document,
            Err(_) if !reply.status.is_success() => return Err(self.refusal(reply).into()),
            Err(Unreadable::TooLarge) => {
                let why = format!("the reply of {} is over the limit of {}", reply.place(), xml::LIMITS);
                return Err(ApiError::TooLarge(why).into());
            }
            Err(_) if reply.body.starts_with(b"{") => return Err(self.foreign(reply).into()),
            Err(Unreadable::Malformed) => {
                let why = format!("{} answered with cut or malformed XML", reply.place());
                let message = format!("{why}; check {}, and any proxy", self.place);
                return Err(ApiError::BrokenReply { message, source: None }.into());
            }
        };
        match child(document.root_element(), "Body").and_then(|body| body.first_element_child()) {
            Some(fault) if fault.tag_name().name() == "Fault" => Err(self.fault(reply, fault)),
            _ if !reply.status.is_success() => Err(self.refusal(reply).into()),
            content => content
                .filter(|content| content.tag_name().name().strip_suffix("Response") == Some(method))
                .and_then(read)
                .ok_or_else(|| self.foreign(reply).into()),
        }
    }

    fn fault(&self, reply: &Reply, fault: Node) -> SoapError {
        let detail = child(fault, "detail").and_then(|detail| detail.first_element_child());
        let kind = detail.map(|detail| subtype(detail).unwrap_or(detail.tag_name().name())).unwrap_or("a SOAP fault");
        let kind = kind.strip_suffix("Fault").unwrap_or(kind);
        let words = child_text(fault, "faultstring").map_or(kind.to_owned(), |text| format!("{kind}: {text}"));
        match kind {
            "InvalidLogin" => self.wrong_password(reply, Some(&words)).into(),
            "NoPermission" => self.forbidden(&self.http.quote(&words)).into(),
            "NotAuthenticated" => SoapError::LoggedOut(self.login_not_kept()),
            "ManagedObjectNotFound" => {
                let object = detail.and_then(|detail| Reference::read(child(detail, "obj")?));
                let why = format!("an object of {} vanished while it was read", self.place);
                SoapError::NotFound(object, ApiError::partial(why))
            }
            _ => self.http.refusal(reply, Some(&words), &format!("check {}", self.place)).into(),
        }
    }

    pub fn wrong_password(&self, reply: &Reply, words: Option<&str>) -> ApiError {
        let advice = format!("check user and password for {}, and that the account is not locked", self.place);
        self.http.credentials_refused(reply, words, &advice)
    }

    pub fn forbidden(&self, what: &str) -> ApiError {
        let advice = "give its user the role Read-only on the VMs and on all that lies above them";
        ApiError::Forbidden(format!("{} refused to answer ({what}); {advice}", self.place))
    }

    pub fn login_not_kept(&self) -> ApiError {
        let message = format!("{} does not know the login that it just gave; check any proxy", self.place);
        ApiError::Login(Arc::new(ApiError::BrokenReply { message, source: None }))
    }

    pub fn refusal(&self, reply: &Reply) -> ApiError {
        self.http.refusal(reply, None, &format!("check {}", self.place))
    }

    pub fn foreign(&self, reply: &Reply) -> ApiError {
        foreign_reply(reply, "a vCenter", &self.place)
    }
}
