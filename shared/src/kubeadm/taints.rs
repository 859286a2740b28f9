//! The label and the taint of control-plane Nodes, under their old and their new name.

use crate::kubernetes::{Taint, Toleration};

pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub const MASTER: &str = "node-role.kubernetes.io/master";
pub(crate) const NO_SCHEDULE: &str = "NoSchedule";

pub fn is_master_taint(taint: &Taint) -> bool {
    taint.key == MASTER
}

/// Whether it tolerates kubeadm's taint with this key, which has no value.
pub fn covers(toleration: &Toleration, key: &str) -> bool {
    let matches = match toleration.operator.as_str() {
        "Exists" => toleration.key.is_empty() || toleration.key == key,
        _ => toleration.key == key && toleration.value.is_empty(),
    };
    matches && (toleration.effect.is_empty() || toleration.effect == NO_SCHEDULE)
}
