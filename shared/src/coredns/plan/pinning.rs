//! Keeps `kubeadm-config` such that kubeadm computes the image that runs.

use super::{installed::Installed, target::Target};
use crate::{
    coredns::{ImageFeature, NAME, codes},
    hint::{Command, Fix, Subcommand},
    kubeadm::{ClusterSettings, DnsImage, Kubeadm, KubeadmConfig},
    kubernetes::{Image, Pin},
    plan::{Finding, Step},
    upstream::Upstream,
    version::Version,
};

/// The `dns` keys that change least and make kubeadm compute the target.
pub(crate) fn dns_for(
    installed: &Installed,
    settings: &ClusterSettings,
    target: &Target,
    findings: &mut Vec<Finding>,
) -> DnsImage {
    let (request, image, present) = (installed.request, &target.release.image, &settings.dns.image);
    let known = installed.kubernetes_now.and_then(Kubeadm::of);
    // A kubeadm beyond the data most likely names images as the last one does. Its tag is unknown.
    let kubeadm =
        known.unwrap_or(Kubeadm { coredns: request.knowledge.newest(), confirmed: false, ..Kubeadm::newest() });
    let computes = |dns_repository: &str| {
        let repository =
            [dns_repository, &settings.image_repository].into_iter().find(|repository| !repository.is_empty());
        kubeadm.image(repository.map(|repository| repository.trim_end_matches('/')), None).repository
            == image.repository
    };
    let repository =
        [present.image_repository.as_str(), "", &image.repository].into_iter().find(|repository| computes(repository));
    let (Some(repository), true, Some(tag)) = (repository, image.name == NAME, &image.pin.tag) else {
        let message = format!("kubeadm cannot be made to compute {image}, so `kubeadm upgrade` would replace it");
        let fix = "pass `--skip-phases=addon/coredns` to kubeadm, or set `dns.disabled: true` from Kubernetes 1.31";
        findings.push(codes::KUBEADM_DRIFT.warning(message).with_fix(fix).on(&KubeadmConfig::reference()));
        return present.clone();
    };

    // Pinning the next kubeadm's own release would hold CoreDNS there through every upgrade after it.
    let next = installed.kubernetes_next.and_then(Kubeadm::of);
    let is_default = known.into_iter().chain(next).any(|kubeadm| kubeadm.tag() == *tag);
    let pinned = present.image_tag.parse::<Pin>();
    let is_pinned = pinned.is_ok_and(|pin| pin.tag == image.pin.tag && (pin.digest.is_none() || pin == image.pin));
    // Nobody asked for this tag, and kubeadm's next one may be newer: a pin would only hold it back.
    let is_passing_through = *image == installed.running.image
        && request.to.is_none()
        && *repository == present.image_repository
        && (!kubeadm.confirmed || target.version < kubeadm.coredns);
    let image_tag = if is_pinned && !request.unpin {
        present.image_tag.clone()
    } else if request.unpin || is_default || is_passing_through {
        String::new()
    } else {
        image.pin.to_string()
    };
    if request.unpin && !is_default && known.is_some_and(|kubeadm| kubeadm.coredns <= target.version) {
        let (own, ships) = (kubeadm.tag(), kubeadm.ships());
        let message = format!("without a pin, this kubeadm would replace {tag} with {own}, which it {ships}");
        let fix = "unpin only just before upgrading to a kubeadm that ships this release or a newer one";
        findings.push(codes::KUBEADM_DRIFT.warning(message).with_fix(fix));
    }
    DnsImage { image_repository: repository.to_owned(), image_tag }
}

pub(crate) const RESTORE: &str = "Restore the `dns` keys of kubeadm-config";

pub(crate) fn step(
    description: &str,
    config: &KubeadmConfig,
    wanted: &DnsImage,
    findings: &mut Vec<Finding>,
) -> Option<Step> {
    if *wanted == config.settings.dns.image {
        return None;
    }
    let reference = KubeadmConfig::reference();
    let Some(text) = config.with_dns_image(wanted) else {
        let message =
            format!("the `dns` keys of {reference} cannot be edited in place, so kubeadm will compute another image");
        let fix = format!("edit it so that `dns` holds {}", serde_json::json!(wanted));
        findings.push(codes::KUBEADM_DRIFT.warning(message).with_fix(fix).naming(&reference));
        return None;
    };
    Step::patch(description, &reference, config.edit_to(text))
}

pub(crate) fn pin_notice(present: &DnsImage, wanted: &DnsImage) -> Option<Finding> {
    let verb = if present.image_tag == wanted.image_tag { "pins" } else { "will pin" };
    let message =
        format!("kubeadm-config {verb} CoreDNS to {}: later `kubeadm upgrade` runs keep that tag", wanted.image_tag);
    let finding = codes::PINNED.info(message).with_fix(Fix::of_flags("once kubeadm is to choose again, pass --unpin"));
    (!wanted.image_tag.is_empty()).then(|| finding.on(&KubeadmConfig::reference()))
}

/// kubeadm refuses to upgrade a cluster whose CoreDNS its migration library does not know.
pub(crate) fn migration_warning(installed: &Installed, target: Version) -> Option<Finding> {
    let kubernetes = installed.kubernetes_next?;
    let unverified = Upstream::Kubernetes.unverified(kubernetes);
    let kubeadm = Kubeadm::of(kubernetes).or(unverified.map(|_| Kubeadm::newest()))?;
    let (limit, fix) = if ImageFeature::UnknownToMigrationLibrary.holds(target) {
        ("no kubeadm knows that release".to_owned(), "choose the next release, or pass".to_owned())
    } else if target > kubeadm.coredns {
        if let Some(unverified) = unverified {
            let message = format!("cannot tell whether kubeadm can migrate from CoreDNS {target}: {unverified}");
            return Some(codes::KUBEADM_UNVERIFIED.warning(message).with_fix("`kubeadm upgrade plan` tells"));
        }
        let first =
            Kubeadm::first_to_know(target).map(|first| format!("go to Kubernetes {} or later, or pass", first.since));
        (format!("it knows releases up to {}", kubeadm.coredns), first.unwrap_or_else(|| "pass".to_owned()))
    } else {
        return None;
    };
    let message = format!(
        "kubeadm {kubernetes} cannot migrate from CoreDNS {target}, so its `kubeadm upgrade` will fail a preflight check: {limit}"
    );
    let fix = format!("{fix} --ignore-preflight-errors=CoreDNSUnsupportedPlugins,CoreDNSMigration to kubeadm");
    Some(codes::KUBEADM_CANNOT_MIGRATE.warning(message).with_fix(fix))
}

/// Going back leaves a pin that was there before the upgrade, or was edited since.
pub(crate) fn stale_pin(dns: &DnsImage, restored: &Image) -> Option<Finding> {
    let pinned = dns.image_tag.parse::<Pin>().ok().filter(|pin| pin.tag != restored.pin.tag)?;
    let message = format!("kubeadm-config still pins CoreDNS to {pinned}, which the next upgrade would install again");
    let command = Command::plugin(Subcommand::CorednsApply).with(["--to", &restored.pin.to_string()]);
    let fix = Fix::run("afterwards, run ", command);
    Some(codes::KUBEADM_DRIFT.warning(message).with_fix(fix).on(&KubeadmConfig::reference()))
}
