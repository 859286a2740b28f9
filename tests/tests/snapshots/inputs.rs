//! The objects that several subjects plan from.

use kcp_tests::cluster_api::{Site, usual_config};
use serde_json::{Value, json};

/// Kubernetes 1.22 with CoreDNS 1.6.7.
pub const OUTDATED: &str = include_str!("../../examples/cluster.yaml");
pub const BARE_KCP: &str = include_str!("../../examples/bare-kcp.yaml");
/// For `--data`.
pub const NEWER_RELEASE: &str = "release 1.99.0\n";

/// Kubernetes 1.33 with the CoreDNS that its kubeadm ships.
pub fn healthy() -> String {
    let slices = "rules:\n  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}\n";
    OUTDATED
        .replace("k8s.gcr.io/coredns:1.6.7", "registry.k8s.io/coredns/coredns:v1.12.0")
        .replace("k8s.gcr.io", "registry.k8s.io")
        .replace("            upstream\n", "")
        .replace("kubernetes.io/master", "kubernetes.io/control-plane")
        .replace("rules:\n", slices)
        .replace("v1beta3", "v1beta4")
        .replace("v1.22.4", "v1.33.4")
}

pub fn objects(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

/// A control plane that declares its CoreDNS.
pub fn pinned_site(release: &str, tag: &str) -> Site {
    let mut config = usual_config();
    config["clusterConfiguration"]["dns"] = json!({"imageTag": tag});
    Site::new(release, "fleet", "prod", config)
}
