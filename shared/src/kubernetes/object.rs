//! Names for Kubernetes objects.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An API type. An `api_version` that ends in `/` stands for whichever version the server prefers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
}

impl Kind {
    pub(crate) const CLUSTER_ROLE: Self = Self::new("rbac.authorization.k8s.io/v1", "ClusterRole");
    pub(crate) const CLUSTER_ROLE_BINDING: Self = Self::new("rbac.authorization.k8s.io/v1", "ClusterRoleBinding");
    pub const CONFIG_MAP: Self = Self::new("v1", "ConfigMap");
    pub const CRD: Self = Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    pub(crate) const DAEMON_SET: Self = Self::new("apps/v1", "DaemonSet");
    pub const DEPLOYMENT: Self = Self::new("apps/v1", "Deployment");
    pub const NAMESPACE: Self = Self::new("v1", "Namespace");
    pub(crate) const NODE: Self = Self::new("v1", "Node");
    pub const POD: Self = Self::new("v1", "Pod");
    pub const REPLICA_SET: Self = Self::new("apps/v1", "ReplicaSet");
    pub const ROLE: Self = Self::new("rbac.authorization.k8s.io/v1", "Role");
    pub(crate) const ROLE_BINDING: Self = Self::new("rbac.authorization.k8s.io/v1", "RoleBinding");
    pub const SECRET: Self = Self::new("v1", "Secret");
    pub(crate) const SERVICE: Self = Self::new("v1", "Service");
    pub(crate) const VALIDATING_WEBHOOKS: Self =
        Self::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");

    pub const fn new(api_version: &'static str, kind: &'static str) -> Self {
        Self { api_version: Cow::Borrowed(api_version), kind: Cow::Borrowed(kind) }
    }

    pub(crate) fn group_and_version(&self) -> (&str, &str) {
        self.api_version.split_once('/').unwrap_or(("", &self.api_version))
    }

    pub fn group(&self) -> &str {
        self.group_and_version().0
    }

    /// The plural by the rules of English. A definition may choose any other, so only the server is sure.
    pub fn plural(&self) -> String {
        let singular = self.kind.to_ascii_lowercase();
        match singular.strip_suffix('y') {
            _ if singular == "endpoints" => singular,
            Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
            _ if ["s", "x", "z", "ch", "sh"].iter().any(|ending| singular.ends_with(ending)) => format!("{singular}es"),
            _ => format!("{singular}s"),
        }
    }

    /// An object of a kind that has no namespaces.
    pub fn named(&self, name: impl Into<String>) -> ObjectRef {
        ObjectRef { kind: self.clone(), namespace: None, name: name.into() }
    }

    pub fn within(&self, namespace: impl Into<String>, name: impl Into<String>) -> ObjectRef {
        ObjectRef { namespace: Some(namespace.into()), ..self.named(name) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, derive_more::Display)]
#[display("{} {}", kind.kind, self.full_name())]
pub struct ObjectRef {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    /// With its namespace, if it has one.
    pub fn full_name(&self) -> String {
        self.namespace.as_ref().map_or_else(|| self.name.clone(), |namespace| format!("{namespace}/{}", self.name))
    }

    /// The identity that a manifest states, if it states one.
    pub fn of(object: &Value) -> Option<Self> {
        let owned = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        Some(Self {
            kind: Kind { api_version: owned(&object["apiVersion"])?.into(), kind: owned(&object["kind"])?.into() },
            namespace: owned(&object["metadata"]["namespace"]),
            name: owned(&object["metadata"]["name"])?,
        })
    }
}

/// An object as it was read, beside the narrow view that rules take of it.
#[derive(Clone, Debug)]
pub struct Object<'a, View> {
    pub reference: ObjectRef,
    pub raw: &'a Value,
    pub view: View,
}

/// What makes two objects the same one, which their API version does not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity(ObjectRef);

impl Identity {
    pub fn of(reference: &ObjectRef) -> Self {
        let kind = Kind { api_version: reference.kind.group().to_owned().into(), kind: reference.kind.kind.clone() };
        Self(ObjectRef { kind, ..reference.clone() })
    }
}
