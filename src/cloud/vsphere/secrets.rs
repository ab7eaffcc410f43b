//! Credentials in a folder, as Kubernetes mounts a Secret of vSphere's cloud controller.

use std::path::Path;

use crate::cloud::CloudContext;
use crate::config::typed_text;

const USUAL_FOLDER: &str = "/etc/cloud/secrets";

pub struct Folders<'a> {
    context: &'a CloudContext,
    paths: Vec<&'a Path>,
}

impl<'a> Folders<'a> {
    /// A Secret that the config names is not read from the cluster, but may be mounted beside the config.
    pub fn new(context: &'a CloudContext, folder: Option<&'a str>, names_secret: bool) -> Self {
        let beside = Path::new(&context.config.path).parent().filter(|_| names_secret);
        Self { context, paths: [Path::new(folder.unwrap_or(USUAL_FOLDER))].into_iter().chain(beside).collect() }
    }

    /// The user and the password, from the first folder that has them.
    pub fn credentials_for(&self, server: &str) -> Result<Option<(String, String)>, String> {
        self.paths.iter().find_map(|folder| self.in_folder(folder, server).transpose()).transpose()
    }

    fn in_folder(&self, folder: &Path, server: &str) -> Result<Option<(String, String)>, String> {
        let names = self.context.list_named(folder);
        let read = |name: &str| self.text(&folder.join(name));
        if names.contains(&format!("{server}.vc-session-manager-url")) {
            return Err("a login by vc-session-manager-url is not supported; give a user's name and password".into());
        }
        let by_server = [format!("{server}.username"), format!("{server}.password")];
        if by_server.iter().any(|name| names.contains(name)) {
            return Ok(Some((read(&by_server[0])?, read(&by_server[1])?)));
        }
        // A Secret's key cannot hold the colons of an IPv6 address.
        for suffix in names.iter().filter_map(|name| name.strip_prefix("server_")) {
            if read(&format!("server_{suffix}"))? == server {
                return Ok(Some((read(&format!("username_{suffix}"))?, read(&format!("password_{suffix}"))?)));
            }
        }
        Ok(None)
    }

    /// Less a final line end.
    fn text(&self, path: &Path) -> Result<String, String> {
        let path = path.to_string_lossy();
        let bytes = self.context.read_named(&path).map_err(|failure| failure.to_string())?;
        let text = typed_text(&bytes).map_err(|why| format!("{path}: {why}"))?;
        let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
        if line.is_empty() { Err(format!("{path} is empty")) } else { Ok(line.to_owned()) }
    }
}
