//! Chooses the image to go to, once, and says where each part of it came from.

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

pub(crate) fn choose(installed: &Installed) -> Result<Target, Box<Finding>> {
    let (request, running) = (installed.request, &installed.running.image);
    let declared = declared(installed);
    let kubeadm = installed.kubernetes_next.and_then(|kubernetes| Some((kubernetes, Kubeadm::of(kubernetes)?)));
    let newer_default =
        kubeadm.filter(|(_, kubeadm)| installed.is_kubeadms && kubeadm.coredns > installed.running_version);
    let invalid = |field: &str, cause: String| {
        let finding = codes::IMAGE_INVALID.error(format!("{field} of {} cannot be used: {cause}", declared.source));
        Box::new(finding.with_fix(Fix::of_flags("correct it there, or pass --to and --image-repository")))
    };
    let mut findings = Vec::new();

    // A release that we choose has no tag yet: its spelling depends on the repository.
    let is_declared = request.to.is_none() && !request.unpin && !declared.dns.image_tag.is_empty();
    let (pin, version, source) = match (&request.to, newer_default) {
        (Some(Wanted::Tag(pin)), _) => (Some(pin.clone()), pin.version(), "--to".to_owned()),
        (Some(Wanted::Latest), _) => (None, Some(request.knowledge.newest()), "--to latest".to_owned()),
        _ if is_declared => {
            let pin: Pin =
                declared.dns.image_tag.parse().map_err(|error| invalid("dns.imageTag", format!("{error}")))?;
            let version = pin.version().or((pin.tag == running.pin.tag).then_some(installed.running_version));
            (Some(pin), version, format!("dns.imageTag of {}", declared.source))
        }
        (None, Some((kubernetes, kubeadm))) if request.declared.is_none() && running.is_upstream(request.knowledge) => {
            (None, Some(kubeadm.coredns), format!("what kubeadm {kubernetes} {}", kubeadm.ships()))
        }
        (None, _) => {
            findings.extend(newer_default.map(|(kubernetes, kubeadm)| {
                let message = format!(
                    "CoreDNS {} is older than {}, which kubeadm {kubernetes} {}",
                    running.label(),
                    kubeadm.coredns,
                    kubeadm.ships()
                );
                codes::BEHIND.info(message).with_fix(Fix::of_flags(format!(
                    "to upgrade, pass --to with your registry's tag for {}",
                    kubeadm.coredns
                )))
            }));
            let is_plain = running.pin.version() == Some(installed.running_version) && running.pin.suffix().is_empty();
            ((!is_plain).then(|| running.pin.clone()), Some(installed.running_version), "the running image".to_owned())
        }
    };
    let follows_kubeadm = installed.is_kubeadms && request.to.is_none() && !is_declared && request.declared.is_none();
    if follows_kubeadm
        && let Some(unverified) = installed.kubernetes_next.and_then(|next| Upstream::Kubernetes.unverified(next))
    {
        let finding =
            codes::KUBEADM_UNVERIFIED.warning(format!("{unverified}, so its kubeadm may ship another CoreDNS"));
        findings.push(
            finding.with_fix(Fix::of_flags(
                "update kubectl-kcp, or pass --to with the tag in `kubeadm config images list`",
            )),
        );
    }
    let version =
        version.ok_or_else(|| invalid("dns.imageTag", format!("`{}` names no release", declared.dns.image_tag)))?;

    let (repository, reason) =
        repository(installed, &declared, version).map_err(|(field, cause)| invalid(field, cause))?;
    let mut image = Image { repository, name: running.name.clone(), pin: Pin::default() };
    image.nest_for(version);
    if image.is_kubernetes_image()
        && !ImageFeature::NestedName.holds(version)
        && version != installed.running_version
        && pin.as_ref().is_none_or(|pin| !pin.to_string().starts_with('v'))
    {
        image.repository = image.repository.trim_end_matches("/coredns").to_owned();
    }
    image.pin = pin.unwrap_or_else(|| {
        if version == installed.running_version && image.repository == running.repository {
            return running.pin.clone();
        }
        let prefixed =
            image.tags_have_prefix(version).unwrap_or(!running.label().starts_with(|c: char| c.is_ascii_digit()));
        Pin { tag: Some(format!("{}{version}", if prefixed { "v" } else { "" })), digest: None }
    });
    // Both of Kubernetes' registries serve the same bytes. Nothing says so of any other two.
    let same_bytes = image.pin.tag == running.pin.tag
        && (image.repository == running.repository || image.is_kubernetes_image() && running.is_kubernetes_image());
    let asked_for_digest = matches!(&request.to, Some(Wanted::Tag(pin)) if pin.digest.is_some())
        || is_declared && image.pin.digest.is_some();
    if !asked_for_digest {
        image.pin.digest = running.pin.digest.clone().filter(|_| same_bytes || image.pin.tag.is_none());
    }

    if image.repository != running.repository {
        findings.push(
            codes::REPOSITORY
                .info(format!("the image moves from {} to {}: {reason}", running.repository, image.repository)),
        );
    }
    if running.pin.digest.is_some() && image.pin.digest.is_none() {
        let message = format!("the running image is pinned by digest, and {image} will not be");
        findings.push(
            codes::DIGEST_DROPPED
                .warning(message)
                .with_fix(Fix::of_flags(format!("to keep a pin, pass --to {}@sha256:DIGEST", image.label()))),
        );
    }
    if !running.pin.suffix().is_empty() && image.pin.suffix().is_empty() && image.repository == running.repository {
        let message = format!(
            "the running tag ends in `{}` and {} does not: the registry may not have it",
            running.pin.suffix(),
            image.label()
        );
        findings.push(codes::TAG_SUFFIX.warning(message).with_fix("pass your vendor's full tag with --to"));
    }
    Ok(Target { release: Release { image, version: Some(version) }, version, source, is_declared, findings })
}

/// The repository and the reason for it, or the field that is wrong and why.
fn repository(
    installed: &Installed,
    declared: &Declared,
    version: Version,
) -> Result<(String, String), (&'static str, String)> {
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
            let repository = parse_repository(repository).map_err(|error| (field, error.to_string()))?;
            // kubeadm 1.21.0 and 1.21.1 nested the name in mirrors too, and only that path is known to exist.
            let nested = installed.request.declared.is_none() && live.strip_suffix("/coredns") == Some(&repository);
            return Ok((
                if nested { live.clone() } else { repository },
                format!("{field} of {} says so", declared.source),
            ));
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
