//! The plan that takes CoreDNS to its target, with the repairs that are due on the way.

use super::{
    SUBJECT,
    build::build,
    corefiles::Corefiles,
    facts::{CorednsFacts, ImageChange, TargetChoice},
    goal::{Direction, Goal},
    installed::Installed,
    pinning,
    recording::record_of,
    target::{self, Target},
};
use crate::{
    coredns::{codes, pod, versions},
    hint::Fix,
    kubeadm::KubeadmConfig,
    kubernetes::Input,
    plan::{Finding, Plan, Severity, Status},
    text::shell_word,
};

pub(crate) fn plan(installed: &Installed) -> Plan<CorednsFacts> {
    let target = match target::choose(installed) {
        Ok(target) => target,
        Err(finding) => {
            return Plan::new(SUBJECT, format!("CoreDNS {}", installed.running.image.label()), vec![*finding]);
        }
    };
    let (running, image) = (&installed.running.image, &target.release.image);
    let summary = if running == image {
        format!("CoreDNS stays at {}", running.label())
    } else if running.label() == image.label() {
        format!("CoreDNS {running} → {image}")
    } else {
        format!("CoreDNS {} → {} (from {})", running.label(), image.label(), target.source)
    };

    let mut findings = version_rules(installed, &target);
    let mut plan = if findings.iter().any(Finding::is_error) {
        Plan::new(SUBJECT, summary, findings)
    } else {
        findings.extend(target.findings.iter().cloned());
        plan_for(installed, &target, summary, findings)
    };
    if plan.status == Status::Ready && running == image {
        plan.summary += ", with repairs";
    }
    let declared = target::declared(installed).dns.image_tag;
    plan.facts.change = Some(ImageChange {
        running: running.clone(),
        from: installed.running_version,
        target: image.clone(),
        to: target.version,
    });
    plan.facts.choice = Some(TargetChoice {
        target_source: target.source,
        declared_tag: Some(declared).filter(|tag| !tag.is_empty()),
        kubernetes_version: installed.kubernetes_next,
        kubeadm_version: installed.next_kubeadm().map(|kubeadm| kubeadm.coredns),
    });
    plan
}

fn version_rules(installed: &Installed, target: &Target) -> Vec<Finding> {
    let mut findings = versions::judge(installed.request.knowledge, &installed.running, &target.release);
    for downgrade in findings.iter_mut().filter(|finding| finding.code == codes::DOWNGRADE) {
        if installed.request.allow_downgrade {
            (downgrade.severity, downgrade.fix) = (Severity::Warning, None);
            continue;
        }
        let faults: Vec<_> = installed.with_pod(&target.release, &[], |pod| pod.inspect().errors().cloned().collect());
        if !faults.is_empty() {
            downgrade.message += &format!(", and {} on it", pod::consequence(&faults));
            downgrade.details = faults.iter().map(pod::with_place).collect();
        }
        if target.is_declared {
            let keep = shell_word(installed.running.image.label());
            let advice =
                format!("{} is behind: pass --to {keep} to keep the running tag, or --allow-downgrade", target.source);
            downgrade.fix = Some(Fix::of_flags(advice));
        }
    }
    if !installed.snapshot.is_live() {
        add_pull_faults(installed, target, &mut findings);
    }
    findings.into_iter().map(|finding| finding.on(&installed.deployment.reference)).collect()
}

/// Nothing shows that an image in a file has ever been pulled. One that the plan replaces is only a warning.
fn add_pull_faults(installed: &Installed, target: &Target, findings: &mut Vec<Finding>) {
    let fault_of = |image| versions::pull_fault(installed.request.knowledge, image);
    if let Some(fault) = fault_of(&target.release.image) {
        findings.retain(|finding| finding.code != fault.code);
        findings.push(fault);
    } else if let Some(fault) = fault_of(&installed.running.image)
        && findings.iter().all(|finding| finding.code != fault.code)
    {
        findings.push(Finding { severity: Severity::Warning, fix: None, ..fault });
    }
}

fn plan_for(installed: &Installed, target: &Target, summary: String, mut findings: Vec<Finding>) -> Plan<CorednsFacts> {
    let request = installed.request;
    let files = Corefiles::find(installed);
    let corefile = files.as_ref().map(|files| {
        let source = files.source(installed, &mut findings);
        let migrated = files.migrate(installed, source.text, &target.release, target.version, request.new_defaults);
        (files, source, migrated)
    });

    let changes_image = target.release.image != installed.running.image;
    let settings = installed.kubeadm_config.present().map(|config| &config.settings);
    let kubeadm_dns = settings.map(|settings| {
        request.kubeadm_dns.clone().unwrap_or_else(|| pinning::dns_for(installed, settings, target, &mut findings))
    });
    // Under a KCP, `kubeadm upgrade` never runs.
    if request.declared.is_none() && !matches!(installed.kubeadm_config, Input::Absent) {
        findings.extend(pinning::migration_warning(installed, target.version));
        if let Some((present, wanted)) = settings.map(|settings| &settings.dns.image).zip(kubeadm_dns.as_ref()) {
            findings.extend(pinning::pin_notice(present, wanted));
            if !changes_image && present != wanted && !request.unpin {
                let message = format!(
                    "kubeadm computes another image than the running {}, and would install it at its next upgrade",
                    target.release.image
                );
                findings.push(codes::KUBEADM_DRIFT.warning(message).on(&KubeadmConfig::reference()));
            }
        }
    }
    if changes_image && let Input::Unreadable(reason) = &installed.record {
        let reference = installed.record_reference();
        let finding = codes::RECORD_UNREADABLE.error(format!("{reference} cannot be read: {reason}"));
        findings.push(finding.with_fix("update kubectl-kcp, or save that ConfigMap and delete it").naming(&reference));
    }
    let can_record = !matches!(installed.record, Input::Unreadable(_));
    let record = (changes_image && can_record)
        .then(|| Box::new(record_of(installed, target, corefile.as_ref(), kubeadm_dns.as_ref())));
    let direction = Direction::Forward { record };
    let goal = Goal { release: target.release.clone(), version: target.version, corefile, kubeadm_dns, direction };
    build(installed, &goal, summary, findings)
}
