//! The lock that keeps two applies on one cluster apart.
//!
//! A holder renews its Lease every few seconds. One that stays unchanged for its whole duration is
//! a killed run's, and is taken over. No two clocks are ever compared.

use std::{sync::Arc, time::Duration};

use http::Method;
use kcp_shared::kubernetes::{ApiServer, Kind, ObjectRef, ServerError};
use serde_json::{Value, json};
use tokio::{sync::Mutex, task::JoinHandle, time::Instant};

use super::{Fault, progress::Progress, retrying};
use crate::cluster::{ApiError, Call, Cluster, JSON_PATCH, MERGE_PATCH};

pub(crate) const VERBS: [&str; 4] = ["create", "get", "patch", "delete"];
const DURATION: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(250);

pub(crate) fn reference() -> ObjectRef {
    Kind::new("coordination.k8s.io/v1", "Lease").within("kube-system", "kubectl-kcp")
}

struct Holder {
    cluster: Cluster,
    identity: String,
    /// When the last renewal that succeeded was sent.
    renewed: Mutex<Instant>,
}

pub(crate) struct Lease {
    holder: Arc<Holder>,
    uid: Value,
    renewing: JoinHandle<()>,
    /// Whether another run held it first.
    pub was_contended: bool,
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

impl Holder {
    async fn patch(&self, kind: &'static str, patch: &Value) -> Result<Value, ApiError> {
        self.cluster.send(&Call::patch(self.cluster.path(&reference()).await?, kind, patch)).await?.json()
    }

    async fn renew(&self) -> Result<(), ApiError> {
        let sent = Instant::now();
        let renewal = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
            {"op": "replace", "path": "/spec/renewTime", "value": now()},
        ]);
        self.patch(JSON_PATCH, &renewal).await?;
        *self.renewed.lock().await = sent;
        Ok(())
    }

    /// Creates the Lease, or takes over the `stale` one. Returns the Lease as it is then, whoever holds it.
    async fn claim(&self, stale: Option<&Value>) -> Result<Option<Value>, ApiError> {
        let lease = reference();
        let spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": DURATION.as_secs(), "acquireTime": now(), "renewTime": now()});
        *self.renewed.lock().await = Instant::now();
        let claimed = match stale {
            Some(version) => {
                self.patch(MERGE_PATCH, &json!({"metadata": {"resourceVersion": version}, "spec": spec})).await
            }
            None => {
                let manifest = json!({"apiVersion": lease.kind.api_version, "kind": lease.kind.kind, "metadata": {"name": lease.name}, "spec": spec});
                let path = self.cluster.collection_path(&lease.kind, lease.namespace.as_deref()).await?;
                let call = Call::new(Method::POST, path).with_json(&manifest);
                self.cluster.send(&call).await.and_then(|reply| reply.json())
            }
        };
        let current = match claimed {
            Err(error) if error.status() == Some(409) => self.cluster.get(&lease).await,
            claimed => claimed,
        };
        match current {
            Err(error) if error.status() == Some(404) => Ok(None),
            current => current.map(Some),
        }
    }
}

impl Lease {
    pub(crate) async fn is_held(cluster: &Cluster) -> bool {
        cluster.get(&reference()).await.is_ok()
    }

    pub(crate) async fn acquire(cluster: &Cluster, deadline: Instant, progress: &Progress<'_>) -> Result<Self, Fault> {
        let user =
            std::env::var("USER").or_else(|_| std::env::var("USERNAME")).unwrap_or_else(|_| "unknown user".to_owned());
        let identity = format!("{user}, process {}, since {}", std::process::id(), now());
        let holder = Arc::new(Holder { cluster: cluster.clone(), identity, renewed: Mutex::new(Instant::now()) });
        let mut seen: Option<(Value, Instant)> = None;
        let mut was_contended = false;
        let uid = loop {
            let stale = seen.as_ref().filter(|(_, since)| since.elapsed() >= DURATION).map(|(version, _)| version);
            let mut lease = retrying(deadline, async || holder.claim(stale).await).await?.unwrap_or_default();
            let other = lease["spec"]["holderIdentity"].as_str().unwrap_or("another run");
            if other == holder.identity {
                break lease["metadata"]["uid"].take();
            } else if Instant::now() >= deadline {
                return Err(Fault::new(format!("another apply holds {} ({other})", reference())));
            } else if !std::mem::replace(&mut was_contended, true) {
                let seconds = DURATION.as_secs();
                progress
                    .note(&format!("Waiting for another apply ({other}). If it was killed, this takes {seconds} s."));
            }
            let version = lease["metadata"]["resourceVersion"].take();
            if seen.as_ref().is_none_or(|(earlier, _)| *earlier != version) {
                seen = (!version.is_null()).then(|| (version, Instant::now()));
            }
            tokio::time::sleep(POLL).await;
        };
        let renewer = Arc::clone(&holder);
        let renewing = tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                // `confirm` deals with a failure, at the moment when it matters.
                let _ = tokio::time::timeout(2 * RENEWAL, renewer.renew()).await;
            }
        });
        Ok(Self { holder, uid, renewing, was_contended })
    }

    /// Makes sure, before a write, that nobody can have taken over.
    pub(crate) async fn confirm(&self, deadline: Instant) -> Result<(), Fault> {
        if self.holder.renewed.lock().await.elapsed() < DURATION / 2 {
            return Ok(());
        }
        retrying(deadline, async || self.holder.renew().await).await.map_err(|error| match error.status() {
            Some(404 | 422) => Fault::new("another apply took over while this one could not reach the cluster"),
            _ => error.into(),
        })
    }

    /// If this fails, the Lease runs out by itself.
    pub(crate) async fn release(self) {
        self.renewing.abort();
        let soon = Instant::now() + RENEWAL;
        if let (Ok(()), Ok(path)) = (self.confirm(soon).await, self.holder.cluster.path(&reference()).await) {
            let call = Call::new(Method::DELETE, path).with_json(&json!({"preconditions": {"uid": self.uid}}));
            let _ = retrying(soon, async || self.holder.cluster.send(&call).await).await;
        }
    }
}
