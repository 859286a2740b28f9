//! The webhook's judgement of a write to CoreDNS's Deployment or ConfigMaps, or to a KubeadmControlPlane.
//!
//! It judges the change and not the state: only a fault that the write brings is denied, so that
//! nothing stands between an admin and a repair.

pub mod codes;
mod config_map;
mod control_plane;
mod deployment;
mod faults;
mod mutation;
#[cfg(test)]
mod tests;
mod verdict;

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use serde_json::Value;

pub(crate) use self::verdict::{consequence, with_place};
pub use self::{
    control_plane::judge_control_plane,
    verdict::{Answer, Denial, Outcome, Reliance, Verdict},
};
use super::{
    pod::Pod,
    versions::Release,
    views::{ConfigMap, Deployment},
};
use crate::{corefile::knowledge::Knowledge, object::Input, version::Version};

/// The names of the objects to judge. Every other write is admitted untouched.
#[derive(Clone, Debug)]
pub struct Guarded {
    pub namespace: String,
    pub deployment: String,
    pub config_maps: Vec<String>,
}

/// A create has no `old`.
#[derive(Clone, Debug)]
pub struct Write<T> {
    pub old: Option<T>,
    pub new: T,
}

/// What is known of the objects beside the one being written.
#[derive(Clone, Debug)]
pub struct ClusterState {
    pub kubernetes: Option<Version>,
    pub deployment: Input<Arc<Deployment>>,
    pub config_maps: BTreeMap<String, Input<Arc<ConfigMap>>>,
    pub revisions: Arc<[Revision]>,
    /// Whether a Node has the `master` taint, among those with the `control-plane` label and those
    /// with the `master` one.
    pub master_taint_in_use: [Option<bool>; 2],
    pub cluster_dns: Vec<IpAddr>,
}

impl ClusterState {
    /// Nothing is known, for this `reason`.
    pub fn unknown(guarded: &Guarded, reason: &str) -> Self {
        let config_maps = guarded.config_maps.iter().map(|name| (name.clone(), Input::Unreadable(reason.into())));
        Self {
            kubernetes: None,
            deployment: Input::Unreadable(reason.into()),
            config_maps: config_maps.collect(),
            revisions: Arc::default(),
            master_taint_in_use: [None; 2],
            cluster_dns: Vec::new(),
        }
    }

    fn config_map(&self, name: &str) -> Input<&ConfigMap> {
        match self.config_maps.get(name) {
            Some(known) => known.as_ref().map(Arc::as_ref),
            None => Input::Unreadable("it is not among the webhook's --coredns-config-maps".into()),
        }
    }
}

/// A pod template that the Deployment has had, as one of its ReplicaSets remembers it.
#[derive(Clone, Debug)]
pub struct Revision {
    number: u64,
    image: Option<String>,
    /// Some of its pods are available.
    is_serving: bool,
    template: Value,
}

impl Revision {
    /// `None` if the ReplicaSet belongs to another Deployment.
    pub fn of(replica_set: &Value, deployment: &str) -> Option<Self> {
        let metadata = &replica_set["metadata"];
        let mut owners = metadata["ownerReferences"].as_array()?.iter();
        owners.find(|owner| owner["kind"] == "Deployment" && owner["name"] == deployment)?;
        let number = metadata["annotations"]["deployment.kubernetes.io/revision"].as_str()?.parse().ok()?;
        let mut template = replica_set["spec"]["template"].clone();
        template.pointer_mut("/metadata/labels")?.as_object_mut()?.remove("pod-template-hash");
        let pod: super::views::PodSpec = crate::object::view_of(&template["spec"]).ok()?;
        let is_serving = replica_set["status"]["availableReplicas"].as_u64() > Some(0);
        Some(Self { number, is_serving, image: pod.coredns().map(|(_, container)| container.image.clone()), template })
    }
}

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub knowledge: &'a Knowledge,
    pub guarded: &'a Guarded,
    pub cluster: &'a ClusterState,
}

impl Judge<'_> {
    fn pod<'a>(
        &'a self,
        deployment: &'a Deployment,
        release: &'a Release,
        extra_plugins: &'a [String],
        config_maps: super::mounts::ConfigMaps<'a>,
    ) -> Pod<'a> {
        Pod {
            knowledge: self.knowledge,
            spec: deployment.pod(),
            release,
            namespace: &self.guarded.namespace,
            config_maps,
            extra_plugins,
            kubernetes: self.cluster.kubernetes,
            cluster_dns: &self.cluster.cluster_dns,
        }
    }

    fn release_of(&self, deployment: &Deployment) -> Option<Release> {
        Some(Release::of(image_of(deployment)?.parse().ok()?, self.knowledge))
    }
}

fn image_of(deployment: &Deployment) -> Option<&str> {
    deployment.pod().coredns().map(|(_, container)| container.image.as_str())
}
