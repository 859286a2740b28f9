//! What each kubeadm installs, and the objects in which it keeps its settings.

mod config;
mod feature_gates;
mod releases;
pub mod taints;

pub use self::{
    config::{ClusterSettings, DnsImage, KubeadmConfig},
    feature_gates::FeatureGate,
    releases::{Kubeadm, REGISTRY},
};
pub(crate) use self::{feature_gates::removed_gates, releases::FROZEN_REGISTRY};

/// Where kubeadm puts its objects.
pub const NAMESPACE: &str = "kube-system";
