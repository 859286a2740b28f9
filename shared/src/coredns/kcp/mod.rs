//! CoreDNS under a KubeadmControlPlane (KCP), which has an upgrade of its own and enforces its `dns` fields.
//!
//! [`plan`] wraps the CoreDNS planner's steps in those that keep KCP out of the way and then in step.

pub mod codes;
mod layer;
mod losses;
pub mod nodes;
mod reaction;
mod settings;
mod steps;
pub mod tags;

pub use self::{
    layer::{Management, plan},
    settings::{SKIP_ANNOTATION, Settings},
};
