//! Where CoreDNS's own images are published, and how they are named there.

use super::{
    ImageFeature, NAME,
    node_cache::{self, NodeCache},
};
use crate::{
    corefile::{Build, Knowledge},
    kubeadm::{FROZEN_REGISTRY, REGISTRY},
    kubernetes::Image,
    version::Version,
};

pub trait CorednsImage {
    /// The release, from the tag or else from a digest that CoreDNS published. For node-cache, the one that it embeds.
    fn version(&self, knowledge: &Knowledge) -> Option<Version>;
    /// Whether it is on Kubernetes' own registry, old or new.
    fn is_kubernetes_image(&self) -> bool;
    /// Follows the renaming of Kubernetes' image to `coredns/coredns`, if `release` came after it.
    fn nest_for(&mut self, release: Version);
    /// Whether it is known to be CoreDNS's own build, or Kubernetes' own of node-cache. A mirror may hold any build.
    fn is_upstream(&self, knowledge: &Knowledge) -> bool;

    /// Which plugins it may have.
    fn build(&self, knowledge: &Knowledge) -> Build;
    /// Whether tags of `release` start with `v` in this repository, where that is known.
    fn tags_have_prefix(&self, release: Version) -> Option<bool>;
}

impl CorednsImage for Image {
    fn version(&self, knowledge: &Knowledge) -> Option<Version> {
        if node_cache::is_its_image(self) {
            return NodeCache::of(self).map(|build| build.coredns);
        }
        self.pin.version().or_else(|| knowledge.release_of_digest(self.pin.digest.as_ref()?))
    }

    fn is_kubernetes_image(&self) -> bool {
        let registry = self.repository.strip_suffix("/coredns").unwrap_or(&self.repository);
        self.name == NAME && [REGISTRY, FROZEN_REGISTRY].contains(&registry)
    }

    fn nest_for(&mut self, release: Version) {
        if self.is_kubernetes_image() && !self.repository.contains('/') && ImageFeature::NestedName.holds(release) {
            self.repository.push_str("/coredns");
        }
    }

    fn is_upstream(&self, knowledge: &Knowledge) -> bool {
        (self.is_kubernetes_image() || is_docker_hub_image(self) || is_kubernetes_node_cache(self))
            && self.pin.suffix().is_empty()
            || self.pin.digest.as_ref().is_some_and(|digest| knowledge.release_of_digest(digest).is_some())
    }

    fn build(&self, knowledge: &Knowledge) -> Build {
        let is_upstream = self.is_upstream(knowledge);
        match NodeCache::of(self) {
            Some(build) => Build::NodeCache { plugins: build.plugins(), is_upstream },
            None if is_upstream => Build::Upstream,
            None => Build::Custom,
        }
    }

    fn tags_have_prefix(&self, release: Version) -> Option<bool> {
        if self.is_kubernetes_image() {
            Some(ImageFeature::NestedName.holds(release) || self.repository.contains('/'))
        } else {
            is_docker_hub_image(self).then_some(false)
        }
    }
}

fn is_docker_hub_image(image: &Image) -> bool {
    image.name == NAME
        && ["coredns", "docker.io/coredns", "index.docker.io/coredns"].contains(&image.repository.as_str())
}

fn is_kubernetes_node_cache(image: &Image) -> bool {
    let registry = image.repository.strip_suffix("/dns").unwrap_or(&image.repository);
    [REGISTRY, FROZEN_REGISTRY].contains(&registry) && NodeCache::of(image).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_print_as_written() {
        let digest = format!("sha256:{}", "0".repeat(64));
        for (text, repository, tag) in [
            ("coredns".to_owned(), "", None),
            ("coredns/coredns:1.11.1".to_owned(), "coredns", Some("1.11.1")),
            ("mirror.example:5000/coredns".to_owned(), "mirror.example:5000", None),
            (format!("mirror.example:5000/dns/coredns:v1.10.1@{digest}"), "mirror.example:5000/dns", Some("v1.10.1")),
            (format!("[::1]:5000/coredns@{digest}"), "[::1]:5000", None),
        ] {
            let image: Image = text.parse().unwrap();
            assert_eq!((image.repository.as_str(), image.pin.tag.as_deref()), (repository, tag));
            assert_eq!(image.to_string(), text);
        }
    }

    #[test]
    fn malformed_references_are_refused() {
        for text in
            ["", "/coredns", "a//coredns", "https://a/coredns", "a/coredns:", "a/coredns:v1 x", "a/coredns@sha256:00"]
        {
            assert!(text.parse::<Image>().is_err(), "{text}");
        }
    }
}
