//! The one line that the webhook says about the Machines that an edit replaces.

use jiff::Timestamp;

use super::{
    codes,
    forecast::{Fate, Forecast, Outlook, Reason, fields},
};
use crate::{
    cluster_api::{ControlPlanes, Kcp, command_for},
    hint::Subcommand,
    kubernetes::Input,
    plan::Finding,
    text::{counted, some_of},
};

/// Whether the edit touches anything that a rollout can follow from.
pub(crate) fn may_roll(old: &Kcp, new: &Kcp) -> bool {
    let inputs = |kcp: &Kcp| (kcp.version.clone(), kcp.rollout_after, kcp.certificate_days);
    inputs(old) != inputs(new) || old.template != new.template || old.config != new.config
}

/// `found` holds the one KCP. Names field paths and no values. A Machine counts only if the edit gives it
/// a new reason to go.
pub fn warning(found: &ControlPlanes, old: &Kcp, new: &Kcp, now: Timestamp) -> Option<Finding> {
    let command = command_for(Subcommand::RolloutPlan, Some(&new.reference));
    let unknown = |reason: &str| {
        Some(codes::MACHINE_UNKNOWN.warning(format!("this edit may replace Machines, but {reason}; see {command}")))
    };
    let first = found.control_planes.as_ref().and_then(|all| all.first().map_or(Input::Absent, Input::Present));
    let members = match first.and_then(|control_plane| control_plane.members.as_ref()) {
        Input::Present(members) => members,
        Input::Unreadable(reason) => return unknown(&reason),
        _ => return unknown("the webhook cannot list them"),
    };
    let forecast = Forecast::of_edit(old, new, members, found.controller.releases, now);
    let (count, total) = (forecast.count(Fate::Replaced), forecast.total());
    let machines = counted(total, "Machine");
    // Releases differ only in how they compare configuration, so no other reason is in doubt.
    let is_configuration = |reason: &Reason| matches!(reason, Reason::Configuration(_) | Reason::Marked);
    let is_settled =
        |outlook: &Outlook| outlook.fate == Fate::Deleting || !outlook.reasons.iter().all(is_configuration);
    let rests_on_release = old.config != new.config && !forecast.outlooks.iter().all(is_settled);
    let unverified = if rests_on_release { found.controller.releases.unverified() } else { None };
    if count == 0 {
        let is_new_deadline = |after: &Timestamp| *after >= now && old.rollout_after != Some(*after) && total > 0;
        if let Some(after) = new.rollout_after.filter(is_new_deadline) {
            let message = format!("this edit replaces {total} of {machines} at {after}: {}", new.deadline_field());
            return Some(codes::SCHEDULED.warning(message));
        }
        if let Some(outlook) = forecast.outlooks.iter().find(|outlook| outlook.fate == Fate::Unknown) {
            return unknown(&outlook.gaps.first()?.reason);
        }
        let message = format!("this edit most likely replaces no Machine, but {}", unverified?);
        return Some(codes::RELEASE_UNVERIFIED.warning(message));
    }

    let maybe = forecast.count(Fate::Unknown);
    let doubt = if maybe > 0 { format!(", and maybe {maybe} more") } else { String::new() };
    let is_needless = forecast.reasons().all(Reason::is_needless);
    let hint = if is_needless { format!("; the difference means nothing, see {command}") } else { String::new() };
    let fields = some_of(fields(forecast.reasons()));
    let outcome = format!("replaces {count} of {machines}{doubt}: {fields}{hint}");
    Some(match unverified {
        Some(unverified) => codes::RELEASE_UNVERIFIED.warning(format!("{unverified}; this edit most likely {outcome}")),
        None => codes::MACHINE_ROLLOUT.warning(format!("this edit {outcome}")),
    })
}
