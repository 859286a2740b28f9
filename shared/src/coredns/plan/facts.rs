//! What a CoreDNS plan found and chose.

use serde::Serialize;

use crate::{
    kubeadm::DnsImage,
    kubernetes::{Image, ObjectRef},
    version::Version,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CorednsFacts {
    /// Missing where it cannot be told what runs.
    #[serde(flatten)]
    pub change: Option<ImageChange>,
    /// Of an upgrade.
    #[serde(flatten)]
    pub choice: Option<TargetChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane_dns: Option<DnsImage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane: Option<ObjectRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ImageChange {
    #[serde(rename = "runningImage")]
    pub running: Image,
    #[serde(rename = "runningVersion")]
    pub from: Version,
    #[serde(rename = "targetImage")]
    pub target: Image,
    #[serde(rename = "targetVersion")]
    pub to: Version,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetChoice {
    pub target_source: String,
    pub declared_tag: Option<String>,
    pub kubernetes_version: Option<Version>,
    /// The CoreDNS that kubeadm ships for that version.
    pub kubeadm_version: Option<Version>,
}

impl ImageChange {
    pub(crate) fn changes_image(&self) -> bool {
        self.running != self.target
    }
}

impl CorednsFacts {
    pub(crate) fn keeps_image(&self) -> bool {
        !self.change.as_ref().is_some_and(ImageChange::changes_image)
    }

    pub(crate) fn kubeadm_version(&self) -> Option<Version> {
        self.choice.as_ref()?.kubeadm_version
    }

    pub(crate) fn declared_tag(&self) -> Option<&str> {
        self.choice.as_ref()?.declared_tag.as_deref()
    }
}
