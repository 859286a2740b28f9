//! Chooses the image to go to, once, and says where each part of it came from.

use std::fmt::Display;

use super::{Declared, Wanted, installed::Installed};
use crate::{
    coredns::{CorednsImage, ImageFeature, Release, codes},
    hint::Fix,
    kubeadm::{FROZEN_REGISTRY, Kubeadm, REGISTRY},
    kubernetes::{Image, Pin, parse_repository},
    plan::Finding,
    upstream::Upstream,
    version::Version,
};

pub(crate) struct Target {
    pub release: Release,
    pub version: Version,
    /// Where the tag came from, to follow "from".
    pub source: String,
    /// The tag is one that the cluster's configuration declares.
    pub is_declared: bool,
    pub findings: Vec<Finding>,
}

pub(crate) fn declared(installed: &Installed) -> Declared {
    let from_kubeadm = || {
        let settings = &installed.kubeadm_config.present()?.settings;
        Some(Declared {
            source: "kubeadm-config".to_owned(),
            image_repository: settings.image_repository.clone(),
            dns: settings.dns.image.clone(),
            next_dns: None,
        })
    };
    installed.request.declared.clone().or_else(from_kubeadm).unwrap_or_default()
}

/// The release to go to.
struct Choice {
    /// One that we choose has no tag yet: its spelling depends on the repository.
    pin: Option<Pin>,
    version: Option<Version>,
    source: String,
}

pub(crate) fn choose(installed: &Installed) -> Result<Target, Box<Finding>> {
    let (request, running, declared) = (installed.request, &installed.running.image, declared(installed));
    let is_declared = request.to.is_none() && !request.unpin && !declared.dns.image_tag.is_empty();
    let (newest, mut findings) = (request.knowledge.newest(), Vec::new());
    let Choice { pin, version, source } = match &request.to {
        Some(Wanted::Tag(pin)) => Choice { pin: Some(pin.clone()), version: pin.version(), source: "--to".into() },
        Some(Wanted::Latest) => Choice { pin: None, version: Some(newest), source: "--to latest".into() },
        None if is_declared => {
            let pin: Pin =
                declared.dns.image_tag.parse().map_err(|error| unusable(&declared, "dns.imageTag", error))?;
            let version = pin.version().or((pin.tag == running.pin.tag).then_some(installed.running_version));
            Choice { pin: Some(pin), version, source: format!("dns.imageTag of {}", declared.source) }
        }
        None => unasked(installed, &mut findings),
    };
    let no_release = || unusable(&declared, "dns.imageTag", format!("`{}` names no release", declared.dns.image_tag));
    let version = version.ok_or_else(no_release)?;
    let (repository, reason) = repository(installed, &declared, version)?;
    let image = image_of(installed, repository, pin, version, is_declared);
    findings.extend(remarks_on(running, &image, &reason));
    Ok(Target { release: Release { image, version: Some(version) }, version, source, is_declared, findings })
}

fn unusable(declared: &Declared, field: &str, cause: impl Display) -> Box<Finding> {
    let finding = codes::IMAGE_INVALID.error(format!("{field} of {} cannot be used: {cause}", declared.source));
    Box::new(finding.with_fix(Fix::of_flags("correct it there, or pass --to and --image-repository")))
}

/// Where nobody names a release: kubeadm's, if that is newer and surely in the registry, or else the running one.
fn unasked(installed: &Installed, findings: &mut Vec<Finding>) -> Choice {
    let (request, running, version) = (installed.request, &installed.running.image, installed.running_version);
    let is_plain = running.pin.version() == Some(version) && running.pin.suffix().is_empty();
    let pin = (!is_plain).then(|| running.pin.clone());
    let mut choice = Choice { pin, version: Some(version), source: "the running image".to_owned() };
    let (true, Some(kubernetes)) = (installed.is_kubeadms, installed.kubernetes_next) else { return choice };
    if let Some(kubeadm) = Kubeadm::of(kubernetes).filter(|kubeadm| kubeadm.coredns > version) {
        let (newer, ships) = (kubeadm.coredns, format!("kubeadm {kubernetes} {}", kubeadm.ships()));
        if request.declared.is_none() && running.is_upstream(request.knowledge) {
            choice = Choice { pin: None, version: Some(newer), source: format!("what {ships}") };
        } else {
            let message = format!("CoreDNS {} is older than {newer}, which {ships}", running.label());
            let fix = Fix::of_flags(format!("to upgrade, pass --to with your registry's tag for {newer}"));
            findings.push(codes::BEHIND.info(message).with_fix(fix));
        }
    }
    if request.declared.is_none()
        && let Some(unverified) = Upstream::Kubernetes.unverified(kubernetes)
    {
        let message = format!("{unverified}, so its kubeadm may ship another CoreDNS");
        let fix = Fix::of_flags("update kubectl-kcp, or pass --to with the tag in `kubeadm config images list`");
        findings.push(codes::KUBEADM_UNVERIFIED.warning(message).with_fix(fix));
    }
    choice
}

/// Spells the release's name, tag and digest as `repository` does.
fn image_of(installed: &Installed, repository: String, pin: Option<Pin>, version: Version, is_declared: bool) -> Image {
    let running = &installed.running.image;
    let mut image = Image { repository, name: running.name.clone(), pin: Pin::default() };
    image.nest_for(version);
    if image.is_kubernetes_image()
        && !ImageFeature::NestedName.holds(version)
        && version != installed.running_version
        && pin.as_ref().is_none_or(|pin| !pin.to_string().starts_with('v'))
    {
        image.repository = image.repository.trim_end_matches("/coredns").to_owned();
    }
    let starts_with_digit = running.label().starts_with(|c: char| c.is_ascii_digit());
    let prefix = if image.tags_have_prefix(version).unwrap_or(!starts_with_digit) { "v" } else { "" };
    image.pin = match pin {
        Some(pin) => pin,
        None if version == installed.running_version && image.repository == running.repository => running.pin.clone(),
        None => Pin { tag: Some(format!("{prefix}{version}")), digest: None },
    };
    // Both of Kubernetes' registries serve the same bytes. Nothing says so of any other two.
    let same_bytes = image.pin.tag == running.pin.tag
        && (image.repository == running.repository || image.is_kubernetes_image() && running.is_kubernetes_image());
    let is_asked_for = is_declared || matches!(installed.request.to, Some(Wanted::Tag(_)));
    if !is_asked_for || image.pin.digest.is_none() {
        image.pin.digest = if same_bytes || image.pin.tag.is_none() { running.pin.digest.clone() } else { None };
    }
    image
}

fn remarks_on(running: &Image, image: &Image, reason_to_move: &str) -> Vec<Finding> {
    let (mut findings, suffix, tag) = (Vec::new(), running.pin.suffix(), image.label());
    if image.repository != running.repository {
        let message = format!("the image moves from {} to {}: {reason_to_move}", running.repository, image.repository);
        findings.push(codes::REPOSITORY.info(message));
    }
    if running.pin.digest.is_some() && image.pin.digest.is_none() {
        let message = format!("the running image is pinned by digest, and {image} will not be");
        let fix = Fix::of_flags(format!("to keep a pin, pass --to {tag}@sha256:DIGEST"));
        findings.push(codes::DIGEST_DROPPED.warning(message).with_fix(fix));
    }
    if !suffix.is_empty() && image.pin.suffix().is_empty() && image.repository == running.repository {
        let message = format!("the running tag ends in `{suffix}` and {tag} does not: the registry may not have it");
        findings.push(codes::TAG_SUFFIX.warning(message).with_fix("pass your vendor's full tag with --to"));
    }
    findings
}

/// The repository and the reason for it.
fn repository(installed: &Installed, declared: &Declared, version: Version) -> Result<(String, String), Box<Finding>> {
    let live = &installed.running.image.repository;
    if let Some(repository) = &installed.request.image_repository {
        return Ok((repository.clone(), "--image-repository says so".to_owned()));
    }
    // kubeadm always writes its default registry here, so that value is no choice of anyone's.
    let general = Some(&declared.image_repository)
        .filter(|repository| ![REGISTRY, FROZEN_REGISTRY].contains(&repository.trim_end_matches('/')));
    let chosen = [("dns.imageRepository", Some(&declared.dns.image_repository)), ("imageRepository", general)];
    for (field, repository) in chosen {
        if let Some(repository) = repository.filter(|repository| !repository.is_empty()) {
            let repository = parse_repository(repository).map_err(|error| unusable(declared, field, error))?;
            // kubeadm 1.21.0 and 1.21.1 nested the name in mirrors too, and only that path is known to exist.
            let nested = installed.request.declared.is_none() && live.strip_suffix("/coredns") == Some(&repository);
            let reason = format!("{field} of {} says so", declared.source);
            return Ok((if nested { live.clone() } else { repository }, reason));
        }
    }
    let moved = installed
        .kubernetes_next
        .is_some_and(|kubernetes| Kubeadm::of(kubernetes).is_none_or(|kubeadm| kubeadm.registry == REGISTRY));
    let path = live.strip_prefix(FROZEN_REGISTRY).filter(|path| path.is_empty() || path.starts_with('/'));
    Ok(match path {
        Some(path) if moved || !ImageFeature::OnFrozenRegistry.holds(version) => {
            (format!("{REGISTRY}{path}"), format!("{FROZEN_REGISTRY} is frozen"))
        }
        _ => (live.clone(), "it was renamed in 1.8.0".to_owned()),
    })
}
