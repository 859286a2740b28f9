//! Checks the state that a plan would end in, and turns it into steps.

use super::{
    SUBJECT,
    corefiles::{Corefiles, Migrated, Source},
    pinning,
    rbac::{Access, Account},
    sequence::{Route, Sequence},
    situation::{Rewrite, Situation, not_checked},
};
use crate::{
    coredns::{
        codes,
        kubeadm_config::{self, DnsImage},
        pod::Inspection,
        record::Record,
        tolerations,
        traits::Trait,
        versions::Release,
        views::Node,
    },
    finding::{Finding, Severity},
    object::Kind,
    owner,
    plan::{Plan, Step, chain_by_object},
    snapshot::Selection,
    version::Version,
};

/// The state to end in.
pub struct Goal<'a> {
    pub release: Release,
    pub version: Version,
    /// `None` when the Corefile cannot be seen.
    pub corefile: Option<(&'a Corefiles<'a>, Source<'a>, Migrated)>,
    pub kubeadm_dns: Option<DnsImage>,
    pub direction: Direction,
}

pub enum Direction {
    /// With the record to store first, and to go back by if the new pods fail.
    Forward { record: Option<Box<Record>> },
    /// With the imported files to put back at the end.
    Back { imports: Vec<Rewrite> },
}

pub fn build(situation: &Situation, goal: &Goal, summary: String, mut findings: Vec<Finding>) -> Plan {
    let files = goal.corefile.as_ref().map(|(files, ..)| *files);
    let changes_template = goal.release.image != situation.running.image || files.is_some_and(Corefiles::is_on_backup);
    let tolerations = toleration_change(situation, goal, changes_template);
    findings.extend(tolerations.findings().into_iter().map(|finding| finding.on(&situation.deployment.reference)));
    let restarts_pods = changes_template || !tolerations.is_empty();

    let inspection = inspect_end_state(situation, goal, restarts_pods, &mut findings);
    let mut steps = Vec::new();
    if let Direction::Forward { record: Some(record) } = &goal.direction {
        let reference = situation.record_reference();
        steps.extend(record.step(&reference, situation.snapshot.raw(&reference).into_present()));
    }
    steps.extend(permissions(situation, goal, &inspection, restarts_pods, &mut findings));
    // The webhook judges each of these writes by the ones before it, so none can be tried early.
    let mut last_write = None;
    for mut step in rollout(situation, goal, Sequence::new(situation, files, tolerations), &mut findings) {
        step.depends_on.extend(last_write);
        last_write = if step.is_wait() { last_write } else { Some(steps.len() + 1) };
        steps.push(step);
    }

    if let Some((config, wanted)) = situation.kubeadm_config.present().zip(goal.kubeadm_dns.as_ref())
        && let Some(step) = pinning::step(config, wanted, &mut findings)
    {
        // kubeadm-config is to name only an image that has run.
        if situation.deployment.view.is_rolling_out() && !steps.iter().any(Step::is_wait) {
            let mut sequence = Sequence::new(situation, files, tolerations::Change::default());
            sequence.wait_for_service(Vec::new());
            steps.append(&mut sequence.steps);
        }
        steps.push(step);
    }
    let config_gap = situation.kubeadm_config.gap(kubeadm_config::reference());
    findings.extend(
        config_gap
            .map(|gap| not_checked(Severity::Warning, "the image that kubeadm would install was not checked", gap)),
    );
    findings.extend(obstacles(situation, &steps, restarts_pods));
    chain_by_object(&mut steps);
    Plan::new(SUBJECT, summary, findings, steps)
}

/// An error where the plan is about to be applied, and otherwise a warning.
fn unless_forced(situation: &Situation) -> Severity {
    if situation.request.strict { Severity::Error } else { Severity::Warning }
}

fn toleration_change(situation: &Situation, goal: &Goal, changes_template: bool) -> tolerations::Change {
    let deployment = &situation.deployment.view;
    let opted_out = deployment.metadata.annotations.get(tolerations::ANNOTATION).is_some_and(|value| value == "false");
    if opted_out || !situation.request.manage_tolerations || matches!(goal.direction, Direction::Back { .. }) {
        return tolerations::Change::default();
    }
    let (present, kubernetes) = (&deployment.pod().tolerations, situation.kubernetes_now);
    let add = tolerations::missing(present, kubernetes);
    let master_taint_in_use = || {
        let nodes = situation.snapshot.list::<Node>(&Selection::all(Kind::NODE)).into_present()?;
        Some(nodes.iter().flat_map(|node| &node.view.spec.taints).any(tolerations::is_master_taint))
    };
    let remove = if changes_template || !add.is_empty() {
        tolerations::obsolete(present, kubernetes, master_taint_in_use)
    } else {
        Vec::new()
    };
    tolerations::Change { remove, add }
}

fn end_rewrites(goal: &Goal) -> Vec<Rewrite> {
    let rewrites = goal
        .corefile
        .iter()
        .flat_map(|(files, _, migrated)| migrated.imports.iter().cloned().chain([files.reading(&migrated.text)]));
    rewrites.collect()
}

fn inspect_end_state(
    situation: &Situation,
    goal: &Goal,
    restarts_pods: bool,
    findings: &mut Vec<Finding>,
) -> Inspection {
    let mut inspection = situation.imagine(&goal.release, &end_rewrites(goal), |pod| pod.inspect());
    let mut found = std::mem::take(&mut inspection.findings);
    if let Some((files, _, migrated)) = &goal.corefile {
        // The migration reports the same faults, at the lines that the admin sees in the stored file.
        let is_stopped = migrated.findings.iter().any(Finding::is_error);
        found.retain(|finding| {
            !(is_stopped && finding.location.is_some()
                || migrated.earlier_faults.iter().any(|fault| fault.message == finding.message))
        });
        found.extend(migrated.earlier_faults.iter().chain(&migrated.findings).cloned());
        for location in found
            .iter_mut()
            .filter_map(|finding| finding.location.as_mut())
            .filter(|location| location.file == files.backup_key)
        {
            location.file.clone_from(&files.key);
        }
    }
    for mut finding in found {
        if finding.is_error() && !restarts_pods {
            finding.severity = Severity::Warning;
            finding.details.push("running pods may not notice, but no new pod would serve".to_owned());
        } else if finding.code == codes::NOT_CHECKED && goal.version != situation.running_version {
            finding.severity = unless_forced(situation);
        }
        finding.object.get_or_insert_with(|| situation.deployment.reference.clone());
        findings.push(finding);
    }
    inspection
}

fn permissions(
    situation: &Situation,
    goal: &Goal,
    inspection: &Inspection,
    restarts_pods: bool,
    findings: &mut Vec<Finding>,
) -> Option<Step> {
    let has_no_kubernetes = inspection.outline.as_ref().is_some_and(|outline| {
        outline.complete
            && outline.servers.iter().flat_map(|server| &server.plugins).all(|plugin| plugin.name != "kubernetes")
    });
    if has_no_kubernetes || !Trait::EndpointSlices.holds(goal.version) {
        return None;
    }
    let name = Some(&*situation.deployment.view.pod().service_account_name)
        .filter(|name| !name.is_empty())
        .unwrap_or("default");
    let account = Account { namespace: &situation.request.namespace, name };
    let lacks = format!(
        "CoreDNS {} never turns ready unless it may list and watch EndpointSlices, and ServiceAccount {}/{name} may not",
        goal.version, account.namespace
    );
    // A release that had the need already shows, by running, that it is met in some way.
    let is_new_need = !Trait::EndpointSlices.holds(situation.running_version);
    match account.endpoint_slice_access(situation.snapshot) {
        Access::Granted => {}
        Access::Repairable(step) => {
            findings.push(codes::RBAC_MISSING.warning(format!("{lacks}: adding the rule")).on(&step.object));
            return Some(*step);
        }
        Access::Missing => {
            let severity = if restarts_pods && is_new_need { Severity::Error } else { Severity::Warning };
            let fix =
                "bind it to a ClusterRole that allows `list` and `watch` on `endpointslices` in `discovery.k8s.io`";
            findings.push(codes::RBAC_MISSING.finding(severity, lacks).with_fix(fix));
        }
        Access::Unknown(gap) => {
            let severity = if is_new_need { unless_forced(situation) } else { Severity::Warning };
            findings.push(not_checked(severity, "CoreDNS's access to EndpointSlices was not checked", gap));
        }
    }
    None
}

fn rollout<'a>(
    situation: &'a Situation<'a>,
    goal: &Goal<'a>,
    mut sequence: Sequence<'a>,
    findings: &mut Vec<Finding>,
) -> Vec<Step> {
    let running = &situation.running;
    let mut route = Route::Direct { backup: None };
    if let Some((files, source, migrated)) = &goal.corefile {
        let loads_now =
            |text: &str| situation.loads(running, &[&migrated.imports[..], &[files.reading(text)]].concat());
        let serving = files.serving();
        if !migrated.imports.is_empty() && !loads_now(serving) && situation.loads(running, &[]) {
            let names: Vec<_> = migrated.imports.iter().map(|file| format!("`{}`", file.key)).collect();
            let message = format!(
                "no form of the imported {} loads on both {} and {}",
                names.join(", "),
                running.image.label(),
                goal.release.image.label()
            );
            findings.push(
                crate::corefile::migrate::codes::NO_EQUIVALENT
                    .error(message)
                    .with_fix("move those lines into the Corefile for this upgrade, which has a backup to bridge it"),
            );
        }
        migrated.imports.iter().for_each(|file| sequence.rewrite("Migrate the imported file", file));
        if let Some(text) = source.set_aside {
            sequence.rewrite(
                "Set the edit aside in",
                &Rewrite { key: format!("{}-edited", files.key), ..files.reading(text) },
            );
        }
        // If the stored Corefile is broken already, pods that moved to a copy of it would not start.
        let needs_bridge = migrated.text != files.text && !loads_now(&migrated.text);
        route = match goal.direction {
            Direction::Back { .. } if needs_bridge => Route::NewOnBackup,
            Direction::Back { .. } => Route::Direct { backup: None },
            Direction::Forward { .. } if needs_bridge && loads_now(serving) => Route::OldOnBackup { old: serving },
            Direction::Forward { .. } => Route::Direct { backup: Some(serving) },
        };
    }
    let started = sequence.go_to(&goal.release, goal.corefile.as_ref().map(|(.., migrated)| &*migrated.text), route);
    match &goal.direction {
        Direction::Forward { record } => {
            let record = record.as_deref().or(situation.unfinished_upgrade());
            if started || record.is_some() {
                let way_back = record.map(|record| sequence.branch(|undo| go_back(situation, goal, record, undo)));
                sequence.wait_for_service(way_back.unwrap_or_default());
            }
        }
        Direction::Back { imports } => {
            if started || situation.deployment.view.is_rolling_out() {
                sequence.wait_for_service(Vec::new());
            }
            sequence.restore_after_wait(imports);
        }
    }
    sequence.steps
}

/// The steps from the goal back to the recorded image and Corefile, for when the new pods fail.
fn go_back(situation: &Situation, goal: &Goal, record: &Record, sequence: &mut Sequence) {
    let Ok(image) = record.from.image.parse() else { return };
    let earlier = Release { image, version: Some(record.from.version) };
    let mut text = None;
    let mut route = Route::Direct { backup: None };
    if let Some(((files, _, migrated), recorded)) = goal.corefile.as_ref().zip(record.corefile.as_ref()) {
        // An edit made since the upgrade began stays. Going back on it is a decision for an admin.
        let original = if recorded.wrote(&migrated.text) { &recorded.original } else { &migrated.text };
        let rewrites = [&migrated.imports[..], &[files.reading(original)]].concat();
        if !situation.loads(&earlier, &rewrites) {
            return;
        } else if !situation.loads(&goal.release, &rewrites) {
            route = Route::NewOnBackup;
        }
        text = Some(original.as_str());
    }
    sequence.go_to(&earlier, text, route);
    sequence.wait_for_service(Vec::new());
    let is_as_written = |file: &&crate::coredns::record::File| {
        let planned = goal
            .corefile
            .iter()
            .flat_map(|(.., migrated)| &migrated.imports)
            .find(|import| import.config_map == file.config_map && import.key == file.key);
        planned
            .map(|import| &*import.text)
            .or(situation.stored(&file.config_map, &file.key))
            .is_some_and(|text| file.wrote(text))
    };
    sequence
        .restore_after_wait(&record.imports.iter().filter(is_as_written).map(Rewrite::original_of).collect::<Vec<_>>());
}

/// What would keep the steps from lasting, from taking effect, or from being gapless.
fn obstacles(situation: &Situation, steps: &[Step], restarts_pods: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for step in steps.iter().filter(|step| !step.bookkeeping) {
        let (Some(before), object) = (&step.before, &step.object) else { continue };
        if findings.iter().any(|finding: &Finding| finding.object.as_ref() == Some(object)) {
            continue;
        }
        if let Some(owner) = owner::of(before) {
            let message = format!("{object} belongs to {}, which would undo a direct change", owner.tool);
            let fix = format!(
                "make the change in {} (`coredns-plan -o manifests` prints it), or apply with --force",
                owner.source
            );
            findings.push(codes::OWNED.finding(unless_forced(situation), message).with_fix(fix).on(object));
        }
        if before["immutable"] == true {
            let fix = "recreate it without `immutable: true`";
            findings.push(
                codes::FROZEN
                    .error(format!("{object} is immutable, and the plan has to change it"))
                    .with_fix(fix)
                    .on(object),
            );
        }
    }
    let deployment = &situation.deployment;
    let (namespace, name) = (&situation.request.namespace, &deployment.reference.name);
    let command = |verb: &str| {
        format!(
            "kubectl -n {} {verb} {}",
            crate::text::shell_word(namespace),
            crate::text::shell_word(&format!("deploy/{name}"))
        )
    };
    if restarts_pods && deployment.view.spec.paused {
        let message = format!("{} is paused, so no new pod would start", deployment.reference);
        findings.push(codes::FROZEN.error(message).with_fix(command("rollout resume")).on(&deployment.reference));
    }
    let (strategy, replicas) = (&deployment.raw["spec"]["strategy"], deployment.view.spec.replicas.unwrap_or(1));
    let unavailable = &strategy["rollingUpdate"]["maxUnavailable"];
    let stops_all = strategy["type"] == "Recreate"
        || *unavailable == "100%"
        || unavailable.as_u64().is_some_and(|most| most >= replicas.into());
    if restarts_pods && replicas > 0 && stops_all {
        let message =
            "the Deployment's strategy lets every pod stop before a new one is ready, so DNS would be down meanwhile";
        let fix = "use RollingUpdate with a `maxUnavailable` below the number of replicas";
        findings.push(codes::ROLLOUT_GAP.warning(message).with_fix(fix).on(&deployment.reference));
    }
    findings
}
