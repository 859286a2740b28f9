//! What each kubeadm installs: its CoreDNS image and its stock Corefile.

use std::sync::LazyLock;

use crate::{
    kubernetes::{Image, Pin},
    table,
    upstream::Upstream,
    version::Version,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kubeadm {
    /// The first Kubernetes version for which this holds.
    pub since: Version,
    /// The release that it ships, which is also the newest that it can migrate from.
    pub coredns: Version,
    pub registry: &'static str,
    /// Its image is `coredns/coredns`, with a `v` before the version.
    pub has_nested_image: bool,
    /// Otherwise the version is a pre-release or a later patch, which may ship another CoreDNS.
    pub confirmed: bool,
}

static RELEASES: LazyLock<Vec<Kubeadm>> = LazyLock::new(|| {
    let version = |word: &str| word.parse().expect("a version");
    table::rows(include_str!("../../data/kubeadm-releases.txt"))
        .map(|row| Kubeadm {
            since: version(row[0]),
            coredns: version(row[1]),
            registry: row[2],
            has_nested_image: row[1].starts_with('v'),
            confirmed: true,
        })
        .collect()
});

impl Kubeadm {
    /// `None` for a Kubernetes minor outside the data.
    pub fn of(kubernetes: Version) -> Option<Self> {
        let covered = kubernetes.minor_release() <= Upstream::Kubernetes.newest();
        let row = RELEASES.iter().rfind(|row| covered && row.since <= kubernetes)?;
        Some(Self { confirmed: Upstream::Kubernetes.unverified(kubernetes).is_none(), ..*row })
    }

    pub fn newest() -> Self {
        RELEASES[RELEASES.len() - 1]
    }

    /// The first kubeadm that can migrate from `coredns`.
    pub(crate) fn first_to_know(coredns: Version) -> Option<Self> {
        RELEASES.iter().find(|row| row.coredns >= coredns).copied()
    }

    /// The verb for messages about its CoreDNS.
    pub fn ships(&self) -> &'static str {
        if self.confirmed { "ships" } else { "most likely ships" }
    }

    pub fn tag(&self) -> String {
        format!("{}{}", if self.has_nested_image { "v" } else { "" }, self.coredns)
    }

    /// The image that kubeadm computes when its configuration names `repository` for CoreDNS.
    pub fn image(&self, repository: Option<&str>, pin: Option<Pin>) -> Image {
        let mut repository = repository.unwrap_or(self.registry).to_owned();
        if repository == self.registry && self.has_nested_image {
            repository.push_str("/coredns");
        }
        let pin = pin.unwrap_or(Pin { tag: Some(self.tag()), digest: None });
        Image { repository, name: "coredns".to_owned(), pin }
    }

    /// The Corefile that this kubeadm writes, for Kubernetes 1.17 and later.
    pub fn stock_corefile(&self, kubernetes: Version, domain: &str) -> String {
        let limit = if self.coredns >= Version::new(1, 7, 0) { " {\n       max_concurrent 1000\n    }" } else { "" };
        let uncached = if kubernetes >= Version::new(1, 32, 0) {
            format!(" {{\n       disable success {domain}\n       disable denial {domain}\n    }}")
        } else {
            String::new()
        };
        format!(
            ".:53 {{\n    errors\n    health {{\n       lameduck 5s\n    }}\n    ready\n    \
             kubernetes {domain} in-addr.arpa ip6.arpa {{\n       pods insecure\n       \
             fallthrough in-addr.arpa ip6.arpa\n       ttl 30\n    }}\n    prometheus :9153\n    \
             forward . /etc/resolv.conf{limit}\n    cache 30{uncached}\n    loop\n    reload\n    loadbalance\n}}\n"
        )
    }
}

pub const REGISTRY: &str = "registry.k8s.io";

/// Kubernetes' registry until 2023, which gets no new images.
pub(crate) const FROZEN_REGISTRY: &str = "k8s.gcr.io";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coredns::stock_corefile::is_stock_corefile;

    #[test]
    fn computes_the_images_that_kubeadm_lists() {
        let image = |kubernetes: &str, repository| {
            Kubeadm::of(kubernetes.parse().unwrap()).unwrap().image(repository, None).to_string()
        };
        assert_eq!(image("1.20.3", None), "k8s.gcr.io/coredns:1.7.0");
        assert_eq!(image("1.21.2", Some("k8s.gcr.io")), "k8s.gcr.io/coredns/coredns:v1.8.0");
        assert_eq!(image("1.24.9", None), "registry.k8s.io/coredns/coredns:v1.8.6");
        for (kubernetes, tag) in [("1.30.4", "1"), ("1.30.5", "3"), ("1.30.14", "3"), ("1.31.0", "1"), ("1.31.1", "3")]
        {
            assert_eq!(image(kubernetes, None), format!("registry.k8s.io/coredns/coredns:v1.11.{tag}"));
        }
        assert_eq!(image("1.34.3", Some("mirror.example/k8s")), "mirror.example/k8s/coredns:v1.12.1");
        assert_eq!(Kubeadm::of(Version::new(1, 99, 0)), None);
    }

    #[test]
    fn only_untouched_corefiles_are_stock() {
        let kubernetes = Version::new(1, 34, 3);
        let stock = Kubeadm::of(kubernetes).unwrap().stock_corefile(kubernetes, "corp.local");
        assert!(is_stock_corefile(&stock));
        assert!(!is_stock_corefile(&stock.replace("ttl 30", "ttl 5")));
        assert!(!is_stock_corefile(&stock.replace("errors\n", "errors")));
    }
}
