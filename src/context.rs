//! What every command runs in: this machine, its network and the settings.

use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{OUTPUT_DIR, STATE_DIR, Settings};
use crate::host::Host;
use crate::net::Net;

#[derive(Clone)]
pub struct Context {
    pub host: Arc<Host>,
    pub net: Arc<Net>,
    pub settings: Arc<Settings>,
}

impl Context {
    pub fn new(host: Host, settings: Arc<Settings>) -> Self {
        let host = Arc::new(host);
        Self { net: Arc::new(Net::new(host.clone(), settings.offline, settings.refresh)), host, settings }
    }

    pub fn output_dir(&self) -> PathBuf {
        self.settings.output_dir.clone().unwrap_or_else(|| self.host.root.resolve(OUTPUT_DIR))
    }

    pub fn state_dir(&self) -> PathBuf {
        self.settings.state_dir.clone().unwrap_or_else(|| self.host.root.resolve(STATE_DIR))
    }
}
