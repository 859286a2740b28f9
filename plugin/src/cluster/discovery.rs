//! Where the server keeps the objects of a kind.

use std::sync::PoisonError;

use kcp_shared::object::{Kind, ObjectRef, items};
use kube::core::{ApiResource, GroupVersionKind};
use percent_encoding::utf8_percent_encode;

use super::{ApiError, Call, Cluster, request::RESERVED};

pub fn plural(kind: &Kind) -> String {
    let (group, version) = kind.group_and_version();
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &kind.kind)).plural
}

impl Cluster {
    /// The path of a kind's objects, in a namespace or in all.
    pub async fn collection_path(&self, kind: &Kind, namespace: Option<&str>) -> Result<String, ApiError> {
        let root = match kind.group_and_version() {
            ("", version) => format!("/api/{version}"),
            (group, "") => format!("/apis/{group}/{}", self.preferred_version(kind).await?),
            _ => format!("/apis/{}", kind.api_version),
        };
        let scope = namespace.map(|namespace| format!("/namespaces/{}", utf8_percent_encode(namespace, RESERVED)));
        Ok(format!("{root}{}/{}", scope.unwrap_or_default(), plural(kind)))
    }

    pub async fn path(&self, object: &ObjectRef) -> Result<String, ApiError> {
        let collection = self.collection_path(&object.kind, object.namespace.as_deref()).await?;
        Ok(format!("{collection}/{}", utf8_percent_encode(&object.name, RESERVED)))
    }

    /// Providers share a group without sharing its versions, so the group's own preference may lack the kind.
    async fn preferred_version(&self, kind: &Kind) -> Result<String, ApiError> {
        let known = || self.0.served_versions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(version) = known().get(kind) {
            return Ok(version.clone());
        }
        let root = format!("/apis/{}", kind.group_and_version().0);
        let group = self.read(&Call::get(&root)).await?;
        // The server lists them from most to least preferred.
        let mut versions = items(&group["versions"]).iter().filter_map(|listed| listed["version"].as_str());
        let mut version = versions.next().unwrap_or_default();
        for next in versions {
            let served = self.read(&Call::get(format!("{root}/{version}"))).await?;
            if items(&served["resources"]).iter().any(|resource| resource["kind"] == *kind.kind) {
                break;
            }
            version = next;
        }
        known().insert(kind.clone(), version.to_owned());
        Ok(version.to_owned())
    }
}
