//! The objects of clusters that missed kubeadm's migrations.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub const RBAC: &str = "rbac.authorization.k8s.io";
pub const NODE_TOKENS: &str = "system:bootstrappers:kubeadm:default-node-token";
pub const MASTER: &str = "node-role.kubernetes.io/master";
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub const APPROVAL: &str = "kubeadm:node-autoapprove-bootstrap";
pub const CLUSTER_INFO: &str = "kubeadm:bootstrap-signer-clusterinfo";
pub const OLD_ROLE: &str = "system:bootstrap-signer-clusterinfo";
const TOKEN_SECRET: &str = "k7q2w9x4m1z8c5v3";

fn object(api_version: &str, kind: &str, namespace: Option<&str>, name: &str, content: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind});
    json_patch::merge(&mut object, &json!({"metadata": {"name": name, "namespace": namespace}}));
    json_patch::merge(&mut object, &content);
    object
}

/// A ClusterRoleBinding, or with a namespace a RoleBinding. Subjects are kinds and names.
pub fn binding(namespace: Option<&str>, name: &str, role: &str, subjects: &[(&str, &str)]) -> Value {
    let role_kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
    let subjects = subjects.iter().map(|(kind, name)| json!({"apiGroup": RBAC, "kind": kind, "name": name}));
    let role = json!({"apiGroup": RBAC, "kind": role_kind, "name": role});
    let content = json!({"roleRef": role, "subjects": subjects.collect::<Value>()});
    object(&format!("{RBAC}/v1"), &format!("{role_kind}Binding"), namespace, name, content)
}

/// A ClusterRole or Role with one verb on one resource.
pub fn role(namespace: Option<&str>, name: &str, verb: &str, resource: &str) -> Value {
    let rules = json!({"rules": [{"apiGroups": [""], "resources": [resource], "verbs": [verb]}]});
    object(&format!("{RBAC}/v1"), if namespace.is_some() { "Role" } else { "ClusterRole" }, namespace, name, rules)
}

pub fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", Some("kube-system"), name, json!({"data": data}))
}

/// Made with `kubectl apply`, which leaves the secret in an annotation too.
pub fn token(id: &str, authenticates: bool, groups: Option<&str>) -> Value {
    let encoded = |text: &str| BASE64_STANDARD.encode(text);
    let data = json!({
        "token-id": encoded(id),
        "token-secret": encoded(TOKEN_SECRET),
        "usage-bootstrap-authentication": encoded(&authenticates.to_string()),
        "auth-extra-groups": groups.map(encoded),
    });
    let applied =
        json!({"kubectl.kubernetes.io/last-applied-configuration": json!({"token-secret": TOKEN_SECRET}).to_string()});
    let content = json!({"metadata": {"annotations": applied}, "type": "bootstrap.kubernetes.io/token", "data": data});
    object("v1", "Secret", Some("kube-system"), &format!("bootstrap-token-{id}"), content)
}

/// What a [`token`] is sent as.
pub fn bearer(id: &str) -> String {
    format!("{id}.{TOKEN_SECRET}")
}

pub fn groups_of(token: &Value) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(token["data"]["auth-extra-groups"].as_str()?).expect("base64");
    Some(String::from_utf8(bytes).expect("text"))
}

pub fn holds_token_secret(text: &str) -> bool {
    text.contains(TOKEN_SECRET) || text.contains(&BASE64_STANDARD.encode(TOKEN_SECRET))
}

pub fn node(name: &str, kubelet: &str, labels: &[&str], taints: &[&str]) -> Value {
    let labels = Value::from_iter(labels.iter().map(|label| (*label, "")));
    let taints: Value = taints.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
    let status = json!({"nodeInfo": {"kubeletVersion": kubelet}});
    object(
        "v1",
        "Node",
        None,
        name,
        json!({"metadata": {"labels": labels}, "spec": {"taints": taints}, "status": status}),
    )
}

/// The four objects of kubeadm 1.7 that later releases changed.
pub fn rbac_of_1_7() -> [Value; 4] {
    let every_token = [("Group", "system:bootstrappers")];
    [
        binding(None, "kubeadm:kubelet-bootstrap", "system:node-bootstrapper", &every_token),
        binding(None, APPROVAL, APPROVAL, &every_token),
        role(Some("kube-public"), OLD_ROLE, "get", "configmaps"),
        binding(Some("kube-public"), CLUSTER_INFO, OLD_ROLE, &[("User", "system:anonymous")]),
    ]
}

/// The ConfigMap, Role and binding of one minor before 1.24.
pub fn kubelet_config_of(minor: u32) -> [Value; 3] {
    let (name, namespace) = (format!("kubeadm:kubelet-config-1.{minor}"), Some("kube-system"));
    let mut reader = role(namespace, &name, "get", "configmaps");
    reader["rules"][0]["resourceNames"] = json!([format!("kubelet-config-1.{minor}")]);
    [
        config_map(&format!("kubelet-config-1.{minor}"), json!({"kubelet": format!("maxPods: 1{minor}\n")})),
        reader,
        binding(namespace, &name, &name, &[("Group", "system:nodes"), ("Group", NODE_TOKENS)]),
    ]
}
