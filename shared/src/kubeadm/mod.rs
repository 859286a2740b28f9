//! What each kubeadm installs, and the objects in which it keeps its settings.

mod config;
pub mod feature_gates;
mod releases;
pub mod taints;

pub use self::{
    config::{ClusterSettings, DnsImage, KubeadmConfig},
    releases::{FROZEN_REGISTRY, Kubeadm, REGISTRY},
};

/// Where kubeadm puts its objects.
pub const NAMESPACE: &str = "kube-system";
