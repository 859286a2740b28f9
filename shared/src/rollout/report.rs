//! Puts one KCP's forecast into a plan.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    codes,
    controller::{Controller, Evidence},
    fleet::{ControlPlane, Member},
    forecast::{Fate, Forecast, Outlook, Reason, count},
    notes::Notes,
    objects::{Kcp, arguments, is_deleting},
    proposal::{DryRun, Proposal},
    releases::Releases,
    target,
};
use crate::{
    coredns::kcp::tags,
    corefile::knowledge::Knowledge,
    finding::Finding,
    object::{Gap, Input},
    plan::{Plan, Status},
};

pub const SUBJECT: &str = "rollout";

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub knowledge: &'a Knowledge,
    pub now: Timestamp,
    /// The controller that is installed.
    pub controller: Controller,
    /// The release to plan for instead.
    pub capi_version: Option<Releases>,
    /// As it is to be written, since KCP compares versions as text.
    pub kubernetes_version: Option<&'a str>,
}

/// A plan with no steps: `ready` means that Machines will be replaced.
pub fn plan(control_plane: &ControlPlane, proposal: Option<&Proposal>, request: &Request) -> Plan {
    let mut plan = forecast_plan(control_plane, proposal, request).unwrap_or_else(|Gap { reason, remedy }| {
        let finding = codes::NOT_CHECKED.warning(reason).with_fix(remedy).on(&control_plane.reference);
        Plan::unknown(SUBJECT, format!("cannot tell what {} will replace", control_plane.reference), vec![finding])
    });
    plan.cluster = control_plane.name_of_cluster().to_owned();
    plan.facts["controlPlane"] = json!(control_plane.reference);
    plan
}

fn unreadable(what: &str, cause: impl ToString) -> Gap {
    Input::<()>::Unreadable(cause.to_string()).gap(what).expect("an unreadable input is a gap")
}

fn forecast_plan(control_plane: &ControlPlane, proposal: Option<&Proposal>, request: &Request) -> Result<Plan, Gap> {
    let name = control_plane.reference.to_string();
    let stored = Kcp::read(control_plane.raw).map_err(|cause| unreadable(&name, cause))?;
    if is_deleting(stored.raw) {
        return Ok(Plan::skipped(
            SUBJECT,
            format!("{name} is being deleted, and all its Machines with it"),
            Vec::new(),
        ));
    }
    if control_plane.cluster.present().is_some_and(|cluster| is_deleting(cluster)) {
        let summary = format!("the Cluster of {name} is being deleted, and all its Machines with it");
        return Ok(Plan::skipped(SUBJECT, summary, Vec::new()));
    }
    let edit = proposal.and_then(|proposal| proposal.edit.as_ref());
    let proposed = match (proposal.and_then(|proposal| proposal.unreadable.clone()), edit) {
        (Some(cause), _) => Err(cause),
        (None, Some(edit)) => stored.edited_to(&edit.result),
        (None, None) => Ok(stored.clone()),
    };
    let mut findings = Vec::from_iter(edit.and_then(|edit| dry_run_finding(&edit.dry_run)));
    if findings.iter().any(Finding::is_error) {
        return Ok(blocked(control_plane, format!("the proposed {name} is refused"), findings));
    }
    let mut kcp = proposed.map_err(|cause| unreadable("the proposed KubeadmControlPlane", cause))?;
    let aim = |kcp: &mut Kcp| target::aim(kcp, &stored, control_plane, proposal, request.kubernetes_version);
    findings.extend(aim(&mut kcp).map_err(|cause| unreadable("the version or deadline to plan for", cause))?);
    if findings.iter().any(Finding::is_error) {
        return Ok(blocked(control_plane, format!("{name} is given two Kubernetes versions"), findings));
    }

    let members = members_of(control_plane, &stored)?;
    let controller = request.controller.assuming(request.capi_version);
    let mut forecast = Forecast::new(&kcp, members, controller.releases, request.now);
    if let Some(mut other) = edit.and_then(|edit| stored.edited_to(edit.with_leftovers.as_ref()?).ok())
        && aim(&mut other).is_ok()
    {
        doubt_leftovers(&mut forecast, &Forecast::new(&other, members, controller.releases, request.now));
    }
    let has_target = kcp.version != stored.version;
    let is_as_stored =
        edit.is_none() && !has_target && kcp.rollout_after == stored.rollout_after && request.capi_version.is_none();
    let today = match is_as_stored {
        true => forecast.clone(),
        false => Forecast::new(&stored, members, request.controller.releases, request.now),
    };

    let notes = Notes { control_plane, members, stored: &stored, kcp: &kcp, controller, now: request.now };
    findings.extend(notes.versions());
    findings.extend(notes.surge());
    findings.extend(tags::judge(
        request.knowledge,
        &stored,
        &kcp,
        &arguments(&control_plane.reference),
        controller.releases,
    ));
    findings.extend(notes.cross_check(&today, &mut forecast));
    findings.extend(notes.topology(proposal, has_target, &mut forecast));
    notes.remediation(&mut forecast);
    findings.extend(release_findings(controller, &forecast, members));
    findings.extend(machine_findings(&forecast, members));
    findings.extend(needless(&forecast));
    findings.extend(notes.endless(&today));
    findings
        .extend(notes.obstacles(edit.map_or(control_plane.template == Input::Absent, |edit| edit.template_is_missing)));
    findings.extend(notes.course(&forecast));
    if request.capi_version.is_some() && request.controller.evidence != Evidence::Schema {
        let installed = Forecast::new(&kcp, members, request.controller.releases, request.now);
        let message = format!("with the installed {}, {}", request.controller, tally(&installed.outlooks));
        findings.push(codes::CONTROLLER_UPGRADE.info(message));
    }
    let shortfall = notes.shortfall();
    let is_incomplete = shortfall.is_some() && !control_plane.is_live;
    findings.extend(shortfall);
    for finding in findings.iter_mut().filter(|finding| finding.object.is_none()) {
        finding.object = Some(control_plane.reference.clone());
    }

    let later = match () {
        () if forecast.count(Fate::Replaced) > 0 && notes.pause().is_some() => ", once it is resumed",
        () if findings.iter().any(|finding| finding.code == codes::SCHEDULED) => ", until its deadline",
        () if findings.iter().any(|finding| finding.code == codes::SCALE_DOWN) => ", apart from the scale-down",
        () => "",
    };
    let summary = match is_incomplete && forecast.count(Fate::Replaced) == 0 {
        true => format!("{name}: unknown, since some of its Machines were not supplied"),
        false => format!("{name}: {}{later} ({controller})", tally(&forecast.outlooks)),
    };
    let mut plan = Plan::new(SUBJECT, summary, findings, Vec::new());
    plan.status = match plan.status {
        Status::Blocked => Status::Blocked,
        _ if forecast.count(Fate::Unknown) > 0 || is_incomplete => Status::Unknown,
        _ if forecast.count(Fate::Replaced) > 0 => Status::Ready,
        status => status,
    };
    plan.facts = facts(&stored, &kcp, controller, &forecast, members);
    Ok(plan)
}

/// A plan with no forecast, since what was asked for cannot happen.
fn blocked(control_plane: &ControlPlane, summary: String, findings: Vec<Finding>) -> Plan {
    let findings = findings.into_iter().map(|finding| finding.on(&control_plane.reference));
    Plan::new(SUBJECT, summary, findings.collect(), Vec::new())
}

/// A Machine is kept only if it also is when the fields that the manifest leaves out stay.
fn doubt_leftovers(forecast: &mut Forecast, with_leftovers: &Forecast) {
    for (outlook, other) in forecast.outlooks.iter_mut().zip(&with_leftovers.outlooks) {
        if outlook.fate == Fate::Kept && other.fate != Fate::Kept {
            let left_out =
                if other.reasons.is_empty() { "fields".to_owned() } else { fields(&other.reasons).join(", ") };
            outlook.doubt(Gap {
                reason: format!("the manifest leaves out {left_out}, which applying it may not remove"),
                remedy: "state that in the manifest, or remove it from the KubeadmControlPlane first".to_owned(),
            });
        }
    }
}

fn members_of<'a>(control_plane: &'a ControlPlane, kcp: &Kcp) -> Result<&'a [Member<'a>], Gap> {
    match &control_plane.members {
        Input::Present(members)
            if !members.is_empty() || control_plane.is_live || kcp.reported_replicas() == Some(0) =>
        {
            Ok(members)
        }
        Input::Present(_) | Input::NotSupplied => Err(Gap {
            reason: "none of its Machines was supplied".to_owned(),
            remedy: "add its Machines, their KubeadmConfigs and their infrastructure machines with -f".to_owned(),
        }),
        other => {
            Err(other.gap("the list of Machines").unwrap_or_else(|| unreadable("Machines", "they are not served")))
        }
    }
}

fn dry_run_finding(dry_run: &DryRun) -> Option<Finding> {
    match dry_run {
        DryRun::NotTried | DryRun::Admitted => None,
        DryRun::Refused(reasons) => Some(
            codes::REFUSED
                .error("the API server refuses the proposed KubeadmControlPlane")
                .with_details(reasons.clone()),
        ),
        DryRun::Unavailable(cause) => Some(
            codes::NOT_CHECKED.warning(format!("the proposal could not go through a dry run ({cause})")).with_details(
                ["Cluster API's defaults were assumed, and no admission webhook was consulted".to_owned()],
            ),
        ),
    }
}

/// "2 of 3 Machines will be replaced", and the like.
pub fn tally(outlooks: &[Outlook]) -> String {
    let [kept, replaced, unknown] = [Fate::Kept, Fate::Replaced, Fate::Unknown].map(|fate| count(outlooks, fate));
    let total = kept + replaced + unknown;
    let of_total = format!("of {total} Machine{}", if total == 1 { "" } else { "s" });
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

/// The fields that replace some Machine, each once.
pub fn fields<'a>(reasons: impl IntoIterator<Item = &'a Reason>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    reasons.into_iter().map(Reason::field).filter(|field| seen.insert(*field)).collect()
}

fn release_findings(controller: Controller, forecast: &Forecast, members: &[Member]) -> Option<Finding> {
    if controller.releases.is_newer_than_known() {
        let message = format!("{controller} is newer than the releases that this build knows, {}", Releases::known());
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

pub fn machine_findings(forecast: &Forecast, members: &[Member]) -> Vec<Finding> {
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
                .with_fix(&first.remedy),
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

fn needless(forecast: &Forecast) -> Vec<Finding> {
    let replaced = || forecast.outlooks.iter().filter(|outlook| outlook.fate == Fate::Replaced);
    let mut seen = HashSet::new();
    let avoidable = replaced().flat_map(Outlook::differences).filter_map(|difference| {
        let advice = difference.avoidable.as_ref().filter(|advice| seen.insert(*advice))?;
        Some((difference, advice))
    });
    let is_avoidable = |reason: &Reason| match reason {
        Reason::Configuration(difference) => difference.avoidable.is_some(),
        other => *other == Reason::Marked,
    };
    let weight = match replaced().all(|outlook| outlook.reasons.iter().all(is_avoidable)) {
        true => "this rollout is needless",
        false => "this difference means nothing, but counts",
    };
    avoidable
        .map(|(difference, advice)| codes::NEEDLESS.warning(format!("{weight}: {difference}")).with_fix(advice))
        .collect()
}

fn facts(stored: &Kcp, kcp: &Kcp, controller: Controller, forecast: &Forecast, members: &[Member]) -> Value {
    let machines = |outlooks: &[Outlook]| -> Value {
        let machine = |(member, outlook): (&Member, &Outlook)| json!({ "name": member.reference.name, "fate": outlook.fate, "reasons": outlook.reasons });
        members.iter().zip(outlooks).map(machine).collect()
    };
    let mut facts = json!({
        "version": stored.version,
        "targetVersion": kcp.version,
        "clusterApi": { "releases": controller.releases.to_string(), "evidence": controller.evidence },
        "kept": forecast.count(Fate::Kept),
        "replaced": forecast.count(Fate::Replaced),
        "unknown": forecast.count(Fate::Unknown),
    });
    facts["machines"] = machines(&forecast.outlooks);
    if !forecast.by_release.is_empty() {
        let answer = |(releases, outlooks): &(Releases, Vec<_>)| json!({ "releases": releases.to_string(), "machines": machines(outlooks) });
        facts["byRelease"] = forecast.by_release.iter().map(answer).collect();
    }
    facts
}
