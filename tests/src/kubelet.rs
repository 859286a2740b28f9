//! Stands in for the Nodes, which cannot run here, by reporting the status of the pods that the real
//! controllers create.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use bytes::Bytes;
use serde_json::{Value, json};

use crate::{Cluster, http::Client};

/// What becomes of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Ready,
    /// Ready again after it was killed for memory.
    Restarted,
    Unready,
    Unschedulable,
    CannotPull,
    CrashLoop,
}

impl Fate {
    fn status(self, pod: &Value) -> Value {
        let running = json!({"running": {}});
        let ended = |reason: &str, code: u8| json!({"terminated": {"reason": reason, "exitCode": code}});
        let waiting = |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
        let (state, last_state, restarts) = match self {
            Self::Ready | Self::Unready => (running, json!({}), 0),
            Self::Restarted => (running, ended("OOMKilled", 137), 1),
            Self::CannotPull => (waiting("ImagePullBackOff", "manifest unknown"), json!({}), 0),
            Self::CrashLoop => (waiting("CrashLoopBackOff", "back-off"), ended("Error", 1), 3),
            Self::Unschedulable => {
                let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes are available"});
                return json!({"conditions": [condition]});
            }
        };
        let is_ready = matches!(self, Self::Ready | Self::Restarted);
        let containers = pod["spec"]["containers"].as_array().into_iter().flatten().map(|container| {
            json!({
                "name": container["name"], "image": container["image"], "imageID": "", "ready": is_ready,
                "restartCount": restarts, "state": state, "lastState": last_state,
            })
        });
        json!({
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
            "containerStatuses": containers.collect::<Vec<_>>(),
        })
    }
}

/// Stops when dropped. It outlasts a restart of the API server.
pub struct Kubelet {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Kubelet {
    /// `fate` is asked about every pod again and again, and may change its mind.
    pub fn start(cluster: &Cluster, fate: impl Fn(&Value) -> Fate + Send + 'static) -> Self {
        let (url, token, client): (_, _, Client) = (cluster.url(), cluster.token().to_owned(), cluster.client.clone());
        let call = move |method: &str, path: &str, body: Bytes| {
            let request = http::Request::builder().method(method).uri(format!("{url}{path}"));
            let request = request
                .header("authorization", format!("Bearer {token}"))
                .header("content-type", "application/merge-patch+json");
            client.send(request.body(body).ok()?).ok().filter(|response| response.is_success())
        };
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let thread = thread::spawn(move || {
            let mut reported = std::collections::HashMap::new();
            while !stopped.load(Ordering::Relaxed) {
                let pods = call("GET", "/api/v1/pods?resourceVersion=0", Bytes::new())
                    .map(|response| response.json())
                    .unwrap_or_default();
                for pod in pods["items"].as_array().into_iter().flatten() {
                    let (fate, field) = (fate(pod), |name: &str| pod["metadata"][name].as_str().unwrap_or_default());
                    let path = format!("/api/v1/namespaces/{}/pods/{}/status", field("namespace"), field("name"));
                    if reported.get(field("uid")) != Some(&fate)
                        && call("PATCH", &path, json!({"status": fate.status(pod)}).to_string().into()).is_some()
                    {
                        reported.insert(field("uid").to_owned(), fate);
                    }
                }
                thread::sleep(Duration::from_millis(50));
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
