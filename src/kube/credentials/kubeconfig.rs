//! The kubeconfig format, reduced to the current context's cluster and user.

use secrecy::SecretString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config::yaml;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    contexts: Option<Vec<Entry<Context>>>,
    clusters: Option<Vec<Entry<Cluster>>>,
    users: Option<Vec<Entry<User>>>,
}

#[derive(Deserialize)]
struct Entry<T> {
    name: String,
    #[serde(rename = "context", alias = "cluster", alias = "user")]
    body: Option<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Option<String>,
    pub certificate_authority: Option<String>,
    pub certificate_authority_data: Option<SecretString>,
    pub insecure_skip_tls_verify: Option<bool>,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<SecretString>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub client_certificate: Option<String>,
    pub client_certificate_data: Option<SecretString>,
    pub client_key: Option<String>,
    pub client_key_data: Option<SecretString>,
    pub token: Option<SecretString>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<String>,
    exec: Option<IgnoredAny>,
    auth_provider: Option<IgnoredAny>,
    username: Option<IgnoredAny>,
    #[serde(rename = "as")]
    impersonate: Option<IgnoredAny>,
}

pub fn parse(text: &str) -> Result<(Cluster, User), String> {
    let file: Option<File> = yaml::parse(text)?;
    let file = file.unwrap_or_default();
    let current = file.current_context.filter(|name| !name.is_empty());
    let current = current.ok_or("no current-context; set one with `kubectl config use-context`")?;
    let context = find(file.contexts, "context", &current)?;
    let cluster = find(file.clusters, "cluster", &context.cluster.unwrap_or_default())?;
    let user = match context.user.filter(|name| !name.is_empty()) {
        Some(name) => find(file.users, "user", &name)?,
        None => User::default(),
    };
    let unsupported = [
        (&user.exec, "an exec plugin"),
        (&user.auth_provider, "an auth-provider"),
        (&user.username, "a user name and password"),
        (&user.impersonate, "impersonation"),
    ];
    if let Some((_, what)) = unsupported.iter().find(|(field, _)| field.is_some()) {
        return Err(format!(
            "its user needs {what}, which nodemeta does not support; \
             use a client certificate or a token, or run the DaemonSet"
        ));
    }
    Ok((cluster, user))
}

fn find<T: Default>(entries: Option<Vec<Entry<T>>>, what: &str, name: &str) -> Result<T, String> {
    let found = entries.into_iter().flatten().find(|e| e.name == name);
    found
        .map(|entry| entry.body.unwrap_or_default())
        .ok_or_else(|| format!("the {what} {name:?} is used, but not defined"))
}
