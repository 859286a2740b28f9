//! The one line that the webhook says about the Machines that an edit replaces.

use jiff::Timestamp;

use super::{
    codes,
    fleet::Fleet,
    forecast::{Fate, Forecast, Reason},
    objects::{Kcp, arguments},
    report::fields,
};
use crate::{finding::Finding, object::Input};

const LISTED_FIELDS: usize = 4;

/// Whether the edit touches anything that a rollout can follow from.
pub fn may_roll(old: &Kcp, new: &Kcp) -> bool {
    let inputs = |kcp: &Kcp| (kcp.version.clone(), kcp.rollout_after, kcp.certificate_days);
    inputs(old) != inputs(new) || old.template != new.template || old.config != new.config
}

/// `fleet` holds the one KCP. Names field paths and no values. A Machine counts only if the edit gives it a new reason to go.
pub fn warning(fleet: &Fleet, old: &Kcp, new: &Kcp, now: Timestamp) -> Option<Finding> {
    let command = format!("kubectl kcp rollout-plan {}", arguments(&new.reference));
    let unknown = |reason: &str| {
        Some(codes::MACHINE_UNKNOWN.warning(format!("this edit may replace Machines, but {reason}; see {command}")))
    };
    let members = match fleet
        .control_planes
        .as_ref()
        .and_then(|found| found.first().map_or(Input::Absent, |kcp| kcp.members.as_ref()))
    {
        Input::Present(members) => members,
        Input::Unreadable(reason) => return unknown(&reason),
        _ => return unknown("the webhook cannot list them"),
    };
    let [before, after] = [old, new].map(|kcp| Forecast::new(kcp, members, fleet.controller.releases, now));
    let brought: Vec<Vec<&Reason>> = (before.outlooks.iter().zip(&after.outlooks))
        .map(|(before, after)| {
            after.reasons.iter().filter(|reason| !before.reasons.contains(reason)).collect::<Vec<_>>()
        })
        .filter(|reasons| !reasons.is_empty())
        .collect();
    let total = after.total();
    let plural = if total == 1 { "" } else { "s" };
    if brought.is_empty() {
        if let Some(after) =
            new.rollout_after.filter(|after| *after >= now && old.rollout_after != Some(*after) && total > 0)
        {
            let message =
                format!("this edit replaces {total} of {total} Machine{plural} at {after}: {}", new.deadline_field());
            return Some(codes::SCHEDULED.warning(message));
        }
        return unknown(&after.outlooks.iter().find(|outlook| outlook.fate == Fate::Unknown)?.gaps.first()?.reason);
    }

    let mut fields = Vec::from_iter(fields(brought.iter().flatten().copied()).into_iter().map(str::to_owned));
    if fields.len() > LISTED_FIELDS + 1 {
        let more = fields.split_off(LISTED_FIELDS).len();
        fields.push(format!("and {more} more"));
    }
    let doubt = match after.count(Fate::Unknown) {
        0 => String::new(),
        unknown => format!(", and maybe {unknown} more"),
    };
    let needless =
        brought.iter().flatten().all(|reason| matches!(reason, Reason::Configuration(it) if it.avoidable.is_some()));
    let hint = if needless { format!("; the difference means nothing, see {command}") } else { String::new() };
    let count = brought.len();
    let message = format!("this edit replaces {count} of {total} Machine{plural}{doubt}: {}{hint}", fields.join(", "));
    Some(codes::MACHINE_ROLLOUT.warning(message))
}
