//! The plan that takes CoreDNS to its target, with the repairs that are due on the way.

use serde_json::json;

use super::{
    Request, SUBJECT,
    build::{Direction, Goal, build},
    corefiles::Corefiles,
    pinning,
    recording::record_of,
    situation::Situation,
    target::{self, Target},
};
use crate::{
    coredns::{codes, pod, versions},
    kubeadm::{Kubeadm, KubeadmConfig},
    kubernetes::{Input, Snapshot},
    plan::{Finding, Plan, Severity, Status},
    text::shell_word,
};

pub fn upgrade(snapshot: &Snapshot, request: &Request) -> Plan {
    let situation = match Situation::read(snapshot, request) {
        Ok(situation) => situation,
        Err(plan) => return *plan,
    };
    let target = match target::choose(&situation) {
        Ok(target) => target,
        Err(finding) => {
            return Plan::new(
                SUBJECT,
                format!("CoreDNS {}", situation.running.image.label()),
                vec![*finding],
                Vec::new(),
            );
        }
    };
    let (running, image) = (&situation.running.image, &target.release.image);
    let summary = match (running == image, running.label() == image.label()) {
        (true, _) => format!("CoreDNS stays at {}", running.label()),
        (_, true) => format!("CoreDNS {running} → {image}"),
        _ => format!("CoreDNS {} → {} (from {})", running.label(), image.label(), target.source),
    };

    let mut findings = version_rules(&situation, &target);
    let mut plan = match findings.iter().any(Finding::is_error) {
        true => Plan::new(SUBJECT, summary, findings, Vec::new()),
        false => {
            findings.extend(target.findings.iter().cloned());
            plan_for(&situation, &target, summary, findings)
        }
    };
    if plan.status == Status::Ready && running == image {
        plan.summary += ", with repairs";
    }
    let declared = target::declared(&situation).dns.image_tag;
    plan.facts = json!({
        "runningImage": running.to_string(),
        "runningVersion": situation.running_version,
        "targetImage": image.to_string(),
        "targetVersion": target.version,
        "targetSource": target.source,
        "declaredTag": Some(declared).filter(|tag| !tag.is_empty()),
        "kubernetesVersion": situation.kubernetes_next,
        "kubeadmVersion": situation.kubernetes_next.and_then(Kubeadm::of).map(|kubeadm| kubeadm.coredns),
    });
    plan
}

fn version_rules(situation: &Situation, target: &Target) -> Vec<Finding> {
    let mut findings = versions::judge(situation.request.knowledge, &situation.running, &target.release);
    for downgrade in findings.iter_mut().filter(|finding| finding.code == codes::DOWNGRADE) {
        if situation.request.allow_downgrade {
            (downgrade.severity, downgrade.fix) = (Severity::Warning, None);
            continue;
        }
        let faults: Vec<_> = situation.imagine(&target.release, &[], |pod| pod.inspect().errors().cloned().collect());
        if !faults.is_empty() {
            downgrade.message += &format!(", and {} on it", pod::consequence(&faults));
            downgrade.details = faults.iter().map(pod::with_place).collect();
        }
        if target.is_declared {
            let keep = shell_word(situation.running.image.label());
            downgrade.fix = Some(format!(
                "{} is behind: pass --to {keep} to keep the running tag, or --allow-downgrade",
                target.source
            ));
        }
    }
    let aimed = |finding: Finding| Finding { fix: finding.fix.map(|fix| situation.request.aim(&fix)), ..finding };
    findings.into_iter().map(|finding| aimed(finding).on(&situation.deployment.reference)).collect()
}

fn plan_for(situation: &Situation, target: &Target, summary: String, mut findings: Vec<Finding>) -> Plan {
    let request = situation.request;
    let files = Corefiles::find(situation);
    let corefile = files.as_ref().map(|files| {
        let source = files.source(situation, &mut findings);
        let migrated = files.migrate(situation, source.text, &target.release, target.version, request.new_defaults);
        (files, source, migrated)
    });

    let changes_image = target.release.image != situation.running.image;
    let settings = situation.kubeadm_config.present().map(|config| &config.settings);
    let kubeadm_dns = settings.map(|settings| {
        request.kubeadm_dns.clone().unwrap_or_else(|| pinning::dns_for(situation, settings, target, &mut findings))
    });
    // Under a KCP, `kubeadm upgrade` never runs.
    if request.declared.is_none() && !matches!(situation.kubeadm_config, Input::Absent) {
        findings.extend(pinning::migration_warning(situation, target.version));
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
    if let (true, Input::Unreadable(reason)) = (changes_image, &situation.record) {
        let reference = situation.record_reference();
        let finding = codes::RECORD_UNREADABLE.error(format!("{reference} cannot be read: {reason}"));
        findings.push(finding.with_fix("update kubectl-kcp, or save that ConfigMap and delete it").on(&reference));
    }
    let can_record = !matches!(situation.record, Input::Unreadable(_));
    let record = (changes_image && can_record)
        .then(|| Box::new(record_of(situation, target, corefile.as_ref(), kubeadm_dns.as_ref())));
    let goal = Goal {
        release: target.release.clone(),
        version: target.version,
        corefile,
        kubeadm_dns,
        direction: Direction::Forward { record },
    };
    build(situation, &goal, summary, findings)
}
