//! What there is to say about a rollout, beside which Machines it replaces.

use jiff::Timestamp;

use super::{
    codes,
    controller::Controller,
    fleet::{ControlPlane, Member},
    forecast::{Fate, Forecast, Outlook, Reason},
    objects::{Condition, Conditions, Kcp, Machine, PAUSED, annotation, arguments, with_prefix},
    proposal::Proposal,
    releases::Comparison,
    report::fields,
};
use crate::{finding::Finding, object::Gap, version::Version};

pub struct Notes<'a> {
    pub control_plane: &'a ControlPlane<'a>,
    pub members: &'a [Member<'a>],
    pub stored: &'a Kcp<'a>,
    /// The KCP that is planned for.
    pub kcp: &'a Kcp<'a>,
    pub controller: Controller,
    pub now: Timestamp,
}

impl<'a> Notes<'a> {
    /// Each readable Machine that is not going already, by name, with its outlook.
    fn machines<'f>(
        &self,
        forecast: &'f Forecast,
    ) -> impl Iterator<Item = (&'a str, &'a Machine<'a>, &'f Outlook)> + use<'a, 'f> {
        let present = self.members.iter().zip(&forecast.outlooks).filter(|(_, outlook)| outlook.fate != Fate::Deleting);
        present.filter_map(|(member, outlook)| {
            Some((member.reference.name.as_str(), member.machine.as_ref().ok()?, outlook))
        })
    }

    pub fn versions(&self) -> Option<Finding> {
        let running = self.members.iter().filter_map(|member| member.machine.as_ref().ok()?.version.parse().ok());
        let running: Vec<Version> = running.chain([self.stored.kubernetes]).collect();
        let (oldest, target) = (*running.iter().min()?, self.kcp.kubernetes);
        let next = Version::new(oldest.major, oldest.minor.saturating_add(1), 0);
        if target.minor_release() > next {
            let fix = match self.stored.kubernetes.minor_release() == next {
                true => format!("let the rollout to {} finish first", self.stored.version),
                false => format!("go to v{}.{} first, and let that rollout finish", next.major, next.minor),
            };
            let message = format!("Kubernetes v{oldest} → {} skips a minor release", self.kcp.version);
            return Some(codes::VERSION_SKIP.error(message).with_fix(fix));
        }
        // Going back before any Machine has the new version is no downgrade.
        let newest = running[..running.len() - 1].iter().max().filter(|newest| **newest > target)?;
        let message = format!("Kubernetes v{newest} → {} is a downgrade", self.kcp.version);
        Some(codes::VERSION_DOWNGRADE.warning(message))
    }

    /// Compares `today`, our forecast for the KCP as it stands, with what the controller reports. If
    /// it sees a difference that we do not, no Machine is called kept.
    pub fn cross_check(&self, today: &Forecast, forecast: &mut Forecast) -> Vec<Finding> {
        let doubt = |what: &str| Gap {
            reason: format!("the controller reports {what}, for a reason that this plan does not see"),
            remedy: "read the condition's message, and check the release with --capi-version".to_owned(),
        };
        let observed = self.stored.raw["status"]["observedGeneration"].as_i64();
        let is_stale = observed.is_some() && observed < self.stored.raw["metadata"]["generation"].as_i64();
        let excuse = match self.pause() {
            Some(pause) => Some(format!("the condition may be stale: {pause}")),
            None => is_stale.then(|| "the controller has not yet seen the latest edit".to_owned()),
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
        let kcp_reports_rollout = self.stored.conditions.get("MachinesSpecUpToDate").is_some_and(Condition::is_false);
        let unexplained = today.count(Fate::Replaced) + today.count(Fate::Deleting) == 0;
        if !any_reports && kcp_reports_rollout && unexplained && forecast.count(Fate::Kept) > 0 {
            forecast.outlooks.iter_mut().for_each(|outlook| outlook.doubt(doubt("a rollout")));
            let message = "no Machine is out of date by these rules, but the MachinesSpecUpToDate condition is False";
            findings.push(codes::DISAGREEMENT.warning(message).with_details(excuse));
        }
        findings
    }

    pub fn topology(&self, proposal: Option<&Proposal>, has_target: bool, forecast: &mut Forecast) -> Option<Finding> {
        let topology = self.control_plane.cluster.present().map(|cluster| &cluster["spec"]["topology"]);
        let topology = topology.filter(|topology| topology.is_object());
        let changed = proposal.and_then(|proposal| proposal.through_class.as_ref());
        if topology.is_none() && changed.is_none() && !Kcp::is_topology_owned(self.stored.raw) {
            return None;
        }
        let class = topology.and_then(|topology| topology["class"].as_str().or(topology["classRef"]["name"].as_str()));
        let class = class.map_or("a ClusterClass".to_owned(), |name| format!("ClusterClass {name}"));
        let wanted = topology.and_then(|topology| topology["version"].as_str()).map(with_prefix);

        let mut undecided = |reason: String, remedy: &str| {
            let gap = Gap { reason, remedy: remedy.to_owned() };
            forecast.outlooks.iter_mut().for_each(|outlook| outlook.doubt(gap.clone()));
            Some(codes::CLUSTER_CLASS.warning(gap.reason).with_fix(gap.remedy))
        };
        if let Some(changed) = changed {
            return undecided(
                format!("cannot tell what the patches of {class} make of the change to {changed}"),
                "pass the KubeadmControlPlane that it leads to with --proposed, for instance from a test cluster",
            );
        }
        if let Some(wanted) = wanted.filter(|wanted| !has_target && *wanted != self.stored.version) {
            return undecided(
                format!(
                    "the Cluster's topology asks for Kubernetes {wanted}, which has not reached the KubeadmControlPlane yet"
                ),
                "plan for that version with --kubernetes-version",
            );
        }
        let conditions = self.control_plane.cluster.present().and_then(|cluster| Conditions::of(cluster).ok());
        let reconciled = conditions.as_ref().and_then(|conditions| conditions.get("TopologyReconciled"));
        // These reasons are given only once the control plane has all that the topology asks for.
        let is_about_workers =
            |reason: &str| ["MachineDeployments", "MachinePools"].iter().any(|it| reason.starts_with(it));
        if reconciled.is_some_and(|condition| condition.is_false() && !is_about_workers(condition.reason)) {
            return undecided(
                "the Cluster's TopologyReconciled condition is False, so a change may not have reached the KubeadmControlPlane yet".to_owned(),
                "read that condition's message, and plan again once it is True",
            );
        }
        let message =
            format!("{class} owns this KubeadmControlPlane, and reverts direct edits to the fields that it sets");
        Some(match proposal.is_some_and(|proposal| proposal.edit.is_some()) {
            true => codes::CLUSTER_CLASS
                .warning(message)
                .with_fix("make the change in the Cluster's spec.topology, or in the class"),
            false => codes::CLUSTER_CLASS.info(message),
        })
    }

    pub fn surge(&self) -> Option<Finding> {
        (!self.kcp.surges && self.kcp.replicas < 3).then(|| {
            codes::SURGE_INVALID
                .error(format!("maxSurge 0 needs at least 3 replicas, and spec.replicas is {}", self.kcp.replicas))
                .with_fix("set maxSurge to 1, or spec.replicas to 3 or more")
        })
    }

    /// Remediation replaces a Machine that is up to date too, unless quorum or a retry limit forbids it.
    pub fn remediation(&self, forecast: &mut Forecast) {
        for (member, outlook) in self.members.iter().zip(&mut forecast.outlooks) {
            let (reason, remedy) = match &member.machine {
                Ok(machine) if machine.awaits_remediation() => {
                    ("it failed its health check, and awaits remediation", "read its OwnerRemediated condition")
                }
                Ok(machine) if machine.is_marked_for_remediation() => (
                    "it is annotated for remediation, which a MachineHealthCheck acts on",
                    "to keep it, remove the annotation cluster.x-k8s.io/remediate-machine",
                ),
                _ => continue,
            };
            outlook.doubt(Gap { reason: reason.to_owned(), remedy: remedy.to_owned() });
        }
    }

    pub fn endless(&self, today: &Forecast) -> Option<Finding> {
        let (name, machine, outlook) = self.machines(today).max_by_key(|(_, machine, _)| machine.created)?;
        // A Machine with any other reason is simply older than the KCP's last edit.
        let only_differs = outlook.reasons.iter().all(|reason| matches!(reason, Reason::Configuration(_)));
        (outlook.fate == Fate::Replaced && only_differs && machine.reported_up_to_date() != Some(true)).then(|| {
            codes::ENDLESS
                .warning(format!("even the newest Machine, {name}, differs in {}", fields(&outlook.reasons).join(", ")))
                .with_details([
                    "unless the KubeadmControlPlane was edited since it was made, its replacement will differ too, for ever"
                        .to_owned(),
                ])
                .with_fix("look for a mutating webhook or policy on KubeadmConfigs, and state what it adds in the KubeadmControlPlane")
        })
    }

    /// What keeps KCP from acting.
    pub fn obstacles(&self, template_is_missing: bool) -> Vec<Finding> {
        let foreign = self.control_plane.foreign.iter().map(|name| {
            codes::MACHINE_FOREIGN.warning(format!(
                "the control-plane Machine {name} belongs to something else, so the KubeadmControlPlane will not act"
            ))
        });
        let template = template_is_missing.then(|| {
            let template = &self.kcp.template;
            codes::TEMPLATE_MISSING
                .warning(format!("{} {} does not exist, so no Machine can be made", template.kind, template.name))
                .with_fix(format!("create it, or correct {}", self.kcp.template_field()))
        });
        foreign.chain(template).collect()
    }

    pub fn pause(&self) -> Option<String> {
        if self.control_plane.cluster.present().is_some_and(|cluster| cluster["spec"]["paused"] == true) {
            return Some("the Cluster has spec.paused".to_owned());
        }
        annotation(self.kcp.raw, PAUSED).map(|_| format!("the KubeadmControlPlane has the annotation {PAUSED}"))
    }

    /// When and how the rollout goes.
    pub fn course(&self, forecast: &Forecast) -> Vec<Finding> {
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
                Some(
                    codes::REMEDIATION
                        .warning(format!("Machine {name} is marked unhealthy, so remediation will replace it first")),
                )
            } else {
                annotation(machine.raw, "in-place-updates.internal.cluster.x-k8s.io/update-in-progress")
                    .map(|_| codes::IN_PLACE.info(format!("Machine {name} is being updated in place")))
            }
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
            .with_fix(format!(
                "this restarts CoreDNS pods, so check that they can start: kubectl kcp coredns-plan {}",
                arguments(&self.control_plane.reference)
            ))
    }

    fn in_place(&self, forecast: &Forecast) -> Option<Finding> {
        let is_offered =
            self.controller.releases.rules().any(|(_, rules)| rules.comparison == Comparison::KubeadmConfig);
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
                "InPlaceUpdates is on: it depends on an extension whether {names} are updated in place instead"
            ))
        })
    }

    /// Says so if the KCP has more Machines than were found.
    pub fn shortfall(&self) -> Option<Finding> {
        let found = self.members.len();
        let expected =
            self.stored.reported_replicas().or((!self.control_plane.is_live).then_some(self.stored.replicas))?;
        (found < expected).then(|| {
            let finding = codes::NOT_CHECKED.warning(format!("only {found} of its {expected} Machines were found"));
            if self.control_plane.is_live { finding } else { finding.with_fix("add the others with -f") }
        })
    }
}
