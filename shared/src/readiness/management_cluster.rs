//! A management cluster's own part of the report.

use super::{
    ReadinessRequest, codes,
    report::{Report, ScriptLine},
};
use crate::{
    cert_manager::{self, State},
    clusterctl::NOT_FETCHED,
    hint::{Command, Subcommand},
    install::Inputs,
    plan::{Finding, Status},
    providers,
};

pub fn of_management_cluster(name: &str, inputs: Inputs, request: &ReadinessRequest) -> Report {
    let cert_manager = cert_manager::overview(inputs);
    let providers = providers::plan(inputs, &providers::Options { now: request.now, ..Default::default() });

    // Files are exported for one subject or another.
    let (is_live, is_absent) =
        (inputs.snapshot.is_live(), cert_manager.facts.as_ref().is_some_and(|it| it.state == State::Absent));
    let (mut plans, mut script) = (Vec::new(), Vec::new());
    if is_live || cert_manager.status != Status::Unknown && !is_absent {
        if cert_manager.status == Status::Ready {
            script.push(ScriptLine::Run(Command::plugin(Subcommand::CertManagerApply).into()));
        }
        plans.push(cert_manager.erased());
    }
    if is_live || providers.status != Status::Unknown {
        let upgrade = providers.findings.iter().find(|finding| finding.code == providers::codes::UPGRADE_AVAILABLE);
        script.extend(upgrade.and_then(|upgrade| upgrade.fix.clone()).map(ScriptLine::Run));
        plans.push(providers.erased());
    }

    let mut findings = Vec::new();
    if plans.iter().flat_map(|plan| &plan.findings).any(|finding| finding.code == NOT_FETCHED) {
        let partial = codes::PARTIAL.info("newer releases of cert-manager and the providers were not looked up");
        findings.push(partial.with_fix("pass --online"));
    }
    for plan in &mut plans {
        plan.findings.retain(|finding| finding.code != NOT_FETCHED);
        if plan.status == Status::Blocked && !plan.findings.iter().any(Finding::is_error) {
            plan.status = Status::Skipped;
        }
    }
    Report { script, ..Report::new(name, None, findings, plans) }
}
