//! The ClusterConfiguration in `kubeadm-config`: reading it, and editing its `dns` keys in place.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use yaml_edit::{YamlFile, path::YamlPath};

use super::NAMESPACE;
use crate::{
    object::{Input, Kind, ObjectRef, null_as_default, view_of},
    snapshot::Snapshot,
    version::Version,
    yaml,
};

pub const KEY: &str = "ClusterConfiguration";

pub fn reference() -> ObjectRef {
    Kind::CONFIG_MAP.within(NAMESPACE, "kubeadm-config")
}

/// The two keys that choose CoreDNS's image. Empty means unset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DnsImage {
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub image_repository: String,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub image_tag: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Dns {
    #[serde(flatten)]
    pub image: DnsImage,
    pub disabled: bool,
    /// `kube-dns` or `CoreDNS`, before v1beta3.
    pub r#type: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a ClusterConfiguration")]
pub struct Settings {
    pub kubernetes_version: String,
    pub image_repository: String,
    #[serde(deserialize_with = "null_as_default")]
    pub dns: Dns,
}

pub struct KubeadmConfig<'a> {
    /// The ConfigMap.
    pub raw: &'a Value,
    pub text: &'a str,
    pub document: Value,
    pub settings: Settings,
}

fn parse(text: &str) -> Result<Value, String> {
    let documents = yaml::documents(text).map_err(|error| format!("{KEY}: {error}"))?;
    documents.into_iter().next().ok_or_else(|| format!("{KEY} is empty"))
}

impl<'a> KubeadmConfig<'a> {
    pub fn read(snapshot: &'a Snapshot) -> Input<Self> {
        snapshot.raw(&reference()).and_then(|raw| {
            let read = || {
                let text = raw["data"][KEY].as_str().ok_or_else(|| format!("it has no key {KEY}"))?;
                let document = parse(text)?;
                Ok(Self { raw, text, settings: view_of(&document)?, document })
            };
            read().map_or_else(Input::Unreadable, Input::Present)
        })
    }

    pub fn kubernetes(&self) -> Option<Version> {
        self.settings.kubernetes_version.parse().ok()
    }

    /// The text with only those two keys changed; `None` if it is written in a way that prevents that.
    pub fn with_dns_image(&self, wanted: &DnsImage) -> Option<String> {
        let file: YamlFile = self.text.parse().ok()?;
        let editable = file.document()?;
        let mut expected = self.document.clone();
        if !expected["dns"].is_object() {
            expected["dns"] = serde_json::json!({});
        }
        let present = &self.settings.dns.image;
        for (key, old, new) in [
            ("imageRepository", &present.image_repository, &wanted.image_repository),
            ("imageTag", &present.image_tag, &wanted.image_tag),
        ] {
            if old == new {
                continue;
            } else if new.is_empty() {
                editable.try_remove_path(&format!("dns.{key}")).ok()?;
                expected["dns"].as_object_mut()?.shift_remove(key);
            } else {
                editable.try_set_path(&format!("dns.{key}"), new.as_str()).ok()?;
                expected["dns"][key] = new.as_str().into();
            }
        }
        let text = file.to_string();
        (parse(&text).ok()? == expected).then_some(text)
    }
}
