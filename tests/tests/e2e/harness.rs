//! What the other tests take for granted.

use kcp_tests::{Cluster, Kubernetes, paths, wait_until};
use serde_json::json;

#[test]
fn a_cluster_keeps_its_objects_and_rights_across_an_upgrade() {
    let mut cluster = Cluster::seeded(Kubernetes::V1_21);
    let image = |cluster: &Cluster| {
        let deployment = cluster.get(paths::COREDNS_DEPLOYMENT);
        deployment["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    assert_eq!(image(&cluster), "k8s.gcr.io/coredns/coredns:v1.8.0");
    let rules = json!([{ "apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"] }]);
    let reader = cluster.user_kubeconfig("reader", &rules);
    let reader = format!("--kubeconfig={}", reader.display());

    cluster.start_api_server(Kubernetes::V1_25);
    assert_eq!(cluster.get("/version")["minor"], "25");
    cluster.kubeadm_phase(Kubernetes::V1_25, "addon coredns").success();
    assert_eq!(image(&cluster), "registry.k8s.io/coredns/coredns:v1.9.3");
    let get = |object| cluster.kubectl(&[&reader, "-n=kube-system", "get", object]);
    get("configmap/kubeadm-config").success();
    get("deployment/coredns").exits(1).says("Forbidden");

    let _controllers = cluster.start_controllers("deployment");
    wait_until("a ReplicaSet", || cluster.get("/apis/apps/v1/replicasets")["items"][0].is_object());
}
