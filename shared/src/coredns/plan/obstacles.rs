//! What would keep a plan's steps from lasting, from taking effect, or from being gapless.

use serde_json::Value;

use super::{CorednsRequest, installed::Installed};
use crate::{
    coredns::{codes, kcp_owner},
    hint::Command,
    kubernetes::{ObjectRef, owner},
    plan::{Finding, Step},
};

/// Names the tool that would undo a write to the object, if there is one.
pub(crate) fn owned_by_another(request: &CorednsRequest, reference: &ObjectRef, object: &Value) -> Option<Finding> {
    let owner = owner::of(object)?;
    let message = format!("{reference} belongs to {}, which would undo a direct change", owner.tool);
    let fix =
        format!("make the change in {} (`coredns-plan -o manifests` prints it), or apply with --force", owner.source);
    Some(codes::OWNED.finding(request.unless_forced(), message).with_fix(fix).naming(reference))
}

pub(crate) fn obstacles(installed: &Installed, steps: &[Step], restarts_pods: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for step in steps.iter().filter(|step| !step.bookkeeping) {
        let (Some(before), object) = (&step.before, &step.object) else { continue };
        if findings.iter().any(|finding: &Finding| finding.object.as_ref() == Some(object)) {
            continue;
        }
        findings.extend(owned_by_another(installed.request, object, before));
        if before["immutable"] == true {
            let fix = "recreate it without `immutable: true`";
            let message = format!("{object} is immutable, and the plan has to change it");
            findings.push(codes::FROZEN.error(message).with_fix(fix).naming(object));
        }
    }
    if installed.request.declared.is_none() {
        let severity = installed.request.unless_forced();
        findings.extend(kcp_owner::unnamed_owner(installed.snapshot, !steps.is_empty(), severity));
    }
    let deployment = &installed.deployment;
    let (namespace, name) = (&installed.request.namespace, &deployment.reference.name);
    let resume = Command::kubectl(["-n", namespace, "rollout", "resume", &format!("deploy/{name}")]);
    if restarts_pods && deployment.view.spec.paused {
        let message = format!("{} is paused, so no new pod would start", deployment.reference);
        findings.push(codes::FROZEN.error(message).with_fix(resume).naming(&deployment.reference));
    }
    // A manifest leaves `replicas` out so that an autoscaler can choose it.
    let (strategy, replicas) = (&deployment.raw["spec"]["strategy"], deployment.view.spec.replicas);
    let unavailable = &strategy["rollingUpdate"]["maxUnavailable"];
    let stops_all = strategy["type"] == "Recreate"
        || *unavailable == "100%"
        || unavailable.as_u64().zip(replicas).is_some_and(|(most, replicas)| most >= replicas.into());
    if restarts_pods && replicas != Some(0) && stops_all {
        let message =
            "the Deployment's strategy lets every pod stop before a new one is ready, so DNS would be down meanwhile";
        let fix = "use RollingUpdate with a `maxUnavailable` below the number of replicas";
        findings.push(codes::ROLLOUT_GAP.warning(message).with_fix(fix).on(&deployment.reference));
    }
    findings
}
