//! Keeps CoreDNS able to run on control-plane Nodes across the renaming of their taint.

use super::{Maker, codes};
use crate::{
    kubeadm::taints::{CONTROL_PLANE, MASTER, NO_SCHEDULE, covers},
    kubernetes::{Deployment, Edit, Toleration, path},
    plan::Finding,
    version::Version,
};

/// On the Deployment, `false` keeps the plugin and the webhook off its tolerations, and `true` invites them.
const ANNOTATION: &str = "kubectl-kcp/manage-tolerations";
const MASTER_RETIRED: Version = Version::new(1, 26, 0);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TolerationChange {
    /// Indexes into the present list, ascending.
    pub remove: Vec<usize>,
    /// For the end of the list.
    pub add: Vec<Toleration>,
}

/// The taints are kubeadm's, so another installer's choice of tolerations is left alone.
pub(crate) fn are_managed(deployment: &Deployment, maker: Maker) -> bool {
    match deployment.metadata.annotations.get(ANNOTATION).map(String::as_str) {
        Some("false") => false,
        Some("true") => true,
        _ => !maker.rules_out_kubeadm(deployment),
    }
}

/// The tolerations to add. With no Kubernetes version, only the one that every version needs.
pub(crate) fn missing(present: &[Toleration], kubernetes: Option<Version>) -> Vec<Toleration> {
    let needs_master = kubernetes.is_some_and(|version| version < MASTER_RETIRED);
    [Some(CONTROL_PLANE), needs_master.then_some(MASTER)]
        .into_iter()
        .flatten()
        .filter(|key| !present.iter().any(|toleration| covers(toleration, key)))
        .map(|key| Toleration { key: key.to_owned(), effect: NO_SCHEDULE.to_owned(), ..Toleration::default() })
        .collect()
}

/// The `master` tolerations that may go from a template that changes anyway. `master_taint_in_use`
/// is asked only if there are any, and answers `None` when the Nodes are unknown.
pub(crate) fn obsolete(
    present: &[Toleration],
    kubernetes: Option<Version>,
    master_taint_in_use: impl FnOnce() -> Option<bool>,
) -> Vec<usize> {
    let is_kubeadms = |t: &Toleration| t.key == MASTER && t.effect == NO_SCHEDULE && t.value.is_empty();
    let indexes: Vec<_> = (0..present.len()).filter(|&index| is_kubeadms(&present[index])).collect();
    let retired = kubernetes.is_some_and(|version| version >= MASTER_RETIRED);
    if retired && !indexes.is_empty() && master_taint_in_use() == Some(false) { indexes } else { Vec::new() }
}

impl TolerationChange {
    pub fn is_empty(&self) -> bool {
        self.remove.is_empty() && self.add.is_empty()
    }

    pub(crate) fn apply_to(&self, deployment: &mut Edit) {
        let list = path!["spec", "template", "spec", "tolerations"];
        if !self.is_empty() {
            deployment.require(&list);
        }
        for index in self.remove.iter().rev() {
            deployment.remove(&list.with_trailing_token(*index));
        }
        for toleration in &self.add {
            deployment.append(&list, serde_json::json!(toleration));
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let added = self.add.iter().map(|Toleration { key, effect, .. }| {
            codes::TOLERATION.warning(format!(
                "CoreDNS does not tolerate the control-plane taint {key}: adding the toleration {{key: {key}, effect: {effect}}}"
            ))
        });
        let removed = self.remove.first().map(|_| {
            codes::TOLERATION.info(format!("no Node has the taint {MASTER} any more: removing its toleration"))
        });
        added.chain(removed).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn keys_missing(present: serde_json::Value, minor: u32) -> Vec<String> {
        let present: Vec<Toleration> = serde_json::from_value(present).unwrap();
        missing(&present, Some(Version::new(1, minor, 0))).into_iter().map(|toleration| toleration.key).collect()
    }

    #[test]
    fn adds_only_what_nothing_covers() {
        assert_eq!(keys_missing(json!([]), 25), [CONTROL_PLANE, MASTER]);
        assert_eq!(keys_missing(json!([{"key": MASTER, "effect": "NoSchedule"}]), 26), [CONTROL_PLANE]);
        assert!(keys_missing(json!([{"operator": "Exists"}]), 25).is_empty());
        assert!(keys_missing(json!([{"key": CONTROL_PLANE, "operator": "Exists"}]), 30).is_empty());
        assert_eq!(keys_missing(json!([{"operator": "Exists", "effect": "NoExecute"}]), 30), [CONTROL_PLANE]);
        assert_eq!(keys_missing(json!([{"key": CONTROL_PLANE, "value": "true"}]), 30), [CONTROL_PLANE]);
    }

    #[test]
    fn master_goes_only_when_no_node_is_known_to_need_it() {
        let present = missing(&[], Some(Version::new(1, 25, 0)));
        let removed = |minor, in_use| obsolete(&present, Some(Version::new(1, minor, 0)), || in_use);
        assert_eq!(removed(26, Some(false)), [1]);
        assert!(removed(26, Some(true)).is_empty());
        assert!(removed(26, None).is_empty());
        assert!(removed(25, Some(false)).is_empty());
    }
}
