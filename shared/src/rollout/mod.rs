//! Which Machines a KubeadmControlPlane (KCP) will replace, by the rules of its release.

pub mod codes;
pub mod edit;
mod facts;
mod findings;
mod forecast;
mod notes;
pub mod proposal;
mod report;
mod target;

pub use self::{
    facts::RolloutFacts,
    findings::machine_findings,
    forecast::{Fate, Forecast, Outlook, Reason},
    report::{RolloutRequest, SUBJECT, plan},
};
