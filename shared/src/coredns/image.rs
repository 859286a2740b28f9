//! Image references, split without normalising, so that each prints exactly as it was written.

use std::{fmt, str::FromStr};

use super::{NAME, traits::Trait};
use crate::{corefile::knowledge::Knowledge, version::Version};

pub const REGISTRY: &str = "registry.k8s.io";
/// Kubernetes' registry until 2023, which gets no new images.
pub const FROZEN_REGISTRY: &str = "k8s.gcr.io";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Everything before the last `/`; empty for a bare name.
    pub repository: String,
    pub name: String,
    pub pin: Pin,
}

/// The `TAG[@DIGEST]` of an image.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pin {
    pub tag: Option<String>,
    pub digest: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImageError {
    #[error("`{0}` is not an image repository: expected a host and path, such as registry.example:5000/dns")]
    Repository(String),
    #[error("`{0}` is not an image tag: expected letters, digits and `_.-`, such as v1.12.1")]
    Tag(String),
    #[error("`{0}` is not an image digest: expected sha256: and 64 hexadecimal digits")]
    Digest(String),
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

/// Checks a repository, and drops the `/` that people leave at its end.
pub fn parse_repository(text: &str) -> Result<String, ImageError> {
    let repository = text.trim_end_matches('/');
    let mut parts = repository.split('/');
    let host = parts.next().unwrap_or_default();
    let is_host = !host.ends_with(':') && is_name(&host.replace([':', '[', ']'], ""));
    (is_host && parts.all(|part| is_name(part) && !part.contains(char::is_uppercase)))
        .then(|| repository.to_owned())
        .ok_or_else(|| ImageError::Repository(text.to_owned()))
}

impl Pin {
    fn new(tag: Option<&str>, digest: Option<&str>) -> Result<Self, ImageError> {
        if let Some(tag) = tag.filter(|tag| !is_name(tag) || tag.len() > 128 || tag.starts_with(['.', '-'])) {
            return Err(ImageError::Tag(tag.to_owned()));
        }
        let is_digest = |digest: &str| {
            matches!(digest.split_once(':'), Some((algorithm, hex))
                if matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
                    && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        match digest {
            Some(digest) if !is_digest(digest) => Err(ImageError::Digest(digest.to_owned())),
            _ => Ok(Self { tag: tag.map(str::to_owned), digest: digest.map(str::to_owned) }),
        }
    }

    pub fn version(&self) -> Option<Version> {
        self.tag.as_ref()?.parse().ok()
    }

    /// What a vendor added to the version in the tag.
    pub fn suffix(&self) -> &str {
        self.tag.as_ref().and_then(|tag| Version::with_suffix(tag).ok()).map_or("", |(_, suffix)| suffix)
    }
}

fn split_digest(text: &str) -> (&str, Option<&str>) {
    text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)))
}

impl FromStr for Pin {
    type Err = ImageError;

    fn from_str(text: &str) -> Result<Self, ImageError> {
        let (tag, digest) = split_digest(text);
        Self::new(Some(tag), digest)
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.tag.as_deref().unwrap_or_default())?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

impl FromStr for Image {
    type Err = ImageError;

    fn from_str(text: &str) -> Result<Self, ImageError> {
        let (rest, digest) = split_digest(text);
        let (repository, last) = rest.rsplit_once('/').unwrap_or(("", rest));
        let (name, tag) = last.split_once(':').map_or((last, None), |(name, tag)| (name, Some(tag)));
        if !is_name(name) || rest.contains('/') && parse_repository(repository).as_deref() != Ok(repository) {
            return Err(ImageError::Repository(text.to_owned()));
        }
        Ok(Self { repository: repository.to_owned(), name: name.to_owned(), pin: Pin::new(tag, digest)? })
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.repository.is_empty() { "" } else { "/" };
        let colon = if self.pin.tag.is_some() { ":" } else { "" };
        write!(f, "{}{slash}{}{colon}{}", self.repository, self.name, self.pin)
    }
}

impl Image {
    /// The release, from the tag or else from a digest that CoreDNS published.
    pub fn version(&self, knowledge: &Knowledge) -> Option<Version> {
        self.pin.version().or_else(|| knowledge.release_of_digest(self.pin.digest.as_ref()?))
    }

    /// The shortest name that tells this image from another of the same repository.
    pub fn label(&self) -> &str {
        self.pin.tag.as_deref().or(self.pin.digest.as_deref()).unwrap_or("latest")
    }

    /// Whether it is on Kubernetes' own registry, old or new.
    pub fn is_kubernetes_image(&self) -> bool {
        let registry = self.repository.strip_suffix("/coredns").unwrap_or(&self.repository);
        self.name == NAME && [REGISTRY, FROZEN_REGISTRY].contains(&registry)
    }

    /// Follows the renaming of Kubernetes' image to `coredns/coredns`, if `release` came after it.
    pub fn nest_for(&mut self, release: Version) {
        if self.is_kubernetes_image() && !self.repository.contains('/') && Trait::NestedName.holds(release) {
            self.repository.push_str("/coredns");
        }
    }

    fn is_docker_hub_image(&self) -> bool {
        self.name == NAME
            && ["coredns", "docker.io/coredns", "index.docker.io/coredns"].contains(&self.repository.as_str())
    }

    /// Whether it is known to be CoreDNS's own build. A mirror may hold any build.
    pub fn is_upstream(&self, knowledge: &Knowledge) -> bool {
        (self.is_kubernetes_image() || self.is_docker_hub_image()) && self.pin.suffix().is_empty()
            || self.pin.digest.as_ref().is_some_and(|digest| knowledge.release_of_digest(digest).is_some())
    }

    /// Whether tags of `release` start with `v` in this repository, where that is known.
    pub fn tags_have_prefix(&self, release: Version) -> Option<bool> {
        if self.is_kubernetes_image() {
            Some(Trait::NestedName.holds(release) || self.repository.contains('/'))
        } else {
            self.is_docker_hub_image().then_some(false)
        }
    }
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
