//! The rules for going from one CoreDNS image to another.

use super::{CorednsImage, ImageFeature, codes, commands};
use crate::{
    corefile::Knowledge,
    hint::{Command, Fix, Subcommand},
    kubeadm::{FROZEN_REGISTRY, REGISTRY},
    kubernetes::{Image, Pin},
    plan::{Finding, Severity},
    version::Version,
};

/// An image, with its release where that can be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub image: Image,
    pub version: Option<Version>,
}

impl Release {
    pub fn of(image: Image, knowledge: &Knowledge) -> Self {
        Self { version: image.version(knowledge), image }
    }
}

/// Judges a change of image. An unchanged version is never an error, even an unknown one.
pub fn judge(knowledge: &Knowledge, from: &Release, to: &Release) -> Vec<Finding> {
    if from.image == to.image {
        return Vec::new();
    }
    let mut findings = Vec::from_iter(wrong_prefix(to).or_else(|| wrong_place(to)));
    let (Some(old), Some(new)) = (from.version, to.version) else {
        let unknown = if to.version.is_none() { &to.image } else { &from.image };
        let message = format!("the image {unknown} names no CoreDNS release, so the version rules were not checked");
        findings.push(codes::UNVERIFIED.warning(message));
        return findings;
    };
    if old == new {
        return findings;
    }
    let unknown_target = unknown_release(knowledge, new, "target");
    // `--allow-downgrade` is no fix for a release that does not exist.
    if new < old && !unknown_target.as_ref().is_some_and(Finding::is_error) {
        let message = format!("CoreDNS {} → {} is a downgrade", from.image.label(), to.image.label());
        let fix = commands::plan(&from.image, &to.image).with(["--allow-downgrade"]);
        findings.push(codes::DOWNGRADE.error(message).with_fix(fix));
    }
    findings.extend(unknown_target);
    match unknown_release(knowledge, old, "running") {
        Some(finding) if finding.is_error() => {
            let command = Command::plugin(Subcommand::CorednsPlan).with(["--from", "VERSION"]);
            findings
                .push(finding.with_fix(Fix::run("if the tag is wrong, name the release that really runs: ", command)));
        }
        other => findings.extend(other),
    }
    findings
}

/// Why the image is certain to be missing from its registry. Only upstream's own registries are known, and a
/// digest decides whatever the tag says.
pub(crate) fn pull_fault(knowledge: &Knowledge, image: &Image) -> Option<Finding> {
    let version = image.pin.version()?;
    if image.pin.digest.is_some() || image.tags_have_prefix(version).is_none() {
        return None;
    }
    let release = Release { image: image.clone(), version: Some(version) };
    // The data starts later than the registries do, and the frozen one redirects to its successor.
    let fault = match unknown_release(knowledge, version, "image's") {
        Some(unreleased) if unreleased.is_error() && version > knowledge.releases()[0] => unreleased,
        _ if image.repository.starts_with(FROZEN_REGISTRY) && image.repository.contains('/') => wrong_prefix(&release)?,
        _ => wrong_prefix(&release).or_else(|| wrong_place(&release))?,
    };
    Some(Finding { severity: Severity::Error, ..fault.blaming(image.to_string()) })
}

fn wrong_place(Release { image, version }: &Release) -> Option<Finding> {
    let (version, Image { repository, name, .. }) = ((*version)?, image);
    let is_misplaced = ImageFeature::NestedName.holds(version) && !repository.contains('/')
        || !ImageFeature::OnFrozenRegistry.holds(version) && repository.starts_with(FROZEN_REGISTRY);
    (image.is_kubernetes_image() && is_misplaced).then(|| {
        let message = format!("CoreDNS {version} was not published as {repository}/{name}, so it cannot be pulled");
        codes::TAG_PREFIX.warning(message).with_fix(format!("use {REGISTRY}/coredns/coredns"))
    })
}

/// What there is to say about a version that the data does not list.
pub fn unknown_release(knowledge: &Knowledge, version: Version, role: &str) -> Option<Finding> {
    let releases = knowledge.releases();
    let place = releases.binary_search(&version).err()?;
    Some(match (place.checked_sub(1).map(|before| releases[before]), releases.get(place)) {
        (Some(before), Some(after)) => codes::UNRELEASED
            .error(format!("the {role} version, CoreDNS {version}, was never released"))
            .with_fix(format!("the nearest releases are {before} and {after}")),
        (None, _) => codes::UNRELEASED
            .error(format!("the {role} version, CoreDNS {version}, is older than {}, the oldest known release", releases[0]))
            .with_fix(format!("use a release from {} to {}", releases[0], knowledge.newest())),
        (Some(newest), None) => codes::UNVERIFIED
            .warning(format!(
                "the {role} version, CoreDNS {version}, is newer than {newest}, the newest known release: changes since then were not checked"
            ))
            .with_fix("read that release's notes, update kubectl-kcp, or pass newer data with --data"),
    })
}

pub(crate) fn wrong_prefix(Release { image, version }: &Release) -> Option<Finding> {
    let Image { repository, name, pin: Pin { tag: Some(tag), digest: None } } = image else { return None };
    let prefixed = image.tags_have_prefix((*version)?)?;
    (tag.starts_with('v') != prefixed).then(|| {
        let (spelling, right) = if prefixed { ("with", format!("v{tag}")) } else { ("without", tag[1..].to_owned()) };
        let message = format!("{repository}/{name} spells its tags {spelling} a `v`, so {tag} cannot be pulled");
        codes::TAG_PREFIX.warning(message).with_fix(format!("use the tag {right}"))
    })
}
