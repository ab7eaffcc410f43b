//! Where the server is and who we are, from kubeconfigs or a pod's service account.
//! kube would read the files that they name only once, and outside `root`, so they are read here.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::config::{AuthInfo, Cluster, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::Error;
use crate::config::{lossy_text, typed_text, yaml};
use crate::host::{Root, read_given};
use crate::model::text::join;
use crate::net::{ClientCertificate, Tls};

pub const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const MAX_FILE: u64 = 1 << 20;

/// Where to find the credentials.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Merged as kubectl does. With none, the pod's service account is used.
    pub kubeconfigs: Vec<PathBuf>,
    pub api_server: Option<Url>,
    /// Prefix for the paths named in a kubeconfig that lies under it.
    pub root: PathBuf,
}

pub struct Credentials {
    pub server: Url,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub tls: Tls,
    /// Changes with any of the files.
    pub fingerprint: u64,
}

impl Credentials {
    pub fn load(access: &Access) -> Result<Self, Error> {
        let mut files = Files::default();
        if access.kubeconfigs.is_empty() {
            let advice =
                |why| format!("no kubeconfig is set, and {why}; set kubeconfig, for instance to the kubelet's");
            let loaded = service_account(access).and_then(|(cluster, user)| files.load(cluster, user, access));
            return loaded.map_err(|why| Error::Credentials(advice(why)));
        }
        let present: Vec<_> = access.kubeconfigs.iter().filter(|path| !is_absent(path, &access.root)).collect();
        if present.is_empty() {
            return Err(Error::NoKubeconfig(access.kubeconfigs[0].clone()));
        }
        let mut merged = Kubeconfig::default();
        for path in &present {
            let invalid = |why: String| Error::Credentials(format!("{}: {why}", path.display()));
            let next = files.kubeconfig(path, &access.root).map_err(invalid)?;
            merged = merged.merge(next).map_err(|error| invalid(error.to_string()))?;
        }
        let context = current_context(merged);
        if context.as_ref().is_ok_and(|(_, user)| is_bootstrapping(user)) {
            return Err(Error::Bootstrapping);
        }
        let loaded = context.and_then(|(cluster, user)| files.load(cluster, user, access));
        loaded.map_err(|why| Error::Credentials(format!("{}: {why}", join(present.iter().map(|p| p.display()), ", "))))
    }

    /// `NAME`, if the client certificate is for `system:node:NAME`.
    pub fn node_name(&self) -> Option<String> {
        given(self.tls.identity.as_ref()?.name()?.strip_prefix("system:node:").map(str::to_owned))
    }
}

fn service_account(access: &Access) -> Result<(Cluster, AuthInfo), String> {
    let variable = |name| given(std::env::var(name).ok());
    let port = variable("KUBERNETES_SERVICE_PORT").unwrap_or_else(|| "443".into());
    let server = variable("KUBERNETES_SERVICE_HOST")
        .map(|host| if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") });
    if server.is_none() && access.api_server.is_none() {
        return Err("this is not a pod".into());
    }
    let file = |name| Some(format!("{SERVICE_ACCOUNT}/{name}"));
    let cluster = Cluster { server, certificate_authority: file("ca.crt"), ..Cluster::default() };
    Ok((cluster, AuthInfo { token_file: file("token"), ..AuthInfo::default() }))
}

fn current_context(file: Kubeconfig) -> Result<(Cluster, AuthInfo), String> {
    let undefined = |what: &str, name: &str| format!("the {what} {name:?} is used, but not defined");
    let name = given(file.current_context).ok_or("no current-context; set one with `kubectl config use-context`")?;
    let context = file.contexts.into_iter().find(|entry| entry.name == name).and_then(|entry| entry.context);
    let context = context.ok_or_else(|| undefined("context", &name))?;
    let cluster = file.clusters.into_iter().find(|entry| entry.name == context.cluster);
    let cluster = cluster.ok_or_else(|| undefined("cluster", &context.cluster))?.cluster;
    let user = file.auth_infos.into_iter().find(|entry| Some(&entry.name) == context.user.as_ref());
    Ok((cluster.unwrap_or_default(), user.and_then(|entry| entry.auth_info).unwrap_or_default()))
}

/// A kubelet writes its kubeconfig first, and this file once its certificate has been signed.
fn is_bootstrapping(user: &AuthInfo) -> bool {
    let file = user.client_certificate.as_deref().map(Path::new);
    file.is_some_and(|file| file.ends_with("kubelet-client-current.pem") && file.try_exists().is_ok_and(|is| !is))
}

/// To kubectl, an empty value is none.
pub fn given(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.is_empty())
}

/// The root that a kubeconfig's owner sees, and the kubeconfig's path in it.
fn locate(kubeconfig: &Path, root: &Path) -> (Root, PathBuf) {
    match kubeconfig.strip_prefix(root) {
        Ok(inner) if root.parent().is_some() => (Root::new(root), Path::new("/").join(inner)),
        _ => (Root::new("/"), std::path::absolute(kubeconfig).unwrap_or_default()),
    }
}

fn is_absent(kubeconfig: &Path, root: &Path) -> bool {
    let (root, path) = locate(kubeconfig, root);
    root.resolve(path).try_exists().is_ok_and(|exists| !exists)
}

/// The top of a kubeconfig. kube's own type refuses a repeated key, which kubectl takes.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    clusters: Option<Vec<NamedCluster>>,
    contexts: Option<Vec<NamedContext>>,
    users: Option<Vec<NamedAuthInfo>>,
}

/// Reads files, and hashes all that it has read.
#[derive(Default)]
struct Files(DefaultHasher);

impl Files {
    /// Parses a kubeconfig, and makes each path in it the one that we must open.
    fn kubeconfig(&mut self, path: &Path, root: &Path) -> Result<Kubeconfig, String> {
        let (root, path) = locate(path, root);
        // Outside a root it may be a pipe, as from `<(…)`.
        let bytes = if root == Root::new("/") { read_given(&path, MAX_FILE) } else { root.read(&path, MAX_FILE) };
        let bytes = bytes.map_err(|failure| failure.to_string())?;
        bytes.hash(&mut self.0);
        let File { current_context, clusters, contexts, users } = yaml::parse(typed_text(&bytes)?)?;
        let mut file = Kubeconfig {
            current_context,
            clusters: clusters.unwrap_or_default(),
            contexts: contexts.unwrap_or_default(),
            auth_infos: users.unwrap_or_default(),
            ..Kubeconfig::default()
        };
        let rebase = |name: &mut Option<String>| {
            *name =
                given(name.take()).map(|name| root.resolve(path.with_file_name("").join(name)).display().to_string());
        };
        for cluster in file.clusters.iter_mut().filter_map(|entry| entry.cluster.as_mut()) {
            rebase(&mut cluster.certificate_authority);
        }
        for user in file.auth_infos.iter_mut().filter_map(|entry| entry.auth_info.as_mut()) {
            [&mut user.client_certificate, &mut user.client_key, &mut user.token_file].into_iter().for_each(rebase);
            let command = user.exec.as_mut().map(|exec| &mut exec.command);
            command.filter(|command| command.as_ref().is_some_and(|name| name.contains('/'))).map(rebase);
        }
        Ok(file)
    }

    fn load(mut self, cluster: Cluster, mut user: AuthInfo, access: &Access) -> Result<Credentials, String> {
        let server = match (&access.api_server, given(cluster.server.clone())) {
            (Some(server), _) => Some(server.clone()),
            (None, Some(server)) if server.contains("://") => Url::parse(&server).ok(),
            (None, Some(server)) => Url::parse(&format!("https://{server}")).ok(),
            (None, None) => return Err("its cluster has no server; set kube-api-server".into()),
        };
        let server = server.filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut server = server.ok_or("the API server's address is not an https:// URL")?;
        let _ = (server.set_username(""), server.set_password(None));

        let (data, file) = (cluster.certificate_authority_data.clone(), cluster.certificate_authority.clone());
        let ca = self.read("certificate-authority", data, file)?;
        let chain =
            self.read("client-certificate", user.client_certificate_data.take(), user.client_certificate.take())?;
        let exposed = |secret: Option<SecretString>| secret.map(|secret| secret.expose_secret().to_owned());
        let key = self.read("client-key", exposed(user.client_key_data.take()), user.client_key.take())?;
        if chain.is_some() != key.is_some() {
            return Err("its user needs both client-certificate and client-key".into());
        }
        let token = self.read("tokenFile", None, user.token_file.take())?;
        let token = token.map(|bytes| lossy_text(&bytes).into_owned()).or(exposed(user.token.take()));
        let token = given(token.map(|token| token.trim().to_owned()));
        // kube would panic.
        if token.as_ref().is_some_and(|token| token.contains(char::is_control)) {
            return Err("the token holds a line break or another control character".into());
        }
        user.token = token.map(SecretString::from);
        let identity = chain.zip(key).map(|(chain, key)| ClientCertificate { chain: chain.into(), key: key.into() });
        let tls = Tls { ca, identity, insecure: cluster.insecure_skip_tls_verify == Some(true), ..Tls::default() };
        Ok(Credentials { server, cluster, user, tls, fingerprint: self.0.finish() })
    }

    fn read(&mut self, key: &str, data: Option<String>, file: Option<String>) -> Result<Option<Vec<u8>>, String> {
        let content = match (given(data), file) {
            (Some(data), _) => STANDARD
                .decode(data.split_whitespace().collect::<String>())
                .map_err(|_| format!("{key}-data is not base64"))?,
            (None, Some(file)) => Root::new("/").read(&file, MAX_FILE).map_err(|failure| {
                // Name no "path" that is really the key, pasted under the wrong heading.
                let is_path = file.len() < 200 && !file.contains('\n');
                if is_path { format!("{key}: {failure}") } else { format!("{key} must be the path of a file") }
            })?,
            (None, None) => return Ok(None),
        };
        content.hash(&mut self.0);
        Ok(Some(content))
    }
}
