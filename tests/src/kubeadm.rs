//! The real kubeadm's phases, run against a [`Cluster`].

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{Cluster, Kubernetes, Output, Run, tools};

impl Cluster {
    /// Runs `kubeadm init phase PHASE` of any release: `addon coredns`, `upload-config kubeadm` or
    /// `bootstrap-token`. These write only to the API server.
    pub fn kubeadm_phase(&self, kubeadm: Kubernetes, phase: &str) -> Output {
        self.kubeadm_phase_with(kubeadm, phase, &json!({}))
    }

    /// As [`Self::kubeadm_phase`], with `settings` merged into the ClusterConfiguration.
    pub fn kubeadm_phase_with(&self, kubeadm: Kubernetes, phase: &str, settings: &Value) -> Output {
        let api_version = match kubeadm {
            Kubernetes::V1_21 => "kubeadm.k8s.io/v1beta2",
            Kubernetes::V1_25 => "kubeadm.k8s.io/v1beta3",
            Kubernetes::V1_34 => "kubeadm.k8s.io/v1beta4",
        };
        // What is spelled out here is what kubeadm would otherwise look up.
        let no_runtime = format!("unix://{}/no-runtime.sock", self.folder().display());
        let init = json!({
            "apiVersion": api_version,
            "kind": "InitConfiguration",
            "localAPIEndpoint": { "advertiseAddress": "192.0.2.1" },
            "nodeRegistration": { "name": "control-plane-1", "criSocket": no_runtime },
        });
        let mut cluster = json!({
            "apiVersion": api_version,
            "kind": "ClusterConfiguration",
            "kubernetesVersion": format!("v{}", kubeadm.version()),
        });
        json_patch::merge(&mut cluster, settings);
        let config = NamedTempFile::new_in(self.folder()).expect("a scratch file");
        std::fs::write(&config, format!("{init}\n---\n{cluster}\n")).expect("kubeadm's config");
        tools::isolated(kubeadm.tool("kubeadm"))
            .args(["init", "phase"])
            .args(phase.split_whitespace())
            .arg("--config")
            .arg(config.path())
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .run()
    }
}
