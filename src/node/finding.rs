//! A way in which a Node is not right, with its remedy.

use std::borrow::Cow;

use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FindingKind {
    ProviderIdMissing,
    ProviderIdDiffers,
    DuplicateInstance,
    LabelMissing,
    LabelDiffers,
    AddressDiffers,
    Uninitialized,
    InstanceStopped,
    InstanceDeleted,
    InstanceUnseen,
    InstanceOther,
    InstanceContradicted,
    KubeletSilent,
    StaleTaint,
    ControlPlaneOnOneHost,
    StorageZoneDiffers,
    ServingCertRefused,
}

impl FindingKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub key: Option<String>,
    /// What the Node says.
    pub node: Option<String>,
    /// What the cloud says.
    pub cloud: Option<String>,
    pub remedy: Cow<'static, str>,
}

impl Finding {
    pub(super) fn key(&mut self, key: &str) -> &mut Self {
        self.key = Some(key.to_owned());
        self
    }

    pub(super) fn on_node(&mut self, value: &str) -> &mut Self {
        self.node = Some(value.to_owned());
        self
    }

    pub(super) fn in_cloud(&mut self, value: &str) -> &mut Self {
        self.cloud = Some(value.to_owned());
        self
    }

    /// Its kind and key.
    pub(super) fn subject(&self) -> String {
        self.key.as_ref().map_or(self.kind.name().to_owned(), |key| format!("{} {key}", self.kind.name()))
    }

    /// All but the remedy.
    pub(super) fn summary(&self) -> String {
        let side = |side: &str, value: &Option<String>| value.as_ref().map(|value| format!(", {side} {value:?}"));
        [Some(self.subject()), side("on the Node", &self.node), side("in the cloud", &self.cloud)]
            .into_iter()
            .flatten()
            .collect()
    }
}
