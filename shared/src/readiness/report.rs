//! One cluster's verdict, with the plans behind it and what to run.

use serde::Serialize;

use super::SUBJECT;
use crate::{
    hint::{Command, Fix},
    plan::{Finding, Plan, Status, Step},
    version::Version,
};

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
    pub coredns_of_kubeadm: Option<Version>,
    pub machines_to_replace: Option<usize>,
    pub machines: Option<usize>,
}

/// Each runs only if the one before succeeded.
#[derive(Clone, Debug)]
pub enum ScriptLine {
    Run(Fix),
    /// For a person to carry out. Only such lines follow it.
    Manual(String, Option<Command>),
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
    pub script: Vec<ScriptLine>,
}

#[derive(Serialize)]
struct ReportFacts {
    #[serde(flatten)]
    row: Option<Row>,
    commands: Vec<String>,
}

impl Report {
    pub(super) fn new(name: &str, row: Option<Row>, findings: Vec<Finding>, mut plans: Vec<Plan>) -> Self {
        plans.iter_mut().for_each(|plan| forget_objects(&mut plan.steps));
        let mut worst_first = [Status::Blocked, Status::Unknown, Status::Ready, Status::UpToDate].into_iter();
        let of_plans = worst_first.find(|status| plans.iter().any(|plan| plan.status == *status));
        let is_blocked = findings.iter().any(Finding::is_error);
        let status = if is_blocked { Status::Blocked } else { of_plans.unwrap_or(Status::Skipped) };
        Self { name: name.to_owned(), status, row, findings, plans, script: Vec::new() }
    }

    /// For a cluster of which nothing could be read.
    pub fn unreachable(name: &str, finding: Finding) -> Self {
        Self { status: Status::Unknown, ..Self::new(name, Some(Row::default()), vec![finding], Vec::new()) }
    }

    /// Makes its commands go through this kubeconfig context, if it is one of several.
    pub fn in_context(mut self, context: Option<&str>) -> Self {
        let of_plans = self.plans.iter_mut().flat_map(Plan::commands);
        let of_script = self.script.iter_mut().flat_map(|line| match line {
            ScriptLine::Run(fix) => Vec::from_iter(fix.commands()),
            ScriptLine::Manual(_, command) => Vec::from_iter(command),
        });
        for command in self.findings.iter_mut().flat_map(Finding::commands).chain(of_plans).chain(of_script) {
            command.context = context.map(str::to_owned);
        }
        self
    }

    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(self.plans.iter().flat_map(|plan| &plan.findings))
    }

    /// The verdict as a plan of its own, and then each subject's.
    pub fn into_plans(self, spell: impl Fn(&ScriptLine) -> String) -> impl Iterator<Item = Plan> {
        let subjects = Vec::from_iter(self.plans.iter().map(|plan| format!("{} {}", plan.subject, plan.status)));
        let summary = if subjects.is_empty() { "not read".to_owned() } else { subjects.join(", ") };
        let facts = ReportFacts { row: self.row, commands: self.script.iter().map(spell).collect() };
        let verdict = Plan { status: self.status, ..Plan::new(SUBJECT, summary, self.findings).map_facts(|()| facts) };
        std::iter::once(verdict.erased()).chain(self.plans).map(move |plan| Plan { cluster: self.name.clone(), ..plan })
    }
}

/// A report shows no diffs, and whole objects for each step of each cluster would be most of its memory.
fn forget_objects(steps: &mut [Step]) {
    for step in steps {
        (step.before, step.after) = (None, None);
        forget_objects(&mut step.on_failure);
    }
}
