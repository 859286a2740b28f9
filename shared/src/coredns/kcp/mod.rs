//! CoreDNS under a KubeadmControlPlane (KCP), which has an upgrade of its own and enforces its `dns` fields.
//!
//! [`plan`] wraps the CoreDNS planner's steps in those that keep KCP out of the way and then in step.

pub mod by_hand;
pub mod codes;
mod declaration;
mod layer;
mod losses;
pub mod nodes;
mod obstacles;
mod own_upgrade;
mod reaction;
mod settings;
mod steps;
pub mod tags;

pub use self::{
    layer::{Management, plan},
    settings::{SKIP_ANNOTATION, Settings},
};

/// In a hint, stands for the flag that reaches the workload cluster, which only its admin knows.
pub const WORKLOAD_CONTEXT: &str = "--context WORKLOAD";
