//! Runs the table of migrations, and decides which of those that are due go into the plan.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use super::{
    Gate, MIGRATIONS, Migration, RepairRequest, SUBJECT, codes, configuration,
    grants::{CSR_APPROVAL, KUBELET_BOOTSTRAP},
    state::{Consent, Repair, State},
};
use crate::{
    cluster_api::command_for,
    hint::{Command, Fix, Subcommand},
    kubeadm::{KubeadmConfig, NAMESPACE},
    kubernetes::{Gap, ObjectRef, Snapshot, owner},
    plan::{Action, Finding, Plan, Severity, Status, Step, Steps},
    text::{counted, some_of},
    upstream::Upstream,
    version::Version,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Planned,
    /// Applied only when named.
    Held,
    /// Something else must be done first.
    Stopped,
    /// Due once the target runs.
    Later,
    NotChecked,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RepairFacts {
    running_version: Version,
    target_version: Version,
    pub migrations: Vec<Entry>,
}

/// A migration that is not done.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: &'static str,
    pub state: Standing,
    grants_rights: bool,
    pub precedes_upgrade: bool,
    /// What to do about one that is held back or stopped.
    #[serde(skip)]
    pub fix: Option<Fix>,
}

#[derive(Default)]
struct Draft {
    planned: BTreeMap<ObjectRef, Option<Value>>,
    entries: Vec<Entry>,
    findings: Vec<Finding>,
    steps: Vec<Step>,
    gaps: Vec<Gap>,
}

pub(crate) fn running_version(snapshot: &Snapshot) -> Option<Version> {
    snapshot.server_version().or_else(|| KubeadmConfig::read(snapshot).present()?.kubernetes())
}

pub fn plan(snapshot: &Snapshot, request: &RepairRequest) -> Plan<Option<RepairFacts>> {
    let running = running_version(snapshot).or(if snapshot.is_live() { None } else { request.kubernetes });
    let version = running.unwrap_or(Version::new(1, 99, 0));
    let target = request.kubernetes.map_or(version, |wanted| wanted.max(version));
    let as_stored = State { snapshot, request, planned: &BTreeMap::new(), running: version, target };
    // Until the version is known every gate is open, so that all is asked for in one round trip.
    let mut draft = Draft::default();
    for migration in MIGRATIONS {
        let is_listed = |names: &[String]| names.iter().any(|name| name == migration.name());
        if !is_listed(request.skip) && (request.only.is_empty() || is_listed(request.only)) {
            draft.consider(migration, as_stored);
        }
    }

    let marks = [KubeadmConfig::reference(), KUBELET_BOOTSTRAP.binding(), CSR_APPROVAL.binding()];
    let marks = marks.map(|mark| as_stored.exists(&mark));
    if !marks.contains(&Ok(true)) {
        if let Some(gap) = marks.into_iter().find_map(Result::err) {
            return unknown("Cannot tell whether kubeadm made this cluster", gap);
        }
        let finding = codes::NOT_KUBEADM.info("the cluster has neither kubeadm-config nor kubeadm's bindings");
        return Plan::skipped(SUBJECT, "kubeadm did not make this cluster", vec![finding]);
    }
    if running.is_none() {
        let reason = "neither the API server nor kubeadm-config gives a version";
        return unknown("Cannot tell which Kubernetes runs", Gap::new(reason, "pass --kubernetes-version with -f"));
    }
    draft.finish(&as_stored)
}

fn unknown(summary: &str, gap: Gap) -> Plan<Option<RepairFacts>> {
    Plan::unknown(SUBJECT, summary, vec![codes::NOT_CHECKED.warning(gap.reason).with_fix(gap.remedy)])
}

impl Draft {
    fn consider(&mut self, migration: &Migration, as_stored: State) {
        let state = State { planned: &self.planned, ..as_stored };
        let (Gate::Before(needed) | Gate::After(needed)) = migration.gate;
        let is_safe = matches!(migration.gate, Gate::Before(_)) || needed <= state.running;
        let now = if needed <= state.target && is_safe { (migration.check)(&state) } else { Ok(None) };
        let is_due_later = || {
            let upgraded = State { running: state.target, ..state };
            state.target > state.running
                && matches!(migration.gate, Gate::After(_) if needed <= state.target)
                && matches!((migration.check)(&upgraded), Ok(Some(_)))
        };
        let name = migration.name();
        let mut entry =
            Entry { name, state: Standing::Later, grants_rights: false, precedes_upgrade: false, fix: None };
        match now {
            Ok(None) if is_due_later() => {}
            Ok(None) if !state.request.only.is_empty() && (needed > state.target || !is_safe) => {
                let message = format!("{name} does not apply before Kubernetes 1.{}", needed.minor);
                return self.findings.push(codes::LATER.info(message));
            }
            Ok(None) => return,
            Ok(Some(Repair { consent: Consent::Customised, message, object, .. })) => {
                return self.findings.push(Finding { object, names_object: true, ..codes::CUSTOMISED.info(message) });
            }
            Ok(Some(repair)) => {
                entry.grants_rights = repair.grants_rights;
                entry.precedes_upgrade = repair.precedes_upgrade || repair.stops_joining && state.upgrades_by_token();
                (entry.state, entry.fix) = self.decide(migration, repair, &as_stored);
            }
            Err(gap) => {
                entry.state = Standing::NotChecked;
                self.gaps.push(gap);
            }
        }
        self.entries.push(entry);
    }

    fn decide(&mut self, migration: &Migration, mut repair: Repair, as_stored: &State) -> (Standing, Option<Fix>) {
        let mut stored = repair.steps.iter().filter(|step| !step.bookkeeping).flat_map(|step| &step.before);
        if let Some(owner) = stored.find_map(owner::of) {
            repair = repair.only_when_named(format!("{} would undo it; change {} instead", owner.tool, owner.source));
        }
        let RepairRequest { only, control_plane, .. } = as_stored.request;
        let is_named = !only.is_empty();
        let mut finding = migration.code.finding(migration.severity, repair.message).with_details(repair.details);
        (finding.object, finding.names_object) = (repair.object, true);
        let standing = match &repair.consent {
            Consent::Impossible(instead) => {
                finding.severity = if is_named { Severity::Error } else { finding.severity };
                finding.fix = Some(instead.into());
                Standing::Stopped
            }
            Consent::Needed(reason) | Consent::Optional(reason) if !is_named => {
                if matches!(repair.consent, Consent::Optional(_)) {
                    finding.severity = Severity::Info;
                }
                finding.details.push(format!("held back: {reason}"));
                let mut apply = command_for(Subcommand::PostUpgradeApply, control_plane.map(|(kcp, _)| kcp));
                apply = apply.with(["--only", migration.name()]);
                if as_stored.target > as_stored.running {
                    apply = apply.with(["--kubernetes-version"]).with([as_stored.target]);
                }
                finding.fix = Some(apply.into());
                Standing::Held
            }
            _ => {
                self.findings.append(&mut repair.consequences);
                repair.steps.into_iter().for_each(|step| self.add(step));
                Standing::Planned
            }
        };
        let fix = finding.fix.clone();
        self.findings.push(finding);
        (standing, fix)
    }

    fn add(&mut self, step: Step) {
        if let Action::Delete { .. } = step.action {
            // A replacement is made from the patched object, and is conditional on the stored one.
            self.steps.retain(|earlier| earlier.object != step.object || !matches!(earlier.action, Action::Patch(_)));
        }
        self.planned.insert(step.object.clone(), step.after.clone());
        self.steps.push(step);
    }

    fn named(&self, standing: Standing) -> Vec<&'static str> {
        self.entries.iter().filter(|entry| entry.state == standing).map(|entry| entry.name).collect()
    }

    fn finish(mut self, state: &State) -> Plan<Option<RepairFacts>> {
        let State { running, target, request, .. } = *state;
        if let Some((reference, kcp)) = request.control_plane {
            self.findings.extend(configuration::of_control_plane(reference, kcp, target));
        }
        let later = self.named(Standing::Later);
        if !later.is_empty() {
            let message = format!("not safe on {running}, and due on {target}: {}", later.join(", "));
            self.findings.push(codes::LATER.info(message).with_fix("plan again after the upgrade"));
        }
        if let Some(first) = self.gaps.first() {
            let message = format!("not checked: {}", some_of(self.named(Standing::NotChecked)));
            let reasons = self.gaps.iter().map(|gap| gap.reason.clone()).sorted().dedup();
            let fix = if state.snapshot.is_live() { first.remedy.clone() } else { export_whole_lists() };
            self.findings.push(codes::NOT_CHECKED.warning(message).with_details(reasons).with_fix(fix));
        }
        if let Some(unverified) = Upstream::Kubernetes.unverified(target) {
            let message = format!("{unverified}, so it may need more");
            self.findings.push(codes::UNVERIFIED.warning(message).with_fix("update kubectl-kcp"));
        }

        let mut summary = match self.named(Standing::Planned).len() {
            0 => "no migration to apply".to_owned(),
            count => format!("{} to apply", counted(count, "migration")),
        };
        let others =
            [(Standing::Held, "held back"), (Standing::Stopped, "stopped"), (Standing::NotChecked, "not checked")];
        for (standing, words) in others {
            let count = self.named(standing).len();
            if count > 0 {
                summary += &format!(", {count} {words}");
            }
        }
        let versions = if target > running { format!("{running} → {target}") } else { running.to_string() };

        let mut plan = Plan::new(SUBJECT, format!("Kubernetes {versions}: {summary}"), self.findings)
            .with_steps(in_order(self.steps));
        if plan.status == Status::UpToDate && !self.gaps.is_empty() {
            plan.status = Status::Unknown;
        }
        plan.facts = Some(RepairFacts { running_version: running, target_version: target, migrations: self.entries });
        plan
    }
}

fn export_whole_lists() -> Fix {
    let rbac_and_nodes = ["get", "clusterroles,clusterrolebindings,roles,rolebindings,nodes", "-A", "-o", "yaml"];
    let config_maps = Command::kubectl(["-n", NAMESPACE, "get", "configmaps", "-o", "yaml"]);
    Fix::run("export whole lists: ", Command::kubectl(rbac_and_nodes)).and(Fix::run(", and ", config_maps))
}

/// The server lets a user bind only a role that it can look up.
fn in_order(writes: Vec<Step>) -> Steps {
    let mut steps = Steps::default();
    for step in writes {
        let role = step.after.as_ref().map_or(&Value::Null, |binding| &binding["roleRef"]);
        let is_of_role = |other: &Step| role["name"] == other.object.name && role["kind"] == *other.object.kind.kind;
        let creation =
            role.as_object().and_then(|_| steps.with_ids().find(|(_, earlier)| is_of_role(earlier))).map(|(id, _)| id);
        steps.push_after(creation, step);
    }
    steps.chain_by_object();
    steps
}
