//! Image references, split without normalising, so that each prints exactly as it was written.

use std::{fmt, str::FromStr};

use serde::{Serialize, Serializer};

use crate::version::Version;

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
    let is_valid = is_host && parts.all(|part| is_name(part) && !part.contains(char::is_uppercase));
    if is_valid { Ok(repository.to_owned()) } else { Err(ImageError::Repository(text.to_owned())) }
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
    /// The shortest name that tells this image from another of the same repository.
    pub fn label(&self) -> &str {
        self.pin.tag.as_deref().or(self.pin.digest.as_deref()).unwrap_or("latest")
    }
}

impl Serialize for Image {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
