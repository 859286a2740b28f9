//! The little that is read of every Node. All planners ask for the same, so one report lists them once.

use serde_json::Value;

use super::{Keys, Kind, Selection};
use crate::version::Version;

const KEPT: &[Keys] = &[
    &["metadata", "annotations", "cluster.x-k8s.io/cluster-namespace"],
    &["metadata", "annotations", "cluster.x-k8s.io/owner-kind"],
    &["metadata", "annotations", "cluster.x-k8s.io/owner-name"],
    &["spec", "taints"],
    &["status", "nodeInfo", "kubeletVersion"],
];

/// With its taints, its kubelet's version and the Cluster API object that owns it.
pub(crate) fn every_node() -> Selection {
    Selection::all(Kind::NODE).keeping(KEPT)
}

pub(crate) fn kubelet_version(node: &Value) -> Option<Version> {
    node["status"]["nodeInfo"]["kubeletVersion"].as_str()?.parse().ok()
}
