//! A management cluster: a real API server, with stand-ins for the pods of what gets installed.

mod injector;
mod pods;
pub mod releases;
pub mod workloads;

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::pods::Pods;
use self::releases::Releases;
use crate::{Cluster, Daemon, Kubernetes, Output, Run, proxy, wait_for};

pub struct Management {
    pub cluster: Cluster,
    pub releases: Releases,
    pods: Arc<Pods>,
    webhooks: tokio::task::JoinHandle<()>,
    _folder: TempDir,
}

impl Management {
    pub fn start(releases: Releases) -> Self {
        let folder = TempDir::with_prefix("kcp-services-").expect("a folder");
        let (socket, egress) = (folder.path().join("socket"), folder.path().join("egress.json"));
        let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
        let selector = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        std::fs::write(&egress, selector.to_string()).expect("a scratch file");
        let pods = Pods::new();
        let webhooks = pods.serve_webhooks(&socket);
        let cluster =
            Cluster::with_flags(Kubernetes::V1_34, vec![format!("--egress-selector-config-file={}", egress.display())]);
        Self { cluster, releases, pods, webhooks, _folder: folder }
    }

    /// Runs `work` while the stand-ins act.
    pub fn with_pods<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Done<'a>(&'a AtomicBool);
        impl Drop for Done<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::SeqCst);
            }
        }
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::SeqCst) {
                    self.pods.reconcile(&self.cluster);
                    thread::sleep(Duration::from_millis(50));
                }
            });
            let _done = Done(&done);
            work()
        })
    }

    /// Lets the stand-ins catch up, once.
    pub fn settle(&self) {
        self.pods.reconcile(&self.cluster);
    }

    pub fn set_healthy(&self, healthy: bool) {
        self.pods.healthy.store(healthy, Ordering::SeqCst);
    }

    /// `kubectl kcp` with these words, and the local repositories.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.cluster.kcp_command();
        self.releases.aim(command.args(words.split_whitespace()));
        command
    }

    pub fn run(&self, words: &str) -> Output {
        self.with_pods(|| self.command(words).run())
    }

    /// The one plan of a `-plan` command, whatever its status.
    #[track_caller]
    pub fn plan(&self, words: &str) -> Value {
        self.command(words).args(["-o", "json"]).run().json()["plans"][0].take()
    }

    /// Writes objects as clusterctl does: a plain create of each, tried until it is admitted.
    pub fn create_as(&self, manager: &str, objects: &[Value]) {
        for object in objects {
            let path = self.cluster.path_of(object);
            let collection = format!("{}?fieldManager={manager}", path.rsplit_once('/').expect("a name").0);
            wait_for(&format!("{path} to be created"), || {
                let response = self.cluster.request("POST", &collection, "application/json", Some(object));
                assert!(response.is_success() || response.status == 500, "{path}: {}", response.text);
                response.is_success().then_some(()).or_else(|| {
                    self.settle();
                    None
                })
            });
        }
        self.settle();
    }

    /// Starts a command, and kills it as soon as `condition` holds.
    pub fn kill_when(&self, mut command: Command, condition: impl FnMut() -> bool) {
        Daemon::start(&mut command).wait_until("it is time to kill it", condition);
        self.release_lock();
    }

    /// Kills a command once it has made this many writes. False if it succeeds with fewer.
    pub fn kill_after_writes(&self, words: &str, writes: usize) -> bool {
        let was_killed = self.with_pods(|| {
            proxy::kill_after_writes(&self.cluster, writes, |kubeconfig| {
                let mut command = self.command(words);
                command.env("KUBECONFIG", kubeconfig);
                command
            })
        });
        was_killed.then(|| self.release_lock()).is_some()
    }

    /// Spares the next run the seconds for which a killed run's lock lasts.
    fn release_lock(&self) {
        self.cluster.delete("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kubectl-kcp");
    }

    /// Makes a Deployment's rollout stall on a pod that cannot be scheduled.
    pub fn leave_pod_pending(&self, deployment: &Value, reason: &str) {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": reason});
        workloads::stall(&self.cluster, deployment, &json!({"conditions": [condition]}));
    }

    /// Makes the injector write as it does before cert-manager v1.21.
    pub fn inject_by_update(&self) {
        self.pods.injector.updates.store(true, Ordering::SeqCst);
    }

    /// A strategic merge patch, as someone at a terminal makes it.
    #[track_caller]
    pub fn edit(&self, path: &str, patch: &Value) {
        self.cluster.try_patch(&format!("{path}?fieldManager=kubectl-edit"), "strategic-merge", patch).success();
    }
}

impl Drop for Management {
    fn drop(&mut self) {
        self.webhooks.abort();
    }
}
