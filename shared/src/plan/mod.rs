//! A plan: the verdict on one subject in one cluster, its findings, and the steps to take.

mod finding;
mod step;

use serde::Serialize;
use serde_json::Value;

use crate::kubernetes::ObjectRef;

pub(crate) use self::finding::codes;
pub use self::{
    finding::{Code, Excerpt, Finding, Location, Severity},
    step::{Action, Disclosure, IMAGE_CHECK_LABEL, Step, Undo, Wait, chain_by_object},
};

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    UpToDate,
    Ready,
    Blocked,
    Skipped,
    /// The question itself cannot be answered.
    Unknown,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::UpToDate => "up to date",
            Self::Ready => "ready",
            Self::Blocked => "blocked",
            Self::Skipped => "skipped",
            Self::Unknown => "unknown",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Plan {
    pub subject: &'static str,
    /// The kubeconfig context or Cluster API cluster; empty for files.
    pub cluster: String,
    pub status: Status,
    /// The verdict in one line.
    pub summary: String,
    /// What was found and chosen, for scripts. Each subject documents its own.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub facts: Value,
    pub findings: Vec<Finding>,
    pub steps: Vec<Step>,
    /// What a run that fails may leave down.
    #[serde(skip)]
    pub outages: Vec<Outage>,
    /// The variables that a command needs in order to make the same plan, each as a shell's `NAME=VALUE`.
    #[serde(skip)]
    pub environment: Vec<String>,
}

/// Something that does not serve while it is changed. Steps go by their numbers, from 1.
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
    pub steps: Vec<usize>,
}

impl Plan {
    /// A plan whose status follows from its content. A blocked plan keeps no steps, so that no
    /// script can run half of one.
    pub fn new(
        subject: &'static str,
        summary: impl Into<String>,
        mut findings: Vec<Finding>,
        mut steps: Vec<Step>,
    ) -> Self {
        findings.sort_by_key(|finding| finding.severity);
        let status = if findings.iter().any(Finding::is_error) {
            steps.clear();
            Status::Blocked
        } else if steps.is_empty() {
            Status::UpToDate
        } else {
            Status::Ready
        };
        let (cluster, summary, facts) = (String::new(), summary.into(), Value::Null);
        Self { subject, cluster, status, summary, facts, findings, steps, outages: Vec::new(), environment: Vec::new() }
    }

    pub fn skipped(subject: &'static str, summary: impl Into<String>, findings: Vec<Finding>) -> Self {
        Self { status: Status::Skipped, ..Self::new(subject, summary, findings, Vec::new()) }
    }

    pub fn unknown(subject: &'static str, summary: impl Into<String>, findings: Vec<Finding>) -> Self {
        Self { status: Status::Unknown, ..Self::new(subject, summary, findings, Vec::new()) }
    }
}
