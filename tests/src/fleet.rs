//! Workload clusters for a fleet: whole ones, distant ones and dead ones.

use std::{net::TcpListener, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    task::JoinHandle,
    time::Instant,
};

use crate::{
    Cluster, Kubernetes,
    cluster_api::Site,
    http::runtime,
    post_upgrade::{CONTROL_PLANE, MASTER, node},
};

impl Cluster {
    /// With one control-plane Node, and all that kubeadm writes to the API server but CoreDNS.
    pub fn initialise(&self, kubeadm: Kubernetes) {
        // The phase that marks a Node takes no kubeconfig, so these are set here.
        let (labels, taint) = match kubeadm {
            Kubernetes::V1_21 => (&["kubernetes.io/hostname", CONTROL_PLANE, MASTER][..], MASTER),
            _ => (&["kubernetes.io/hostname", CONTROL_PLANE][..], CONTROL_PLANE),
        };
        // `upload-config kubelet` annotates the Node, and waits for it.
        let mut node = node("control-plane-1", &format!("v{}", kubeadm.version()), labels, &[taint]);
        node["metadata"]["annotations"] = json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"});
        self.create(&node);
        for phase in ["upload-config all", "bootstrap-token"] {
            self.kubeadm_phase(kubeadm, phase).success();
        }
    }

    /// As [`Self::initialise`], with CoreDNS.
    pub fn whole(kubernetes: Kubernetes) -> Self {
        let cluster = Self::empty(kubernetes);
        cluster.initialise(kubernetes);
        cluster.kubeadm_phase(kubernetes, "addon coredns").success();
        cluster
    }

    /// The admin's kubeconfig, for reaching the server at `address` instead.
    pub fn kubeconfig_at(&self, address: impl std::fmt::Display) -> String {
        let kubeconfig = std::fs::read_to_string(self.kubeconfig()).expect("a kubeconfig");
        kubeconfig.replace(&self.url(), &format!("https://{address}"))
    }

    pub fn address(&self) -> String {
        self.url().replace("https://", "")
    }
}

/// A KCP with its Machines, all of one Kubernetes version.
pub fn site(namespace: &str, name: &str, kubernetes: &str, config: Value) -> Site {
    let mut site = Site::new("v1.14.0", namespace, name, config);
    for object in site.machines.iter_mut().chain([&mut site.kcp]) {
        object["spec"]["version"] = format!("v{kubernetes}").into();
    }
    // KCP sets this gate only for the versions that have it.
    if !("1.31".."1.36").contains(&kubernetes) {
        let unset = json!({"spec": {"clusterConfiguration": {"featureGates": null}}});
        site.configs.iter_mut().for_each(|config| json_patch::merge(config, &unset));
    }
    site
}

/// Takes connections, and never says a word.
pub fn silent_server() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").expect("a port")
}

/// Relays bytes to a cluster, adding a fixed time to each round trip, those of TLS included.
pub struct Distance {
    pub address: String,
    accepting: JoinHandle<()>,
}

async fn relay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (sender, mut in_flight) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    while let Some((arrival, bytes)) = in_flight.recv().await {
        tokio::time::sleep_until(arrival).await;
        if to.write_all(&bytes).await.is_err() {
            break;
        }
    }
}

impl Distance {
    pub fn to(cluster: &Cluster, round_trip: Duration) -> Self {
        let listener = runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a port");
        let (address, server) = (listener.local_addr().expect("an address").to_string(), cluster.address());
        let accepting = runtime().spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let Ok(far) = TcpStream::connect(&server).await else { continue };
                let [(from_near, to_near), (from_far, to_far)] = [near, far].map(|stream| {
                    let _ = stream.set_nodelay(true);
                    stream.into_split()
                });
                tokio::spawn(relay(from_near, to_far, round_trip / 2));
                tokio::spawn(relay(from_far, to_near, round_trip / 2));
            }
        });
        Self { address, accepting }
    }
}

impl Drop for Distance {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}
