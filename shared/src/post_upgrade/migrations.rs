//! The table of migrations. To add one, declare its code, write its check, and give it a row.

use super::{
    bootstrap, codes, configuration, grants, kubelet_config, nodes,
    state::{Checked, State},
};
use crate::{
    plan::{Code, Severity},
    version::Version,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    /// Harmless on any version, and needed from this one: due as soon as it is the target.
    Before(Version),
    /// Safe only once this version runs.
    After(Version),
}

pub struct Migration {
    pub code: Code,
    pub gate: Gate,
    /// How much it matters while it is not done: `Info` is tidying up.
    pub severity: Severity,
    /// Tests the objects' state, and gives the repair if one is due.
    pub(super) check: fn(&State) -> Checked,
}

impl Migration {
    /// For `--only` and `--skip`.
    pub fn name(&self) -> &'static str {
        self.code.name.trim_start_matches("post-upgrade-")
    }
}

const fn before(minor: u32) -> Gate {
    Gate::Before(Version::new(1, minor, 0))
}

const fn after(minor: u32) -> Gate {
    Gate::After(Version::new(1, minor, 0))
}

const fn repair(code: Code, gate: Gate, check: fn(&State) -> Checked) -> Migration {
    Migration { code, gate, severity: Severity::Warning, check }
}

const fn tidy(code: Code, gate: Gate, check: fn(&State) -> Checked) -> Migration {
    Migration { code, gate, severity: Severity::Info, check }
}

/// In the order of their steps. Each check sees the objects as the earlier migrations leave them.
pub const MIGRATIONS: &[Migration] = &[
    repair(codes::TOKEN_GROUPS, after(8), bootstrap::token_groups),
    repair(codes::KUBELET_BOOTSTRAP, after(8), |state| grants::KUBELET_BOOTSTRAP.ensure_when_named(state)),
    repair(codes::CSR_APPROVAL, after(8), bootstrap::csr_approval),
    repair(codes::CERTIFICATE_ROTATION, after(8), |state| grants::CERTIFICATE_ROTATION.ensure_when_named(state)),
    repair(codes::CLUSTER_INFO, after(8), bootstrap::cluster_info),
    repair(codes::CONFIG_ACCESS, before(12), grants::config_access),
    repair(codes::GET_NODES, before(18), grants::get_nodes),
    repair(codes::CLUSTER_ADMINS, before(29), grants::cluster_admins),
    repair(codes::KUBELET_CLIENT, before(33), grants::kubelet_client),
    repair(codes::CONTROL_PLANE_LABEL, after(20), nodes::control_plane_label),
    tidy(codes::MASTER_LABEL, after(24), nodes::master_label),
    repair(codes::MASTER_TAINT, after(24), nodes::master_taint),
    repair(codes::KUBELET_CONFIG, after(24), kubelet_config::unversioned),
    tidy(codes::OLD_KUBELET_CONFIG, after(24), kubelet_config::leftovers),
    tidy(codes::CLUSTER_STATUS, after(22), configuration::cluster_status),
    repair(codes::IMAGE_REPOSITORY, after(22), configuration::image_repository),
    repair(codes::FEATURE_GATES, before(24), configuration::feature_gates),
];
