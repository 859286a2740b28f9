//! When and how a rollout goes.

use super::Notes;
use crate::{
    cluster_api::{Machine, Releases, command_for},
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
        let pause =
            self.pause().map(|pause| codes::PAUSED.info(format!("{pause}: nothing is replaced until that is removed")));
        let mut findings = Vec::from_iter(pause.into_iter().chain(self.scheduled(forecast)));
        findings.extend(self.under_way(forecast));
        let (total, replicas) = (forecast.total(), self.kcp.replicas);
        let rolls = forecast.count(Fate::Replaced) > 0;
        // One Machine too many is how a rollout looks halfway.
        if total > replicas + usize::from(rolls && self.kcp.surges && replicas == self.stored.replicas) {
            let message =
                format!("spec.replicas is {replicas}, so {} of {total} Machines will be removed", total - replicas);
            findings.push(codes::SCALE_DOWN.warning(message));
        }
        if rolls {
            findings.push(self.order(forecast));
            findings.extend(self.in_place(forecast));
            let cluster = self.control_plane.cluster.gap("the Cluster");
            findings.extend(cluster.map(|gap| codes::NOT_CHECKED.info(format!("{}, so it may be paused", gap.reason))));
        }
        findings
    }

    /// What KCP is doing to single Machines, apart from any rollout.
    fn under_way(&self, forecast: &Forecast) -> Vec<Finding> {
        let finding = |(name, machine, _): (&str, &Machine, _)| {
            if machine.awaits_remediation() {
                let message = format!("Machine {name} is marked unhealthy, so remediation will replace it first");
                return Some(codes::REMEDIATION.warning(message));
            }
            machine
                .is_updating_in_place()
                .then(|| codes::IN_PLACE.info(format!("Machine {name} is being updated in place")))
        };
        self.machines(forecast).filter_map(finding).collect()
    }

    fn scheduled(&self, forecast: &Forecast) -> Option<Finding> {
        let after = self.kcp.rollout_after.filter(|after| *after >= self.now && forecast.total() > 0)?;
        let field = self.kcp.deadline_field();
        Some(codes::SCHEDULED.warning(format!("at {after}, {field} will replace every Machine made before then")))
    }

    fn order(&self, forecast: &Forecast) -> Finding {
        let replicas = self.kcp.replicas;
        let message = match self.kcp.surges {
            true => format!(
                "maxSurge is 1: one at a time, a new Machine joins and then an old one goes ({} at most)",
                replicas + 1
            ),
            false => format!(
                "maxSurge is 0: one at a time, an old Machine goes and then a new one joins ({} at least)",
                replicas.saturating_sub(1)
            ),
        };
        let mut going: Vec<_> =
            self.machines(forecast).filter(|(.., outlook)| outlook.fate == Fate::Replaced).collect();
        going.sort_by_key(|&(name, machine, outlook)| {
            let is_marked = machine.is_marked_for_deletion();
            let is_sound = is_marked || !machine.has_unhealthy_component();
            (!is_marked, outlook.reasons == [Reason::Marked], is_sound, machine.created, name)
        });
        let labelled = going.iter().map(|&(name, machine, _)| match machine {
            _ if machine.is_marked_for_deletion() => format!("{name} (annotated for deletion)"),
            _ if machine.has_unhealthy_component() => format!("{name} (unhealthy)"),
            _ => name.to_owned(),
        });
        let is_spread = going.iter().any(|(_, machine, _)| machine.failure_domain != going[0].1.failure_domain);
        let caveat = if is_spread { "; but among equals, the fullest failure domain goes first" } else { "" };
        codes::ORDER
            .info(message)
            .with_details([format!("order: {}{caveat}", Vec::from_iter(labelled).join(", "))])
            .with_fix(Fix::run(
                "this restarts CoreDNS pods, so check that they can start: ",
                command_for(Subcommand::CorednsPlan, Some(&self.control_plane.reference)),
            ))
    }

    fn in_place(&self, forecast: &Forecast) -> Option<Finding> {
        let is_offered = self.controller.releases.overlap(IN_PLACE_UPDATES).is_some();
        let eligible = self.machines(forecast).filter(|(_, machine, outlook)| {
            let needs_new_machine =
                |reason: &Reason| matches!(reason, Reason::Certificates { .. } | Reason::Deadline { .. });
            outlook.fate == Fate::Replaced
                && !outlook.reasons.iter().any(needs_new_machine)
                && !machine.is_marked_for_deletion()
                && !machine.is_marked_for_remediation()
        });
        let names = Vec::from_iter(eligible.map(|(name, ..)| name)).join(", ");
        (self.controller.updates_in_place && is_offered && !names.is_empty()).then(|| {
            codes::IN_PLACE.info(format!(
                "InPlaceUpdates is on, so it depends on an extension whether it updates {names} in place instead"
            ))
        })
    }
}
