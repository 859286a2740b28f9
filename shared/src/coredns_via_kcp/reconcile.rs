//! What KCP does on finding an image in its workload cluster, when nothing tells it to skip CoreDNS.

use crate::{
    cluster_api::{CorednsRules, DnsSettings, Releases},
    coredns::{ImageFeature, NAME, kcp_tag::migration_obstacle},
    kubeadm::{FROZEN_REGISTRY, Kubeadm, REGISTRY},
    kubernetes::Image,
    version::Version,
};

/// The Kubernetes versions for which the older releases move CoreDNS to kubeadm's default registry.
const REGISTRY_MOVE: std::ops::Range<Version> = Version::new(1, 22, 0)..Version::new(1, 26, 0);

/// Ordered from most to least harmful.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reconcile {
    /// It replaces the ConfigMap and installs this image.
    Installs(String),
    /// It writes nothing to CoreDNS, and ends each reconcile with this error.
    Fails(String),
    Nothing,
}

/// The worst that any of the `releases` does.
pub(crate) fn reconcile(settings: DnsSettings, live: &Image, kubernetes: Version, releases: Releases) -> Reconcile {
    if !settings.is_configured {
        return Reconcile::Nothing;
    }
    let of_release = |(releases, rules)| match computed(settings, live, kubernetes, rules) {
        Err(cause) => Reconcile::Fails(cause),
        Ok(Computed { image, .. }) if image == live.to_string() => Reconcile::Nothing,
        Ok(Computed { image, from, to }) if to < from => {
            Reconcile::Fails(format!("it computes {image}, and does not downgrade"))
        }
        Ok(Computed { image, from, to }) => {
            migration_obstacle(releases, Some(from), to).map_or(Reconcile::Installs(image), Reconcile::Fails)
        }
    };
    let unknown = || Reconcile::Fails(format!("what Cluster API {releases} computes is not known"));
    releases.coredns_rules().map(of_release).min().unwrap_or_else(unknown)
}

/// A line for each run of the `releases` that react alike, or none if all do.
pub(crate) fn disagreement(
    settings: DnsSettings,
    live: &Image,
    kubernetes: Version,
    releases: Releases,
) -> Vec<String> {
    let mut runs: Vec<(Releases, String)> = Vec::new();
    for (run, _) in releases.coredns_rules() {
        let outcome = match reconcile(settings, live, kubernetes, run) {
            Reconcile::Installs(image) => format!("installs {image}"),
            Reconcile::Fails(_) => "fails, and leaves CoreDNS as it is".to_owned(),
            Reconcile::Nothing => "does nothing".to_owned(),
        };
        match runs.last_mut() {
            Some((earlier, same)) if *same == outcome => *earlier = earlier.through(run),
            _ => runs.push((run, outcome)),
        }
    }
    if runs.len() > 1 { runs.iter().map(|(run, outcome)| format!("{run}: {outcome}")).collect() } else { Vec::new() }
}

/// KCP's target image, the release that runs and the target's.
struct Computed {
    image: String,
    from: Version,
    to: Version,
}

fn computed(settings: DnsSettings, live: &Image, kubernetes: Version, rules: CorednsRules) -> Result<Computed, String> {
    let host = live.repository.split('/').next().unwrap_or_default();
    if !host.contains(['.', ':']) && host != "localhost" || host == "index.docker.io" || live.repository == "docker.io"
    {
        return Err(format!("it cannot parse {live}, which does not name its registry in full"));
    }
    let live_tag = live.pin.tag.as_deref().ok_or_else(|| format!("{live} has no tag"))?;
    let tag = settings.tag.unwrap_or(live_tag);
    let (from, to) = (release_of(live_tag, rules)?, release_of(tag, rules)?);

    let default = if rules.is_legacy && REGISTRY_MOVE.contains(&kubernetes) { Kubeadm::of(kubernetes) } else { None };
    let general = match settings.cluster_repository.or(default.map(|kubeadm| kubeadm.registry)) {
        Some(REGISTRY) if rules.is_legacy => {
            live.repository.strip_prefix(FROZEN_REGISTRY).map(|path| format!("{REGISTRY}{path}"))
        }
        other => other.map(str::to_owned),
    };
    let repository = settings.repository.or(general.as_deref()).unwrap_or(&live.repository);
    let repository = repository.strip_suffix('/').unwrap_or(repository);
    let is_nested =
        [REGISTRY, FROZEN_REGISTRY].contains(&repository) && live.name == NAME && ImageFeature::NestedName.holds(to);
    let image = format!("{repository}/{}{}:{tag}", if is_nested { "coredns/" } else { "" }, live.name);
    Ok(Computed { image, from, to })
}

fn release_of(tag: &str, rules: CorednsRules) -> Result<Version, String> {
    let is_semantic = || semver::Version::parse(&tag.trim_start_matches('v').replace('_', "+")).is_ok();
    let release = match tag.parse() {
        Ok(release) => (rules.is_legacy || is_semantic()).then_some(release),
        Err(_) if rules.is_legacy => None,
        Err(_) => Version::parse_allowing_minor(tag).ok(),
    };
    release.ok_or_else(|| format!("it cannot read a version from the tag {tag}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Under v1.10 and under v1.11.
    fn reactions(configuration: Value, live: &str, kubernetes: &str) -> [String; 2] {
        let kcp = json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": configuration}}});
        ["v1.10.10", "v1.11.11"].map(|release| {
            match reconcile(
                DnsSettings::of(&kcp),
                &live.parse().unwrap(),
                kubernetes.parse().unwrap(),
                release.parse().unwrap(),
            ) {
                Reconcile::Installs(image) => image,
                Reconcile::Fails(_) => "fails".to_owned(),
                Reconcile::Nothing => "nothing".to_owned(),
            }
        })
    }

    #[test]
    fn every_release_computes_these_alike() {
        let tag = |tag| json!({"dns": {"imageTag": tag}});
        let pinned = format!("mirror.example/coredns:v1.11.3@sha256:{}", "0".repeat(64));
        for (configuration, live, expected) in [
            (json!({}), "registry.k8s.io/coredns/coredns:v1.11.3", "nothing"),
            (json!(null), &pinned, "nothing"),
            (json!({}), &pinned, "mirror.example/coredns:v1.11.3"),
            (tag("v1.8.0"), "k8s.gcr.io/coredns:1.7.0", "k8s.gcr.io/coredns/coredns:v1.8.0"),
            (
                tag("v1.11.3_vmware.2"),
                "mirror.example/coredns:v1.11.3_vmware.1",
                "mirror.example/coredns:v1.11.3_vmware.2",
            ),
            (
                json!({"imageRepository": "a.example/k8s/"}),
                "registry.k8s.io/coredns/coredns:v1.9.3",
                "a.example/k8s/coredns:v1.9.3",
            ),
            (
                json!({"imageRepository": "a.example", "dns": {"imageRepository": "b.example"}}),
                "b.example/coredns:v1.9.3",
                "nothing",
            ),
            (tag("v1.9.3"), "mirror.example/coredns:v1.11.3", "fails"),
            (tag("v1.8.3"), "mirror.example/coredns:v1.8.1", "fails"),
            (tag("v1.99.0"), "mirror.example/coredns:v1.11.3", "fails"),
            (json!({}), "coredns/coredns:1.11.3", "fails"),
            (json!({}), "mirror.example/coredns:latest", "fails"),
        ] {
            assert_eq!(reactions(configuration, live, "1.33.0"), [expected; 2], "{live}");
        }
    }

    #[test]
    fn the_registry_and_the_tags_changed_in_v1_11() {
        let (mirrored, frozen) = ("mirror.example/coredns:v1.8.6", "k8s.gcr.io/coredns/coredns:v1.8.6");
        let moved = "registry.k8s.io/coredns/coredns:v1.8.6";
        assert_eq!(reactions(json!({}), frozen, "1.24.9"), [moved, "nothing"]);
        assert_eq!(reactions(json!({}), mirrored, "1.24.8"), [frozen, "nothing"]);
        assert_eq!(reactions(json!({}), frozen, "1.26.0"), ["nothing", "nothing"]);
        assert_eq!(reactions(json!({"imageRepository": "registry.k8s.io"}), mirrored, "1.30.0"), ["nothing", moved]);
        assert_eq!(reactions(json!({}), "mirror.example/coredns:1.11.1rc1", "1.30.0"), ["nothing", "fails"]);
        assert_eq!(reactions(json!({}), "mirror.example/coredns:v1.11", "1.30.0"), ["fails", "nothing"]);
    }
}
