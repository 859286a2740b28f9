//! CoreDNS under a KubeadmControlPlane (KCP), which has an upgrade of its own and enforces its `dns` fields.
//!
//! [`plan`] wraps the CoreDNS planner's steps in those that keep KCP out of the way and then in step.

pub mod codes;
mod declaration;
mod losses;
pub mod manual_steps;
mod obstacles;
mod own_upgrade;
mod planner;
mod reconcile;
mod steps;

pub use self::planner::{KcpSide, plan};
