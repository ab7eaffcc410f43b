//! Which way to log in the options describe, and the request for it.

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::options::Key::{self, *};
use super::options::{Given, Options};
use crate::cloud::CloudContext;
use crate::config::ConfigError;
use crate::model::text::excerpt;

const USER_DOMAIN: [Key; 4] = [UserDomainId, UserDomainName, DomainId, DomainName];
const PROJECT_DOMAIN: [Key; 4] = [TenantDomainId, TenantDomainName, DomainId, DomainName];
const DEFAULT_DOMAIN: [Key; 2] = [DefaultDomainId, DefaultDomainName];

pub struct Credentials {
    method: Method,
    scope: Scope,
    pub secret: SecretString,
    /// Where the secret was given, for messages.
    pub origin: String,
}

enum Method {
    Password(Named),
    /// The credential's id, or its name and its owner.
    Application(String, Option<Named>),
    Token,
}

enum Scope {
    None,
    Project(Named),
    Trust(String),
    System,
}

enum Named {
    Id(String),
    /// With its domain, or else the error for a Keystone that has domains.
    Name(String, Result<Value, String>),
}

impl Named {
    fn v3(&self) -> Result<Value, String> {
        Ok(match self {
            Self::Id(id) => json!({"id": id}),
            Self::Name(name, domain) => json!({"name": name, "domain": domain.clone()?}),
        })
    }

    fn v2(&self, id_key: &str, name_key: &str, into: &mut Value) {
        match self {
            Self::Id(id) => into[id_key] = json!(id),
            Self::Name(name, _) => into[name_key] = json!(name),
        }
    }
}

impl Credentials {
    /// The highest place that holds a secret decides the method. `None` if no place begins to describe a login.
    pub fn choose(options: &Options, context: &CloudContext) -> Result<Option<Self>, ConfigError> {
        let needs = |given: &Given, what: &str, key: Key| {
            given.error(&format!("it needs {what} as well; {}", options.advice(context, key)))
        };
        let named = |(key, given): (Key, &Given), domain_keys: &[Key]| {
            if ![Username, TenantName].contains(&key) {
                return Named::Id(given.text.clone());
            }
            // The old provider has one domain for the user and the project.
            let domain =
                [domain_keys, &DEFAULT_DOMAIN, &USER_DOMAIN].into_iter().find_map(|keys| options.first_of(keys));
            let field = |key| {
                if [UserDomainId, TenantDomainId, DomainId, DefaultDomainId].contains(&key) { "id" } else { "name" }
            };
            let domain = domain.map(|(key, domain)| json!({field(key): domain.text}));
            let missing = || needs(given, "a domain, often Default,", UserDomainName).0;
            Named::Name(given.text.clone(), domain.ok_or_else(missing))
        };
        let scope = match options.first_of(&[TrustId, TenantId, TenantName, SystemScope]) {
            Some((TrustId, trust)) => Scope::Trust(trust.text.clone()),
            Some((SystemScope, _)) => Scope::System,
            Some(project) => Scope::Project(named(project, &PROJECT_DOMAIN)),
            None => Scope::None,
        };
        let trustee_keys = usize::from(!matches!(scope, Scope::Trust(_)));
        let user = options.first_of(&[TrusteeId, UserId, Username][trustee_keys..]);
        let application = options.first_of(&[ApplicationCredentialId, ApplicationCredentialName]);
        let secrets = [TrusteePassword, AuthType, Token, ApplicationCredentialSecret, Password];
        let Some((kind, secret)) = options.first_of(&secrets[trustee_keys..]) else {
            return match (application, user) {
                (Some((_, given)), _) => Err(needs(given, "its secret", ApplicationCredentialSecret)),
                (_, Some((_, given))) => Err(needs(given, "a password", Password)),
                _ => Ok(None),
            };
        };
        let user = || user.map(|user| named(user, &USER_DOMAIN)).ok_or_else(|| needs(secret, "a user", Username));
        let (method, scope) = match (kind, application) {
            (AuthType, _) => {
                let supported = "use password, token or v3applicationcredential";
                return Err(secret.error(&format!("{} is not supported; {supported}", excerpt(&secret.text))));
            }
            (Token, _) => (Method::Token, scope),
            (Password | TrusteePassword, _) => (Method::Password(user()?), scope),
            // An application credential has its project built in, and Keystone refuses any scope.
            (_, Some((ApplicationCredentialId, id))) => (Method::Application(id.text.clone(), None), Scope::None),
            (_, Some((_, name))) => (Method::Application(name.text.clone(), Some(user()?)), Scope::None),
            (_, None) => return Err(needs(secret, "the credential's id", ApplicationCredentialId)),
        };
        Ok(Some(Self { method, scope, secret: secret.text.as_str().into(), origin: secret.origin.clone() }))
    }

    /// Keystone v2.0 has no trusts, application credentials or system scope.
    pub fn need_v3(&self) -> bool {
        matches!(self.method, Method::Application(..)) || matches!(self.scope, Scope::Trust(_) | Scope::System)
    }

    /// Differs for any two logins that Keystone could answer differently. It holds the secret.
    pub fn fingerprint(&self) -> String {
        self.v3_request().unwrap_or_else(|_| self.v2_request()).to_string()
    }

    /// A token with no scope to change to is used as it is.
    pub fn are_a_ready_token(&self) -> bool {
        matches!((&self.method, &self.scope), (Method::Token, Scope::None))
    }

    pub fn v3_request(&self) -> Result<Value, String> {
        let secret = self.secret.expose_secret();
        let (method, proof) = match &self.method {
            Method::Password(user) => {
                let mut user = user.v3()?;
                user["password"] = json!(secret);
                ("password", json!({"user": user}))
            }
            Method::Application(id, None) => ("application_credential", json!({"id": id, "secret": secret})),
            Method::Application(name, Some(user)) => {
                ("application_credential", json!({"name": name, "user": user.v3()?, "secret": secret}))
            }
            Method::Token => ("token", json!({"id": secret})),
        };
        let mut auth = json!({"identity": {"methods": [method], method: proof}});
        match &self.scope {
            Scope::None => {}
            Scope::Project(project) => auth["scope"] = json!({"project": project.v3()?}),
            Scope::System => auth["scope"] = json!({"system": {"all": true}}),
            Scope::Trust(id) => auth["scope"] = json!({"OS-TRUST:trust": {"id": id}}),
        }
        Ok(json!({"auth": auth}))
    }

    pub fn v2_request(&self) -> Value {
        let secret = self.secret.expose_secret();
        let mut auth = match &self.method {
            Method::Password(user) => {
                let mut proof = json!({"password": secret});
                user.v2("userId", "username", &mut proof);
                json!({"passwordCredentials": proof})
            }
            _ => json!({"token": {"id": secret}}),
        };
        if let Scope::Project(project) = &self.scope {
            project.v2("tenantId", "tenantName", &mut auth);
        }
        json!({"auth": auth})
    }

    /// What to check when Keystone refuses. It does not tell a wrong secret from a missing role.
    pub fn advice(&self) -> String {
        let also = match (&self.method, &self.scope) {
            (Method::Application(..), _) => "the credential's id or name, and that it has not expired",
            (Method::Token, _) => "and that the token has not expired",
            (_, Scope::Trust(_)) => "the trustee and the trust's id",
            _ => "the user and its domain, and that it has a role in the project",
        };
        format!("check {}, {also}", self.origin)
    }
}
