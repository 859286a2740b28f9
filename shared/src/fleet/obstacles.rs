//! What no one subject's plan calls an error, and yet stops an upgrade.

use super::codes;
use crate::{
    coredns::{
        self, COREFILE_KEY, NAME, NAMESPACE,
        image::Pin,
        kubeadm::{Kubeadm, is_stock_corefile},
    },
    corefile::{
        check::{Context, check},
        knowledge::Knowledge,
    },
    finding::{Finding, Severity},
    object::Kind,
    plan::Plan,
    snapshot::Snapshot,
    version::Version,
};

/// Under a KCP, the rollout plan has this rule.
pub fn skipped_minor(running: Version, target: Version) -> Option<Finding> {
    let next = Version::new(running.major, running.minor.saturating_add(1), 0);
    (target.minor_release() > next).then(|| {
        let finding = codes::SKIPS_MINOR.error(format!("Kubernetes {running} → {target} skips a minor release"));
        finding.with_fix(format!("go to {}.{} first", next.major, next.minor))
    })
}

pub fn stock_corefile(
    snapshot: &Snapshot,
    knowledge: &Knowledge,
    coredns: &Plan,
    target: Version,
    has_kcp: bool,
) -> Option<Finding> {
    let tag = coredns.facts["declaredTag"].as_str()?;
    let pinned = tag.parse::<Pin>().ok()?.version().filter(|pinned| knowledge.releases().contains(pinned))?;
    let reference = Kind::CONFIG_MAP.within(NAMESPACE, NAME);
    let stored = snapshot.raw(&reference).into_present()?["data"][COREFILE_KEY].as_str().unwrap_or_default();
    if !stored.is_empty() && !is_stock_corefile(stored) {
        return None;
    }
    let kubeadm = Kubeadm::of(target)?;
    let stock = kubeadm.stock_corefile(target, "cluster.local");
    let faults = check(&stock, &Context::new(knowledge, pinned)).findings.into_iter().filter(Finding::is_error);
    let mut faults: Vec<_> = faults.map(|fault| fault.message).collect();
    faults.dedup();
    let finding = match has_kcp {
        _ if faults.is_empty() => return None,
        true => codes::STOCK_COREFILE.warning(format!(
            "CoreDNS {tag} cannot load the Corefile of kubeadm {target}: the upgrade leaves the file alone, but a \
             cluster created from the same settings would have no DNS"
        )),
        false => codes::STOCK_COREFILE.error(format!(
            "kubeadm {target} would write its own Corefile, which the pinned CoreDNS {tag} cannot load"
        )),
    };
    let fix = format!("first upgrade CoreDNS with coredns-apply --to {}", kubeadm.tag());
    Some(finding.with_details(faults).with_fix(fix).on(&reference))
}

/// The CoreDNS plan only warns of these, as long as it restarts no pod itself.
pub fn broken_corefile(snapshot: &Snapshot, request: &coredns::plan::Request) -> Option<Finding> {
    let stored = coredns::plan::check(snapshot, request);
    let fault =
        stored.findings.iter().find(|finding| finding.is_error() && finding.code != coredns::codes::NOT_CHECKED)?;
    let message = format!("the upgrade moves CoreDNS's pods, and no new one would serve: {}", fault.message);
    Some(codes::BROKEN_COREFILE.error(message).with_fix("correct it first; corefile-check shows each fault"))
}

/// Migrations that the upgrade needs, and that `post-upgrade-apply` will not make unasked.
pub fn undecided(post_upgrade: &Plan) -> Vec<Finding> {
    let migrations = post_upgrade.facts["migrations"].as_array().into_iter().flatten();
    let undecided =
        migrations.filter(|migration| migration["precedesUpgrade"] == true && migration["state"] != "planned");
    let needs = |name: &str| {
        let reported = post_upgrade.findings.iter().filter(|finding| finding.code.name.ends_with(name));
        let finding =
            codes::NEEDS_DECISION.finding(Severity::Error, format!("the upgrade needs the migration {name} first"));
        Finding { fix: reported.filter_map(|finding| finding.fix.clone()).next(), ..finding }
    };
    undecided.filter_map(|migration| migration["name"].as_str()).map(needs).collect()
}
