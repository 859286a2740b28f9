//! The rollback record: what an upgrade replaced, kept in a ConfigMap of our own because kubeadm and
//! KCP replace CoreDNS's objects whole. Its format is in docs/coredns-apply.md.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    kubeadm::DnsImage,
    kubernetes::{Edit, Input, Kind, ObjectRef, Snapshot, path, view_of},
    plan::{Disclosure, Step},
    secrets::has_secrets,
    text::fingerprint,
    version::Version,
};

pub(crate) const FORMAT_VERSION: u32 = 1;
const KEY: &str = "record.json";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format_version: u32,
    /// The Deployment's generation after the upgrade's last write, which tells its rollout from a later one.
    pub generation: i64,
    pub from: RecordedImage,
    pub to: RecordedImage,
    /// Missing when the Corefile could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corefile: Option<File>,
    /// The imported files that were migrated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub imports: Vec<File>,
    /// Missing when `kubeadm-config` could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeadm_dns: Option<Dns>,
    /// The record that this one replaced, which is put back if the upgrade fails and is undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Box<Record>>,
    /// The `dns` fields of the KubeadmControlPlane, if the upgrade went through one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_plane_dns: Option<Dns>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedImage {
    pub image: String,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    pub config_map: String,
    pub key: String,
    pub original: String,
    /// The fingerprint of what the upgrade wrote, by which a later edit is noticed.
    pub written: String,
}

/// The `dns` keys of `kubeadm-config` or of a KubeadmControlPlane, before and after the upgrade.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dns {
    pub original: DnsImage,
    pub written: DnsImage,
}

impl Dns {
    /// The `present` keys with the upgrade's change undone. A key that was edited since stays.
    pub fn undone(&self, present: &DnsImage) -> DnsImage {
        let key = |of: fn(&DnsImage) -> &String| {
            of(if of(present) == of(&self.written) { &self.original } else { present }).clone()
        };
        DnsImage { image_repository: key(|dns| &dns.image_repository), image_tag: key(|dns| &dns.image_tag) }
    }
}

impl File {
    pub fn new(config_map: &str, key: &str, original: &str, written: &str) -> Self {
        Self {
            config_map: config_map.to_owned(),
            key: key.to_owned(),
            original: original.to_owned(),
            written: fingerprint([written]),
        }
    }

    pub fn wrote(&self, text: &str) -> bool {
        self.written == fingerprint([text])
    }
}

pub(crate) fn reference(namespace: &str, deployment: &str) -> ObjectRef {
    Kind::CONFIG_MAP.within(namespace, format!("kubectl-kcp-{deployment}-rollback"))
}

impl Record {
    pub fn read(snapshot: &Snapshot, reference: &ObjectRef) -> Input<Self> {
        snapshot.raw(reference).and_then(|raw| {
            let text = raw["data"][KEY].as_str().unwrap_or_default();
            let Ok(record) = serde_json::from_str::<Value>(text) else {
                return Input::Unreadable(format!("its key {KEY} is not JSON"));
            };
            match record["formatVersion"].as_u64() {
                Some(newer) if newer > FORMAT_VERSION.into() => {
                    Input::Unreadable(format!("it has format version {newer}, which needs a newer kubectl-kcp"))
                }
                _ => view_of(&record).map_or_else(Input::Unreadable, Input::Present),
            }
        })
    }

    fn has_secrets(&self) -> bool {
        self.corefile.iter().chain(&self.imports).any(|file| has_secrets(&file.original))
            || self.previous.as_ref().is_some_and(|previous| previous.has_secrets())
    }

    /// The step that stores this record over `stored`, the ConfigMap as it was read.
    pub fn step(&self, reference: &ObjectRef, stored: Option<&Value>) -> Option<Step> {
        let description = format!("Record CoreDNS {} and its Corefile for coredns-rollback", self.from.version);
        let text = format!("{:#}\n", json!(self));
        let mut step = match stored {
            Some(stored) => {
                let mut edit = Edit::of(stored);
                edit.set(&path!["data", KEY], text);
                Step::patch(description, reference, edit)?
            }
            None => {
                let metadata = json!({
                    "name": reference.name,
                    "namespace": reference.namespace,
                    "labels": {"app.kubernetes.io/managed-by": "kubectl-kcp"},
                });
                Step::create(
                    description,
                    reference,
                    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: text}}),
                )
            }
        };
        step.bookkeeping = true;
        // The patch also quotes the record that it replaces.
        let earlier = stored.and_then(|stored| serde_json::from_str::<Self>(stored["data"][KEY].as_str()?).ok());
        if self.has_secrets() || earlier.is_some_and(|earlier| earlier.has_secrets()) {
            step.disclosure = Disclosure::Secret;
        }
        Some(step)
    }
}
