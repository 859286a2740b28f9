//! The answer for a CoreDNS that can be checked, but whose change cannot be planned: a DaemonSet, or node-cache.

use super::{SUBJECT, Wanted, facts::CorednsFacts, installed::Installed};
use crate::{
    coredns::{Release, codes, network},
    kubernetes::Kind,
    plan::{Finding, Plan},
};

pub(super) fn is_needed(installed: &Installed) -> bool {
    installed.deployment.reference.kind != Kind::DEPLOYMENT || network::is_node_cache(&installed.deployment.view)
}

/// It is blocked if the pods have a fault on the target, and otherwise unknown.
pub(super) fn plan(installed: &Installed) -> Plan<CorednsFacts> {
    let (workload, running) = (&installed.deployment.reference, installed.running_version);
    let is_node_cache = network::is_node_cache(&installed.deployment.view);
    let target = match &installed.request.to {
        // A tag of node-cache is no release of CoreDNS.
        Some(Wanted::Tag(pin)) if !is_node_cache => pin.version().unwrap_or(running),
        Some(Wanted::Latest) if !is_node_cache => installed.request.knowledge.newest(),
        _ => running,
    };
    let release = Release { version: Some(target), ..installed.running.clone() };
    let inspection = installed.with_pod(&release, &[], |pod| pod.inspect());
    let has_faults = inspection.errors().next().is_some();

    let (limit, fix) = if is_node_cache {
        ("runs node-local-dns's cache", "check that with `corefile-check`".to_owned())
    } else {
        ("is not a Deployment", format!("migrate the Corefile there with `corefile-migrate --to {target}`"))
    };
    let message = format!(
        "{workload} {limit}, so no change is planned: its Corefile and pod were checked against CoreDNS {target}, \
         but not the change of image, its rights or its rollout"
    );
    let limit = codes::NOT_CHECKED.error(message).with_fix(format!("change the image in its manifest, and {fix}"));
    let on_workload = |finding: Finding| if finding.object.is_some() { finding } else { finding.on(workload) };
    let findings = inspection.findings.into_iter().map(on_workload).chain([limit.naming(workload)]).collect();
    if has_faults {
        Plan::new(SUBJECT, format!("{workload} would not run on CoreDNS {target}"), findings)
    } else {
        Plan::unknown(SUBJECT, format!("{workload} runs CoreDNS {running}, and must be changed by hand"), findings)
    }
}
