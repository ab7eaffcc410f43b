//! From the command line to the context that a command runs in.

use std::path::PathBuf;
use std::sync::Arc;

use tracing::level_filters::LevelFilter;

use crate::cloud::{self, CONFIG_LIMIT};
use crate::config::{ConfigError, Layer, Setting, Settings, settings_file};
use crate::context::Context;
use crate::discover::{Discoverer, Discovery};
use crate::error::Error;
use crate::host::{Capture, Host, Recorder, Root, read_given};
use crate::kubelet::setup;
use crate::model::{Failure, Identity, Scope};
use crate::output::NodeIps;

/// From a settings file's path and content to its settings.
type Parse = fn(&str, &[u8]) -> Result<Layer, ConfigError>;

pub struct Invocation {
    pub context: Context,
    /// The settings as they were given, from all places.
    pub given: Layer,
    pub warnings: Vec<String>,
}

impl Invocation {
    /// Flags over the environment over the file. A capture's own settings stand in for the default file.
    pub fn load(flags: &Layer) -> Result<Self, ConfigError> {
        Self::load_with(flags, settings_file::parse)
    }

    /// For a command about every Node. What setup has saved is meant for this machine's alone.
    pub fn load_for_cluster(flags: &Layer) -> Result<Self, ConfigError> {
        Self::load_with(flags, setup::without_block)
    }

    fn load_with(flags: &Layer, parse: Parse) -> Result<Self, ConfigError> {
        let (given, root) = before_the_file(flags)?;
        let capture = read_capture(&root)?;
        let file = match named_file(&given, parse)? {
            Some(file) => file,
            None => match root.read(settings_file::DEFAULT_PATH, CONFIG_LIMIT) {
                Ok(bytes) => parse(settings_file::DEFAULT_PATH, &bytes)?,
                Err(Failure::Absent(_)) => Layer::default(),
                // Without the operator's settings, the answer could be a wrong one.
                Err(failure) => return Err(ConfigError(failure.to_string())),
            },
        };
        let given = given.over(file).over(capture.as_ref().map(captured_settings).unwrap_or_default());
        let mut warnings = given.warnings.clone();
        let mut settings = Settings::from_layer(&given, &cloud::names())?;
        if settings.offline && std::mem::take(&mut settings.sync.enabled) {
            warnings.push("the Node is not synced, because offline is on".into());
        }
        let host = Host::new(root, capture.map(Recorder::replaying).unwrap_or_default());
        Ok(Self { context: Context::new(host, Arc::new(settings)), given, warnings })
    }

    /// Logs as the settings say from now on, beginning with the warnings about them.
    pub(super) fn start_log(&self, default_level: LevelFilter) {
        super::log::start(self.context.settings.log.unwrap_or(default_level), self.context.settings.log_format);
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }

    /// Discovers once, and logs the warnings.
    pub(super) async fn identify(&self, wanted: Scope) -> Result<Identity, Error> {
        let mut discoverer = Discoverer::new(self.context.clone()).await?;
        NodeIps::recall(&mut discoverer);
        with_warnings_logged(discoverer.discover(wanted).await)
    }
}

pub(super) fn with_warnings_logged(discovery: Discovery) -> Result<Identity, Error> {
    discovery.result.inspect(|identity| identity.warnings.iter().for_each(|warning| tracing::warn!("{warning}")))
}

/// The flags over the environment, and the root that they name.
pub(super) fn before_the_file(flags: &Layer) -> Result<(Layer, Root), ConfigError> {
    let given = flags.clone().over(Layer::from_environment(std::env::vars_os())?);
    let folder = |value: &str| {
        Some(Root::new(value)).filter(|root| root.path().is_dir()).ok_or_else(|| "there is no such folder".to_owned())
    };
    let root = given.one(Setting::Root, folder)?.unwrap_or_else(|| Root::new("/"));
    Ok((given, root))
}

/// The settings in the file that `config` names.
pub(super) fn named_file(given: &Layer, parse: Parse) -> Result<Option<Layer>, ConfigError> {
    let Some(path) = given.one(Setting::Config, |path| Ok(PathBuf::from(path)))? else { return Ok(None) };
    let bytes = read_given(&path, CONFIG_LIMIT)
        .map_err(|failure| ConfigError(format!("{}: {failure}", given.origin(Setting::Config))))?;
    parse(&path.display().to_string(), &bytes).map(Some)
}

fn read_capture(root: &Root) -> Result<Option<Capture>, ConfigError> {
    let unusable = |why: String| ConfigError(format!("{}: {why}", root.path().join(Capture::FILE).display()));
    // A stray file in a real root must not become a node's identity.
    if root.resolve("/proc").exists() || root.resolve("/sys").exists() {
        return Ok(None);
    }
    match root.read(Capture::FILE, Capture::LIMIT) {
        Ok(bytes) => Capture::parse(&bytes).map(Some).map_err(unusable),
        Err(Failure::Absent(_)) => Ok(None),
        Err(failure) => Err(unusable(failure.to_string())),
    }
}

fn captured_settings(capture: &Capture) -> Layer {
    let mut layer = Layer::default();
    for (name, values) in &capture.settings {
        if let Some(setting) = name.parse::<Setting>().ok().filter(|setting| setting.is_captured()) {
            values.iter().for_each(|value| layer.add(setting, value, format!("the capture's {name}")));
        }
    }
    layer
}
