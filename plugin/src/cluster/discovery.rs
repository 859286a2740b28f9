//! Where the server keeps the objects of a kind.

use std::sync::PoisonError;

use kcp_shared::kubernetes::{Kind, ObjectRef, items};
use percent_encoding::utf8_percent_encode;

use super::{ApiError, Call, Cluster, request::RESERVED};

/// Kubernetes' own groups, whose plurals are fixed and regular. Asking would cost every command a round trip.
const BUILT_IN: [&str; 6] = [
    "",
    "apps",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "coordination.k8s.io",
    "rbac.authorization.k8s.io",
];

/// How the server serves a kind.
#[derive(Clone)]
pub struct Resource {
    /// The path of the API group's version.
    root: String,
    pub plural: String,
}

impl Cluster {
    /// The path of a kind's objects, in a namespace or in all.
    pub async fn collection_path(&self, kind: &Kind, namespace: Option<&str>) -> Result<String, ApiError> {
        let Resource { root, plural } = self.resource(kind).await?;
        let scope = namespace.map(|namespace| format!("/namespaces/{}", utf8_percent_encode(namespace, RESERVED)));
        Ok(format!("{root}{}/{}", scope.unwrap_or_default(), utf8_percent_encode(&plural, RESERVED)))
    }

    pub async fn path(&self, object: &ObjectRef) -> Result<String, ApiError> {
        let collection = self.collection_path(&object.kind, object.namespace.as_deref()).await?;
        Ok(format!("{collection}/{}", utf8_percent_encode(&object.name, RESERVED)))
    }

    /// A kind that is not served gives a 404. That is not remembered, since a later step may define the kind.
    pub async fn resource(&self, kind: &Kind) -> Result<Resource, ApiError> {
        let (group, version) = kind.group_and_version();
        if BUILT_IN.contains(&group) && !version.is_empty() {
            let apis = if group.is_empty() { "api" } else { "apis" };
            return Ok(Resource { root: format!("/{apis}/{}", kind.api_version), plural: kind.plural() });
        }
        let known = || self.0.served_versions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(resource) = known().get(kind) {
            return Ok(resource.clone());
        }
        let resource = match self.discover(kind).await {
            Ok(Some(resource)) => resource,
            Err(error) if error.status() != Some(404) => return Err(error),
            _ => {
                let message = format!("the server does not serve {} in {}", kind.kind, kind.api_version);
                return Err(ApiError::Refused { status: 404, message, fields: Vec::new(), retry_after: None });
            }
        };
        known().insert(kind.clone(), resource.clone());
        Ok(resource)
    }

    /// Providers share a group without sharing its versions, so the group's own preference may lack the kind.
    async fn discover(&self, kind: &Kind) -> Result<Option<Resource>, ApiError> {
        let (group, version) = kind.group_and_version();
        let versions = if version.is_empty() {
            // The server lists them from most to least preferred.
            let listed = self.read(&Call::get(format!("/apis/{group}"))).await?;
            items(&listed["versions"]).iter().filter_map(|it| it["version"].as_str().map(str::to_owned)).collect()
        } else {
            vec![version.to_owned()]
        };
        for version in versions {
            let root = format!("/apis/{group}/{version}");
            let served = self.read(&Call::get(&root)).await?;
            let of_kind = items(&served["resources"]).iter().filter(|resource| resource["kind"] == *kind.kind);
            // The others are its subresources.
            if let Some(plural) = of_kind.filter_map(|it| it["name"].as_str()).find(|name| !name.contains('/')) {
                return Ok(Some(Resource { root, plural: plural.to_owned() }));
            }
        }
        Ok(None)
    }
}
