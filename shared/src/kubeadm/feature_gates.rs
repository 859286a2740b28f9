//! kubeadm's own feature gates, from `data/kubeadm-feature-gates.txt`.

use std::sync::LazyLock;

use serde_json::Value;

use crate::{table, version::Version};

pub struct FeatureGate {
    pub name: &'static str,
    pub removed: Version,
    pub on_by_default: Option<Version>,
}

static FEATURE_GATES: LazyLock<Vec<FeatureGate>> = LazyLock::new(|| {
    let rows = table::rows(include_str!("../../data/kubeadm-feature-gates.txt"));
    let version = |word: &str| word.parse().expect("a version");
    rows.map(|row| FeatureGate { name: row[0], removed: version(row[1]), on_by_default: row[2].parse().ok() }).collect()
});

/// The gates in a ClusterConfiguration that `version` no longer knows, with their values.
pub(crate) fn removed_gates(configuration: &Value, version: Version) -> Vec<(&'static FeatureGate, &Value)> {
    let removed = FEATURE_GATES.iter().filter(|gate| gate.removed <= version);
    removed.filter_map(|gate| Some((gate, configuration["featureGates"].get(gate.name)?))).collect()
}
