//! Blocking calls to a [`Cluster`]'s API server, as its admin.

use bytes::Bytes;
use serde_json::Value;

use crate::http::{Failure, Response};
use crate::{Cluster, wait_for};

/// Where kubeadm's objects are.
pub mod paths {
    pub const KUBE_SYSTEM: &str = "/api/v1/namespaces/kube-system";
    pub const COREDNS_DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";
    pub const COREDNS_CONFIG_MAP: &str = "/api/v1/namespaces/kube-system/configmaps/coredns";
    pub const COREDNS_ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:coredns";
    pub const KUBEADM_CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";
}

const JSON: &str = "application/json";

impl Cluster {
    pub(crate) fn try_request(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Response, Failure> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url()))
            .header("authorization", format!("Bearer {}", self.token()))
            .header("content-type", content_type)
            .header("user-agent", "kcp-tests")
            .body(body.map_or_else(Bytes::new, |body| body.to_string().into()))?;
        self.client.send(request)
    }

    /// Any request. Unlike the other calls, it leaves the status to the caller.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, content_type: &str, body: Option<&Value>) -> Response {
        match self.try_request(method, path, content_type, body) {
            Ok(response) => response,
            Err(error) => panic!("{method} {path}: {error:?}"),
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.request("GET", path, JSON, None).success()
    }

    /// `None` when the object does not exist.
    #[track_caller]
    pub fn try_get(&self, path: &str) -> Option<Value> {
        let response = self.request("GET", path, JSON, None);
        (response.status != 404).then(|| response.success())
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.request("POST", path, JSON, Some(body)).success()
    }

    #[track_caller]
    pub fn put(&self, path: &str, object: &Value) -> Value {
        self.request("PUT", path, JSON, Some(object)).success()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        self.request("DELETE", path, JSON, None).success()
    }

    #[track_caller]
    pub fn merge_patch(&self, path: &str, patch: &Value) -> Value {
        self.try_patch(path, "merge", patch).success()
    }

    #[track_caller]
    pub fn json_patch(&self, path: &str, patch: &Value) -> Value {
        self.try_patch(path, "json", patch).success()
    }

    /// A `merge`, `json` or `strategic-merge` patch that may be refused.
    #[track_caller]
    pub fn try_patch(&self, path: &str, kind: &str, patch: &Value) -> Response {
        let content_type = format!("application/{kind}-patch+json");
        self.request("PATCH", path, &content_type, Some(patch))
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.post(&self.collection_of(object), object)
    }

    /// Server-side apply, with force.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let path = format!("{}?fieldManager=kcp-tests&force=true", self.path_of(object));
        self.request("PATCH", &path, "application/apply-patch+yaml", Some(object)).success()
    }

    /// The path of an object, or of a plan's reference to one.
    #[track_caller]
    pub fn path_of(&self, object: &Value) -> String {
        let name = metadata(object, "name").expect("an object with a name");
        format!("{}/{name}", self.collection_of(object))
    }

    /// Waits for the kind to be served, as that of a new CRD soon is.
    #[track_caller]
    fn collection_of(&self, object: &Value) -> String {
        let root = match object["apiVersion"].as_str().expect("an apiVersion") {
            "v1" => "/api/v1".to_owned(),
            group_version => format!("/apis/{group_version}"),
        };
        let kind = &object["kind"];
        let (plural, namespaced) = wait_for(&format!("{root} to serve {kind}"), || {
            let served = self.try_get(&root)?;
            served["resources"].as_array()?.iter().find_map(|resource| {
                let plural = resource["name"].as_str()?;
                (resource["kind"] == *kind && !plural.contains('/'))
                    .then(|| (plural.to_owned(), resource["namespaced"] == true))
            })
        });
        if namespaced {
            let namespace = metadata(object, "namespace").unwrap_or("default");
            format!("{root}/namespaces/{namespace}/{plural}")
        } else {
            format!("{root}/{plural}")
        }
    }
}

fn metadata<'a>(object: &'a Value, field: &str) -> Option<&'a str> {
    object.get("metadata").unwrap_or(object)[field].as_str()
}
