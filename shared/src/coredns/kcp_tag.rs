//! The CoreDNS version rules, applied to an edit of a KCP's `dns.imageTag`.

use super::{
    CorednsImage, ImageFeature, NAME, Release,
    codes::{self, KCP_CANNOT_MIGRATE, KCP_UNVERIFIED},
    versions,
};
use crate::{
    cluster_api::{DnsSettings, Kcp, Releases, Skip, command_for},
    corefile::Knowledge,
    hint::{Fix, Subcommand},
    kubeadm::REGISTRY,
    kubernetes::{Image, ObjectRef, Pin},
    plan::Finding,
    version::Version,
};

/// `kcp` is the name of the two, which a manifest may state without its namespace.
pub(crate) fn judge(knowledge: &Knowledge, old: &Kcp, new: &Kcp, kcp: &ObjectRef, releases: Releases) -> Vec<Finding> {
    let (old, new) = (DnsSettings::of(old.raw), DnsSettings::of(new.raw));
    if new.skip != Skip::Unset || old.tag == new.tag {
        return Vec::new();
    }
    let Some(to) = release(knowledge, new) else { return Vec::new() };
    let plan = command_for(Subcommand::CorednsPlan, Some(kcp)).with(["--to", to.image.label()]);
    // A tag that was never released never ran, so nothing stands in the way of correcting it.
    let ran = |version| versions::unknown_release(knowledge, version, "running").is_none_or(|found| !found.is_error());
    let from = release(knowledge, old).filter(|from| from.version.is_none_or(ran));
    let mut findings = match &from {
        Some(from) => versions::judge(knowledge, from, &to),
        None => {
            let unknown = to.version.and_then(|version| versions::unknown_release(knowledge, version, "target"));
            versions::wrong_prefix(&to).into_iter().chain(unknown).collect()
        }
    };
    for downgrade in findings.iter_mut().filter(|finding| finding.code == codes::DOWNGRADE) {
        let lead = format!("keep dns.imageTag at {}, or go down with: ", old.tag.unwrap_or_default());
        downgrade.fix = Some(Fix::run(lead, plan.clone().with(["--allow-downgrade"])));
    }

    let (from, target) = (from.and_then(|from| from.version), to.version);
    let Some(target) = target.filter(|target| from != Some(*target) && !findings.iter().any(Finding::is_error)) else {
        return findings;
    };

    if let Some(obstacle) = migration_obstacle(releases, from, target) {
        let outcome = if old.tag.is_some() {
            "its webhook refuses this edit"
        } else {
            "it fails unless that release runs already"
        };
        findings.push(KCP_CANNOT_MIGRATE.warning(format!("{obstacle}, so {outcome}")).with_fix(plan));
    } else if let Some(unverified) = releases.unverified()
        && limit_passed(releases, target).is_some()
    {
        let message = format!("cannot tell whether the KubeadmControlPlane knows CoreDNS {target}: {unverified}");
        findings.push(KCP_UNVERIFIED.warning(message).with_fix(plan));
    }
    findings
}

/// The image that the settings name, on the assumption that kubeadm installed the one that runs.
fn release(knowledge: &Knowledge, settings: DnsSettings) -> Option<Release> {
    let repository = settings.repository.or(settings.cluster_repository).unwrap_or(REGISTRY).trim_end_matches('/');
    let pin = Pin { tag: Some(settings.tag?.to_owned()), digest: None };
    let mut image = Image { repository: repository.to_owned(), name: NAME.to_owned(), pin };
    if let Some(version) = image.pin.version() {
        image.nest_for(version);
    }
    Some(Release::of(image, knowledge))
}

/// Why KCP's own upgrade cannot go `from` one release `to` another, unless some of `releases` can.
pub(crate) fn migration_obstacle(releases: Releases, from: Option<Version>, to: Version) -> Option<String> {
    let ends = || from.into_iter().chain([to]);
    if let Some(unknown) = ends().find(|version| ImageFeature::UnknownToMigrationLibrary.holds(*version)) {
        return Some(format!("Cluster API's migration library does not know CoreDNS {unknown}"));
    }
    let too_new = ends().max()?;
    let limit = limit_passed(releases, too_new)?;
    let is_certain = releases.unverified().is_none();
    is_certain.then(|| format!("Cluster API {releases} knows CoreDNS only up to {limit}, not {too_new}"))
}

/// The newest CoreDNS that any of `releases` knows by the data, if `coredns` is newer still.
fn limit_passed(releases: Releases, coredns: Version) -> Option<Version> {
    releases.coredns_rules().map(|(_, rules)| rules.newest).max().filter(|limit| coredns > *limit)
}
