//! Kubeconfigs for users with fewer rights than the admin.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Cluster, wait_until};

const RBAC: &str = "rbac.authorization.k8s.io";

impl Cluster {
    /// The kubeconfig of a new user who may do only what the ClusterRole `rules` allow.
    pub fn user_kubeconfig(&self, user: &str, rules: &Value) -> PathBuf {
        // The authorizer learns of roles through a watch. This rule shows when it has.
        let marker = format!("/granted/{user}");
        let mut rules = rules.as_array().expect("a list of rules").clone();
        rules.push(json!({ "nonResourceURLs": [marker], "verbs": ["get"] }));
        self.create(&json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRole",
            "metadata": { "name": user },
            "rules": rules,
        }));
        self.create(&json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": { "name": user },
            "roleRef": { "apiGroup": RBAC, "kind": "ClusterRole", "name": user },
            "subjects": [{ "apiGroup": RBAC, "kind": "User", "name": user }],
        }));
        let question = json!({
            "spec": { "user": user, "nonResourceAttributes": { "path": marker, "verb": "get" } },
        });
        wait_until("the role to take effect", || {
            let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            self.post(reviews, &question)["status"]["allowed"] == true
        });
        let identity = self.authority.client(user);
        let credentials = json!({
            "client-certificate-data": BASE64_STANDARD.encode(identity.certificate),
            "client-key-data": BASE64_STANDARD.encode(identity.key),
        });
        self.write_kubeconfig(user, credentials)
    }

    /// The kubeconfig of an existing ServiceAccount.
    pub fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let granted = self.post(&path, &json!({ "spec": {} }));
        let credentials = json!({ "token": granted["status"]["token"] });
        self.write_kubeconfig(&format!("{namespace}.{name}"), credentials)
    }

    /// Writes a kubeconfig for this cluster, whose `user` stanza is `credentials`.
    pub fn write_kubeconfig(&self, user: &str, credentials: Value) -> PathBuf {
        let cluster = json!({
            "server": self.url(),
            "certificate-authority-data": BASE64_STANDARD.encode(self.authority.pem()),
        });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": user, "user": credentials }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": user } }],
        });
        self.write_file(&format!("{user}.kubeconfig"), format!("{config:#}\n"))
    }
}
