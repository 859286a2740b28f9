//! A Cluster's `spec.topology`, from which a ClusterClass computes the KCP.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{
    PAUSED,
    objects::{Conditions, time_at},
    with_prefix,
};
use crate::{
    hint::{Command, Fix},
    kubernetes::{Gap, Kind, ObjectRef, items, metadata::annotation},
};

pub const CLUSTER_CLASS: Kind = Kind::new("cluster.x-k8s.io/", "ClusterClass");

/// The reasons of `TopologyReconciled=False`, by their start, under which the topology controller still
/// writes the control plane, unless that waits for its next version. From v1.12 they are given while it waits too.
const UPGRADE_REASONS: [&str; 3] = ["MachineDeployments", "MachinePools", "ClusterUpgrading"];

#[derive(Clone, Copy, Debug)]
pub struct Topology<'a> {
    cluster: &'a Value,
    fields: &'a Value,
}

impl<'a> Topology<'a> {
    pub fn of(cluster: &'a Value) -> Option<Self> {
        let fields = &cluster["spec"]["topology"];
        fields.is_object().then_some(Self { cluster, fields })
    }

    pub fn version(self) -> Option<String> {
        self.fields["version"].as_str().map(with_prefix)
    }

    /// The deadline that it hands to its KCP.
    pub fn deadline(self) -> Result<Option<Timestamp>, String> {
        time_at(self.cluster, "/spec/topology/controlPlane/rollout/after")
    }

    /// `namespace` is the Cluster's.
    pub fn class(self, namespace: &str) -> Option<ObjectRef> {
        let either =
            |v1beta1: &str, v1beta2: &str| self.fields[v1beta1].as_str().or(self.fields["classRef"][v1beta2].as_str());
        Some(CLUSTER_CLASS.within(either("classNamespace", "namespace").unwrap_or(namespace), either("class", "name")?))
    }

    /// Whether the two are the same for the control plane.
    pub(crate) fn is_alike(self, other: Self) -> bool {
        let names = [self.fields, other.fields].into_iter().flat_map(Value::as_object).flat_map(Map::keys);
        names.filter(|name| *name != "workers").all(|name| self.fields[name] == other.fields[name])
    }

    /// Why a KCP of this Kubernetes version may not yet have all that the topology asks for.
    pub(crate) fn backlog(self, kcp_version: &str) -> Option<Gap> {
        let gap = |cause: &str, remedy: Fix| {
            Some(Gap::new(format!("{cause}, so a change may not have reached the KubeadmControlPlane yet"), remedy))
        };
        // Older releases leave the condition true during a pause.
        if self.cluster["spec"]["paused"] == true || annotation(self.cluster, PAUSED).is_some() {
            let advice = "plan again once it is resumed; `clusterctl move` pauses it, so export it with ";
            return gap("the Cluster is paused", Fix::quoting(advice, Command::kubectl(["get", "-o", "yaml"]), ""));
        }
        let conditions = Conditions::of(self.cluster).ok()?;
        let reconciled = conditions.get("TopologyReconciled")?;
        let is_past_the_control_plane = UPGRADE_REASONS.iter().any(|start| reconciled.reason.starts_with(start))
            && self.version().as_deref() == Some(kcp_version);
        if reconciled.is_false() && !is_past_the_control_plane {
            let advice = "read that condition's message, and plan again once it is True";
            gap("the Cluster's TopologyReconciled condition is False", advice.into())
        } else if reconciled.is_stale(self.cluster) {
            gap("the topology controller has not yet seen the Cluster's latest edit", "plan again in a moment".into())
        } else {
            None
        }
    }
}

/// Whether a ClusterClass lets a Cluster move by several minors, which it then takes one by one.
pub(crate) fn chains_upgrades(class: &Value) -> bool {
    let spec = &class["spec"];
    !items(&spec["kubernetesVersions"]).is_empty()
        || spec["upgrade"]["external"]["generateUpgradePlanExtension"].is_string()
}
