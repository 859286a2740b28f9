//! The webhook's judgement of a write to CoreDNS's Deployment or ConfigMaps, or to a KubeadmControlPlane.
//!
//! It judges the change and not the state: only a fault that the write brings is denied, so that
//! nothing stands between an admin and a repair.

mod cluster;
pub mod codes;
pub mod commit;
mod config_map;
mod control_plane;
mod deployment;
mod dry_run;
mod faults;
mod generated;
mod mutation;
mod verdict;
mod weight;

pub use self::{
    cluster::{ClusterState, Revision},
    control_plane::judge_control_plane,
    generated::{Following, HASH_DIGITS, HASH_LENGTH},
    verdict::{Answer, Denial, Outcome, Reliance, Verdict},
};
use crate::{
    budget::Meter,
    coredns::{ConfigMaps, Pod, Release, container},
    corefile::{Duty, Knowledge},
    kubernetes::Deployment,
};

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

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub knowledge: &'a Knowledge,
    pub guarded: &'a Guarded,
    pub cluster: &'a ClusterState,
    /// One for the whole review. A verdict that it fell short for needs [`Verdict::past_the_budget`].
    pub meter: Meter<'a>,
}

impl Judge<'_> {
    fn pod<'a>(
        &'a self,
        deployment: &'a Deployment,
        release: &'a Release,
        extra_plugins: &'a [String],
        config_maps: ConfigMaps<'a>,
    ) -> Pod<'a> {
        Pod {
            knowledge: self.knowledge,
            spec: deployment.pod(),
            release,
            namespace: &self.guarded.namespace,
            config_maps,
            extra_plugins,
            kubernetes: self.cluster.kubernetes,
            network: &self.cluster.network,
            duty: Duty::ClusterDns,
            is_air_gapped: false,
        }
    }

    fn release_of(&self, deployment: &Deployment) -> Option<Release> {
        Some(Release::of(image_of(deployment)?.parse().ok()?, self.knowledge))
    }
}

fn image_of(deployment: &Deployment) -> Option<&str> {
    container::find(deployment.pod()).map(|(_, container)| container.image.as_str())
}
