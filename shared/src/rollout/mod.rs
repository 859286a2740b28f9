//! Which Machines a KubeadmControlPlane (KCP) will replace, by the rules of its release.
//!
//! [`Fleet::read`] finds the KCPs and all that belongs to each, and [`plan`] answers for one of them.

pub mod codes;
mod config;
mod controller;
pub mod edit;
mod findings;
mod fleet;
mod forecast;
mod notes;
pub mod objects;
pub mod proposal;
pub mod releases;
mod report;
mod target;
mod topology;

pub use self::{
    config::{Difference, holds_secrets},
    controller::{Controller, Evidence},
    findings::machine_findings,
    fleet::{ControlPlane, Fleet, Member, Scope, alternatives},
    forecast::{Fate, Forecast, Outlook, Reason},
    report::{Request, SUBJECT, plan},
};
