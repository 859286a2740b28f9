//! Names for Kubernetes objects, and what is known about one that a rule wants to read.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub use crate::view::view_of;

/// Where a client-side `kubectl apply` keeps its manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An API type. An `api_version` that ends in `/` stands for whichever version the server prefers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
}

impl Kind {
    pub const CLUSTER_ROLE: Self = Self::new("rbac.authorization.k8s.io/v1", "ClusterRole");
    pub const CLUSTER_ROLE_BINDING: Self = Self::new("rbac.authorization.k8s.io/v1", "ClusterRoleBinding");
    pub const CONFIG_MAP: Self = Self::new("v1", "ConfigMap");
    pub const DEPLOYMENT: Self = Self::new("apps/v1", "Deployment");
    pub const NODE: Self = Self::new("v1", "Node");
    pub const POD: Self = Self::new("v1", "Pod");
    pub const REPLICA_SET: Self = Self::new("apps/v1", "ReplicaSet");
    pub const ROLE: Self = Self::new("rbac.authorization.k8s.io/v1", "Role");
    pub const ROLE_BINDING: Self = Self::new("rbac.authorization.k8s.io/v1", "RoleBinding");
    pub const SECRET: Self = Self::new("v1", "Secret");
    pub const SERVICE: Self = Self::new("v1", "Service");

    pub const fn new(api_version: &'static str, kind: &'static str) -> Self {
        Self { api_version: Cow::Borrowed(api_version), kind: Cow::Borrowed(kind) }
    }

    pub fn group_and_version(&self) -> (&str, &str) {
        self.api_version.split_once('/').unwrap_or(("", &self.api_version))
    }

    /// An object of a kind that has no namespaces.
    pub fn named(&self, name: impl Into<String>) -> ObjectRef {
        ObjectRef { kind: self.clone(), namespace: None, name: name.into() }
    }

    pub fn within(&self, namespace: impl Into<String>, name: impl Into<String>) -> ObjectRef {
        ObjectRef { namespace: Some(namespace.into()), ..self.named(name) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectRef {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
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

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind.kind, self.name),
            None => write!(f, "{} {}", self.kind.kind, self.name),
        }
    }
}

/// Something that a rule wants to read. Only `Absent` says that it does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input<T> {
    Present(T),
    Absent,
    Forbidden,
    /// It is not among the files given, or has not been read yet.
    NotSupplied,
    /// It exists, but is not of the expected shape. Holds the reason.
    Unreadable(String),
}

impl<T> Input<T> {
    pub fn present(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }

    pub fn into_present(self) -> Option<T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_ref(&self) -> Input<&T> {
        match self {
            Self::Present(value) => Input::Present(value),
            Self::Absent => Input::Absent,
            Self::Forbidden => Input::Forbidden,
            Self::NotSupplied => Input::NotSupplied,
            Self::Unreadable(reason) => Input::Unreadable(reason.clone()),
        }
    }

    pub fn and_then<U>(self, next: impl FnOnce(T) -> Input<U>) -> Input<U> {
        match self {
            Self::Present(value) => next(value),
            Self::Absent => Input::Absent,
            Self::Forbidden => Input::Forbidden,
            Self::NotSupplied => Input::NotSupplied,
            Self::Unreadable(reason) => Input::Unreadable(reason),
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Input<U> {
        self.and_then(|value| Input::Present(convert(value)))
    }

    /// Why `what` could not be read and how to change that, unless it is present or absent.
    pub fn gap(&self, what: impl fmt::Display) -> Option<Gap> {
        let (reason, remedy) = match self {
            Self::Present(_) | Self::Absent => return None,
            Self::Forbidden => (
                format!("reading {what} is forbidden"),
                format!("get permission to read {what}, or use another --context"),
            ),
            Self::NotSupplied => (format!("{what} was not supplied"), format!("add {what} with -f")),
            Self::Unreadable(cause) => (format!("{what} cannot be read ({cause})"), format!("correct {what}")),
        };
        Some(Gap { reason, remedy })
    }
}

/// Why an input is unknown, in words for a finding's message and fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub reason: String,
    pub remedy: String,
}

/// An object as it was read, beside the narrow view that rules take of it.
#[derive(Clone, Debug)]
pub struct Object<'a, View> {
    pub reference: ObjectRef,
    pub raw: &'a Value,
    pub view: View,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub generation: i64,
    #[serde(deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default")]
    pub annotations: BTreeMap<String, String>,
    pub deletion_timestamp: Option<String>,
}

/// Reads `labels:` with nothing after it as Kubernetes does: as empty.
pub fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// The entries of a list, or none if the field is missing or no list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
