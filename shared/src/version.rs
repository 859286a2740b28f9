//! Release numbers of CoreDNS and Kubernetes, ordered by major.minor.patch alone.

use std::{
    cmp::Ordering,
    hash::{Hash, Hasher},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

/// The numeric core of a version. Vendor suffixes carry no order, so they are not kept.
#[derive(Clone, Copy, Debug, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(into = "String", try_from = "String")]
#[display("{major}.{minor}.{patch}")]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
    /// It was written as an alpha, a beta or a release candidate. Comparisons ignore this.
    pub is_pre_release: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a version: expected three numbers, such as 1.12.1 or v1.12.1-vendor.2")]
pub struct VersionError(pub String);

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch, is_pre_release: false }
    }

    fn numbers(self) -> [u32; 3] {
        [self.major, self.minor, self.patch]
    }

    /// Reads a version as people name Kubernetes releases, where `1.34` means 1.34.0.
    pub fn parse_allowing_minor(text: &str) -> Result<Self, VersionError> {
        text.parse().or_else(|error| format!("{text}.0").parse().map_err(|_| error))
    }

    /// Splits an image tag into its version and whatever a vendor put after it.
    pub(crate) fn with_suffix(tag: &str) -> Result<(Self, &str), VersionError> {
        fn number(text: &str) -> Option<(u32, &str)> {
            let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
            Some((digits.parse().ok()?, rest))
        }
        let split = || {
            let (major, rest) = number(tag.strip_prefix('v').unwrap_or(tag))?;
            let (minor, rest) = number(rest.strip_prefix('.')?)?;
            let (patch, suffix) = number(rest.strip_prefix('.')?)?;
            let plain = suffix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte));
            let is_pre_release = ["-alpha", "-beta", "-rc"].iter().any(|stage| suffix.starts_with(stage));
            plain.then_some((Self { major, minor, patch, is_pre_release }, suffix))
        };
        split().ok_or_else(|| VersionError(tag.to_owned()))
    }

    /// The first release of this version's minor.
    pub(crate) const fn minor_release(self) -> Self {
        Self::new(self.major, self.minor, 0)
    }

    /// The minor that an upgrade to `target` would skip, which kubeadm and Cluster API both refuse.
    pub(crate) fn minor_skipped_by(self, target: Self) -> Option<Self> {
        (target.minor_release() > self.next_minor()).then(|| self.next_minor())
    }

    /// The first release of the following minor.
    pub fn next_minor(self) -> Self {
        Self::new(self.major, self.minor.saturating_add(1), 0)
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.numbers() == other.numbers()
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.numbers().cmp(&other.numbers())
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Version {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.numbers().hash(state);
    }
}

impl FromStr for Version {
    type Err = VersionError;

    fn from_str(tag: &str) -> Result<Self, Self::Err> {
        Self::with_suffix(tag).map(|(version, _)| version)
    }
}

impl TryFrom<String> for Version {
    type Error = VersionError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vendor_suffixes_do_not_change_the_version() {
        for suffix in [
            "",
            "-eks-1-28-4",
            "-eksbuild.4",
            "_vmware.1",
            "-hotfix.20240101",
            "-2",
            "-build20240305",
            "-fips",
            "+k3s1",
        ] {
            for prefix in ["", "v"] {
                let tag = format!("{prefix}1.10.1{suffix}");
                assert_eq!(Version::with_suffix(&tag), Ok((Version::new(1, 10, 1), suffix)));
            }
        }
    }

    #[test]
    fn floating_and_malformed_tags_are_not_versions() {
        for tag in ["", "latest", "v1.11", "1.11.x", "1.11.1 ", "1.99999999999.0", "-1.2.3"] {
            assert!(tag.parse::<Version>().is_err(), "{tag}");
        }
        assert_eq!(Version::parse_allowing_minor("v1.34"), Ok(Version::new(1, 34, 0)));
        assert!(Version::parse_allowing_minor("1").is_err());
    }
}
