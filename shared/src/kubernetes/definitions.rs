//! CustomResourceDefinitions, and which kinds have no namespace.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{decode::text, items, metadata::kind, object::Kind};

const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterIssuer ClusterRole \
    ClusterRoleBinding CustomResourceDefinition FlowSchema IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PodSecurityPolicy \
    PriorityClass PriorityLevelConfiguration RuntimeClass StorageClass ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment ExtensionConfig";

pub(crate) fn is_cluster_scoped(kind: &str) -> bool {
    CLUSTER_SCOPED.split_whitespace().any(|known| known == kind)
}

/// The well-known ones, and those that `objects` define.
pub(crate) fn cluster_scoped_kinds<'a>(objects: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    let defined = objects.filter(|object| kind(object) == Kind::CRD.kind && object["spec"]["scope"] == "Cluster");
    let defined = defined.map(|crd| text(&crd["spec"]["names"]["kind"]));
    CLUSTER_SCOPED.split_whitespace().chain(defined).map(str::to_owned).collect()
}

/// The version that a CustomResourceDefinition stores its objects in.
pub(crate) fn storage_version(crd: &Value) -> Option<&str> {
    items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true)?["name"].as_str()
}
