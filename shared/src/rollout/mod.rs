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

pub(crate) use self::findings::machine_findings;
pub use self::{
    facts::RolloutFacts,
    forecast::{Fate, Forecast, Outlook, Reason},
    proposal::{DryRun, Proposal},
    report::{RolloutRequest, SUBJECT, not_found, plan},
};
