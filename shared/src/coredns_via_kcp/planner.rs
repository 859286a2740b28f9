//! Plans a CoreDNS upgrade or rollback for a KCP's workload cluster.

use jiff::Timestamp;

use super::{
    codes,
    reconcile::{Reconcile, reconcile},
    steps::Frame,
};
use crate::{
    cluster_api::{ControlPlane, DNS, DnsSettings, Kcp, Releases, SKIP_ANNOTATION, Skip, command_name},
    coredns::{
        self, CorednsFacts, CorednsRequest, Declared, ImageChange, NAME, Operation, Wanted, kcp_owner,
        plan::{SUBJECT, owned_by_another},
    },
    hint::{Command, Fix, Target},
    kubeadm::{DnsImage, KubeadmConfig, NAMESPACE},
    kubernetes::{Image, Input, Kind, Snapshot},
    plan::{Finding, Plan, Status},
};

/// What is known and wanted on the management cluster's side.
#[derive(Clone, Copy)]
pub struct KcpSide<'a> {
    pub control_plane: &'a ControlPlane<'a>,
    pub releases: Releases,
    pub now: Timestamp,
    /// Leave the skip annotation on for good, so that KCP need not compute our image.
    pub keeps_annotation: bool,
}

/// The workload cluster's steps name it as the plan's `cluster` does. The others are for the management cluster.
pub fn plan(operation: Operation, side: KcpSide, workload: &Snapshot, request: &CorednsRequest) -> Plan<CorednsFacts> {
    let control_plane = side.control_plane;
    let mut plan = match Kcp::read(control_plane.raw) {
        Ok(kcp) => KcpPlanner { side, workload, settings: DnsSettings::of(kcp.raw), kcp }.plan(operation, request),
        Err(cause) => {
            let finding =
                coredns::codes::NOT_CHECKED.error(format!("{} cannot be read: {cause}", control_plane.reference));
            Plan::unknown(SUBJECT, "Cannot tell what the KubeadmControlPlane declares", vec![finding])
        }
    };

    plan.cluster = control_plane.name_of_cluster().to_owned();
    plan.facts.control_plane = Some(control_plane.reference.clone());
    plan
}

/// One KCP and its workload cluster.
pub(crate) struct KcpPlanner<'a> {
    pub side: KcpSide<'a>,
    pub workload: &'a Snapshot,
    pub kcp: Kcp<'a>,
    pub settings: DnsSettings<'a>,
}

impl KcpPlanner<'_> {
    fn plan(&self, operation: Operation, request: &CorednsRequest) -> Plan<CorednsFacts> {
        let (reference, settings) = (&self.side.control_plane.reference, self.settings);
        let mut request = self.completed(request);
        let wrong_cluster = kcp_owner::other_owner(self.workload, reference, request.unless_forced());
        let mut plan = self.plan_workload(operation, &request);

        if operation == Operation::Upgrade && request.to.is_none() {
            if settings.skip == Skip::Set && request.image_repository.is_none() {
                return Plan { facts: plan.facts, ..self.skipped() };
            }
            // The run that left the annotation had upgraded the cluster, and not yet said so in the KCP.
            if settings.skip == Skip::Held
                && let Some(ImageChange { running, target, .. }) =
                    plan.facts.change.clone().filter(|it| self.is_ahead(it))
            {
                if running.repository != target.repository {
                    request.image_repository.get_or_insert(running.repository);
                }
                request.to = (running.pin != target.pin).then_some(Wanted::Tag(running.pin));
                plan = self.plan_workload(operation, &request);
            }
        }
        let mut findings = Vec::from_iter(wrong_cluster.into_iter().chain(self.leftover()));
        let (Some(change), Status::Ready | Status::UpToDate) = (plan.facts.change.clone(), plan.status) else {
            plan.findings.extend(findings.into_iter().chain(self.workload_missing(&request)));
            return plan;
        };

        if !self.is_in_reach(&request) {
            let message = format!("{reference} manages only a Deployment and a ConfigMap named {NAME}");
            findings.push(codes::SKIPPED.info(message).naming(reference));
            return self.framed(plan, &change, &settings.dns(), false, findings);
        }
        let mut dns = self.dns_for(operation, &request, &change);
        let is_edit = dns != settings.dns();
        if operation == Operation::Upgrade && (change.changes_image() || is_edit || settings.skip == Skip::Held) {
            request.kubeadm_dns = Some(dns.clone());
            request.declared = request.declared.map(|declared| Declared { next_dns: Some(dns.clone()), ..declared });
            plan = self.plan_workload(operation, &request);
        }
        findings.extend(self.own_upgrade(&change, &dns));
        if is_edit || change.changes_image() || self.reconcile(settings, &change.running) != Reconcile::Nothing {
            findings.extend(self.unverified());
        }
        if is_edit {
            findings.extend(self.machines(&request, &dns));
        }
        if let Some(finding) = self.cluster_class(&dns) {
            findings.push(finding);
            dns = settings.dns();
        } else if is_edit || !plan.steps.is_empty() {
            if is_edit {
                findings.extend(owned_by_another(&request, reference, self.kcp.raw));
            }
            findings.extend(self.mismatch(&dns, &change.target));
        }
        let needs_hold = change.changes_image() || dns != settings.dns();
        self.framed(plan, &change, &dns, needs_hold, findings)
    }

    fn plan_workload(&self, operation: Operation, request: &CorednsRequest) -> Plan<CorednsFacts> {
        let mut plan = operation.plan(self.workload, request);
        let kcp = command_name(&self.side.control_plane.reference);
        plan.commands().for_each(|command| command.target = Target::Workload(kcp.clone()));
        plan
    }

    /// The request, with what the KCP declares.
    fn completed<'r>(&self, request: &CorednsRequest<'r>) -> CorednsRequest<'r> {
        let declared = Declared {
            source: self.side.control_plane.reference.to_string(),
            image_repository: self.settings.cluster_repository.unwrap_or_default().to_owned(),
            dns: self.settings.dns(),
            next_dns: None,
        };
        CorednsRequest {
            kubernetes: request.kubernetes.or(Some(self.kcp.kubernetes)),
            declared: Some(declared),
            // KCP writes kubeadm-config only along with an image, and so do we.
            kubeadm_dns: KubeadmConfig::read(self.workload).into_present().map(|config| config.settings.dns.image),
            ..request.clone()
        }
    }

    /// Puts the steps on the KCP, and the `findings` about it, into the workload cluster's plan.
    fn framed(
        &self,
        mut plan: Plan<CorednsFacts>,
        change: &ImageChange,
        dns: &DnsImage,
        needs_hold: bool,
        findings: Vec<Finding>,
    ) -> Plan<CorednsFacts> {
        let reference = &self.side.control_plane.reference;
        let would_write = |image| matches!(self.reconcile(self.settings, image), Reconcile::Installs(_));
        let frame = Frame {
            reference,
            kcp: self.kcp.raw,
            dns,
            needs_hold,
            keeps_annotation: self.side.keeps_annotation,
            clears_tag_first: self.refuses_in_one_write(dns),
            is_safe_midway: !would_write(&change.running) && !would_write(&change.target),
        };
        let steps = frame.around(plan.steps, self.side.control_plane.name_of_cluster());
        if plan.status == Status::UpToDate && !steps.is_empty() {
            plan.summary += ", and its KubeadmControlPlane is brought in step";
        }
        if let Some(behind) = plan.findings.iter_mut().find(|finding| finding.code == coredns::codes::BEHIND)
            && let Some(version) = plan.facts.kubeadm_version()
        {
            let advice = "a KubeadmControlPlane never upgrades CoreDNS unasked; to declare it";
            behind.details.push(format!("{advice}: {DNS}.imageTag: v{version}"));
        }
        for mut finding in findings {
            finding.object.get_or_insert_with(|| reference.clone());
            plan.findings.push(finding);
        }
        plan.facts.control_plane_dns = Some(dns.clone());
        Plan { facts: plan.facts, ..Plan::new(SUBJECT, plan.summary, plan.findings).with_steps(steps) }
    }

    fn skipped(&self) -> Plan<CorednsFacts> {
        let finding = codes::SKIPPED
            .info(format!("{} has the annotation {SKIP_ANNOTATION}", self.side.control_plane.reference))
            .with_fix("to upgrade or repair CoreDNS all the same, name a tag with --to");
        Plan::skipped(SUBJECT, "CoreDNS is not managed by its KubeadmControlPlane", vec![finding])
    }

    /// A dump of the management cluster holds nothing of the workload cluster.
    fn workload_missing(&self, request: &CorednsRequest) -> Option<Finding> {
        let deployment = self.workload.raw(&Kind::DEPLOYMENT.within(NAMESPACE, &request.deployment));
        let is_missing = !self.workload.is_live() && deployment == Input::NotSupplied;
        let message = "CoreDNS runs in the workload cluster, so the management cluster's objects are not enough";
        let fix = "add the workload cluster's objects with -f, or read them with --workload-kubeconfig FILE";
        is_missing.then(|| coredns::codes::NOT_CHECKED.info(message).with_fix(fix))
    }

    /// KCP knows CoreDNS only by kubeadm's names.
    fn is_in_reach(&self, request: &CorednsRequest) -> bool {
        let exists = |kind: &Kind| self.workload.raw(&kind.within(NAMESPACE, NAME)) != Input::Absent;
        [Kind::DEPLOYMENT, Kind::CONFIG_MAP].iter().all(exists) && request.deployment == NAME
    }

    pub(crate) fn annotation_stays(&self) -> bool {
        self.side.keeps_annotation || self.settings.skip == Skip::Set
    }

    pub(crate) fn reconcile(&self, settings: DnsSettings, live: &Image) -> Reconcile {
        reconcile(settings, live, self.kcp.kubernetes, self.side.releases)
    }

    fn unverified(&self) -> Option<Finding> {
        let unverified = self.side.releases.unverified()?;
        let message = format!("{unverified}, so the KubeadmControlPlane may treat CoreDNS otherwise than planned");
        Some(coredns::codes::KCP_UNVERIFIED.warning(message).with_fix("update kubectl-kcp"))
    }

    fn leftover(&self) -> Option<Finding> {
        let (namespace, name) = (self.side.control_plane.namespace(), &self.kcp.reference.name);
        let removal = format!("{SKIP_ANNOTATION}-");
        let undo = Command::kubectl(["-n", namespace, "annotate", "kubeadmcontrolplane", name, &removal]);
        let message = "another run is under way, or was cut short and left the skip annotation on";
        let fix = Fix::run("run the same command again; or, to give up: ", undo);
        (self.settings.skip == Skip::Held).then(|| codes::HELD.warning(message).with_fix(fix))
    }
}
