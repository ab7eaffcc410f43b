//! Where the server is and who we are, from a kubeconfig or a pod's service account.
//! They are read afresh for each request, which is how rotation is followed.

mod certificate;
mod kubeconfig;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use url::Url;

use super::Options;
use super::api::{Error, Transport};
use crate::config::typed_text;
use crate::host::Root;
use crate::model::Failure;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const MAX_FILE: u64 = 1 << 20;

pub struct Credentials {
    pub transport: Transport,
    pub token: Option<SecretString>,
    pub node_name: String,
}

impl Credentials {
    pub fn load(options: &Options) -> Result<Self, Error> {
        let (mut transport, mut token) = match &options.kubeconfig {
            Some(path) => from_kubeconfig(path, options)?,
            None => from_pod(Path::new(SERVICE_ACCOUNT), options).map_err(Error::Credentials)?,
        };
        let identity = transport.identity.as_ref();
        let node_name = (options.node_name.clone())
            .or_else(|| certificate::node_name(identity?.expose_secret()))
            .unwrap_or_else(|| options.host_name.trim().to_lowercase());
        // Like kubectl, send no credential in the clear.
        if transport.server.scheme() != "https" {
            (transport.identity, token) = (None, None);
        }
        Ok(Self { transport, token, node_name })
    }
}

type Loaded = (Transport, Option<SecretString>);

fn from_pod(folder: &Path, options: &Options) -> Result<Loaded, String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let not_in_a_pod =
        |why: &str| format!("no kubeconfig is set, and {why}; set kubeconfig, for instance to the kubelet's");
    let file = |name| {
        let content = Root::new("/").read(folder.join(name), MAX_FILE);
        content.map_err(|failure| not_in_a_pod(&failure.to_string()))
    };
    let server = match (&options.api_server, variable("KUBERNETES_SERVICE_HOST")) {
        (Some(server), _) => server.clone(),
        (None, Some(host)) => {
            let port = variable("KUBERNETES_SERVICE_PORT").unwrap_or_else(|| "443".into());
            if host.contains(':') {
                server_url(&format!("https://[{host}]:{port}"))?
            } else {
                server_url(&format!("https://{host}:{port}"))?
            }
        }
        (None, None) => return Err(not_in_a_pod("this is not a pod")),
    };
    let token = token(&file("token")?);
    let mut transport = Transport::new(server);
    transport.roots = Some(file("ca.crt")?);
    Ok((transport, token))
}

fn from_kubeconfig(path: &Path, options: &Options) -> Result<Loaded, Error> {
    let files = Files::beside(path, &options.root);
    let bytes = files.root.read(&files.kubeconfig, MAX_FILE).map_err(|failure| match failure {
        Failure::Absent(_) => Error::NoKubeconfig(path.to_owned()),
        failure => Error::Credentials(failure.to_string()),
    })?;
    typed_text(&bytes)
        .and_then(|text| interpret(&text, &files, options))
        .map_err(|why| Error::Credentials(format!("{}: {why}", path.display())))
}

fn interpret(text: &str, files: &Files, options: &Options) -> Result<Loaded, String> {
    let (cluster, user) = kubeconfig::parse(text)?;
    let server = match (&options.api_server, &cluster.server) {
        (Some(server), _) => server.clone(),
        (None, Some(server)) => server_url(server)?,
        (None, None) => return Err("its cluster has no server; set kube-api-server".into()),
    };
    let roots = files.data_or_file(
        "certificate-authority",
        cluster.certificate_authority_data,
        cluster.certificate_authority,
    )?;
    let certificate =
        files.data_or_file("client-certificate", user.client_certificate_data, user.client_certificate)?;
    let key = files.data_or_file("client-key", user.client_key_data, user.client_key)?;
    let identity = match (certificate, key) {
        // kubeadm keeps both in one file, and a chain must not be sent twice.
        (Some(certificate), Some(key)) if certificate == key => Some(key),
        (Some(certificate), Some(key)) => Some([certificate, key].join(&b'\n')),
        (None, None) => None,
        _ => return Err("its user needs both client-certificate and client-key".into()),
    };
    let token = match files.data_or_file("tokenFile", None, user.token_file)? {
        Some(content) => token(&content),
        None => user.token.and_then(|t| token(t.expose_secret().as_bytes())),
    };
    let transport = Transport {
        server,
        roots,
        identity: identity.map(SecretSlice::from),
        insecure: cluster.insecure_skip_tls_verify == Some(true),
        server_name: cluster.tls_server_name.filter(|name| !name.is_empty()),
        proxy: cluster.proxy_url.filter(|url| !url.expose_secret().is_empty()),
    };
    Ok((transport, token))
}

fn token(content: &[u8]) -> Option<SecretString> {
    let text = String::from_utf8_lossy(content.trim_ascii());
    (!text.is_empty()).then(|| text.as_ref().into())
}

fn server_url(text: &str) -> Result<Url, String> {
    let scheme = if text.contains("://") { "" } else { "https://" };
    Url::parse(&format!("{scheme}{text}"))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| "the API server's address is not an https:// URL".into())
}

/// The files that a kubeconfig names, found as its owner finds them.
struct Files {
    root: Root,
    /// As seen from inside the root.
    kubeconfig: PathBuf,
}

impl Files {
    fn beside(kubeconfig: &Path, root: &Path) -> Self {
        match kubeconfig.strip_prefix(root) {
            Ok(inner) if root.parent().is_some() => {
                Self { root: Root::new(root), kubeconfig: Path::new("/").join(inner) }
            }
            _ => Self { root: Root::new("/"), kubeconfig: kubeconfig.to_owned() },
        }
    }

    fn data_or_file(
        &self,
        key: &str,
        data: Option<SecretString>,
        file: Option<String>,
    ) -> Result<Option<Vec<u8>>, String> {
        if let Some(data) = data.filter(|data| !data.expose_secret().is_empty()) {
            let data: String = data.expose_secret().split_whitespace().collect();
            let decoded = STANDARD.decode(data).map(Some);
            return decoded.map_err(|_| format!("{key}-data is not base64"));
        }
        let Some(file) = file.filter(|file| !file.is_empty()) else {
            return Ok(None);
        };
        // Name no "path" that is really the key, pasted under the wrong heading.
        let is_path = file.len() < 200 && !file.contains('\n');
        let path = self.kubeconfig.with_file_name("").join(file);
        self.root.read(path, MAX_FILE).map(Some).map_err(|failure| {
            if is_path { format!("{key}: {failure}") } else { format!("{key} must be the path of a file") }
        })
    }
}
