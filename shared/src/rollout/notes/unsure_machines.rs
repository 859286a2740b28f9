//! Reasons not to call a Machine kept, although no rule replaces it.

use super::Notes;
use crate::{
    cluster_api::{Machine, REMEDIATE_MACHINE},
    kubernetes::Gap,
    plan::Finding,
    rollout::{
        codes,
        forecast::{Fate, Forecast, Reason, fields},
    },
};

impl Notes<'_> {
    /// Compares `today`, our forecast for the KCP as it stands, with what the controller reports. If
    /// it sees a difference that we do not, no Machine is called kept.
    pub(crate) fn cross_check(&self, today: &Forecast, forecast: &mut Forecast) -> Vec<Finding> {
        let doubt = |what: &str| {
            let reason = format!("the controller reports {what}, for a reason that this plan does not see");
            Gap::new(reason, "read the condition's message, and check the release with --capi-version")
        };
        let excuse = match self.pause() {
            Some(pause) => Some(format!("the condition may be stale: {pause}")),
            None => self.stored.has_unseen_edit().then(|| "the controller has not yet seen the latest edit".to_owned()),
        };

        let mut findings = Vec::new();
        let mut any_reports = false;
        for ((member, today), outlook) in self.members.iter().zip(&today.outlooks).zip(&mut forecast.outlooks) {
            let Some(reported) = member.machine.as_ref().ok().and_then(Machine::reported_up_to_date) else { continue };
            any_reports = true;
            let (ours, theirs) = match (today.fate, reported) {
                (Fate::Replaced, true) if today.reasons != [Reason::Marked] => ("out of date", "True"),
                (Fate::Kept, false) => ("up to date", "False"),
                (Fate::Unknown, false) if outlook.fate == Fate::Kept => ("up to date", "False"),
                _ => continue,
            };
            if !reported {
                outlook.doubt(doubt("it as not up to date"));
            }
            let name = &member.reference.name;
            let message = format!("Machine {name} is {ours} by these rules, but its UpToDate condition is {theirs}");
            findings.push(codes::DISAGREEMENT.warning(message).with_details(excuse.clone()).on(&member.reference));
        }

        // Before v1.9 only the KCP has a condition, which stays false until the last old Machine is gone.
        let kcp_reports_rollout = self.stored.conditions.is_false("MachinesSpecUpToDate");
        let unexplained = today.count(Fate::Replaced) + today.count(Fate::Deleting) == 0;
        if !any_reports && kcp_reports_rollout && unexplained && forecast.count(Fate::Kept) > 0 {
            forecast.doubt(&doubt("a rollout"));
            let message = "no Machine is out of date by these rules, but the MachinesSpecUpToDate condition is False";
            findings.push(codes::DISAGREEMENT.warning(message).with_details(excuse));
        }
        findings
    }

    /// Names the ClusterClass that owns the KCP, and doubts every Machine if the class may yet change it.
    pub(crate) fn cluster_class(&self, forecast: &mut Forecast) -> Option<Finding> {
        let class = self.control_plane.topology().and_then(|topology| topology.class(self.control_plane.namespace()));
        let class = class.map_or("a ClusterClass".to_owned(), |class| format!("ClusterClass {}", class.name));
        if let Some(gap) = self.pending_change(&class) {
            forecast.doubt(&gap);
            return Some(codes::CLUSTER_CLASS.warning(gap.reason).with_fix(gap.remedy));
        }
        self.control_plane.has_class().then(|| {
            let message =
                format!("{class} owns this KubeadmControlPlane, and reverts direct edits to the fields that it sets");
            let fix = "make the change in the Cluster's spec.topology, or in the class";
            match self.edit() {
                Some(_) => codes::CLUSTER_CLASS.warning(message).with_fix(fix),
                None => codes::CLUSTER_CLASS.info(message),
            }
        })
    }

    fn pending_change(&self, class: &str) -> Option<Gap> {
        if let Some(changed) = self.proposal.and_then(|proposal| proposal.through_class.as_ref()) {
            let remedy =
                "pass the KubeadmControlPlane that it leads to with --proposed, for instance from a test cluster";
            let reason = format!("cannot tell what the patches of {class} make of the change to {changed}");
            return Some(Gap::new(reason, remedy));
        }
        let Some(topology) = self.control_plane.topology() else {
            return if self.control_plane.has_class() { self.control_plane.cluster.gap("the Cluster") } else { None };
        };
        let version = &self.stored.version;
        match topology.version() {
            Some(wanted) if wanted != *version && self.kcp.version == *version => Some(Gap::new(
                format!("the Cluster asks for Kubernetes {wanted}, which has not reached the KubeadmControlPlane yet"),
                format!("plan for that with --kubernetes-version {wanted}"),
            )),
            _ => topology.backlog(version),
        }
    }

    /// Remediation replaces a Machine that is up to date too, unless quorum or a retry limit forbids it.
    pub(crate) fn doubt_remediated(&self, forecast: &mut Forecast) {
        for (member, outlook) in self.members.iter().zip(&mut forecast.outlooks) {
            let Ok(machine) = &member.machine else { continue };
            if machine.awaits_remediation() {
                let reason = "it failed its health check, and awaits remediation";
                outlook.doubt(Gap::new(reason, "read its OwnerRemediated condition"));
            } else if machine.is_marked_for_remediation() {
                let reason = "it is annotated for remediation, which a MachineHealthCheck acts on";
                outlook.doubt(Gap::new(reason, format!("to keep it, remove the annotation {REMEDIATE_MACHINE}")));
            }
        }
    }
}

/// A Machine is kept only if it also is when the fields that the manifest leaves out stay.
pub(crate) fn doubt_leftovers(forecast: &mut Forecast, with_leftovers: &Forecast) {
    for (outlook, other) in forecast.outlooks.iter_mut().zip(&with_leftovers.outlooks) {
        if outlook.fate == Fate::Kept && other.fate != Fate::Kept {
            let left_out =
                if other.reasons.is_empty() { "fields".to_owned() } else { fields(&other.reasons).join(", ") };
            outlook.doubt(Gap::new(
                format!("the manifest leaves out {left_out}, which applying it may not remove"),
                "state that in the manifest, or remove it from the KubeadmControlPlane first",
            ));
        }
    }
}
