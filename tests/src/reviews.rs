//! AdmissionReviews in the shape that an API server sends them.

use serde_json::{Value, json};

pub const UID: &str = "0b7c7d0e-54d4-4d0c-9d0a-6a1f1c2e3b4a";

/// The review of an update from `old` to `new`.
pub fn update(old: &Value, new: &Value) -> Value {
    let (group, version) = new["apiVersion"].as_str().and_then(|both| both.split_once('/')).unwrap_or(("", "v1"));
    json!({
        "kind": "AdmissionReview",
        "apiVersion": "admission.k8s.io/v1",
        "request": {
            "uid": UID,
            "kind": { "group": group, "version": version, "kind": new["kind"] },
            "name": new["metadata"]["name"],
            "namespace": new["metadata"]["namespace"],
            "operation": "UPDATE",
            "userInfo": { "username": "kubernetes-admin" },
            "object": new,
            "oldObject": old,
            "dryRun": false,
        },
    })
}

/// The review of `kubectl set image` on a minimal CoreDNS Deployment.
pub fn image_change(from: &str, to: &str) -> Value {
    let deployment = |tag| {
        let container = json!({ "name": "coredns", "image": format!("registry.k8s.io/coredns/coredns:{tag}") });
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": { "name": "coredns", "namespace": "kube-system" },
            "spec": { "template": { "spec": { "containers": [container] } } },
        })
    };
    update(&deployment(from), &deployment(to))
}
