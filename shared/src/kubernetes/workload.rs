//! Objects that run pods: their containers, and how far a Deployment's rollout is.

use serde_json::Value;

use super::{Deployment, PodSpec, items, metadata::kind, views::Condition};

/// Where an object of this kind keeps the spec of its pods.
fn pod_spec(kind: &str) -> Option<&'static str> {
    match kind {
        "Deployment" | "DaemonSet" | "StatefulSet" | "Job" => Some("/spec/template/spec"),
        "CronJob" => Some("/spec/jobTemplate/spec/template/spec"),
        "Pod" => Some("/spec"),
        _ => None,
    }
}

pub(crate) fn is_workload(object: &Value) -> bool {
    pod_spec(kind(object)).is_some()
}

const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

pub fn containers(object: &Value) -> impl Iterator<Item = &Value> {
    let spec = pod_spec(kind(object)).and_then(|pointer| object.pointer(pointer));
    spec.into_iter().flat_map(|spec| CONTAINER_LISTS.iter().flat_map(|list| items(&spec[list])))
}

pub fn container<'a>(object: &'a Value, name: &Value) -> Option<&'a Value> {
    containers(object).find(|container| container["name"] == *name)
}

pub(crate) fn containers_mut(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let spec = pod_spec(kind(object)).and_then(|pointer| object.pointer_mut(pointer)?.as_object_mut());
    let lists = spec.into_iter().flatten().filter(|(key, _)| CONTAINER_LISTS.contains(&key.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

/// Whether a Deployment has no pod that serves. A manifest without a status does not tell.
pub fn is_down(deployment: &Value) -> bool {
    let serving = deployment.get("status").map(|status| status["availableReplicas"].as_i64().unwrap_or(0));
    serving.is_some_and(|serving| serving == 0 || deployment["spec"]["replicas"] == 0)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// The controller has not seen the latest edit.
    Unseen,
    NewPodsStarting,
    OldPodsStopping,
    Complete,
}

impl Deployment {
    pub fn pod(&self) -> &PodSpec {
        &self.spec.template.spec
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name)
    }

    pub fn wanted_replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(1)
    }

    /// How the pods stand now.
    pub fn rollout(&self) -> Rollout {
        let status = &self.status;
        if status.observed_generation < self.metadata.generation {
            Rollout::Unseen
        } else if status.updated_replicas < self.wanted_replicas()
            || status.available_replicas < status.updated_replicas
        {
            Rollout::NewPodsStarting
        } else if status.replicas > status.updated_replicas {
            Rollout::OldPodsStopping
        } else {
            Rollout::Complete
        }
    }

    /// Whether the controller has begun to roll out a template and not yet seen that through.
    /// Pods that fail after it has are no rollout.
    pub(crate) fn is_rolling_out(&self) -> bool {
        let seen = self.status.observed_generation;
        let progress = self.condition("Progressing");
        let finished = progress.is_none_or(|it| matches!(&*it.reason, "NewReplicaSetAvailable" | "DeploymentPaused"));
        seen > 0
            && (seen < self.metadata.generation || !finished || self.status.replicas > self.status.updated_replicas)
    }
}
