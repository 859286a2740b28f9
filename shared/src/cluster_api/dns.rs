//! What a KCP says about CoreDNS.

use serde_json::Value;

use crate::{kubeadm::DnsImage, kubernetes::metadata::annotation};

pub const DNS: &str = "spec.kubeadmConfigSpec.clusterConfiguration.dns";
/// With any value, even `false`, KCP leaves CoreDNS alone.
pub const SKIP_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/skip-coredns";
/// The value that marks the annotation as ours. It is all that a later run needs to know to remove it.
pub const HELD: &str = "held-by-kubectl-kcp";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    Unset,
    /// For the length of an apply.
    Held,
    /// By someone who means it to stay.
    Set,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DnsSettings<'a> {
    pub skip: Skip,
    /// With no `clusterConfiguration`, KCP leaves CoreDNS alone.
    pub is_configured: bool,
    /// `dns.imageTag`
    pub tag: Option<&'a str>,
    /// `dns.imageRepository`
    pub repository: Option<&'a str>,
    /// `imageRepository`, which is for every image.
    pub cluster_repository: Option<&'a str>,
}

fn stated(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

impl<'a> DnsSettings<'a> {
    pub fn of(kcp: &'a Value) -> Self {
        let cluster = &kcp["spec"]["kubeadmConfigSpec"]["clusterConfiguration"];
        let text = |value: &'a Value| value.as_str().and_then(stated);
        Self {
            skip: match annotation(kcp, SKIP_ANNOTATION) {
                None => Skip::Unset,
                Some(HELD) => Skip::Held,
                Some(_) => Skip::Set,
            },
            is_configured: !cluster.is_null(),
            tag: text(&cluster["dns"]["imageTag"]),
            repository: text(&cluster["dns"]["imageRepository"]),
            cluster_repository: text(&cluster["imageRepository"]),
        }
    }

    pub fn dns(&self) -> DnsImage {
        let owned = |text: Option<&str>| text.unwrap_or_default().to_owned();
        DnsImage { image_repository: owned(self.repository), image_tag: owned(self.tag) }
    }

    pub(crate) fn with_dns(self, dns: &'a DnsImage) -> Self {
        let (tag, repository) = (stated(&dns.image_tag), stated(&dns.image_repository));
        Self { is_configured: self.is_configured || tag.or(repository).is_some(), tag, repository, ..self }
    }
}

/// One field of `dns` that changes. An empty value is unset.
#[derive(derive_more::Display)]
#[display("{DNS}.{field}: {}", stated(new).unwrap_or("(unset)"))]
pub struct DnsFieldChange<'a> {
    pub field: &'static str,
    pub old: &'a str,
    pub new: &'a str,
}

pub(crate) fn changed_fields<'a>(old: &'a DnsImage, new: &'a DnsImage) -> Vec<DnsFieldChange<'a>> {
    let fields = [
        DnsFieldChange { field: "imageRepository", old: &old.image_repository, new: &new.image_repository },
        DnsFieldChange { field: "imageTag", old: &old.image_tag, new: &new.image_tag },
    ];
    fields.into_iter().filter(|change| change.old != change.new).collect()
}
