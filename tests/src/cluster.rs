//! A control plane with no nodes: etcd and kube-apiserver on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::http::Client;
use crate::pki::{self, Authority};
use crate::process::{Daemon, LastWill, Output, Run};
use crate::tools::{self, Kubernetes};
use crate::{Port, paths};

/// Ends its processes and removes its files on drop. It is `Sync`, so tests may share one.
pub struct Cluster {
    // Fields drop in order: processes before their ports and files.
    api_server: Option<Daemon>,
    _etcd: Daemon,
    api_port: Port,
    etcd_ports: [Port; 2],
    folder: TempDir,
    _remove_folder: LastWill,
    kubernetes: Kubernetes,
    flags: Vec<String>,
    token: String,
    pub(crate) authority: Authority,
    pub(crate) client: Client,
}

impl Cluster {
    /// A cluster with CoreDNS's objects and `kubeadm-config`, written by its release's kubeadm.
    pub fn seeded(kubernetes: Kubernetes) -> Self {
        let cluster = Self::empty(kubernetes);
        for phase in ["upload-config kubeadm", "addon coredns"] {
            cluster.kubeadm_phase(kubernetes, phase).success();
        }
        cluster
    }

    /// A cluster with only what the API server creates itself.
    pub fn empty(kubernetes: Kubernetes) -> Self {
        Self::with_flags(kubernetes, Vec::new())
    }

    /// The same, with more flags for the API server.
    pub fn with_flags(kubernetes: Kubernetes, flags: Vec<String>) -> Self {
        let folder = TempDir::with_prefix("kcp-cluster-").expect("a folder");
        let etcd_ports = [Port::reserve(), Port::reserve()];
        let authority = Authority::new("kubernetes");
        let mut cluster = Self {
            api_server: None,
            _etcd: start_etcd(folder.path(), &etcd_ports),
            api_port: Port::reserve(),
            etcd_ports,
            _remove_folder: LastWill::new(r#"sleep 1; rm -rf "$1""#, folder.path()),
            token: random_token(),
            folder,
            kubernetes,
            flags,
            client: Client::trusting(&authority.pem()),
            authority,
        };
        cluster.write_credentials();
        cluster.start_api_server(kubernetes);
        cluster
    }

    fn write_credentials(&self) {
        let serving = self.authority.loopback_server();
        let signing = pki::new_key();
        self.write_file("ca.crt", self.authority.pem());
        self.write_file("server.crt", serving.certificate);
        self.write_file("server.key", serving.key);
        self.write_file("sa.key", signing.serialize_pem());
        self.write_file("sa.pub", signing.public_key_pem());
        let admin = format!("{},kubernetes-admin,1,system:masters\n", self.token);
        self.write_file("tokens.csv", admin);
        self.write_kubeconfig("admin", json!({ "token": self.token }));
    }

    /// Starts the API server on the same address and data, in this or another release.
    pub fn start_api_server(&mut self, kubernetes: Kubernetes) {
        self.start_api_server_with(kubernetes, &[]);
    }

    /// With further flags, whose paths are relative to [`Self::folder`].
    pub fn start_api_server_with(&mut self, kubernetes: Kubernetes, flags: &[&str]) {
        self.stop_api_server();
        self.kubernetes = kubernetes;
        let mut command = tools::isolated(kubernetes.tool("kube-apiserver"));
        command
            .current_dir(self.folder())
            .args(flags)
            // Starting is mostly allocation, and memory is less scarce than CPU.
            .env("GOGC", "400")
            .arg(format!("--etcd-servers=http://{}", self.etcd_ports[0]))
            .arg(format!("--secure-port={}", self.api_port.number()))
            .args(&self.flags)
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--tls-cert-file=server.crt",
                "--tls-private-key-file=server.key",
                "--client-ca-file=ca.crt",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-account-key-file=sa.pub",
                "--service-account-signing-key-file=sa.key",
                "--service-cluster-ip-range=10.96.0.0/12",
            ]);
        // On a starved machine the API server gives up on its own start-up hooks.
        for attempts_left in (0..3).rev() {
            let mut server = Daemon::start(&mut command);
            let ready = crate::wait_for("the API server", || match server.exit_status() {
                Some(_) => Some(false),
                None => self.is_ready().then_some(true),
            });
            if ready {
                self.api_server = Some(server);
                return;
            }
            assert!(attempts_left > 0, "the API server does not start");
        }
    }

    fn is_ready(&self) -> bool {
        ["/readyz", paths::KUBE_SYSTEM, "/api/v1/namespaces/default"].iter().all(|path| {
            let response = self.try_request("GET", path, "application/json", None);
            response.is_ok_and(|response| response.is_success())
        })
    }

    /// Kills the API server. etcd keeps the objects.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Runs the named controllers, such as `deployment,replicaset`, until the result is dropped.
    #[must_use]
    pub fn start_controllers(&self, controllers: &str) -> Daemon {
        let mut command = tools::isolated(self.kubernetes.tool("kube-controller-manager"));
        command
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .arg(format!("--controllers={controllers}"))
            .args(["--leader-elect=false", "--secure-port=0"]);
        if self.kubernetes == Kubernetes::V1_21 {
            command.arg("--port=0");
        }
        Daemon::start(&mut command)
    }

    pub fn kubernetes(&self) -> Kubernetes {
        self.kubernetes
    }

    /// `https://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("https://{}", self.api_port)
    }

    /// The bearer token of `kubernetes-admin`.
    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn ca_file(&self) -> PathBuf {
        self.folder().join("ca.crt")
    }

    /// The kubeconfig of `kubernetes-admin`.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join("admin.kubeconfig")
    }

    /// A scratch folder that lives as long as the cluster.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file into [`Self::folder`].
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, contents).expect("a scratch file");
        path
    }

    /// Points a command at this cluster, as the admin, with a home folder of its own.
    pub fn aim(&self, mut command: Command) -> Command {
        command.env("KUBECONFIG", self.kubeconfig()).env("HOME", self.folder());
        command
    }

    /// `kubectl` as the admin, ready for arguments.
    pub fn kubectl_command(&self) -> Command {
        self.aim(tools::isolated(tools::kubectl()))
    }

    /// `kubectl kcp` through the real kubectl, ready for arguments.
    pub fn kcp_command(&self) -> Command {
        let mut command = self.aim(tools::kubectl_with_plugin());
        command.arg("kcp");
        command
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        self.kubectl_command().args(arguments).run()
    }

    pub fn kcp(&self, arguments: &[&str]) -> Output {
        self.kcp_command().args(arguments).run()
    }
}

fn random_token() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("admin-{:016x}", RandomState::new().hash_one(()))
}

fn start_etcd(folder: &Path, [client, peer]: &[Port; 2]) -> Daemon {
    let mut etcd = Daemon::start(
        tools::isolated(tools::etcd())
            .current_dir(folder)
            .arg(format!("--listen-client-urls=http://{client}"))
            .arg(format!("--advertise-client-urls=http://{client}"))
            .arg(format!("--listen-peer-urls=http://{peer}"))
            .arg(format!("--initial-advertise-peer-urls=http://{peer}"))
            .arg(format!("--initial-cluster=default=http://{peer}"))
            .args(["--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap"])
            // A single member only has to win one election, against nobody.
            .args(["--heartbeat-interval=40", "--election-timeout=200"])
            .arg("--log-level=error"),
    );
    let http = Client::trusting("");
    etcd.wait_until("it is healthy", || {
        let health = http.get(&format!("http://{client}/health"));
        health.is_ok_and(|response| response.is_success())
    });
    etcd
}
