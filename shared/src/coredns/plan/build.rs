//! Checks the state that a plan would end in, and turns it into steps.

use super::{
    SUBJECT,
    corefiles::Corefiles,
    facts::CorednsFacts,
    goal::{Direction, Goal},
    installed::{Installed, Rewrite, not_checked},
    obstacles::obstacles,
    pinning,
    rbac::{Access, Account},
    route::rollout,
    writes::Writes,
};
use crate::{
    coredns::{ImageFeature, Inspection, Record, TolerationChange, codes, pod::is_load_error, tolerations},
    corefile::Outline,
    hint::{Command, Fix, Subcommand},
    kubeadm::{KubeadmConfig, taints},
    kubernetes::{Node, every_node},
    plan::{Finding, Plan, Severity, Status, Step, Steps},
};

pub(crate) fn build(
    installed: &Installed,
    goal: &Goal,
    summary: String,
    mut findings: Vec<Finding>,
) -> Plan<CorednsFacts> {
    let files = goal.corefile.as_ref().map(|(files, ..)| *files);
    let changes_template = goal.release.image != installed.running.image || files.is_some_and(Corefiles::is_on_backup);
    let tolerations = toleration_change(installed, goal, changes_template);
    findings.extend(tolerations.findings().into_iter().map(|finding| finding.on(&installed.deployment.reference)));
    let restarts_pods = changes_template || !tolerations.is_empty();

    let inspection = inspect_end_state(installed, goal, restarts_pods, &mut findings);
    let mut rollout = rollout(installed, goal, Writes::new(installed, files, tolerations), &mut findings);
    let mut steps = Steps::default();
    let record = keep_record(installed, goal, &mut rollout);
    for step in record.into_iter().chain(permissions(installed, goal, &inspection, restarts_pods, &mut findings)) {
        steps.push(step);
    }
    // The webhook judges each of these writes by the ones before it, so none can be tried early.
    steps.push_in_turn(None, rollout);

    let purpose = match goal.direction {
        Direction::Forward { .. } => "Make kubeadm compute the image that runs",
        Direction::Back { .. } => pinning::RESTORE,
    };
    if let Some((config, wanted)) = installed.kubeadm_config.present().zip(goal.kubeadm_dns.as_ref())
        && let Some(step) = pinning::step(purpose, config, wanted, &mut findings)
    {
        // kubeadm-config is to name only an image that has run.
        if installed.deployment.view.is_rolling_out() && !steps.iter().any(Step::is_wait) {
            let mut writes = Writes::new(installed, files, TolerationChange::default());
            writes.wait_for_service(Vec::new());
            steps.append(writes.steps);
        }
        steps.push(step);
    }
    if let Some(gap) = installed.kubeadm_config.gap(KubeadmConfig::reference()) {
        findings.push(not_checked(Severity::Warning, "the image that kubeadm would install was not checked", gap));
    }
    findings.extend(obstacles(installed, &steps, restarts_pods));
    steps.chain_by_object();
    let mut plan = Plan::new(SUBJECT, summary, findings).with_steps(steps);
    let mut errors = plan.findings.iter().filter(|finding| finding.is_error());
    if plan.status == Status::Blocked && !installed.request.strict && errors.all(|it| it.code == codes::NOT_CHECKED) {
        plan.status = Status::Unknown;
    }
    plan
}

/// The step that stores the record. Each way back in `rollout` then ends by restoring the earlier one.
fn keep_record(installed: &Installed, goal: &Goal, rollout: &mut [Step]) -> Option<Step> {
    let Direction::Forward { record: new } = &goal.direction else { return None };
    let reference = installed.record_reference();
    let stored = installed.snapshot.raw(&reference).into_present();
    let writes = rollout.iter().filter(|step| !step.is_wait() && step.object == installed.deployment.reference).count();
    let step = new.as_deref().and_then(|record| {
        Record { generation: record.generation + writes as i64, ..record.clone() }.step(&reference, stored)
    });

    let previous = new.as_deref().or(installed.unfinished_upgrade()).and_then(|record| record.previous.as_ref());
    let put_back =
        previous.and_then(|previous| previous.step(&reference, step.as_ref().and_then(Step::result).or(stored)));
    for wait in rollout.iter_mut().filter(|step| !step.on_failure.is_empty()) {
        wait.on_failure.extend(put_back.clone());
    }
    step
}

fn toleration_change(installed: &Installed, goal: &Goal, changes_template: bool) -> TolerationChange {
    let deployment = &installed.deployment.view;
    if !tolerations::are_managed(deployment, installed.maker)
        || !installed.request.manage_tolerations
        || matches!(goal.direction, Direction::Back { .. })
    {
        return TolerationChange::default();
    }
    let (present, kubernetes) = (&deployment.pod().tolerations, installed.kubernetes_now);
    let add = tolerations::missing(present, kubernetes);
    let master_taint_in_use = || {
        let nodes = installed.snapshot.list::<Node>(&every_node()).into_present()?;
        Some(nodes.iter().flat_map(|node| &node.view.spec.taints).any(taints::is_master_taint))
    };
    let remove = if changes_template || !add.is_empty() {
        tolerations::obsolete(present, kubernetes, master_taint_in_use)
    } else {
        Vec::new()
    };
    TolerationChange { remove, add }
}

fn end_rewrites(goal: &Goal) -> Vec<Rewrite> {
    let Some((files, _, migrated)) = &goal.corefile else { return Vec::new() };
    [&migrated.imports[..], &[files.reading(&migrated.text)]].concat()
}

fn inspect_end_state(
    installed: &Installed,
    goal: &Goal,
    restarts_pods: bool,
    findings: &mut Vec<Finding>,
) -> Inspection {
    let mut inspection = installed.with_pod(&goal.release, &end_rewrites(goal), |pod| pod.inspect());
    let mut found = std::mem::take(&mut inspection.findings);
    if let Some((files, _, migrated)) = &goal.corefile {
        // The migration reports a file's faults too, at the lines that the admin sees in the stored file.
        // Where it stopped, the lines that it would have edited are no faults of their own.
        let has_error_in = |file: &str| {
            let mut errors = migrated.findings.iter().filter(|finding| finding.is_error());
            errors.any(|error| error.location.as_ref().is_some_and(|location| location.file == file))
        };
        found.retain(|finding| {
            let is_superseded = finding.is_error()
                && is_load_error(finding)
                && finding.location.as_ref().is_some_and(|location| has_error_in(&location.file));
            !is_superseded && migrated.findings.iter().all(|reported| reported.message != finding.message)
        });
        found.extend(migrated.findings.iter().cloned());
        let locations = found.iter_mut().filter_map(|finding| finding.location.as_mut());
        for location in locations.filter(|location| location.file == files.backup_key) {
            location.file.clone_from(&files.key);
        }
    }
    for mut finding in found {
        // Files have no running pods to carry on.
        if finding.is_error() && !restarts_pods && installed.snapshot.is_live() {
            finding.severity = Severity::Warning;
            finding.details.push("running pods may not notice, but no new pod would serve".to_owned());
        } else if finding.code == codes::NOT_CHECKED && goal.version != installed.running_version {
            finding.severity = installed.request.unchecked();
            let check = Command::plugin(Subcommand::CorefileCheck);
            finding.fix.get_or_insert(Fix::of_flags(Fix::quoting(
                "check the file with ",
                check,
                ", then pass --force",
            )));
        }
        finding.object.get_or_insert_with(|| installed.deployment.reference.clone());
        findings.push(finding);
    }
    inspection
}

fn permissions(
    installed: &Installed,
    goal: &Goal,
    inspection: &Inspection,
    restarts_pods: bool,
    findings: &mut Vec<Finding>,
) -> Option<Step> {
    let lacks_kubernetes = |file: &Outline| file.complete && file.plugins().all(|plugin| plugin.name != "kubernetes");
    if inspection.outline.as_ref().is_some_and(lacks_kubernetes) || !ImageFeature::EndpointSlices.holds(goal.version) {
        return None;
    }
    let stated = &installed.deployment.view.pod().service_account_name;
    let name = if stated.is_empty() { "default" } else { stated };
    let account = Account { namespace: &installed.request.namespace, name };
    let lacks = format!(
        "CoreDNS {} never turns ready unless it may list and watch EndpointSlices, and ServiceAccount {}/{name} may not",
        goal.version, account.namespace
    );
    // A release that had the need already shows, by running, that it is met in some way.
    let is_new_need = !ImageFeature::EndpointSlices.holds(installed.running_version);
    match account.endpoint_slice_access(installed.snapshot) {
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
            let severity = if is_new_need { installed.request.unchecked() } else { Severity::Warning };
            let what =
                format!("the access of ServiceAccount {}/{name} to EndpointSlices was not checked", account.namespace);
            findings.push(not_checked(severity, &what, gap));
        }
    }
    None
}
