//! Stands in for the Deployment controller and the kubelet. An image's tag says how it fares.

use kcp_shared::kubernetes::items;
use serde_json::{Value, json};

use crate::Cluster;

pub const UNPULLABLE: &str = "unpullable";
/// It is for another architecture.
pub const FOREIGN: &str = "foreign";
/// It prints its help, and crashes when it runs in earnest.
pub const CRASHING: &str = "crashing";

fn has_tag(container: &Value, tag: &str) -> bool {
    container["image"].as_str().is_some_and(|image| image.ends_with(&format!(":{tag}")))
}

fn set_status(cluster: &Cluster, root: &str, plural: &str, object: &Value, status: &Value) {
    let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
    let path = format!("{root}/namespaces/{namespace}/{plural}/{name}/status?fieldManager=stand-in");
    let patch = json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}, "status": status});
    cluster.request("PATCH", &path, "application/merge-patch+json", Some(&patch));
}

fn report(cluster: &Cluster, deployment: &Value, available: &Value) {
    let replicas = &deployment["spec"]["replicas"];
    let status = json!({
        "observedGeneration": deployment["metadata"]["generation"], "conditions": [{"type": "Available", "status": "True"}],
        "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": available, "availableReplicas": available,
    });
    set_status(cluster, "/apis/apps/v1", "deployments", deployment, &status);
}

pub(super) fn run(cluster: &Cluster) {
    for deployment in items(&cluster.get("/apis/apps/v1/deployments")["items"]) {
        let (metadata, spec) = (&deployment["metadata"], &deployment["spec"]);
        if deployment["status"]["observedGeneration"] == metadata["generation"] {
            continue;
        }
        let accounts =
            format!("/api/v1/namespaces/{}/serviceaccounts", metadata["namespace"].as_str().expect("a name"));
        cluster.request("POST", &accounts, "application/json", Some(&json!({"metadata": {"name": "default"}})));
        let container = &spec["template"]["spec"]["containers"][0];
        if spec["replicas"] != 0 && [UNPULLABLE, FOREIGN, CRASHING].iter().any(|tag| has_tag(container, tag)) {
            let state = json!({"terminated": {"exitCode": 1, "reason": "Error"}});
            stall(cluster, deployment, &json!({"containerStatuses": [status_of(container, state, 3)]}));
        } else {
            report(cluster, deployment, &spec["replicas"]);
        }
    }
    let pods = cluster.get("/api/v1/pods");
    let new = items(&pods["items"]).iter().filter(|pod| pod["status"]["containerStatuses"].is_null());
    for pod in new.filter(|pod| pod["spec"]["restartPolicy"] == "Never") {
        let statuses = items(&pod["spec"]["containers"]).iter().map(|container| {
            let state = if has_tag(container, UNPULLABLE) {
                json!({"waiting": {"reason": "ImagePullBackOff", "message": "not found"}})
            } else if has_tag(container, FOREIGN) {
                json!({"terminated": {"exitCode": 1, "reason": "Error", "message": "exec /manager: exec format error"}})
            } else {
                json!({"terminated": {"exitCode": 0, "reason": "Completed"}})
            };
            status_of(container, state, 0)
        });
        set_status(cluster, "/api/v1", "pods", pod, &json!({"containerStatuses": Value::from_iter(statuses)}));
    }
}

fn status_of(container: &Value, state: Value, restarts: u32) -> Value {
    json!({"name": container["name"], "image": container["image"], "imageID": "", "ready": false, "restartCount": restarts, "state": state})
}

/// Leaves the Deployment with one new pod, which has this status and does not serve.
pub(super) fn stall(cluster: &Cluster, deployment: &Value, status: &Value) {
    let (metadata, template) = (&deployment["metadata"], &deployment["spec"]["template"]);
    let child = |api: &str, kind: &str, suffix: &str, parent: &Value, spec: Value| {
        let name = format!("{}-{suffix}", parent["metadata"]["name"].as_str().expect("a name"));
        let owner = json!({"apiVersion": "apps/v1", "kind": parent["kind"].as_str().unwrap_or("Deployment"), "name": parent["metadata"]["name"], "uid": parent["metadata"]["uid"]});
        let metadata = json!({"namespace": metadata["namespace"], "name": name, "labels": template["metadata"]["labels"], "ownerReferences": [owner]});
        let object = json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec});
        cluster.try_get(&cluster.path_of(&object)).unwrap_or_else(|| cluster.create(&object))
    };
    let spec = json!({"selector": deployment["spec"]["selector"], "template": template});
    let set = child("apps/v1", "ReplicaSet", "new", deployment, spec);
    set_status(cluster, "/api/v1", "pods", &child("v1", "Pod", "pod", &set, template["spec"].clone()), status);
    report(cluster, deployment, &json!(0));
}
