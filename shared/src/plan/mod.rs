//! A plan: the verdict on one subject in one cluster, its findings, and the steps to take.

mod facts;
mod finding;
mod step;
mod steps;

use serde::Serialize;

use crate::{hint::Command, kubernetes::ObjectRef};

pub(crate) use self::finding::codes;
pub use self::{
    facts::AnyFacts,
    finding::{Code, Excerpt, Finding, Location, Severity},
    step::{Action, Disclosure, IMAGE_CHECK_LABEL, Phrase, Step, StepId, Trial, Undo, Wait},
    steps::Steps,
};

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "lowercase")]
pub enum Status {
    #[display("up to date")]
    UpToDate,
    Ready,
    Blocked,
    Skipped,
    /// The question itself cannot be answered.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Plan<Facts = AnyFacts> {
    pub subject: &'static str,
    /// The kubeconfig context or Cluster API cluster; empty for files.
    pub cluster: String,
    pub status: Status,
    /// The verdict in one line.
    pub summary: String,
    /// What was found and chosen, for scripts. Each subject documents its own.
    pub facts: Facts,
    pub findings: Vec<Finding>,
    pub steps: Vec<Step>,
    /// What a run that fails may leave down.
    #[serde(skip)]
    pub outages: Vec<Outage>,
    /// The variables that a command needs in order to make the same plan, each as a shell's `NAME=VALUE`.
    #[serde(skip)]
    pub environment: Vec<String>,
}

/// Something that does not serve while it is changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    /// What runs again once the steps are undone, such as `cluster-api v1.13.5`.
    pub old: String,
    /// What to say first if a run ends while it is down, and the lines that say how to get it up.
    pub alarm: String,
    pub remedy: Vec<String>,
    /// The Deployments that serve it before the change, and those that do afterwards.
    pub before: Vec<ObjectRef>,
    pub after: Vec<ObjectRef>,
    /// The steps that stop it and those that change it, in order. None where there is no way back.
    pub steps: Vec<StepId>,
}

impl<Facts: Default> Plan<Facts> {
    /// A plan with no steps so far, which is blocked if a finding is an error.
    pub fn new(subject: &'static str, summary: impl Into<String>, mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| finding.severity);
        Self {
            subject,
            cluster: String::new(),
            status: if findings.iter().any(Finding::is_error) { Status::Blocked } else { Status::UpToDate },
            summary: summary.into(),
            facts: Facts::default(),
            findings,
            steps: Vec::new(),
            outages: Vec::new(),
            environment: Vec::new(),
        }
    }

    pub fn skipped(subject: &'static str, summary: impl Into<String>, findings: Vec<Finding>) -> Self {
        Self { status: Status::Skipped, ..Self::new(subject, summary, findings) }
    }

    pub fn unknown(subject: &'static str, summary: impl Into<String>, findings: Vec<Finding>) -> Self {
        Self { status: Status::Unknown, ..Self::new(subject, summary, findings) }
    }
}

impl<Facts> Plan<Facts> {
    /// A blocked plan takes none, so that no script can run half of one.
    pub(crate) fn with_steps(self, steps: Steps) -> Self {
        if self.status == Status::Blocked || steps.is_empty() {
            return self;
        }
        Self { status: Status::Ready, steps: steps.finish(), ..self }
    }

    pub(crate) fn map_facts<Other>(self, convert: impl FnOnce(Facts) -> Other) -> Plan<Other> {
        let Self { subject, cluster, status, summary, facts, findings, steps, outages, environment } = self;
        Plan { subject, cluster, status, summary, facts: convert(facts), findings, steps, outages, environment }
    }

    /// For printing or applying beside the plans of other subjects.
    pub fn erased(self) -> Plan
    where
        Facts: Serialize + Send + Sync + 'static,
    {
        self.map_facts(AnyFacts::of)
    }

    pub fn steps_with_ids(&self) -> impl Iterator<Item = (StepId, &Step)> + Clone {
        steps::ids().zip(&self.steps)
    }

    /// The commands in the fixes of its findings.
    pub fn commands(&mut self) -> impl Iterator<Item = &mut Command> {
        self.findings.iter_mut().flat_map(Finding::commands)
    }
}
