//! What is wrong with a rollout, or keeps it from ending.

use super::{Notes, Prospect};
use crate::{
    cluster_api::{Releases, Topology},
    kubernetes::Input,
    plan::Finding,
    rollout::{
        codes,
        forecast::{Fate, Forecast, Reason, fields},
    },
    version::Version,
};

const CHAINED_UPGRADES: Releases = Releases::since(Version::new(1, 12, 0));

impl Notes<'_> {
    pub(crate) fn versions(&self) -> Option<Finding> {
        let running = || self.members.iter().filter_map(|member| member.machine.as_ref().ok()?.version.parse().ok());
        let (oldest, target) = (running().fold(self.stored.kubernetes, Version::min), self.kcp.kubernetes);
        let Some(next) = oldest.minor_skipped_by(target) else {
            // Going back before any Machine has the new version is no downgrade.
            let newest = running().max().filter(|newest| *newest > target)?;
            let message = format!("Kubernetes v{newest} → {} is a downgrade", self.kcp.version);
            return Some(codes::VERSION_DOWNGRADE.warning(message));
        };
        let change = format!("Kubernetes v{oldest} → {}", self.kcp.version);
        if self.is_chained() {
            let message =
                format!("the ClusterClass takes {change} through each minor, and replaces every Machine each time");
            return Some(codes::CLUSTER_CLASS.warning(message));
        }
        let fix = if self.stored.kubernetes.minor_release() == next {
            format!("let the rollout to {} finish first", self.stored.version)
        } else {
            format!("go to v{}.{} first, and let that rollout finish", next.major, next.minor)
        };
        Some(codes::VERSION_SKIP.error(format!("{change} skips a minor release")).with_fix(fix))
    }

    /// A stored topology has passed Cluster API's webhook, which admits a jump only if the class chains upgrades.
    fn is_chained(&self) -> bool {
        let asked_for = self.control_plane.topology().and_then(Topology::version).and_then(|text| text.parse().ok());
        let is_admitted = asked_for.map(Version::minor_release) == Some(self.kcp.kubernetes.minor_release());
        self.controller.releases.overlap(CHAINED_UPGRADES).is_some()
            && (is_admitted || self.proposal.is_some_and(|proposal| proposal.chains_upgrades))
    }

    pub(crate) fn surge(&self) -> Option<Finding> {
        let message = format!("maxSurge 0 needs at least 3 replicas, and spec.replicas is {}", self.kcp.replicas);
        let fix = "set maxSurge to 1, or spec.replicas to 3 or more";
        (!self.kcp.surges && self.kcp.replicas < 3).then(|| codes::SURGE_INVALID.error(message).with_fix(fix))
    }

    /// `today` is the forecast for the KCP as it stands.
    pub(crate) fn endless(&self, today: &Forecast) -> Option<Finding> {
        let Prospect { name, machine, outlook } = self.machines(today).max_by_key(|it| it.machine.created)?;
        let predates_an_edit = machine.created < self.stored.last_configured()
            || outlook.reasons.iter().any(|reason| !matches!(reason, Reason::Configuration(_)))
            || machine.reported_up_to_date() == Some(true);
        (outlook.fate == Fate::Replaced && !predates_an_edit).then(|| {
            let message = format!("even the newest Machine, {name}, differs in {}", fields(&outlook.reasons).join(", "));
            let detail = "unless the KubeadmControlPlane was edited since it was made, its replacement will differ too, for ever";
            let fix = "look for a mutating webhook or policy on KubeadmConfigs, and state what it adds in the KubeadmControlPlane";
            codes::ENDLESS.warning(message).with_details([detail.to_owned()]).with_fix(fix)
        })
    }

    /// What keeps KCP from acting.
    pub(crate) fn obstacles(&self) -> Vec<Finding> {
        let foreign = self.control_plane.foreign.iter().map(|name| {
            codes::MACHINE_FOREIGN.warning(format!(
                "the control-plane Machine {name} belongs to something else, so the KubeadmControlPlane will not act"
            ))
        });
        let mut findings = Vec::from_iter(foreign);
        if self.edit().map_or(self.control_plane.template == Input::Absent, |edit| edit.template_is_missing) {
            let template = &self.kcp.template;
            let message = format!("{} {} does not exist, so no Machine can be made", template.kind, template.name);
            let fix = format!("create it, or correct {}", self.kcp.template_field());
            findings.push(codes::TEMPLATE_MISSING.warning(message).with_fix(fix));
        }
        findings
    }

    /// Says so if the KCP has more Machines than were found.
    pub(crate) fn shortfall(&self) -> Option<Finding> {
        let (found, is_live) = (self.members.len(), self.control_plane.is_live);
        let expected = self.stored.reported_replicas().or((!is_live).then_some(self.stored.replicas))?;
        let finding = codes::NOT_CHECKED.warning(format!("only {found} of its {expected} Machines were found"));
        (found < expected).then(|| if is_live { finding } else { finding.with_fix("add the others with -f") })
    }
}
