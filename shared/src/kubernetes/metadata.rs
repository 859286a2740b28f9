//! Reads what all objects share. A label or an annotation with nothing after its key is present and empty.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Kind, ObjectRef,
    decode::{null_as_default, text},
    items,
};

/// Where a client-side `kubectl apply` keeps its manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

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

pub fn kind(object: &Value) -> &str {
    text(&object["kind"])
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn namespace(object: &Value) -> Option<&str> {
    object["metadata"]["namespace"].as_str()
}

pub fn title(object: &Value) -> String {
    ObjectRef::of(object).map_or_else(|| kind(object).to_owned(), |reference| reference.to_string())
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"].get(key).map(text)
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"].get(key).map(text)
}

pub(crate) fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The record of who set which field. `kubectl get` prints it only when asked to.
pub fn managers(object: &Value) -> &[Value] {
    items(&object["metadata"]["managedFields"])
}

pub fn owners(object: &Value) -> impl Iterator<Item = &Value> {
    items(&object["metadata"]["ownerReferences"]).iter()
}

/// The name of the object's owner of that kind. Cluster API checks neither its version nor its UID.
pub fn owner<'a>(object: &'a Value, kind: &Kind) -> Option<&'a str> {
    let of_kind = |owner: &&Value| {
        owner["kind"] == *kind.kind
            && owner["apiVersion"].as_str().is_some_and(|api| api.starts_with(&*kind.api_version))
    };
    owners(object).find(of_kind)?["name"].as_str()
}

pub(crate) fn has_controller(object: &Value) -> bool {
    owners(object).any(|owner| owner["controller"] == true)
}

pub fn uid(object: &Value) -> Option<String> {
    object["metadata"]["uid"].as_str().map(str::to_owned)
}

/// The objects in the order of their names, each once.
pub(crate) fn distinct<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Vec<&'a Value> {
    objects.into_iter().unique_by(|it| ObjectRef::of(it)).sorted_by_key(|it| ObjectRef::of(it)).collect()
}
