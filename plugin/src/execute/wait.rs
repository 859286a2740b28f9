//! Waits for what a step started. Polling, unlike a watch, needs nothing to outlast an API server's
//! restart.

use std::time::Duration;

use kcp_shared::{
    kubernetes::{ApiServer, Deployment, ObjectRef, Rollout, ServerError, view_of},
    plan::Step,
};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Fault,
    mode::Mode,
    pods::{self, Pods, Trouble},
    progress::Progress,
    retrying, write,
};
use crate::cluster::{ApiError, Cluster};

/// How long a pod may be unable to pull or configure its container before that counts as final.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Waiter<'a> {
    pub cluster: &'a Cluster,
    pub object: &'a ObjectRef,
    /// Values to keep out of the server's words.
    pub hides: &'a [String],
    pub deadline: Instant,
    pub progress: &'a Progress<'a>,
}

impl Waiter<'_> {
    /// Quickly at first, then once a second. False when time is up.
    pub(crate) async fn pause(&self, started: Instant) -> bool {
        let pause = (started.elapsed() / 4).clamp(Duration::from_millis(25), Duration::from_secs(1));
        let has_time = Instant::now() < self.deadline;
        tokio::time::sleep_until(self.deadline.min(Instant::now() + pause)).await;
        has_time
    }

    async fn until(&self, check: impl AsyncFn() -> Result<(), String>) -> Result<(), Fault> {
        let started = Instant::now();
        while let Err(reason) = check().await {
            self.progress.status(&reason);
            if !self.pause(started).await {
                return Err(Fault::unhealthy(format!("timed out waiting for {}", self.object), vec![reason]));
            }
        }
        Ok(())
    }

    pub(crate) async fn stopped(&self) -> Result<(), Fault> {
        let check = async || {
            let deployment = self.cluster.get(self.object).await.map_err(|error| error.to_string())?;
            let count = deployment["status"]["replicas"].as_u64().unwrap_or(0);
            if count == 0 { Ok(()) } else { Err(format!("{count} of its pods still run")) }
        };
        self.until(check).await
    }

    pub(crate) async fn condition(&self, name: &str) -> Result<(), Fault> {
        let check = async || {
            let object = self.cluster.get(self.object).await.map_err(|error| error.to_string())?;
            let found = pods::condition(&object, name);
            let reason = found["message"].as_str().unwrap_or("no reason is given");
            if found["status"] == "True" { Ok(()) } else { Err(format!("not {name}: {reason}")) }
        };
        self.until(check).await
    }

    pub(crate) async fn admitted(&self, manifest: &Value) -> Result<(), Fault> {
        let create = Step::create("", self.object, manifest.clone());
        let check = async || match write::attempt(self.cluster, self.object, &create, Mode::DryRun).await {
            Err(error) if error.status() != Some(409) => Err(error.to_string()),
            _ => Ok(()),
        };
        self.until(check).await
    }

    async fn deployment(&self, written: Option<&Value>) -> Result<(Value, Deployment), Fault> {
        let raw = retrying(self.deadline, async || self.cluster.get(self.object).await).await?;
        // Scaling makes a new generation too, but the pods that it leaves are still ours to judge.
        if written.is_some_and(|written| written["spec"]["template"] != raw["spec"]["template"]) {
            let change = format!("someone else changed the pod template of {} during the rollout", self.object);
            return Err(Fault::overruled(&change));
        }
        let view = view_of(&raw).map_err(Fault::new)?;
        Ok((raw, view))
    }

    /// Without the right to read pods a wait still works, and only says less.
    async fn pods(&self, deployment: &Value) -> Result<Pods, ApiError> {
        match retrying(self.deadline, async || Pods::of(self.cluster, deployment).await).await {
            Err(error) if error.status() == Some(403) => Ok(Pods::default()),
            pods => pods,
        }
    }

    pub(crate) async fn rollout(&self, written: Option<&Value>) -> Result<Pods, Fault> {
        let started = Instant::now();
        let mut stuck_since = None;
        // The controller may report an earlier rollout's failure until it has seen progress in this one.
        let mut has_progressed = false;
        loop {
            let (raw, deployment) = self.deployment(written).await?;
            let (status, wanted) = (&deployment.status, deployment.wanted_replicas());
            let is_seen = deployment.rollout() != Rollout::Unseen;
            let pods = if is_seen { self.pods(&raw).await? } else { Pods::default() };
            let state = match deployment.rollout() {
                Rollout::Unseen => "the controller has not seen the change yet".to_owned(),
                Rollout::NewPodsStarting => {
                    let ready = pods.ready().unwrap_or(status.updated_replicas.min(status.available_replicas));
                    format!("{ready} of {wanted} new pods are ready")
                }
                Rollout::Complete if pods.stopping == 0 => return Ok(pods),
                Rollout::OldPodsStopping | Rollout::Complete => "old pods are still running".to_owned(),
            };

            let trouble = pods.trouble();
            let worst = trouble.as_ref().map(|trouble| format!("; {}", trouble.summary())).unwrap_or_default();
            self.progress.status(&format!("{state}{worst}"));
            let is_stuck = trouble.as_ref().is_some_and(Trouble::is_stuck);
            stuck_since = is_stuck.then(|| stuck_since.unwrap_or_else(Instant::now));
            let progressing = deployment.condition("Progressing");
            let is_overdue = progressing.is_some_and(|condition| condition.reason == "ProgressDeadlineExceeded");
            has_progressed |= is_seen && !is_overdue;
            let is_hopeless = trouble.as_ref().is_some_and(Trouble::is_crashing)
                || stuck_since.is_some_and(|since| since.elapsed() > PATIENCE)
                || has_progressed && is_overdue;
            if is_hopeless || !self.pause(started).await {
                let verdict = if is_hopeless { "failed" } else { "timed out" };
                let refusal = deployment.condition("ReplicaFailure").map(|failure| failure.message.clone());
                let details = match trouble {
                    Some(trouble) => trouble.report(self.cluster).await,
                    None => refusal.into_iter().collect(),
                };
                return Err(Fault::unhealthy(format!("the rollout of {} {verdict}: {state}", self.object), details));
            }
        }
    }

    /// Pods can pass their probes and be killed soon after, such as for memory.
    pub(crate) async fn steadiness(&self, first: Pods, written: Option<&Value>, settle: Duration) -> Result<(), Fault> {
        let started = Instant::now();
        while first.ready().is_some() && started.elapsed() < settle && self.pause(started).await {
            self.progress.status(&format!("ready; watching for restarts for {} s", settle.as_secs()));
            let (raw, _) = self.deployment(written).await?;
            if let Some(trouble) = self.pods(&raw).await?.restarted_since(&first) {
                let message = format!("a new pod of {} restarted soon after it turned ready", self.object);
                return Err(Fault::unhealthy(message, trouble.report(self.cluster).await));
            }
        }
        Ok(())
    }
}
