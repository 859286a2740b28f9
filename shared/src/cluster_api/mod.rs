//! Cluster API's objects, and what each release of its controllers does with them.

mod api;
pub mod config;
pub mod control_planes;
mod controller;
pub mod dns;
mod objects;
mod releases;
mod topology;

pub use self::{
    api::Api,
    control_planes::{ControlPlane, ControlPlanes, Member, Scope},
    controller::{Controller, Evidence},
    dns::{DNS, DnsSettings, SKIP_ANNOTATION, Skip},
    objects::{CLUSTER, Condition, KCP, Kcp, Machine, PAUSED, with_prefix},
    releases::{CorednsRules, Releases, Rules},
    topology::{CLUSTER_CLASS, Topology},
};
pub(crate) use self::{
    objects::{DELETE_MACHINE, REMEDIATE_MACHINE, TOPOLOGY_MANAGER, command_for, command_name, patch_command},
    topology::chains_upgrades,
};
