//! When and how a rollout goes.

use itertools::Itertools;

use super::{Notes, Prospect};
use crate::{
    cluster_api::{Releases, command_for},
    hint::{Fix, Subcommand},
    plan::Finding,
    rollout::{
        codes,
        forecast::{Fate, Forecast, Reason},
    },
    version::Version,
};

const IN_PLACE_UPDATES: Releases = Releases::since(Version::new(1, 12, 0));

impl Notes<'_> {
    pub(crate) fn schedule(&self, forecast: &Forecast) -> Vec<Finding> {
        let paused = |pause| codes::PAUSED.info(format!("{pause}: nothing is replaced until that is removed"));
        let mut findings = Vec::from_iter(self.pause().map(paused));
        findings.extend(self.scheduled(forecast));
        findings.extend(self.machines(forecast).filter_map(under_way));
        let (total, replicas) = (forecast.total(), self.kcp.replicas);

        // One Machine too many is how a rollout looks halfway.
        if total > replicas + usize::from(forecast.rolls() && self.kcp.surges && replicas == self.stored.replicas) {
            let message =
                format!("spec.replicas is {replicas}, so {} of {total} Machines will be removed", total - replicas);
            findings.push(codes::SCALE_DOWN.warning(message));
        }
        if forecast.rolls() {
            findings.push(self.order(forecast));
            findings.extend(self.in_place(forecast));
            let cluster = self.control_plane.cluster.gap("the Cluster");
            findings.extend(cluster.map(|gap| codes::NOT_CHECKED.info(format!("{}, so it may be paused", gap.reason))));
        }
        findings
    }

    fn scheduled(&self, forecast: &Forecast) -> Option<Finding> {
        let after = self.kcp.rollout_after.filter(|after| *after >= self.now && forecast.total() > 0)?;
        let field = self.kcp.deadline_field();
        Some(codes::SCHEDULED.warning(format!("at {after}, {field} will replace every Machine made before then")))
    }

    fn order(&self, forecast: &Forecast) -> Finding {
        let (most, least) = (self.kcp.replicas.saturating_add(1), self.kcp.replicas.saturating_sub(1));
        let message = if self.kcp.surges {
            format!("maxSurge is 1: one at a time, a new Machine joins and then an old one goes ({most} at most)")
        } else {
            format!("maxSurge is 0: one at a time, an old Machine goes and then a new one joins ({least} at least)")
        };
        let mut going = self.machines(forecast).filter(|it| it.outlook.fate == Fate::Replaced).collect_vec();
        going.sort_by_key(|&Prospect { name, machine, outlook }| {
            let is_marked = machine.is_marked_for_deletion();
            let is_sound = is_marked || !machine.has_unhealthy_component();
            (!is_marked, outlook.reasons == [Reason::Marked], is_sound, machine.created, name)
        });
        let mut labelled = going.iter().map(|&Prospect { name, machine, .. }| match machine {
            _ if machine.is_marked_for_deletion() => format!("{name} (annotated for deletion)"),
            _ if machine.has_unhealthy_component() => format!("{name} (unhealthy)"),
            _ => name.to_owned(),
        });
        let is_spread = !going.iter().map(|it| it.machine.failure_domain).all_equal();
        let caveat = if is_spread { "; but among equals, the fullest failure domain goes first" } else { "" };
        let check = command_for(Subcommand::CorednsPlan, Some(&self.control_plane.reference));
        let fix = Fix::run("this restarts CoreDNS pods, so check that they can start: ", check);
        codes::ORDER.info(message).with_details([format!("order: {}{caveat}", labelled.join(", "))]).with_fix(fix)
    }

    fn in_place(&self, forecast: &Forecast) -> Option<Finding> {
        let is_offered = self.controller.releases.overlap(IN_PLACE_UPDATES).is_some();
        let needs_new_machine =
            |reason: &Reason| matches!(reason, Reason::Certificates { .. } | Reason::Deadline { .. });
        let eligible = self.machines(forecast).filter(|Prospect { machine, outlook, .. }| {
            outlook.fate == Fate::Replaced
                && !outlook.reasons.iter().any(needs_new_machine)
                && !machine.is_marked_for_deletion()
                && !machine.is_marked_for_remediation()
        });
        let names = eligible.map(|it| it.name).join(", ");
        let message =
            format!("InPlaceUpdates is on, so it depends on an extension whether it updates {names} in place instead");
        (self.controller.updates_in_place && is_offered && !names.is_empty()).then(|| codes::IN_PLACE.info(message))
    }
}

/// What KCP is doing to a single Machine, apart from any rollout.
fn under_way(Prospect { name, machine, .. }: Prospect) -> Option<Finding> {
    if machine.awaits_remediation() {
        let message = format!("Machine {name} is marked unhealthy, so remediation will replace it first");
        return Some(codes::REMEDIATION.warning(message));
    }
    machine.is_updating_in_place().then(|| codes::IN_PLACE.info(format!("Machine {name} is being updated in place")))
}
