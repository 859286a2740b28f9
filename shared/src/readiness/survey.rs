//! Runs every subject's planner on one cluster, and sums them up.

use super::{
    ReadinessRequest,
    checks::Surveyed,
    report::{Report, Row},
};
use crate::{
    cluster_api::{ControlPlane, Controller, DnsSettings, command_for},
    coredns::{self, CorednsFacts, CorednsImage, CorednsRequest, Operation},
    coredns_via_kcp::{self, KcpSide},
    hint::{Fix, Subcommand},
    kubernetes::Snapshot,
    plan::{Finding, Plan, Severity, Status},
    post_upgrade::{self, RepairRequest, Standing},
    rollout::{self, RolloutFacts, RolloutRequest},
    version::Version,
};

#[derive(Clone, Copy)]
pub struct Managed<'a> {
    pub control_plane: &'a ControlPlane<'a>,
    pub controller: Controller,
}

/// What is known of a cluster before it is contacted.
pub struct Survey<'a> {
    name: &'a str,
    request: ReadinessRequest<'a>,
    managed: Option<Managed<'a>>,
    /// The KCP's version.
    declared: Option<Version>,
    rollout: Option<Plan<RolloutFacts>>,
}

impl<'a> Survey<'a> {
    pub fn new(name: &'a str, managed: Option<Managed<'a>>, request: ReadinessRequest<'a>) -> Self {
        let declared = managed.and_then(|it| it.control_plane.raw["spec"]["version"].as_str()?.parse().ok());
        let rollout = managed.map(|Managed { control_plane, controller }| {
            let ahead = request.kubernetes.filter(|(target, _)| Some(*target) > declared);
            let (knowledge, now, kubernetes_version) = (request.knowledge, request.now, ahead.map(|(_, text)| text));
            let request = RolloutRequest { knowledge, now, controller, capi_version: None, kubernetes_version };
            rollout::plan(control_plane, None, &request)
        });
        Self { name, request, managed, declared, rollout }
    }

    /// Whether there is nothing to ask the cluster, as it is being deleted.
    pub fn is_leaving(&self) -> bool {
        self.rollout.as_ref().is_some_and(|plan| plan.status == Status::Skipped)
    }

    /// With what the management cluster knows, and the reason why that is all.
    pub fn without_cluster(&self, reason: Option<Finding>) -> Report {
        let plans = Vec::from_iter(self.rollout.clone().map(Plan::erased));
        let report = Report::new(self.name, Some(self.row_by_kcp()), Vec::from_iter(reason.clone()), plans);
        Report { status: if reason.is_some() { Status::Unknown } else { report.status }, ..report }
    }

    pub fn report(&self, snapshot: &Snapshot) -> Report {
        let mut cluster = self.survey(snapshot);
        let findings = cluster.run_checks();
        // A check may make an error of what a plan only warns of.
        let is_restated =
            |warning: &Finding| findings.iter().any(|it| it.code == warning.code && it.object == warning.object);
        cluster.repairs.findings.retain(|finding| !is_restated(finding));

        let plans = [cluster.repairs.clone().erased(), cluster.coredns.clone().erased()];
        let plans = plans.into_iter().chain(self.rollout.clone().map(Plan::erased)).collect();
        let mut report = Report::new(self.name, Some(self.row(&cluster)), findings, plans);
        let is_partial = cluster.migrations().any(|migration| migration.state == Standing::NotChecked);
        report.status = match report.status {
            Status::UpToDate | Status::Ready if !self.is_ours(cluster.repairs.status) => Status::Skipped,
            Status::UpToDate | Status::Ready if is_partial => Status::Unknown,
            Status::UpToDate if cluster.upgrade.is_some() => Status::Ready,
            status => status,
        };
        Report { script: cluster.script(report.status), ..report }
    }

    /// Whether kubeadm made the cluster. Whoever else did also chooses its versions.
    fn is_ours(&self, repairs: Status) -> bool {
        self.managed.is_some() || repairs != Status::Skipped
    }

    fn survey<'s>(&'s self, snapshot: &'s Snapshot) -> Surveyed<'s> {
        let control_plane = self.managed.map(|managed| managed.control_plane);
        let running = post_upgrade::running_version(snapshot);
        let present = running.max(self.declared);
        let mut target = self.request.kubernetes.map(|(wanted, _)| wanted).max(present);
        let kcp = control_plane.map(|it| (&it.reference, it.raw));
        let request = RepairRequest { kubernetes: target, control_plane: kcp, ..Default::default() };
        let repairs = post_upgrade::plan(snapshot, &request);
        if !self.is_ours(repairs.status) {
            target = running;
        }
        Surveyed {
            snapshot,
            request: self.request,
            control_plane,
            running,
            present,
            target,
            upgrade: target.filter(|target| present.is_some_and(|present| present < *target)),
            replaces_machines: self.rollout.as_ref().is_some_and(|plan| plan.status == Status::Ready),
            repairs,
            coredns: self.coredns(snapshot, target),
        }
    }

    fn coredns(&self, snapshot: &Snapshot, kubernetes: Option<Version>) -> Plan<CorednsFacts> {
        let request = &CorednsRequest {
            kubernetes,
            is_air_gapped: self.request.is_air_gapped,
            ..CorednsRequest::new(self.request.knowledge)
        };
        let mut plan = match self.managed {
            None => Operation::Upgrade.plan(snapshot, request),
            Some(Managed { control_plane, controller }) => {
                let (releases, now) = (controller.releases, self.request.now);
                let side = KcpSide { control_plane, releases, now, keeps_annotation: false };
                coredns_via_kcp::plan(Operation::Upgrade, side, snapshot, request)
            }
        };
        let running = plan.facts.change.as_ref().map(|change| &change.running);
        let is_upstream =
            running.is_some_and(|image| image.is_upstream(request.knowledge) && image.pin.suffix().is_empty());
        for finding in &mut plan.findings {
            if finding.code == coredns::codes::BEHIND {
                // In a fleet this is the fault that nobody is looking for.
                finding.severity = Severity::Warning;
                if is_upstream && let Some(version) = plan.facts.kubeadm_version() {
                    let command = command_for(Subcommand::CorednsPlan, plan.facts.control_plane.as_ref());
                    finding.fix = Some(command.with(["--to", &format!("v{version}")]).into());
                }
            }
            if let Some(fix) = finding.fix.take_if(|fix| fix.names_flags) {
                finding.fix = Some(Fix::from("with coredns-plan: ").and(fix));
            }
        }
        plan
    }

    fn row_by_kcp(&self) -> Row {
        let forecast = self.rollout.as_ref().and_then(|plan| plan.facts.forecast.as_ref());
        Row {
            kubernetes: self.declared,
            kubernetes_target: self.request.kubernetes.map(|(target, _)| target).max(self.declared),
            coredns_declared: self.managed.and_then(|it| DnsSettings::of(it.control_plane.raw).tag).map(str::to_owned),
            machines_to_replace: forecast.filter(|forecast| forecast.unknown == 0).map(|forecast| forecast.replaced),
            machines: forecast.map(|forecast| forecast.machines.len()),
            ..Row::default()
        }
    }

    fn row(&self, cluster: &Surveyed) -> Row {
        let (row, facts) = (self.row_by_kcp(), &cluster.coredns.facts);
        let target = facts.change.as_ref().map(|change| change.target.label().to_owned());
        Row {
            kubernetes: cluster.running.or(self.declared),
            kubernetes_target: cluster.target,
            coredns_running: facts.change.as_ref().map(|change| change.running.label().to_owned()),
            coredns_declared: row.coredns_declared.or(facts.declared_tag().map(str::to_owned)),
            coredns_target: if self.is_ours(cluster.repairs.status) { target } else { None },
            coredns_of_kubeadm: facts.kubeadm_version(),
            ..row
        }
    }
}
