//! Puts one KCP's forecast into a plan.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{
    Proposal, codes,
    facts::{MachineFacts, RolloutFacts},
    findings::{machine_findings, needless, release_finding, tally},
    forecast::{Fate, Forecast, unreadable},
    notes::{Notes, doubt_leftovers},
    proposal::stated,
    target,
};
use crate::{
    cluster_api::{ControlPlane, Controller, Evidence, KCP, Kcp, Member, Releases, Scope},
    coredns::kcp_tag,
    corefile::Knowledge,
    kubernetes::{Gap, Input, ObjectRef, Snapshot, metadata::is_deleting},
    plan::{Finding, Plan, Status},
};

pub const SUBJECT: &str = "rollout";

#[derive(Clone, Copy)]
pub struct RolloutRequest<'a> {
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
pub fn plan(control_plane: &ControlPlane, proposal: Option<&Proposal>, request: &RolloutRequest) -> Plan<RolloutFacts> {
    let mut plan = forecast_plan(control_plane, proposal, request).unwrap_or_else(|Gap { reason, remedy }| {
        let finding = codes::NOT_CHECKED.warning(reason).with_fix(remedy);
        Plan::unknown(SUBJECT, format!("cannot tell what {} will replace", control_plane.reference), vec![finding])
    });
    for finding in &mut plan.findings {
        finding.object.get_or_insert_with(|| control_plane.reference.clone());
    }
    plan.cluster = control_plane.name_of_cluster().to_owned();
    plan.facts.control_plane = Some(control_plane.reference.clone());
    plan
}

fn forecast_plan(
    control_plane: &ControlPlane,
    proposal: Option<&Proposal>,
    request: &RolloutRequest,
) -> Result<Plan<RolloutFacts>, Gap> {
    let name = &control_plane.reference;
    let stored = Kcp::read(control_plane.raw).map_err(|cause| unreadable(name, cause))?;
    if is_deleting(stored.raw) || control_plane.cluster.present().is_some_and(|cluster| is_deleting(cluster)) {
        let what = if is_deleting(stored.raw) { name.to_string() } else { format!("the Cluster of {name}") };
        let summary = format!("{what} is being deleted, and all its Machines with it");
        return Ok(Plan::skipped(SUBJECT, summary, Vec::new()));
    }

    // What cannot happen gets no forecast.
    let edit = proposal.and_then(|proposal| proposal.edit.as_ref());
    let mut findings = Vec::from_iter(edit.and_then(|edit| edit.dry_run.finding()));
    if findings.iter().any(Finding::is_error) {
        return Ok(Plan::new(SUBJECT, format!("the proposed {name} is refused"), findings));
    }
    let proposed = match (proposal.and_then(|proposal| proposal.unreadable.clone()), edit) {
        (Some(cause), _) => Err(cause),
        (None, Some(edit)) => stored.edited_to(&edit.result),
        (None, None) => Ok(stored.clone()),
    };
    let mut kcp = proposed.map_err(|cause| unreadable("the proposed KubeadmControlPlane", cause))?;
    let aim = |kcp: &mut Kcp| target::aim(kcp, &stored, control_plane, proposal, request.kubernetes_version);
    findings.extend(aim(&mut kcp).map_err(|cause| unreadable("the version or deadline to plan for", cause))?);
    if findings.iter().any(Finding::is_error) {
        return Ok(Plan::new(SUBJECT, format!("{name} is given two Kubernetes versions"), findings));
    }

    let members = members_of(control_plane, &stored)?;
    let controller = request.controller.assuming(request.capi_version);
    let mut forecast = Forecast::new(&kcp, members, controller.releases, request.now);
    if let Some(mut other) = edit.and_then(|edit| stored.edited_to(edit.with_leftovers.as_ref()?).ok())
        && aim(&mut other).is_ok()
    {
        doubt_leftovers(&mut forecast, &Forecast::new(&other, members, controller.releases, request.now));
    }
    let notes = Notes { control_plane, members, proposal, stored: &stored, kcp: &kcp, controller, now: request.now };
    findings.extend(explain(&notes, request, &mut forecast));
    Ok(conclude(&notes, &forecast, findings))
}

/// Every finding, in the order to read them. Some of them put Machines of the `forecast` in doubt.
fn explain(notes: &Notes, request: &RolloutRequest, forecast: &mut Forecast) -> Vec<Finding> {
    let &Notes { control_plane, members, proposal, stored, kcp, controller, now } = notes;
    let installed = |kcp| Forecast::new(kcp, members, request.controller.releases, now);
    let is_as_stored = proposal.is_none()
        && request.capi_version.is_none()
        && (&kcp.version, kcp.rollout_after) == (&stored.version, stored.rollout_after);
    let today = if is_as_stored { forecast.clone() } else { installed(stored) };

    let mut findings = Vec::from_iter(notes.versions().into_iter().chain(notes.surge()));
    findings.extend(kcp_tag::judge(request.knowledge, stored, kcp, &control_plane.reference, controller.releases));
    findings.extend(notes.cross_check(&today, forecast));
    findings.extend(notes.cluster_class(forecast));
    notes.doubt_remediated(forecast);
    findings.extend(release_finding(controller, forecast, members));
    findings.extend(machine_findings(forecast, members));
    findings.extend(needless(forecast));
    findings.extend(notes.endless(&today));
    findings.extend(notes.obstacles());
    findings.extend(notes.schedule(forecast));
    if request.capi_version.is_some() && request.controller.evidence != Evidence::Schema {
        let message = format!("with the installed {}, {}", request.controller, tally(&installed(kcp).outlooks));
        findings.push(codes::CONTROLLER_UPGRADE.info(message));
    }
    findings
}

fn conclude(notes: &Notes, forecast: &Forecast, mut findings: Vec<Finding>) -> Plan<RolloutFacts> {
    let shortfall = notes.shortfall();
    let is_incomplete = shortfall.is_some() && !notes.control_plane.is_live;
    findings.extend(shortfall);

    let rolls = forecast.rolls();
    let has = |code| findings.iter().any(|finding| finding.code == code);
    let proviso = match () {
        () if rolls && findings.iter().any(Finding::is_error) => ", if it goes ahead",
        () if rolls && has(codes::PAUSED) => ", once it is resumed",
        () if !rolls && has(codes::SCHEDULED) => ", until its deadline",
        () if has(codes::SCALE_DOWN) => ", apart from the scale-down",
        () => "",
    };
    let name = &notes.control_plane.reference;
    let summary = if is_incomplete && !rolls {
        format!("{name}: unknown, since some of its Machines were not supplied")
    } else {
        format!("{name}: {}{proviso} ({})", tally(&forecast.outlooks), notes.controller)
    };
    let mut plan = Plan::<RolloutFacts>::new(SUBJECT, summary, findings);
    plan.facts.forecast = Some(MachineFacts::of(notes, forecast));
    plan.status = match plan.status {
        Status::Blocked => Status::Blocked,
        _ if forecast.count(Fate::Unknown) > 0 || is_incomplete => Status::Unknown,
        _ if rolls => Status::Ready,
        status => status,
    };
    plan
}

fn members_of<'a>(control_plane: &'a ControlPlane, kcp: &Kcp) -> Result<&'a [Member<'a>], Gap> {
    let may_have_none = control_plane.is_live || kcp.reported_replicas() == Some(0);
    match &control_plane.members {
        Input::Present(members) if !members.is_empty() || may_have_none => Ok(members),
        Input::Present(_) | Input::NotSupplied => Err(Gap::new(
            "none of its Machines was supplied",
            "add its Machines, their KubeadmConfigs and their infrastructure machines with -f",
        )),
        other => {
            Err(other.gap("the list of Machines").unwrap_or_else(|| unreadable("Machines", "they are not served")))
        }
    }
}

/// A plan for each KCP of the manifests that is not among those `found`.
pub fn not_found(
    manifests: &Snapshot,
    found: &[ControlPlane],
    scope: &Scope,
    is_live: bool,
) -> Vec<Plan<RolloutFacts>> {
    let found = found.iter().map(|known| &known.reference);
    let found: HashSet<_> = found.flat_map(|known| [(&known.namespace, &known.name), (&None, &known.name)]).collect();
    let plan = |kcp: ObjectRef| match scope.namespace.as_ref().zip(kcp.namespace.as_ref()) {
        Some((searched, stated)) if searched != stated => {
            Plan::unknown(SUBJECT, format!("{kcp} was not planned: it is outside the namespace {searched}"), Vec::new())
        }
        _ if is_live => Plan::skipped(SUBJECT, format!("{kcp} does not exist yet, so it has no Machines"), Vec::new()),
        _ => Plan::unknown(SUBJECT, format!("{kcp} was not planned: it is not among the files of -f"), Vec::new()),
    };
    stated(manifests, KCP).into_iter().filter(|kcp| !found.contains(&(&kcp.namespace, &kcp.name))).map(plan).collect()
}
