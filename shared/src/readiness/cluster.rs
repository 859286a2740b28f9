//! One cluster's part of the report.

use super::{
    ReadinessRequest, Report, Row, codes,
    commands::{Commands, joined},
    obstacles,
};
use crate::{
    cluster_api::{
        ControlPlane, Controller,
        dns::DnsSettings,
        objects::{arguments, with_prefix},
    },
    coredns::{self, plan::Operation, published_images::CorednsImage},
    coredns_via_kcp,
    kubernetes::{Image, Snapshot},
    plan::{Finding, Plan, Severity, Status},
    post_upgrade::{self, Standing},
    rollout,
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
    rollout: Option<Plan>,
    /// What selects the cluster in one of our commands.
    arguments: String,
}

impl<'a> Survey<'a> {
    pub fn new(name: &'a str, managed: Option<Managed<'a>>, request: ReadinessRequest<'a>) -> Self {
        let declared = managed.and_then(|it| it.control_plane.raw["spec"]["version"].as_str()?.parse().ok());
        let rollout = managed.map(|Managed { control_plane, controller }| {
            let ahead = request.kubernetes.filter(|(target, _)| Some(*target) > declared);
            let (knowledge, now, kubernetes_version) = (request.knowledge, request.now, ahead.map(|(_, text)| text));
            let request =
                rollout::RolloutRequest { knowledge, now, controller, capi_version: None, kubernetes_version };
            rollout::plan(control_plane, None, &request)
        });
        let kcp = managed.map(|it| arguments(&it.control_plane.reference)).unwrap_or_default();
        Self { name, request, managed, declared, rollout, arguments: joined(&[&kcp, request.flags]) }
    }

    /// Whether there is nothing to ask the cluster, as it is being deleted.
    pub fn is_leaving(&self) -> bool {
        self.rollout.as_ref().is_some_and(|plan| plan.status == Status::Skipped)
    }

    fn row(&self) -> Row {
        let facts = self.rollout.as_ref().map(|plan| &plan.facts);
        Row {
            kubernetes: self.declared,
            kubernetes_target: self.request.kubernetes.map(|(target, _)| target).max(self.declared),
            coredns_declared: self.managed.and_then(|it| DnsSettings::of(it.control_plane.raw).tag).map(str::to_owned),
            machines_to_replace: facts
                .filter(|facts| facts["unknown"] == 0)
                .and_then(|facts| facts["replaced"].as_u64()),
            machines: facts.and_then(|facts| facts["machines"].as_array()).map(Vec::len),
            ..Row::default()
        }
    }

    /// With what the management cluster knows, and the reason why that is all.
    pub fn without_cluster(&self, reason: Option<Finding>) -> Report {
        let plans = Vec::from_iter(self.rollout.clone());
        let mut report = Report::new(self.name, Some(self.row()), Vec::from_iter(reason.clone()), plans);
        report.aim(self.request.flags);
        Report { status: if reason.is_some() { Status::Unknown } else { report.status }, ..report }
    }

    pub fn report(&self, snapshot: &Snapshot) -> Report {
        let mut row = self.row();
        let running = post_upgrade::running_version(snapshot);
        let (wanted, present) = (self.request.kubernetes.map(|(target, _)| target), running.max(self.declared));
        let target = wanted.max(present);
        let upgrade = wanted.filter(|_| wanted > present && present.is_some());

        let request = post_upgrade::RepairRequest {
            kubernetes: target,
            control_plane: self.managed.map(|it| (&it.control_plane.reference, it.control_plane.raw)),
            arguments: &self.arguments,
            ..Default::default()
        };
        let (mut repairs, migrations) = post_upgrade::survey(snapshot, &request);
        // Whoever else made the cluster also chooses its versions.
        let is_ours = self.managed.is_some() || repairs.status != Status::Skipped;
        let (target, upgrade) = if is_ours { (target, upgrade) } else { (running, None) };
        let coredns_request = coredns::plan::CorednsRequest::new(self.request.knowledge);
        let dns =
            self.coredns(snapshot, &coredns::plan::CorednsRequest { kubernetes: target, ..coredns_request.clone() });

        let mut findings = Vec::new();
        if let Some((wanted, present)) = wanted.zip(present).filter(|(wanted, present)| wanted < present) {
            findings.push(codes::PAST_TARGET.info(format!("Kubernetes {present} is newer than {wanted}")));
        }
        if let Some(upgrade) = upgrade {
            let kcp = self.managed.map(|it| &it.control_plane.reference);
            findings.extend(
                running.filter(|_| kcp.is_none()).and_then(|running| obstacles::skipped_minor(running, upgrade)),
            );
            findings.extend(obstacles::stock_corefile(snapshot, self.request.knowledge, &dns, upgrade, kcp));
        }
        // These also stall an upgrade that a KCP has begun.
        if let Some(ahead) = target.filter(|_| target > running && running.is_some()) {
            findings.extend(obstacles::old_kubelets(snapshot, ahead));
            findings.extend(obstacles::undecided(&migrations));
            if let Some(Managed { control_plane, .. }) = self.managed {
                findings.extend(take_refused_gates(&mut repairs, control_plane));
            }
        }
        let moves_pods = upgrade.is_some() || self.rollout.as_ref().is_some_and(|plan| plan.status == Status::Ready);
        if moves_pods && dns.status != Status::Blocked && dns.facts["runningImage"] == dns.facts["targetImage"] {
            findings.extend(obstacles::broken_corefile(snapshot, &coredns_request));
        }

        let fact = |name: &str| dns.facts[name].as_str();
        let label = |name: &str| Some(fact(name)?.parse::<Image>().ok()?.label().to_owned());
        (row.kubernetes, row.kubernetes_target) = (running.or(self.declared), target);
        (row.coredns_running, row.coredns_target) = (label("runningImage"), label("targetImage").filter(|_| is_ours));
        row.coredns_declared = row.coredns_declared.or(fact("declaredTag").map(str::to_owned));
        row.coredns_of_kubeadm = fact("kubeadmVersion").map(str::to_owned);

        let plans = [repairs, dns].into_iter().chain(self.rollout.clone()).collect();
        let mut report = Report::new(self.name, Some(row), findings, plans);
        let is_partial = migrations.iter().any(|migration| migration.state == Standing::NotChecked);
        report.status = match report.status {
            Status::UpToDate | Status::Ready if !is_ours => Status::Skipped,
            Status::UpToDate | Status::Ready if is_partial => Status::Unknown,
            Status::UpToDate if upgrade.is_some() => Status::Ready,
            status => status,
        };
        let commands = Commands {
            control_plane: self.managed.map(|it| it.control_plane),
            flags: self.request.flags,
            arguments: &self.arguments,
            upgrade: upgrade.zip(self.request.kubernetes.map(|(_, text)| with_prefix(text))),
        };
        report.commands = commands.for_report(&report);
        report.aim(self.request.flags);
        report
    }

    fn coredns(&self, snapshot: &Snapshot, request: &coredns::plan::CorednsRequest) -> Plan {
        let mut plan = match self.managed {
            None => coredns::plan::upgrade(snapshot, request),
            Some(Managed { control_plane, controller }) => {
                let (releases, now) = (controller.releases, self.request.now);
                let side = coredns_via_kcp::KcpSide { control_plane, releases, now, keeps_annotation: false };
                coredns_via_kcp::plan(Operation::Upgrade, side, snapshot, request)
            }
        };
        let running = plan.facts["runningImage"].as_str().and_then(|image| image.parse::<Image>().ok());
        let is_upstream =
            running.is_some_and(|image| image.is_upstream(request.knowledge) && image.pin.suffix().is_empty());
        for finding in &mut plan.findings {
            if finding.code == coredns::codes::BEHIND {
                // In a fleet this is the fault that nobody is looking for.
                finding.severity = Severity::Warning;
                if let Some(version) = plan.facts["kubeadmVersion"].as_str().filter(|_| is_upstream) {
                    let to = format!("--to v{version}");
                    finding.fix = Some(joined(&["kubectl kcp coredns-plan", &self.arguments, &to]));
                }
            }
            if let Some(fix) = finding.fix.as_mut().filter(|fix| fix.contains("pass --") && !fix.contains("to kubeadm"))
            {
                fix.insert_str(0, "with coredns-plan: ");
            }
        }
        plan
    }
}

/// The KCP's own gates are no step of any plan, and would stop its first new Machine from joining.
fn take_refused_gates(repairs: &mut Plan, control_plane: &ControlPlane) -> Vec<Finding> {
    let is_refused = |finding: &mut Finding| {
        finding.code == post_upgrade::codes::FEATURE_GATES && finding.object.as_ref() == Some(&control_plane.reference)
    };
    repairs
        .findings
        .extract_if(.., is_refused)
        .map(|finding| Finding { severity: Severity::Error, ..finding })
        .collect()
}
