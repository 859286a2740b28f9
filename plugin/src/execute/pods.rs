//! Finds a Deployment's new pods, and says what is wrong with them.

use std::time::Duration;

use kcp_shared::{
    kubernetes::{ApiServer, Kind, ObjectRef, Selection, items, text},
    secrets::mask,
};
use serde_json::Value;

use crate::cluster::{ApiError, Call, Cluster};

const REVISION: &str = "deployment.kubernetes.io/revision";
const LOG_LINES: &str = "10";
/// One crash may be bad luck, such as an API server that was away for a moment.
const CRASHES_OF_A_LOOP: u64 = 3;
/// Reasons for which the kubelet waits, and which seldom pass by themselves.
const STUCK: &[&str] = &[
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "CreateContainerConfigError",
    "CreateContainerError",
];

#[derive(Default)]
pub(crate) struct Pods {
    new: Vec<Value>,
    /// Old pods within their grace period, which the Deployment's status no longer counts.
    pub stopping: usize,
}

/// The state of one pod that does not serve.
pub(crate) struct Trouble {
    pod: ObjectRef,
    container: String,
    reason: String,
    message: String,
    restarts: u64,
}

fn is_owned_by(object: &Value, owner: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"]).iter().any(|reference| reference["uid"] == owner["metadata"]["uid"])
}

pub(crate) fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["status"]["initContainerStatuses"]).iter().chain(items(&pod["status"]["containerStatuses"]).iter())
}

fn restarts(container: &Value) -> u64 {
    container["restartCount"].as_u64().unwrap_or_default()
}

impl Pods {
    pub(crate) async fn of(cluster: &Cluster, deployment: &Value) -> Result<Self, ApiError> {
        let select = |kind| {
            let labels = deployment["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
            let all = Selection::all(kind).within(text(&deployment["metadata"]["namespace"]));
            labels.fold(all, |selection, (key, value)| selection.labelled(key, value.as_str()))
        };
        let (replica_sets, pods) = (select(Kind::REPLICA_SET), select(Kind::POD));
        let (mut replica_sets, pods) = futures::try_join!(cluster.list(&replica_sets), cluster.list(&pods))?;
        replica_sets.retain(|set| is_owned_by(set, deployment));
        let newest = replica_sets.iter().max_by_key(|set| {
            set["metadata"]["annotations"][REVISION].as_str().and_then(|number| number.parse::<u64>().ok())
        });

        let mut found = Self::default();
        for pod in pods.into_iter().filter(|pod| replica_sets.iter().any(|set| is_owned_by(pod, set))) {
            // The deletion timestamp is the end of the grace period. Past it, the pod's Node is gone.
            match pod["metadata"]["deletionTimestamp"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok()) {
                Some(end) => found.stopping += usize::from(end > jiff::Timestamp::now()),
                None if newest.is_some_and(|set| is_owned_by(&pod, set)) => found.new.push(pod),
                None => {}
            }
        }
        Ok(found)
    }

    /// `None` when no new pod can be seen.
    pub(crate) fn ready(&self) -> Option<u32> {
        (!self.new.is_empty())
            .then(|| self.new.iter().map(|pod| u32::from(condition(pod, "Ready")["status"] == "True")).sum())
    }

    /// The worst among the new pods that are not ready.
    pub(crate) fn trouble(&self) -> Option<Trouble> {
        let unready = self.new.iter().filter(|pod| condition(pod, "Ready")["status"] != "True");
        unready.filter_map(Trouble::of).max_by_key(|trouble| (trouble.restarts, trouble.is_stuck()))
    }

    pub(crate) fn restarted_since(&self, earlier: &Self) -> Option<Trouble> {
        let total = |pod: &Value| containers(pod).map(restarts).sum::<u64>();
        let before = |pod: &Value| {
            earlier.new.iter().find(|same| same["metadata"]["uid"] == pod["metadata"]["uid"]).map_or(0, total)
        };
        self.new.iter().find(|pod| total(pod) > before(pod)).and_then(Trouble::of)
    }
}

impl Trouble {
    pub(crate) fn of(pod: &Value) -> Option<Self> {
        let worst = containers(pod).max_by_key(|container| (container["ready"] != true, restarts(container)));
        let container = worst.unwrap_or(&Value::Null);
        let restarts = restarts(container);
        let (waiting, scheduled) = (&container["state"]["waiting"], condition(pod, "PodScheduled"));
        let endings = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
        let (reason, message) = if scheduled["status"] == "False" {
            ("Unschedulable", text(&scheduled["message"]).to_owned())
        } else if let Some(ended) = endings.iter().find(|state| state.is_object()) {
            let exit = format!("{}, exit code {}, {restarts} restarts", text(&ended["reason"]), ended["exitCode"]);
            (waiting["reason"].as_str().unwrap_or("crashed"), exit)
        } else if waiting.is_object() {
            (text(&waiting["reason"]), text(&waiting["message"]).to_owned())
        } else if container["state"]["running"].is_object() {
            ("not ready", "it runs, but its readiness probe does not pass".to_owned())
        } else {
            let advice = pod["spec"]["nodeName"].as_str().map(|node| format!("check Node {node}"));
            ("not started", advice.unwrap_or_default())
        };
        let container = text(&container["name"]).to_owned();
        Some(Self { pod: ObjectRef::of(pod)?, container, reason: reason.to_owned(), message, restarts })
    }

    pub(crate) fn is_crashing(&self) -> bool {
        self.restarts >= CRASHES_OF_A_LOOP
    }

    pub(crate) fn is_stuck(&self) -> bool {
        STUCK.contains(&self.reason.as_str())
    }

    pub(crate) fn summary(&self) -> String {
        format!("{}: {}", self.pod.name, self.reason)
    }

    /// The pod, the reason, and the end of its log if it ever ran.
    pub(crate) async fn report(&self, cluster: &Cluster) -> Vec<String> {
        let separator = if self.message.is_empty() { "" } else { ": " };
        let mut lines = vec![format!("{}: {}{separator}{}", self.pod, self.reason, self.message)];
        let log = async {
            let call = Call::get(format!("{}/log", cluster.path(&self.pod).await?))
                .with_query("container", &self.container)
                .with_query("tailLines", LOG_LINES)
                .with_query("previous", if self.restarts > 0 { "true" } else { "false" });
            cluster.send(&call).await
        };
        if !self.container.is_empty()
            && !self.is_stuck()
            && let Ok(Ok(reply)) = tokio::time::timeout(Duration::from_secs(5), log).await
        {
            lines.extend(mask(&String::from_utf8_lossy(&reply.body)).lines().map(|line| format!("| {line}")));
        }
        lines
    }
}
