//! A forecast in words.

use std::collections::HashSet;

use itertools::Itertools;

use super::{
    codes,
    forecast::{Fate, Forecast, Outlook, Reason, count, fields},
};
use crate::{
    cluster_api::{Controller, Member},
    kubernetes::Input,
    plan::Finding,
    text::counted,
};

/// "2 of 3 Machines will be replaced", and the like.
pub(crate) fn tally(outlooks: &[Outlook]) -> String {
    let [kept, replaced, unknown] = [Fate::Kept, Fate::Replaced, Fate::Unknown].map(|fate| count(outlooks, fate));
    let total = kept + replaced + unknown;
    let of_total = format!("of {}", counted(total, "Machine"));
    match (replaced, unknown) {
        _ if total == 0 => "there is no Machine to replace".to_owned(),
        (0, 0) => format!("no rollout, {kept} {of_total} will be kept"),
        (_, 0) => format!("{replaced} {of_total} will be replaced"),
        (0, _) => format!("unknown whether {unknown} {of_total} will be replaced"),
        _ => format!("{replaced} {of_total} will be replaced, and {unknown} more may be"),
    }
}

fn names(members: &[Member], outlooks: &[Outlook], fate: Fate) -> String {
    let with_fate = members.iter().zip(outlooks).filter(|(_, outlook)| outlook.fate == fate);
    with_fate.map(|(member, _)| &member.reference.name).join(", ")
}

/// Says so if the release is beyond our data, or unknown where it matters.
pub(crate) fn release_finding(controller: Controller, forecast: &Forecast, members: &[Member]) -> Option<Finding> {
    if let Some(unverified) = controller.releases.unverified() {
        let message = format!("{unverified}, so its rules may differ from those used here");
        return Some(codes::RELEASE_UNVERIFIED.warning(message).with_fix("update kubectl-kcp"));
    }
    let answers = forecast.by_release.iter().map(|(releases, outlooks)| {
        let answer = format!("{releases}: {}", tally(outlooks));
        let fields = fields(outlooks.iter().flat_map(|outlook| &outlook.reasons)).join(", ");
        let replaced = names(members, outlooks, Fate::Replaced);
        if fields.is_empty() { answer } else { format!("{answer} ({replaced}) for {fields}") }
    });
    let message = "the exact Cluster API release is unknown, and the answer depends on it";
    let fix = "state it with --capi-version vX.Y.Z; `clusterctl upgrade plan` shows it";
    (!forecast.by_release.is_empty())
        .then(|| codes::RELEASE_UNKNOWN.warning(message).with_details(answers).with_fix(fix))
}

pub(crate) fn machine_findings(forecast: &Forecast, members: &[Member]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (member, Outlook { fate, reasons, gaps }) in members.iter().zip(&forecast.outlooks) {
        let name = &member.reference.name;
        let finding = match (fate, gaps.as_slice()) {
            (Fate::Replaced, _) => codes::MACHINE_ROLLOUT
                .warning(format!("Machine {name} will be replaced"))
                .with_details(reasons.iter().map(Reason::to_string))
                .with_details(gaps.iter().map(|gap| format!("there may be more reasons: {}", gap.reason))),
            (Fate::Unknown, [first, more @ ..]) => codes::MACHINE_UNKNOWN
                .warning(format!("Machine {name} may be replaced: {}", first.reason))
                .with_details(more.iter().map(|gap| gap.reason.clone()))
                .with_fix(first.remedy.clone()),
            (Fate::Deleting, _) => codes::MACHINE_DELETING.info(format!("Machine {name} is being deleted already")),
            _ => continue,
        };
        findings.push(finding.on(&member.reference));
    }
    if forecast.count(Fate::Kept) > 0 {
        let members_kept = members.iter().zip(&forecast.outlooks).filter(|(_, outlook)| outlook.fate == Fate::Kept);
        let lost = members_kept.flat_map(|(member, _)| lost_parts(member));
        let kept = codes::MACHINE_KEPT.info(format!("kept: {}", names(members, &forecast.outlooks, Fate::Kept)));
        findings.push(kept.with_details(lost));
    }
    findings
}

fn lost_parts(member: &Member) -> Vec<String> {
    let Ok(machine) = &member.machine else { return Vec::new() };
    let parts = [(&machine.config, &member.config), (&machine.infrastructure, &member.infrastructure)];
    let lost = parts.into_iter().filter(|(_, object)| **object == Input::Absent).flat_map(|(reference, _)| reference);
    lost.map(|to| format!("{} {} does not exist, which counts as a match", to.kind, to.name)).collect()
}

/// One finding for each difference that means nothing, with the way to avoid it.
pub(crate) fn needless(forecast: &Forecast) -> Vec<Finding> {
    let is_needless = forecast.reasons().all(Reason::is_needless);
    let weight = if is_needless { "this rollout is needless" } else { "this difference means nothing, but counts" };
    let mut seen = HashSet::new();
    let finding = |reason: &Reason| {
        let Reason::Configuration(difference) = reason else { return None };
        let advice = difference.avoidable.as_ref().filter(|advice| seen.insert(advice.to_string()))?;
        Some(codes::NEEDLESS.warning(format!("{weight}: {difference}")).with_fix(advice))
    };
    forecast.reasons().filter_map(finding).collect()
}
