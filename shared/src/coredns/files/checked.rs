//! The verdicts of one run of `corefile-check`: set against those before a commit, and given once each.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{
    FileFacts,
    pairing::{Predecessor, Seat, predecessors, without_hash},
};
use crate::{
    kubernetes::ObjectRef,
    plan::{Finding, Plan, Severity, Status},
    text::some_of,
};

/// The verdict on one Corefile for one of its readers.
pub struct Checked {
    /// The Corefile's name in a sentence.
    pub(super) title: String,
    /// The file that was given: for an overlay, its kustomization.
    pub(super) given: String,
    pub(super) workload: Option<ObjectRef>,
    pub(super) overlay: Option<String>,
    pub(super) plan: Plan<FileFacts>,
}

impl Checked {
    /// For a plan that is about a whole file.
    pub fn of_file(name: String, plan: Plan<FileFacts>) -> Self {
        Self { title: name.clone(), given: name, workload: None, overlay: None, plan }
    }

    fn seat(&self) -> Seat {
        let FileFacts { config_map, key, .. } = &self.plan.facts;
        let name = match config_map.as_ref().zip(key.as_ref()) {
            Some((config_map, key)) => format!("{} {key}", without_hash(&config_map.name)),
            None => self.workload.iter().map(|workload| workload.name.as_str()).collect(),
        };
        Seat { name, file: self.given.clone() }
    }

    /// The same for all readers of one text.
    pub(super) fn source(&self) -> (Option<String>, String) {
        let facts = &self.plan.facts;
        // Each overlay may give the ConfigMap another name.
        let config_map =
            if self.overlay.is_some() { None } else { facts.config_map.as_ref().map(ObjectRef::full_name) };
        (facts.file.clone(), [config_map, facts.key.clone()].into_iter().flatten().join(" "))
    }

    fn reader(&self) -> String {
        let workload = self.workload.iter().map(ToString::to_string);
        workload.chain(self.overlay.clone()).join(" of ")
    }

    fn forgive(&mut self, mut earlier: HashMap<Fault, usize>) {
        let plan = &mut self.plan;
        if plan.status != Status::Blocked {
            return;
        }
        for finding in plan.findings.iter_mut().filter(|finding| finding.is_error()) {
            if let Some(count @ 1..) = earlier.get_mut(&fault(finding)) {
                *count -= 1;
                finding.severity = Severity::Warning;
                finding.details.push("this fault was there before the commit".to_owned());
            }
        }
        plan.findings.sort_by_key(|finding| finding.severity);
        if !plan.findings.iter().any(Finding::is_error) {
            plan.status = Status::UpToDate;
            plan.summary = format!("{} has no new fault, but keeps what was wrong before", self.title);
        }
    }
}

/// It stays the same when its line moves.
type Fault = (&'static str, String);

fn fault(finding: &Finding) -> Fault {
    let culprit = finding.culprit();
    (finding.code.name, if culprit.is_empty() { finding.message.clone() } else { culprit.to_owned() })
}

/// Makes warnings of the errors that the same Corefile had before the commit.
pub fn forgive_old_faults(new: &mut [Checked], old: &[Checked]) {
    let seats = |all: &[Checked]| all.iter().map(Checked::seat).collect_vec();
    for (predecessor, checked) in predecessors(&seats(old), &seats(new)).into_iter().zip(new) {
        let indices = match (predecessor, old) {
            (Predecessor::At(indices), _) => indices,
            // A bare file has no name to go by.
            (_, [only]) if only.plan.facts.key.is_none() || checked.plan.facts.key.is_none() => vec![0],
            _ => continue,
        };
        let same_workload = indices.iter().find(|&&index| old[index].workload == checked.workload);
        let earlier = &old[*same_workload.unwrap_or(&indices[0])].plan;
        checked.forgive(earlier.findings.iter().filter(|finding| finding.is_error()).map(fault).counts());
    }
}

/// One plan for each Corefile and release, however many workloads and overlays read it.
pub fn into_plans(all: Vec<Checked>) -> Vec<Plan<FileFacts>> {
    let (mut groups, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
    for checked in all {
        let identity = (checked.source(), checked.title.clone(), checked.plan.facts.version());
        let place = *places.entry(identity).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(checked);
    }
    groups.into_iter().filter_map(joined).collect()
}

fn joined(mut group: Vec<Checked>) -> Option<Plan<FileFacts>> {
    let workloads = group.iter().filter_map(|checked| checked.workload.clone()).unique().collect_vec();
    let overlays = group.iter().filter_map(|checked| checked.overlay.clone()).unique().collect_vec();
    let readers = group.iter().map(Checked::reader).filter(|reader| !reader.is_empty()).unique().collect_vec();
    let findings = if readers.len() > 1 { Some(each_once(&mut group)) } else { None };
    let mut plan = group.into_iter().map(|checked| checked.plan).min_by_key(|plan| plan.status == Status::UpToDate)?;
    if let Some(findings) = findings {
        plan.findings = findings;
    }
    if workloads.len() > 1 {
        plan.summary += &format!(", for {}", some_of(&readers));
        plan.facts.workloads = workloads;
    } else if !overlays.is_empty() {
        plan.summary += &format!(", as built by {}", some_of(&overlays));
    }
    plan.facts.overlays = overlays;
    Some(plan)
}

/// The findings of all readers, each with the names of those that it holds for.
fn each_once(group: &mut [Checked]) -> Vec<Finding> {
    let (mut findings, mut places) = (Vec::<(Finding, Vec<String>)>::new(), HashMap::new());
    for checked in group {
        let (reader, mut seen) = (checked.reader(), HashSet::new());
        for finding in std::mem::take(&mut checked.plan.findings) {
            let at = finding.location.as_ref().map(|at| (at.file.clone(), at.line, at.column));
            let place = *places.entry((finding.message.clone(), finding.is_error(), at)).or_insert(findings.len());
            if place == findings.len() {
                findings.push((finding, Vec::new()));
            }
            if seen.insert(place) {
                findings[place].1.push(reader.clone());
            }
        }
    }
    let named =
        findings.into_iter().map(|(finding, readers)| finding.with_details([format!("for {}", some_of(readers))]));
    named.sorted_by_key(|finding| finding.severity).collect()
}
