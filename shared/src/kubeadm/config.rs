//! The ClusterConfiguration in `kubeadm-config`: reading it, and editing it in place.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::NAMESPACE;
use crate::{
    kubernetes::{Edit, Input, Kind, ObjectRef, Snapshot, null_as_default, path, view_of},
    version::Version,
    yaml,
};

pub(crate) const KEY: &str = "ClusterConfiguration";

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
pub struct ClusterSettings {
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
    pub settings: ClusterSettings,
}

fn parse(text: &str) -> Result<Value, String> {
    let documents = yaml::documents(text).map_err(|error| format!("{KEY}: {error}"))?;
    documents.into_iter().next().ok_or_else(|| format!("{KEY} is empty"))
}

impl<'a> KubeadmConfig<'a> {
    pub fn reference() -> ObjectRef {
        Kind::CONFIG_MAP.within(NAMESPACE, "kubeadm-config")
    }

    pub fn read(snapshot: &'a Snapshot) -> Input<Self> {
        snapshot.raw(&Self::reference()).and_then(Self::of)
    }

    pub fn of(raw: &'a Value) -> Input<Self> {
        let read = || {
            let text = raw["data"][KEY].as_str().ok_or_else(|| format!("it has no key {KEY}"))?;
            let document = parse(text)?;
            Ok(Self { raw, text, settings: view_of(&document)?, document })
        };
        read().map_or_else(Input::Unreadable, Input::Present)
    }

    pub fn kubernetes(&self) -> Option<Version> {
        self.settings.kubernetes_version.parse().ok()
    }

    /// The edit of the ConfigMap that makes `text` its ClusterConfiguration.
    pub(crate) fn edit_to(&self, text: String) -> Edit {
        let mut edit = Edit::of(self.raw);
        edit.set(&path!["data", KEY], text);
        edit
    }

    pub(crate) fn with_dns_image(&self, wanted: &DnsImage) -> Option<String> {
        let present = &self.settings.dns.image;
        let keys = [
            ("imageRepository", &present.image_repository, &wanted.image_repository),
            ("imageTag", &present.image_tag, &wanted.image_tag),
        ];
        let changed = keys.into_iter().filter(|(_, old, new)| old != new);
        yaml::with_fields(self.text, "dns", changed.map(|(key, _, new)| (key, new.as_str())))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edited(text: &str, image_repository: &str, image_tag: &str) -> Option<String> {
        let snapshot = Snapshot::of_files([
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kubeadm-config"}, "data": {KEY: text}}),
        ]);
        let wanted = DnsImage { image_repository: image_repository.to_owned(), image_tag: image_tag.to_owned() };
        KubeadmConfig::read(&snapshot).into_present().unwrap().with_dns_image(&wanted)
    }

    #[test]
    fn only_the_two_keys_change() {
        for (before, repository, tag, after) in [
            ("a: 1\ndns: {}\netcd: {}\n", "", "v1.9.3", "a: 1\ndns:\n  imageTag: v1.9.3\netcd: {}\n"),
            ("a: 1\ndns:\n  imageTag: v1.9.3\netcd: {}\n", "", "", "a: 1\ndns: {}\netcd: {}\n"),
            ("a: 1", "m.example:5000/x", "", "a: 1\ndns:\n  imageRepository: m.example:5000/x\n"),
            (
                "dns: {type: CoreDNS} # ours\r\nb: 2\r\n",
                "",
                "1.7.0",
                "dns: # ours\r\n  type: CoreDNS\r\n  imageTag: \"1.7.0\"\r\nb: 2\r\n",
            ),
            (
                "dns:\n    # held\n    imageTag: \"v1\"  # why\n    future: [x]\n\n# next\nb:\n  imageTag: v0\n",
                "",
                "v2.0.0",
                "dns:\n    # held\n    imageTag: v2.0.0  # why\n    future: [x]\n\n# next\nb:\n  imageTag: v0\n",
            ),
            ("dns:\n  imageTag: v1 # why\n", "", "", "dns: {}\n  # why\n"),
        ] {
            assert_eq!(edited(before, repository, tag).as_deref(), Some(after));
        }
    }

    #[test]
    fn a_form_that_cannot_be_edited_is_left_alone() {
        assert_eq!(edited("{\"dns\": {}}", "", "v1.9.3"), None);
        assert_eq!(edited("dns: &shared\n  imageTag: v1\netcd: *shared\n", "", "v1.9.3"), None);
    }
}
