//! Brings a cluster's objects in line with a release's components. cert-manager and the providers
//! differ in when they do that, not in how.

pub(crate) mod authorship;
pub(crate) mod codes;
mod flags;
pub(crate) mod live;
mod registry;
mod release;
mod resets;
mod sequence;
mod storage;
mod structure;
mod undo;
pub(crate) mod values;
pub(crate) mod write;

pub(crate) use self::release::not_ready;
pub use self::{
    release::{Changes, Release},
    sequence::Sequence,
};
use crate::{
    clusterctl::{Catalog, Components, Config, Halt, Source, Tag},
    kubernetes::Snapshot,
    plan::{Plan, Status},
};

/// Everything that the cert-manager and provider planners read.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub snapshot: &'a Snapshot,
    pub catalog: &'a Catalog,
    pub config: &'a Config,
    /// Whether steps get the live values, for a diff. Definitions make that a long one.
    pub diff: bool,
}

impl<'a> Inputs<'a> {
    /// The components of an installed release, where its repository still has them.
    pub fn previous(self, source: &Source, tag: &Tag, namespace: Option<&str>) -> Result<Option<&'a Components>, Halt> {
        Halt::optional(self.catalog.components(source, tag, namespace))
    }

    /// The plan that a planner arrived at, or the one that says why it could not.
    pub(crate) fn conclude<Facts: Default>(
        self,
        subject: &'static str,
        outcome: Result<Plan<Facts>, Halt>,
    ) -> Plan<Facts> {
        let mut plan = match outcome {
            Ok(plan) => plan,
            Err(Halt::Pending) => Plan::unknown(subject, "not read yet", Vec::new()),
            Err(Halt::Failed(finding)) => Plan::new(subject, format!("{subject} cannot be planned"), vec![*finding]),
        };
        let mut errors = plan.findings.iter().filter(|finding| finding.is_error());
        if plan.status == Status::Blocked && errors.all(|finding| finding.code == codes::NOT_CHECKED) {
            plan = Plan::unknown(subject, "cannot tell what is installed", plan.findings);
        }
        if !self.snapshot.is_live() && plan.status == Status::Ready {
            plan.findings.push(codes::NOT_CHECKED.info("objects that are not among the files count as absent"));
        }
        plan
    }
}
