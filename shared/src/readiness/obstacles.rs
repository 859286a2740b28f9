//! What no one subject's plan calls an error, and yet stops an upgrade.

use super::codes;
use crate::{
    cluster_api::objects::arguments,
    coredns::{self, COREFILE_KEY, NAME, stock_corefile::is_stock_corefile},
    corefile::{
        check::{Context, check},
        knowledge::Knowledge,
    },
    kubeadm::{Kubeadm, NAMESPACE},
    kubernetes::{
        Kind, ObjectRef, Pin, Snapshot,
        nodes::{every_node, kubelet_version},
    },
    plan::{Finding, Plan},
    post_upgrade::{Entry, Standing},
    text::some_of,
    version::Version,
};

/// Under a KCP, the rollout plan has this rule.
pub fn skipped_minor(running: Version, target: Version) -> Option<Finding> {
    running.minor_skipped_by(target).map(|next| {
        let finding = codes::SKIPS_MINOR.error(format!("Kubernetes {running} → {target} skips a minor release"));
        finding.with_fix(format!("go to {}.{} first", next.major, next.minor))
    })
}

pub fn stock_corefile(
    snapshot: &Snapshot,
    knowledge: &Knowledge,
    coredns: &Plan,
    target: Version,
    control_plane: Option<&ObjectRef>,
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
    let finding = match control_plane.is_some() {
        _ if faults.is_empty() => return None,
        true => codes::STOCK_COREFILE.warning(format!(
            "CoreDNS {tag} cannot load the Corefile of kubeadm {target}: the upgrade leaves the file alone, but a \
             cluster created from the same settings would have no DNS"
        )),
        false if !kubeadm.confirmed => codes::STOCK_COREFILE.warning(format!(
            "kubeadm {target} is not known, but would most likely write a Corefile that the pinned CoreDNS {tag} \
             cannot load"
        )),
        false => codes::STOCK_COREFILE.error(format!(
            "kubeadm {target} would write its own Corefile, which the pinned CoreDNS {tag} cannot load"
        )),
    };
    let arguments = control_plane.map(|kcp| format!(" {}", arguments(kcp))).unwrap_or_default();
    let fix = format!("first upgrade CoreDNS: kubectl kcp coredns-plan{arguments} --to {}", kubeadm.tag());
    Some(finding.with_details(faults).with_fix(fix).on(&reference))
}

/// The CoreDNS plan only warns of these, as long as it restarts no pod itself.
pub fn broken_corefile(snapshot: &Snapshot, request: &coredns::plan::CorednsRequest) -> Option<Finding> {
    let stored = coredns::plan::check(snapshot, request);
    let fault =
        stored.findings.iter().find(|finding| finding.is_error() && finding.code != coredns::codes::NOT_CHECKED)?;
    let message = format!("the upgrade moves CoreDNS's pods, and no new one would serve: {}", fault.message);
    Some(codes::BROKEN_COREFILE.error(message).with_fix("correct it first; corefile-check shows each fault"))
}

/// Migrations that the upgrade needs, and that `post-upgrade-apply` will not make unasked.
pub fn undecided(migrations: &[Entry]) -> impl Iterator<Item = Finding> {
    let undecided = migrations.iter().filter(|entry| entry.precedes_upgrade && entry.state != Standing::Planned);
    undecided.map(|entry| {
        let finding = codes::NEEDS_DECISION.error(format!("the upgrade needs the migration {} first", entry.name));
        Finding { fix: entry.fix.clone(), ..finding }
    })
}

/// A kubelet may be three minors behind the API server, or two if it is older than 1.25.
pub fn old_kubelets(snapshot: &Snapshot, target: Version) -> Option<Finding> {
    let nodes = snapshot.raw_list(&every_node()).into_present()?;
    let too_old = nodes.into_iter().filter_map(|node| {
        let kubelet = kubelet_version(node)?;
        let (name, allowed) = (node["metadata"]["name"].as_str()?, if kubelet.minor < 25 { 2 } else { 3 });
        (target.minor.saturating_sub(kubelet.minor) > allowed).then(|| format!("{name} ({kubelet})"))
    });
    let names = Some(some_of(too_old)).filter(|names| !names.is_empty())?;
    let finding = codes::KUBELET_SKEW.error(format!("Kubernetes {target} does not support the kubelets of {names}"));
    Some(finding.with_fix("upgrade those Nodes first"))
}
