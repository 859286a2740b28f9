//! The changes to API objects that `kubeadm upgrade` makes, for clusters that missed them.
//!
//! kubeadm carries most migrations for one minor only, and a KubeadmControlPlane (KCP) never runs
//! `kubeadm upgrade` at all. [`MIGRATIONS`] lists them, and [`plan`] runs each one's check.

mod bootstrap;
pub mod codes;
mod configuration;
mod grants;
mod kubelet_config;
mod migrations;
mod nodes;
mod planner;
mod rebind;
mod state;

use serde_json::Value;

use crate::{kubernetes::ObjectRef, version::Version};

pub(crate) use self::planner::running_version;
pub use self::{
    migrations::{Gate, MIGRATIONS, Migration},
    planner::{Entry, RepairFacts, Standing, plan},
};

pub const SUBJECT: &str = "post-upgrade";

#[derive(Clone, Debug, Default)]
pub struct RepairRequest<'a> {
    /// The Kubernetes version to plan for, if not the running one.
    pub kubernetes: Option<Version>,
    /// If any, only these migrations run, and also those that need to be named.
    pub only: &'a [String],
    pub skip: &'a [String],
    /// The KCP that writes this cluster's `kubeadm-config`.
    pub control_plane: Option<(&'a ObjectRef, &'a Value)>,

    /// Name the workloads that a change to Nodes would strand, which takes reading them all.
    pub lists_workloads: bool,
}
