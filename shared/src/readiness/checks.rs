//! What no one subject's plan calls an error, and yet stops an upgrade. To add a check, declare its code,
//! write its function, and call it from `run_checks`.

use itertools::Itertools;

use super::{ReadinessRequest, codes};
use crate::{
    cluster_api::{ControlPlane, command_for},
    coredns::{self, COREFILE_KEY, CorednsFacts, CorednsRequest, NAME, stock_corefile::is_stock_corefile},
    corefile::{Context, check::check},
    hint::{Fix, Subcommand},
    kubeadm::{Kubeadm, NAMESPACE},
    kubernetes::{Kind, ObjectRef, Pin, Snapshot, every_node, kubelet_version},
    plan::{Finding, Plan, Severity, Status},
    post_upgrade::{self, Entry, RepairFacts, Standing},
    text::some_of,
    version::Version,
};

/// A cluster, with each subject's plan for it.
pub(crate) struct Surveyed<'a> {
    pub snapshot: &'a Snapshot,
    pub request: ReadinessRequest<'a>,
    pub control_plane: Option<&'a ControlPlane<'a>>,
    pub running: Option<Version>,
    /// The newer of the running version and the KCP's.
    pub present: Option<Version>,
    /// The newer of that and the one that was asked for.
    pub target: Option<Version>,
    /// The target, if it is yet to be set.
    pub upgrade: Option<Version>,
    pub replaces_machines: bool,
    pub repairs: Plan<Option<RepairFacts>>,
    pub coredns: Plan<CorednsFacts>,
}

impl Surveyed<'_> {
    pub(crate) fn run_checks(&self) -> Vec<Finding> {
        let Some(target) = self.target else { return Vec::new() };
        let mut findings = Vec::from_iter(past_target(self));
        if self.upgrade.is_some() {
            findings.extend(skipped_minor(self, target));
            findings.extend(stock_corefile(self, target));
        }
        // Also if a KCP has begun the upgrade, since these stall it midway.
        if self.running.is_some_and(|running| running < target) {
            findings.extend(old_kubelets(self, target));
            findings.extend(undecided_migrations(self));
            findings.extend(refused_gates(self));
        }
        // CoreDNS's pods will be drained, by an upgrade or by any rollout.
        if self.upgrade.is_some() || self.replaces_machines {
            findings.extend(broken_corefile(self));
        }
        findings
    }

    pub(crate) fn kcp(&self) -> Option<&ObjectRef> {
        self.control_plane.map(|control_plane| &control_plane.reference)
    }

    pub(crate) fn migrations(&self) -> impl Iterator<Item = &Entry> {
        self.repairs.facts.iter().flat_map(|facts| &facts.migrations)
    }
}

fn past_target(cluster: &Surveyed) -> Option<Finding> {
    let (present, (wanted, _)) = (cluster.present?, cluster.request.kubernetes?);
    (wanted < present).then(|| codes::PAST_TARGET.info(format!("Kubernetes {present} is newer than {wanted}")))
}

/// Under a KCP, the rollout plan has this rule.
fn skipped_minor(cluster: &Surveyed, target: Version) -> Option<Finding> {
    let (None, Some(running)) = (cluster.control_plane, cluster.running) else { return None };
    let next = running.minor_skipped_by(target)?;
    let finding = codes::SKIPS_MINOR.error(format!("Kubernetes {running} → {target} skips a minor release"));
    Some(finding.with_fix(format!("go to {}.{} first", next.major, next.minor)))
}

fn stock_corefile(cluster: &Surveyed, target: Version) -> Option<Finding> {
    let (knowledge, tag) = (cluster.request.knowledge, cluster.coredns.facts.declared_tag()?);
    let pinned = tag.parse::<Pin>().ok()?.version().filter(|pinned| knowledge.releases().contains(pinned))?;
    let reference = Kind::CONFIG_MAP.within(NAMESPACE, NAME);
    let stored = cluster.snapshot.raw(&reference).into_present()?["data"][COREFILE_KEY].as_str().unwrap_or_default();
    if !stored.is_empty() && !is_stock_corefile(stored) {
        return None;
    }
    let kubeadm = Kubeadm::of(target)?;
    let stock = kubeadm.stock_corefile(target, "cluster.local");
    let faults = check(&stock, &Context::new(knowledge, pinned)).findings.into_iter().filter(Finding::is_error);
    let faults = faults.map(|fault| fault.message).dedup().collect_vec();
    let finding = if faults.is_empty() {
        return None;
    } else if cluster.control_plane.is_some() {
        codes::STOCK_COREFILE.warning(format!(
            "CoreDNS {tag} cannot load the Corefile of kubeadm {target}: the upgrade leaves the file alone, but a \
             cluster created from the same settings would have no DNS"
        ))
    } else if kubeadm.confirmed {
        codes::STOCK_COREFILE
            .error(format!("kubeadm {target} would write its own Corefile, which the pinned CoreDNS {tag} cannot load"))
    } else {
        codes::STOCK_COREFILE.warning(format!(
            "kubeadm {target} is not known, but would most likely write a Corefile that the pinned CoreDNS {tag} \
             cannot load"
        ))
    };
    let upgrade = command_for(Subcommand::CorednsPlan, cluster.kcp()).with(["--to", &kubeadm.tag()]);
    Some(finding.with_details(faults).with_fix(Fix::run("first upgrade CoreDNS: ", upgrade)).on(&reference))
}

/// A kubelet may be three minors behind the API server, or two if it is older than 1.25.
fn old_kubelets(cluster: &Surveyed, target: Version) -> Option<Finding> {
    let nodes = cluster.snapshot.raw_list(&every_node()).into_present().unwrap_or_default();
    let names = some_of(nodes.into_iter().filter_map(|node| {
        let kubelet = kubelet_version(node)?;
        let (name, allowed) = (node["metadata"]["name"].as_str()?, if kubelet.minor < 25 { 2 } else { 3 });
        (target.minor.saturating_sub(kubelet.minor) > allowed).then(|| format!("{name} ({kubelet})"))
    }));

    let finding = codes::KUBELET_SKEW.error(format!("Kubernetes {target} does not support the kubelets of {names}"));
    (!names.is_empty()).then(|| finding.with_fix("upgrade those Nodes first"))
}

/// Migrations that the upgrade needs, and that `post-upgrade-apply` will not make unasked.
fn undecided_migrations(cluster: &Surveyed) -> Vec<Finding> {
    let undecided = cluster.migrations().filter(|entry| entry.precedes_upgrade && entry.state != Standing::Planned);
    let finding = |entry: &Entry| Finding {
        fix: entry.fix.clone(),
        ..codes::NEEDS_DECISION.error(format!("the upgrade needs the migration {} first", entry.name))
    };
    undecided.map(finding).collect()
}

/// The KCP's own gates are no step of any plan, and would stop its first new Machine from joining.
fn refused_gates(cluster: &Surveyed) -> Vec<Finding> {
    let gates = cluster.repairs.findings.iter().filter(|finding| finding.code == post_upgrade::codes::FEATURE_GATES);
    let refused = gates.filter(|finding| finding.object.as_ref() == cluster.kcp());
    refused.map(|finding| Finding { severity: Severity::Error, ..finding.clone() }).collect()
}

/// The CoreDNS plan only warns of this, as long as it restarts no pod itself.
fn broken_corefile(cluster: &Surveyed) -> Option<Finding> {
    if cluster.coredns.status == Status::Blocked || !cluster.coredns.facts.keeps_image() {
        return None;
    }
    let ReadinessRequest { knowledge, is_air_gapped, .. } = cluster.request;
    let stored =
        coredns::plan::check(cluster.snapshot, &CorednsRequest { is_air_gapped, ..CorednsRequest::new(knowledge) });
    let fault = stored.findings.iter().find(|it| it.is_error() && it.code != coredns::codes::NOT_CHECKED)?;
    let message = format!("the upgrade moves CoreDNS's pods, and no new one would serve: {}", fault.message);
    Some(codes::BROKEN_COREFILE.error(message).with_fix("correct it first; corefile-check shows each fault"))
}
