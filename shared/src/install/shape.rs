//! Reads the parts that objects of many kinds share.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::object::{Kind, ObjectRef, items};

pub const CRD: Kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace");
pub const VALIDATING_WEBHOOKS: Kind = Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");

const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterIssuer ClusterRole \
    ClusterRoleBinding CustomResourceDefinition FlowSchema IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PodSecurityPolicy \
    PriorityClass PriorityLevelConfiguration RuntimeClass StorageClass ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment ExtensionConfig";

/// What makes two objects the same one, which their API version does not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity(ObjectRef);

impl Identity {
    pub fn of(reference: &ObjectRef) -> Self {
        let kind = Kind { api_version: group(&reference.kind).to_owned().into(), kind: reference.kind.kind.clone() };
        Self(ObjectRef { kind, ..reference.clone() })
    }
}

pub fn group(kind: &Kind) -> &str {
    kind.group_and_version().0
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn kind(object: &Value) -> &str {
    text(&object["kind"])
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn namespace(object: &Value) -> Option<&str> {
    object["metadata"]["namespace"].as_str()
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn title(object: &Value) -> String {
    ObjectRef::of(object).map_or_else(|| kind(object).to_owned(), |reference| reference.to_string())
}

pub fn is_cluster_scoped(kind: &str) -> bool {
    CLUSTER_SCOPED.split_whitespace().any(|known| known == kind)
}

/// The well-known ones, and those that `objects` define.
pub fn cluster_scoped_kinds<'a>(objects: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    let defined = objects.filter(|object| kind(object) == CRD.kind && object["spec"]["scope"] == "Cluster");
    let defined = defined.map(|crd| text(&crd["spec"]["names"]["kind"]));
    CLUSTER_SCOPED.split_whitespace().chain(defined).map(str::to_owned).collect()
}

/// Where an object of this kind keeps the spec of its pods.
fn pod_spec(kind: &str) -> Option<&'static str> {
    match kind {
        "Deployment" | "DaemonSet" | "StatefulSet" | "Job" => Some("/spec/template/spec"),
        "CronJob" => Some("/spec/jobTemplate/spec/template/spec"),
        "Pod" => Some("/spec"),
        _ => None,
    }
}

pub fn is_workload(object: &Value) -> bool {
    pod_spec(kind(object)).is_some()
}

const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

pub fn containers(object: &Value) -> impl Iterator<Item = &Value> {
    let spec = pod_spec(kind(object)).and_then(|pointer| object.pointer(pointer));
    spec.into_iter().flat_map(|spec| CONTAINER_LISTS.iter().flat_map(|list| items(&spec[list])))
}

pub fn container<'a>(object: &'a Value, name: &Value) -> Option<&'a Value> {
    containers(object).find(|container| container["name"] == *name)
}

pub fn containers_mut(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let spec = pod_spec(kind(object)).and_then(|pointer| object.pointer_mut(pointer)?.as_object_mut());
    let lists = spec.into_iter().flatten().filter(|(key, _)| CONTAINER_LISTS.contains(&key.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

/// The version that a CustomResourceDefinition stores its objects in.
pub fn storage_version(crd: &Value) -> Option<&str> {
    items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true)?["name"].as_str()
}

/// Whether a Deployment has no pod that serves. A manifest without a status does not tell.
pub fn is_down(deployment: &Value) -> bool {
    let serving = deployment.get("status").map(|status| status["availableReplicas"].as_i64().unwrap_or(0));
    serving.is_some_and(|serving| serving == 0 || deployment["spec"]["replicas"] == 0)
}

/// Whether every pod of a Deployment is of its latest template and available.
pub fn is_rolled_out(deployment: &Value) -> bool {
    let count = |field: &str| deployment["status"][field].as_i64().unwrap_or(0);
    let wanted = deployment["spec"]["replicas"].as_i64().unwrap_or(1);
    count("observedGeneration") >= deployment["metadata"]["generation"].as_i64().unwrap_or(0)
        && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|field| count(field) == wanted)
}
