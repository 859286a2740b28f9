//! `post-upgrade-plan` and `post-upgrade-apply`, on what the real kubeadm writes.

use std::collections::BTreeMap;

use kcp_tests::{Cluster, Kubernetes, Output, Run, paths, post_upgrade::*, tools, wait_until};
use serde_json::{Value, json};

const LISTS: [&str; 7] = [
    "/apis/rbac.authorization.k8s.io/v1/clusterroles",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    "/apis/rbac.authorization.k8s.io/v1/roles",
    "/apis/rbac.authorization.k8s.io/v1/rolebindings",
    "/api/v1/configmaps",
    "/api/v1/secrets",
    "/api/v1/nodes",
];

/// Everything that a migration could touch, without what the server sets.
fn contents(cluster: &Cluster) -> BTreeMap<String, Value> {
    let mut contents = BTreeMap::new();
    for list in LISTS.map(|path| cluster.get(path)) {
        for mut object in list["items"].as_array().unwrap().iter().cloned() {
            let name = object["metadata"]["name"].as_str().unwrap().to_owned();
            let key = format!("{} {name}", list["kind"].as_str().unwrap().trim_end_matches("List"));
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.retain(|key, _| ["name", "namespace", "labels", "annotations"].contains(&key.as_str()));
            // The API server writes these some time after it has started.
            if !name.starts_with("kube-apiserver-") && name != "extension-apiserver-authentication" {
                contents.insert(key, object);
            }
        }
    }
    contents
}

fn changed(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) -> Vec<String> {
    let keys = before.keys().chain(after.keys().filter(|key| !before.contains_key(*key)));
    keys.filter(|key| before.get(*key) != after.get(*key)).cloned().collect()
}

fn apply(cluster: &Cluster, flags: &[&str]) -> Output {
    let output = cluster.kcp(&[&["post-upgrade-apply", "--yes"], flags].concat()).success();
    assert!(!holds_token_secret(&output.to_string()));
    output
}

fn put_in_1_7_form(cluster: &Cluster) {
    cluster.delete(&cluster.path_of(&role(Some("kube-public"), CLUSTER_INFO, "", "")));
    for object in rbac_of_1_7() {
        cluster.request("DELETE", &cluster.path_of(&object), "application/json", None);
        cluster.create(&object);
    }
}

#[test]
fn fresh_clusters_lose_nothing_and_objects_of_1_7_end_as_kubeadm_writes_them() {
    for kubernetes in Kubernetes::ALL {
        let cluster = Cluster::empty(kubernetes);
        cluster.kcp(&["post-upgrade-apply", "--yes"]).success().says("Skipped").says("Nothing to do");
        cluster.initialise(kubernetes);
        let fresh = contents(&cluster);
        apply(&cluster, &[]).says("Nothing to do");
        assert_eq!(changed(&fresh, &contents(&cluster)), [""; 0], "{kubernetes:?}");

        put_in_1_7_form(&cluster);
        for name in ["kubeadm:get-nodes", "kubeadm:nodes-kubeadm-config"] {
            let namespace = name.ends_with("config").then_some("kube-system");
            cluster.delete(&cluster.path_of(&role(namespace, name, "", "")));
            cluster.delete(&cluster.path_of(&binding(namespace, name, name, &[])));
        }
        apply(&cluster, &[]).says("Applied");
        assert_eq!(changed(&fresh, &contents(&cluster)), [""; 0], "{kubernetes:?}");

        apply(&cluster, &["--kubernetes-version", "1.35.5"]).says("Grant the user kube-apiserver-kubelet-client");
        let mut expected = vec!["ClusterRoleBinding kubeadm:apiserver-kubelet-client"];
        expected.extend((kubernetes < Kubernetes::V1_34).then_some("ClusterRoleBinding kubeadm:cluster-admins"));
        assert_eq!(changed(&fresh, &contents(&cluster)), expected, "{kubernetes:?}");
        let access = json!({"verb": "get", "resource": "nodes", "subresource": "proxy"});
        let question = json!({"spec": {"user": "kube-apiserver-kubelet-client", "resourceAttributes": access}});
        wait_until("the API server may reach kubelets", || {
            cluster.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &question)["status"]["allowed"] == true
        });
    }
}

#[test]
fn a_cluster_made_by_kubeadm_1_21_catches_up_with_1_34() {
    let mut cluster = Cluster::empty(Kubernetes::V1_21);
    cluster.initialise(Kubernetes::V1_21);
    let text = cluster.get(paths::KUBEADM_CONFIG)["data"]["ClusterConfiguration"].as_str().unwrap().to_owned();
    let gated = format!("{text}featureGates:\n  IPv6DualStack: true\n");
    cluster.merge_patch(paths::KUBEADM_CONFIG, &json!({"data": {"ClusterConfiguration": gated}}));
    cluster.start_api_server_with(Kubernetes::V1_34, &["--enable-bootstrap-token-auth"]);
    let node = "/api/v1/nodes/control-plane-1";
    cluster.merge_patch(&format!("{node}/status"), &json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.3"}}}));
    put_in_1_7_form(&cluster);
    let approval = cluster.path_of(&rbac_of_1_7()[1]);
    cluster.json_patch(
        &approval,
        &json!([{"op": "add", "path": "/subjects/-", "value": {"kind": "Group", "name": "edge"}}]),
    );
    cluster.create(&token("plain1", true, None));
    cluster.create(&token("custom", true, Some("system:bootstrappers:edge")));
    let before = contents(&cluster);

    for format in ["text", "json", "yaml", "manifests"] {
        let plan = cluster.kcp(&["post-upgrade-plan", "--show-secrets", "--exit-code", "-o", format]).exits(3);
        assert!(!holds_token_secret(&plan.says("bootstrap-token-custom will no longer join").to_string()), "{format}");
    }
    let live = cluster.kcp(&["post-upgrade-plan", "-o", "json"]).json();
    let kinds = "clusterroles,clusterrolebindings,roles,rolebindings,nodes,configmaps,secrets";
    let export = cluster.kubectl(&["get", kinds, "-A", "-o", "yaml"]).success().stdout;
    let offline = tools::isolated(tools::plugin())
        .args(["post-upgrade-plan", "-f", "-", "-o", "json"])
        .run_with_input(export.replace("kubernetesVersion: v1.21", "kubernetesVersion: v1.34"));
    assert_eq!(offline.json()["plans"][0]["facts"]["migrations"], live["plans"][0]["facts"]["migrations"]);
    apply(&cluster, &["--dry-run=server"]).says("Nothing was changed");

    // Someone who may delete bindings and not create them is stopped before the delete.
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "patch", "delete"]},
    ]);
    let limited = cluster.user_kubeconfig("no-bind", &rules);
    let mut refused = cluster.kcp_command();
    refused
        .args(["post-upgrade-apply", "--yes", "--kubeconfig"])
        .arg(limited)
        .run()
        .exits(1)
        .says("Nothing was changed");
    assert_eq!(changed(&before, &contents(&cluster)), ["ClusterRole no-bind", "ClusterRoleBinding no-bind"]);

    // What a run leaves that is killed between the delete and the create.
    let steps = live["plans"][0]["steps"].as_array().unwrap();
    let stand_in = steps.iter().find(|step| step["object"]["name"] == format!("kubectl-kcp:{APPROVAL}")).unwrap();
    cluster.create(&stand_in["manifest"]);
    cluster.delete(&approval);
    apply(&cluster, &[]).says("was cut short").says("--only master-taint");
    assert_eq!(cluster.get(&approval)["subjects"][1]["name"], "edge");
    assert_eq!(cluster.get(node)["spec"], before["Node control-plane-1"]["spec"]);
    apply(&cluster, &["--only", "master-label,master-taint"]).says("- \"\"");
    apply(&cluster, &[]).says("Nothing to do");

    let after = contents(&cluster);
    assert!(after.keys().all(|key| !key.contains("kubectl-kcp") && !key.contains("kubelet-config-1.")));
    assert_eq!(after["ConfigMap kubelet-config"]["data"], before["ConfigMap kubelet-config-1.21"]["data"]);
    let expected = text.replace("k8s.gcr.io", "registry.k8s.io") + "featureGates: {}\n";
    assert_eq!(after["ConfigMap kubeadm-config"]["data"], json!({"ClusterConfiguration": expected}));
    let node = after["Node control-plane-1"].to_string();
    assert!(!node.contains(MASTER) && node.matches(CONTROL_PLANE).count() == 2, "{node}");
    let kubeconfig = cluster.write_kubeconfig("joining", json!({"token": bearer("plain1")}));
    wait_until("the old token may do what `kubeadm join` does", || {
        let read = ["-n", "kube-system", "get", "cm/kubelet-config", "cm/kubeadm-config", "node/control-plane-1"];
        cluster.kubectl_command().env("KUBECONFIG", &kubeconfig).args(read).run().code == 0
    });
}
