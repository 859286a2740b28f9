//! A forecast in words.

use std::collections::HashSet;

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

fn with_fate<'a>(
    members: &'a [Member],
    outlooks: &'a [Outlook],
    fate: Fate,
) -> impl Iterator<Item = (&'a Member<'a>, &'a Outlook)> {
    members.iter().zip(outlooks).filter(move |(_, outlook)| outlook.fate == fate)
}

fn names(members: &[Member], outlooks: &[Outlook], fate: Fate) -> String {
    Vec::from_iter(with_fate(members, outlooks, fate).map(|(member, _)| member.reference.name.as_str())).join(", ")
}

/// Says so if the release is beyond our data, or unknown where it matters.
pub(crate) fn release_finding(controller: Controller, forecast: &Forecast, members: &[Member]) -> Option<Finding> {
    if let Some(unverified) = controller.releases.unverified() {
        let message = format!("{unverified}, so its rules may differ from those used here");
        return Some(codes::RELEASE_UNVERIFIED.warning(message).with_fix("update kubectl-kcp"));
    }
    let answers = forecast.by_release.iter().map(|(releases, outlooks)| {
        let answer = format!("{releases}: {}", tally(outlooks));
        match fields(outlooks.iter().flat_map(|outlook| &outlook.reasons)).join(", ") {
            fields if fields.is_empty() => answer,
            fields => format!("{answer} ({}) for {fields}", names(members, outlooks, Fate::Replaced)),
        }
    });
    (!forecast.by_release.is_empty()).then(|| {
        codes::RELEASE_UNKNOWN
            .warning("the exact Cluster API release is unknown, and the answer depends on it")
            .with_details(answers)
            .with_fix("state it with --capi-version vX.Y.Z; `clusterctl upgrade plan` shows it")
    })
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
        let lost = with_fate(members, &forecast.outlooks, Fate::Kept).flat_map(|(member, _)| {
            let machine = member.machine.iter();
            let parts =
                machine.flat_map(|it| [(&it.config, &member.config), (&it.infrastructure, &member.infrastructure)]);
            parts.filter_map(|(reference, object)| reference.as_ref().filter(|_| *object == Input::Absent))
        });
        let lost = lost.map(|to| format!("{} {} does not exist, which counts as a match", to.kind, to.name));
        let kept = codes::MACHINE_KEPT.info(format!("kept: {}", names(members, &forecast.outlooks, Fate::Kept)));
        findings.push(kept.with_details(lost));
    }
    findings
}

/// One finding for each difference that means nothing, with the way to avoid it.
pub(crate) fn needless(forecast: &Forecast) -> Vec<Finding> {
    let weight = match forecast.reasons().all(Reason::is_needless) {
        true => "this rollout is needless",
        false => "this difference means nothing, but counts",
    };
    let mut seen = HashSet::new();
    let finding = |reason: &Reason| {
        let Reason::Configuration(difference) = reason else { return None };
        let advice = difference.avoidable.as_ref().filter(|advice| seen.insert(advice.to_string()))?;
        Some(codes::NEEDLESS.warning(format!("{weight}: {difference}")).with_fix(advice))
    };
    forecast.reasons().filter_map(finding).collect()
}
