//! What stands between a cluster and a Kubernetes version: every subject's plan, and one verdict.

mod cluster;
pub mod codes;
mod commands;
mod management_cluster;
mod obstacles;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::{
    corefile::knowledge::Knowledge,
    plan::{Finding, Plan, Status, Step},
    text::aimed,
    version::Version,
};

pub use self::{
    cluster::{Managed, Survey},
    commands::remark,
    management_cluster::{NOT_FETCHED, of_management_cluster},
};

pub const SUBJECT: &str = "upgrade";

#[derive(Clone, Copy)]
pub struct ReadinessRequest<'a> {
    pub knowledge: &'a Knowledge,
    pub now: Timestamp,
    /// The target, and its text as a KCP is to have it.
    pub kubernetes: Option<(Version, &'a str)>,
    /// The connection flags for the commands.
    pub flags: &'a str,
}

/// A cluster's line in the table. `None` is unknown, or not set.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub kubernetes: Option<Version>,
    pub kubernetes_target: Option<Version>,
    pub coredns_running: Option<String>,
    pub coredns_declared: Option<String>,
    pub coredns_target: Option<String>,
    /// What kubeadm ships for the Kubernetes target.
    pub coredns_of_kubeadm: Option<String>,
    pub machines_to_replace: Option<u64>,
    pub machines: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub name: String,
    pub status: Status,
    /// `None` for a management cluster's cert-manager and providers.
    pub row: Option<Row>,
    /// Beside those of the plans.
    pub findings: Vec<Finding>,
    pub plans: Vec<Plan>,
    /// Shell lines, each to run only if the one before succeeded. One that starts with `#` is for a person
    /// to carry out, and only such lines follow it.
    pub commands: Vec<String>,
}

impl Report {
    fn new(name: &str, row: Option<Row>, findings: Vec<Finding>, mut plans: Vec<Plan>) -> Self {
        plans.iter_mut().for_each(|plan| forget_objects(&mut plan.steps));
        let any = |status| plans.iter().any(|plan| plan.status == status);
        let status = match findings.iter().any(Finding::is_error) {
            true => Status::Blocked,
            false => [Status::Blocked, Status::Unknown, Status::Ready, Status::UpToDate]
                .into_iter()
                .find(|status| any(*status))
                .unwrap_or(Status::Skipped),
        };
        Self { name: name.to_owned(), status, row, findings, plans, commands: Vec::new() }
    }

    /// Makes the commands in its fixes reach the cluster that it is about.
    fn aim(&mut self, flags: &str) {
        let findings = self.findings.iter_mut().chain(self.plans.iter_mut().flat_map(|plan| &mut plan.findings));
        findings.filter_map(|finding| finding.fix.as_mut()).for_each(|fix| *fix = aimed(fix, flags));
    }

    /// For a cluster of which nothing could be read.
    pub fn unreachable(name: &str, flags: &str, finding: Finding) -> Self {
        let mut report = Self::new(name, Some(Row::default()), vec![finding], Vec::new());
        report.aim(flags);
        Self { status: Status::Unknown, ..report }
    }

    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(self.plans.iter().flat_map(|plan| &plan.findings))
    }

    /// The verdict as a plan of its own, and then each subject's.
    pub fn into_plans(self) -> impl Iterator<Item = Plan> {
        let subjects = self.plans.iter().map(|plan| format!("{} {}", plan.subject, plan.status));
        let summary = Some(subjects.collect::<Vec<_>>().join(", ")).filter(|summary| !summary.is_empty());
        let mut facts = json!(self.row);
        facts["commands"] = json!(self.commands);
        let summary = summary.unwrap_or_else(|| "not read".to_owned());
        let verdict = Plan { status: self.status, facts, ..Plan::new(SUBJECT, summary, self.findings, Vec::new()) };
        std::iter::once(verdict).chain(self.plans).map(move |plan| Plan { cluster: self.name.clone(), ..plan })
    }
}

/// A report shows no diffs, and whole objects for each step of each cluster would be most of its memory.
fn forget_objects(steps: &mut [Step]) {
    for step in steps {
        (step.before, step.after) = (None, None);
        forget_objects(&mut step.on_failure);
    }
}
