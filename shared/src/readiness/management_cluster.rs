//! A management cluster's own part of the report.

use super::{ReadinessRequest, Report, codes, commands::joined};
use crate::{
    cert_manager,
    install::Inputs,
    plan::{Finding, Plan, Status},
    providers,
};

/// The cause that a repository gives when the caller keeps off the network.
pub const NOT_FETCHED: &str = "it is not on this machine";

/// `config` is the value of `--config`.
pub fn of_management_cluster(name: &str, inputs: Inputs, config: Option<&str>, request: &ReadinessRequest) -> Report {
    let options = providers::Options { now: request.now, ..Default::default() };
    let mut plans = vec![cert_manager::overview(inputs), providers::plan(inputs, &options)];
    // Files are exported for one subject or another.
    plans.retain(|plan| inputs.snapshot.is_live() || plan.status != Status::Unknown && plan.facts["state"] != "absent");

    let was_not_fetched = |finding: &Finding| finding.message.contains(NOT_FETCHED);
    let is_partial = plans.iter().flat_map(|plan| &plan.findings).any(was_not_fetched);
    for plan in &mut plans {
        plan.findings.retain(|finding| !was_not_fetched(finding));
        config.iter().for_each(|config| providers::keep_config(plan, config));
        if plan.status == Status::Blocked && !plan.findings.iter().any(Finding::is_error) {
            plan.status = Status::Skipped;
        }
    }
    let partial = codes::PARTIAL.info("newer releases of cert-manager and the providers were not looked up");
    let findings = Vec::from_iter(is_partial.then(|| partial.with_fix("pass --online")));

    let config = config.map(providers::config_flag).unwrap_or_default();
    let next = |plan: &Plan| match plan.findings.iter().find(|it| it.code == providers::codes::UPGRADE_AVAILABLE) {
        Some(upgrade) => upgrade.fix.clone(),
        None => {
            (plan.status == Status::Ready).then(|| joined(&[&format!("kubectl kcp {}-apply", plan.subject), &config]))
        }
    };
    let commands = plans.iter().filter_map(next).map(|start| joined(&[&start, request.flags])).collect();
    let mut report = Report { commands, ..Report::new(name, None, findings, plans) };
    report.aim(request.flags);
    report
}
