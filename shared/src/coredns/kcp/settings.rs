//! What a KCP says about CoreDNS.

use serde_json::Value;

use crate::rollout::objects::annotation;

/// With any value, even `false`, KCP leaves CoreDNS alone.
pub const SKIP_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/skip-coredns";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings<'a> {
    pub is_skipped: bool,
    /// `dns.imageTag`
    pub tag: Option<&'a str>,
    /// `dns.imageRepository`
    pub repository: Option<&'a str>,
    /// `imageRepository`, which is for every image.
    pub cluster_repository: Option<&'a str>,
}

impl<'a> Settings<'a> {
    pub fn of(kcp: &'a Value) -> Self {
        let cluster = &kcp["spec"]["kubeadmConfigSpec"]["clusterConfiguration"];
        let text = |value: &'a Value| value.as_str().filter(|text| !text.is_empty());
        Self {
            is_skipped: annotation(kcp, SKIP_ANNOTATION).is_some(),
            tag: text(&cluster["dns"]["imageTag"]),
            repository: text(&cluster["dns"]["imageRepository"]),
            cluster_repository: text(&cluster["imageRepository"]),
        }
    }
}
