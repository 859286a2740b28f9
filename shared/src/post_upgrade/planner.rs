//! Runs the table of migrations, and decides which of those that are due go into the plan.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Gate, MIGRATIONS, Migration, RepairRequest, SUBJECT, codes, configuration,
    grants::{CSR_APPROVAL, KUBELET_BOOTSTRAP},
    state::{Consent, Repair, State},
};
use crate::{
    kubeadm::KubeadmConfig,
    kubernetes::{Gap, ObjectRef, Snapshot, owner},
    plan::{Action, Finding, Plan, Severity, Status, Step, chain_by_object},
    text::{counted, some_of},
    upstream::Upstream,
    version::Version,
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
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

/// A migration that is not done.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: &'static str,
    pub state: Standing,
    grants_rights: bool,
    pub precedes_upgrade: bool,
    /// What to do about one that is held back or stopped.
    #[serde(skip)]
    pub fix: Option<String>,
}

#[derive(Default)]
struct Draft {
    planned: BTreeMap<ObjectRef, Option<Value>>,
    entries: Vec<Entry>,
    findings: Vec<Finding>,
    steps: Vec<Step>,
    gaps: Vec<(&'static str, Gap)>,
}

pub fn running_version(snapshot: &Snapshot) -> Option<Version> {
    snapshot.server_version().or_else(|| KubeadmConfig::read(snapshot).present()?.kubernetes())
}

pub fn plan(snapshot: &Snapshot, request: &RepairRequest) -> Plan {
    survey(snapshot, request).0
}

/// The plan, and how each migration that is not done stands.
pub fn survey(snapshot: &Snapshot, request: &RepairRequest) -> (Plan, Vec<Entry>) {
    let running = running_version(snapshot).or(request.kubernetes.filter(|_| !snapshot.is_live()));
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
        let plan = match marks.into_iter().find_map(Result::err) {
            Some(gap) => {
                Plan::unknown(SUBJECT, "Cannot tell whether kubeadm made this cluster", vec![not_checked(gap)])
            }
            None => {
                let finding = codes::NOT_KUBEADM.info("the cluster has neither kubeadm-config nor kubeadm's bindings");
                Plan::skipped(SUBJECT, "kubeadm did not make this cluster", vec![finding])
            }
        };
        return (plan, Vec::new());
    }
    if running.is_none() {
        let (reason, remedy) =
            ("neither the API server nor kubeadm-config gives a version", "pass --kubernetes-version with -f");
        let gap = Gap { reason: reason.to_owned(), remedy: remedy.to_owned() };
        return (Plan::unknown(SUBJECT, "Cannot tell which Kubernetes runs", vec![not_checked(gap)]), Vec::new());
    }
    draft.finish(&as_stored)
}

fn not_checked(gap: Gap) -> Finding {
    codes::NOT_CHECKED.warning(gap.reason).with_fix(gap.remedy)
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
        let mut entry = Entry {
            name: migration.name(),
            state: Standing::Later,
            grants_rights: false,
            precedes_upgrade: false,
            fix: None,
        };
        match now {
            Ok(None) if is_due_later() => {}
            Ok(None) if !state.request.only.is_empty() && (needed > state.target || !is_safe) => {
                let message = format!("{} does not apply before Kubernetes 1.{}", migration.name(), needed.minor);
                return self.findings.push(codes::LATER.info(message));
            }
            Ok(None) => return,
            Ok(Some(Repair { consent: Consent::Customised, message, object, .. })) => {
                return self.findings.push(Finding { object, ..codes::CUSTOMISED.info(message) });
            }
            Ok(Some(repair)) => {
                entry.grants_rights = repair.grants_rights;
                entry.precedes_upgrade = repair.precedes_upgrade || repair.stops_joining && state.upgrades_by_token();
                (entry.state, entry.fix) = self.decide(migration, repair, &as_stored);
            }
            Err(gap) => {
                entry.state = Standing::NotChecked;
                self.gaps.push((migration.name(), gap));
            }
        }
        self.entries.push(entry);
    }

    fn decide(&mut self, migration: &Migration, mut repair: Repair, as_stored: &State) -> (Standing, Option<String>) {
        let stored = repair.steps.iter().filter_map(|step| step.before.as_ref().filter(|_| !step.bookkeeping));
        if let Some(owner) = stored.into_iter().find_map(owner::of) {
            repair = repair.only_when_named(format!("{} would undo it; change {} instead", owner.tool, owner.source));
        }
        let RepairRequest { only, arguments, .. } = as_stored.request;
        let is_named = !only.is_empty();
        let mut finding = migration.code.finding(migration.severity, repair.message).with_details(repair.details);
        finding.object = repair.object;
        let standing = match &repair.consent {
            Consent::Impossible(instead) => {
                finding.severity = if is_named { Severity::Error } else { finding.severity };
                finding.fix = Some(instead.clone());
                Standing::Stopped
            }
            Consent::Needed(reason) | Consent::Optional(reason) if !is_named => {
                if matches!(repair.consent, Consent::Optional(_)) {
                    finding.severity = Severity::Info;
                }
                finding.details.push(format!("held back: {reason}"));
                let mut words = vec!["kubectl kcp post-upgrade-apply", arguments.trim(), "--only", migration.name()];
                let target = format!("--kubernetes-version {}", as_stored.target);
                words.extend((as_stored.target > as_stored.running).then_some(target.as_str()));
                words.retain(|word| !word.is_empty());
                finding.fix = Some(words.join(" "));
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

    fn finish(mut self, state: &State) -> (Plan, Vec<Entry>) {
        let State { running, target, request, .. } = *state;
        let of_kcp =
            request.control_plane.map(|(reference, kcp)| configuration::of_control_plane(reference, kcp, target));
        self.findings.extend(of_kcp.into_iter().flatten());
        let later = self.named(Standing::Later);
        if !later.is_empty() {
            let message = format!("not safe on {running}, and due on {target}: {}", later.join(", "));
            self.findings.push(codes::LATER.info(message).with_fix("plan again after the upgrade"));
        }
        if let Some((_, first)) = self.gaps.first() {
            let message = format!("not checked: {}", some_of(self.named(Standing::NotChecked)));
            let mut reasons: Vec<_> = self.gaps.iter().map(|(_, gap)| gap.reason.clone()).collect();
            reasons.sort();
            reasons.dedup();
            let fix = if state.snapshot.is_live() { &first.remedy } else { EXPORT };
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
            summary.extend(
                Some(self.named(standing).len()).filter(|count| *count > 0).map(|count| format!(", {count} {words}")),
            );
        }
        let versions = if target > running { format!("{running} → {target}") } else { running.to_string() };
        order(&mut self.steps);
        let mut plan = Plan::new(SUBJECT, format!("Kubernetes {versions}: {summary}"), self.findings, self.steps);
        if plan.status == Status::UpToDate && !self.gaps.is_empty() {
            plan.status = Status::Unknown;
        }
        plan.facts = json!({"runningVersion": running, "targetVersion": target, "migrations": self.entries});
        (plan, self.entries)
    }
}

const EXPORT: &str = "export whole lists: kubectl get clusterroles,clusterrolebindings,roles,rolebindings,nodes -A -o yaml, \
                      and kubectl -n kube-system get configmaps -o yaml";

/// The server lets a user bind only a role that it can look up.
fn order(steps: &mut [Step]) {
    for index in 0..steps.len() {
        let (earlier, rest) = steps.split_at_mut(index);
        let step = &mut rest[0];
        let Some(role) = step.after.as_ref().and_then(|binding| binding.get("roleRef")) else { continue };
        let creates_role = |other: &Step| role["name"] == other.object.name && role["kind"] == *other.object.kind.kind;
        step.depends_on.extend(earlier.iter().position(creates_role).map(|position| position + 1));
    }
    chain_by_object(steps);
}
