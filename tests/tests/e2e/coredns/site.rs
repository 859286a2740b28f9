//! A cluster whose CoreDNS rolls out for real, but for the containers, and can be put back to 1.6.7.

use std::{
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use kcp_tests::{
    Cluster, Daemon, Kubernetes, Output, Run,
    kubelet::{Fate, Kubelet},
    paths, tools, wait_until,
};
use serde_json::{Value, json};

pub const RECORD: &str = "/api/v1/namespaces/kube-system/configmaps/kubectl-kcp-coredns-rollback";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kubectl-kcp";
const PODS: &str = "/api/v1/namespaces/kube-system/pods";
const REPLICA_SETS: &str = "/apis/apps/v1/namespaces/kube-system/replicasets";
const SEEDED: [&str; 4] =
    [paths::COREDNS_ROLE, paths::KUBEADM_CONFIG, paths::COREDNS_CONFIG_MAP, paths::COREDNS_DEPLOYMENT];

pub const OLD_IMAGE: &str = "registry.k8s.io/coredns:1.6.7";
pub const NEW_IMAGE: &str = "registry.k8s.io/coredns/coredns:v1.8.4";
/// `upstream` stops 1.7.0 and later. The `max_concurrent` that `--new-defaults` adds stops 1.6.7.
pub const OLD_COREFILE: &str = "# ours\n.:53 {\n\thealth\n\tready\n\tkubernetes cluster.local {\n\t\tupstream # legacy\n\t\tpods insecure\n\t}\n\tforward . 192.0.2.53\n}\n";
pub const ONE_ROLLOUT: &[&str] = &["coredns-apply", "--to", "v1.8.4"];
pub const BY_BACKUP: &[&str] = &["coredns-apply", "--to", "v1.8.4", "--new-defaults"];

pub struct Site {
    _kubelet: Kubelet,
    _controllers: Daemon,
    pub cluster: Cluster,
    /// What becomes of the pods that do not run the old image.
    pub new_pods: Arc<Mutex<Fate>>,
    seeded: [Value; 4],
}

pub fn image(template: &Value) -> &str {
    template["spec"]["containers"][0]["image"].as_str().unwrap()
}

impl Site {
    pub fn new(kubernetes: Kubernetes) -> Self {
        let cluster = Cluster::seeded(kubernetes);
        let new_pods = Arc::new(Mutex::new(Fate::Ready));
        let fate = Arc::clone(&new_pods);
        Self {
            _kubelet: Kubelet::start(&cluster, move |pod| {
                if image(pod) == OLD_IMAGE { Fate::Ready } else { *fate.lock().unwrap() }
            }),
            _controllers: cluster.start_controllers("deployment,replicaset"),
            seeded: SEEDED.map(|path| cluster.get(path)),
            cluster,
            new_pods,
        }
    }

    /// Makes the objects anew, with CoreDNS 1.6.7, and lets `change` adapt each first.
    pub fn reset_with(&self, change: impl Fn(&mut Value)) {
        *self.new_pods.lock().unwrap() = Fate::Ready;
        for path in SEEDED.into_iter().rev().chain([RECORD, LEASE]) {
            self.cluster.request("DELETE", path, "application/json", None);
        }
        wait_until("the earlier pods to go", || {
            [REPLICA_SETS, PODS]
                .iter()
                .map(|path| self.cluster.delete(path)["items"].as_array().map_or(0, Vec::len))
                .sum::<usize>()
                == 0
        });
        let [mut role, config, mut files, mut deployment] = self.seeded.clone();
        role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "endpointslices");
        files["data"] = json!({"Corefile": OLD_COREFILE, "extra.hosts": "192.0.2.9 printer\n"});
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = OLD_IMAGE.into();
        for mut object in [role, config, files, deployment] {
            object["metadata"] =
                json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
            change(&mut object);
            self.cluster.create(&object);
        }
        self.wait_for_rollout();
    }

    pub fn reset(&self) {
        self.reset_with(|_| ());
    }

    pub fn wait_for_rollout(&self) {
        wait_until("the rollout", || {
            let deployment = self.cluster.get(paths::COREDNS_DEPLOYMENT);
            let status = &deployment["status"];
            status["observedGeneration"] == deployment["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == 2)
        });
    }

    /// The plugin itself, so that a signal reaches it, with no question and no watching for restarts.
    pub fn command(&self, arguments: &[&str], kubeconfig: &Path) -> Command {
        let mut command = tools::isolated(tools::plugin());
        command.args(arguments).arg("--yes").arg("--kubeconfig").arg(kubeconfig);
        if !arguments.contains(&"--settle") {
            command.args(["--settle", "0"]);
        }
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments, &self.cluster.kubeconfig()).run()
    }

    pub fn image(&self) -> String {
        image(&self.cluster.get(paths::COREDNS_DEPLOYMENT)["spec"]["template"]).to_owned()
    }

    pub fn key(&self, key: &str) -> String {
        self.cluster.get(paths::COREDNS_CONFIG_MAP)["data"][key].as_str().unwrap_or_default().to_owned()
    }

    pub fn set_key(&self, key: &str, text: &str) {
        self.cluster.merge_patch(paths::COREDNS_CONFIG_MAP, &json!({"data": {key: text}}));
    }

    /// All that an apply may write, without what the server keeps for itself.
    pub fn state(&self) -> Value {
        let [role, config, files, deployment] = SEEDED.map(|path| self.cluster.get(path));
        let record = self
            .cluster
            .try_get(RECORD)
            .map(|record| record["data"]["record.json"].as_str().unwrap().parse::<Value>().unwrap());
        // The generation at which the last attempt began is no part of the result.
        let record =
            record.map(|record| json!([record["from"], record["to"], record["corefile"], record["kubeadmDns"]]));
        json!({"rules": role["rules"], "kubeadm": config["data"], "files": files["data"], "spec": deployment["spec"], "record": record})
    }

    /// Every pod, and any that would start now, mounts a Corefile that its image loads and has its RBAC.
    #[track_caller]
    pub fn assert_safe(&self) {
        let (state, pods) = (self.state(), self.cluster.get(PODS));
        for pod in pods["items"].as_array().unwrap().iter().chain([&state["spec"]["template"]]) {
            let items = pod["spec"]["volumes"][0]["configMap"]["items"].as_array();
            let key = items.map_or("Corefile", |items| {
                items.iter().find(|item| item["path"] == "Corefile").unwrap()["key"].as_str().unwrap()
            });
            let corefile = state["files"][key].as_str().unwrap();
            let is_old = image(pod) == OLD_IMAGE;
            assert!(
                !corefile.contains(if is_old { "max_concurrent" } else { "upstream" }),
                "{} mounts {key}:\n{corefile}",
                image(pod)
            );
            assert!(is_old || state["rules"].to_string().contains("endpointslices"));
        }
    }
}
