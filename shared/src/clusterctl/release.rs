//! Release tags, `metadata.yaml`, and the contracts that releases implement.

use std::{cmp::Ordering, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{kubernetes::view_of, yaml};

/// A semantic version, which prints as it was written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[serde(transparent)]
#[display("{text}")]
pub struct Tag {
    #[serde(skip)]
    pub version: semver::Version,
    text: String,
}

impl Tag {
    /// Also reads `v1.20` and `1`, as clusterctl does in cert-manager's annotations.
    pub(crate) fn tolerant(text: &str) -> Result<Self, String> {
        let text = text.trim();
        text.parse().or_else(|error| {
            let padded = [".0", ".0.0"].iter().find_map(|zeros| format!("{text}{zeros}").parse::<Self>().ok());
            padded.map(|tag| Self { text: text.to_owned(), ..tag }).ok_or(error)
        })
    }

    pub(crate) fn is_stable(&self) -> bool {
        self.version.pre.is_empty()
    }

    pub fn series(&self) -> (u64, u64) {
        (self.version.major, self.version.minor)
    }

    /// The order of releases, with build metadata breaking a tie. Two builds that differ in a word
    /// have no order.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        let precedence = self.version.cmp_precedence(&other.version);
        if precedence.is_ne() {
            return Some(precedence);
        }
        let [ours, theirs] = [self, other].map(|tag| tag.version.build.split_terminator('.').collect::<Vec<_>>());
        for (ours, theirs) in ours.iter().zip(&theirs) {
            let order = match (ours.parse::<u64>(), theirs.parse::<u64>()) {
                (Ok(ours), Ok(theirs)) => ours.cmp(&theirs),
                (Ok(_), Err(_)) => Ordering::Less,
                (Err(_), Ok(_)) => Ordering::Greater,
                (Err(_), Err(_)) => (ours == theirs).then_some(Ordering::Equal)?,
            };
            if order.is_ne() {
                return Some(order);
            }
        }
        Some(ours.len().cmp(&theirs.len()))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.compare(other) == Some(Ordering::Equal)
    }

    pub(crate) fn is_after(&self, other: &Self) -> bool {
        self.compare(other) == Some(Ordering::Greater)
    }
}

impl FromStr for Tag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let version = text.strip_prefix('v').unwrap_or(text).parse();
        let version = version.map_err(|_| format!("`{text}` is not a release: expected a version such as v1.14.0"))?;
        Ok(Self { version, text: text.to_owned() })
    }
}

/// A release as a URL, a setting or an argument names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wanted {
    Latest,
    Exactly(Tag),
}

impl FromStr for Wanted {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "latest" { Ok(Self::Latest) } else { text.parse().map(Self::Exactly) }
    }
}

pub(crate) const METADATA_FILE: &str = "metadata.yaml";
const METADATA_API: &str = "clusterctl.cluster.x-k8s.io/v1alpha3";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with `apiVersion` and `releaseSeries`")]
pub(crate) struct Metadata {
    api_version: String,
    kind: String,
    release_series: Vec<Series>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, expecting = "a map of `major`, `minor` and `contract`")]
struct Series {
    major: u64,
    minor: u64,
    contract: String,
}

impl Metadata {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let documents = yaml::documents(text).map_err(|error| error.to_string())?;
        let metadata: Self = view_of(documents.first().ok_or("it is empty")?)?;
        if metadata.api_version != METADATA_API {
            Err(format!("`apiVersion` should be {METADATA_API}"))
        } else if !["", "Metadata"].contains(&metadata.kind.as_str()) {
            Err("`kind` should be Metadata".to_owned())
        } else if metadata.release_series.is_empty() {
            Err("`releaseSeries` is empty".to_owned())
        } else {
            Ok(metadata)
        }
    }

    pub(crate) fn contract_of(&self, tag: &Tag) -> Option<&str> {
        let series = self.release_series.iter().find(|series| (series.major, series.minor) == tag.series());
        series.map(|series| series.contract.as_str())
    }
}

/// The contracts that a core provider may implement, newest first.
pub(crate) fn core_contracts() -> Vec<&'static str> {
    super::facts("contract").map(|row| row[0]).collect()
}

/// The contracts that a core provider of contract `core` accepts; none if that one is not supported.
pub(crate) fn accepted_by(core: &str) -> Vec<&'static str> {
    super::facts("contract").find(|row| row[0] == core).map(|row| row[1..].to_vec()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use Ordering::{Equal, Greater, Less};

    use super::*;

    #[test]
    fn build_metadata_breaks_ties() {
        for (left, right, order) in [
            ("v1.5.3", "1.5.3", Some(Equal)),
            ("v1.5", "v1.5.0", Some(Equal)),
            ("v1.5.3-rc.1", "v1.5.3", Some(Less)),
            ("v1.5.3+9", "v1.5.4+1", Some(Less)),
            ("v1.5.3", "v1.5.3+h4fd4", Some(Less)),
            ("v1.5.3+build.10", "v1.5.3+build.9", Some(Greater)),
            ("v1.5.3+7", "v1.5.3+abc", Some(Less)),
            ("v1.5.3+abc.1", "v1.5.3+abc", Some(Greater)),
            ("v1.5.3+abc", "v1.5.3+abd", None),
        ] {
            let [left, right] = [left, right].map(|text| Tag::tolerant(text).unwrap());
            assert_eq!(left.compare(&right), order, "{left} {right}");
            assert_eq!(right.compare(&left), order.map(Ordering::reverse));
        }
    }

    #[test]
    fn metadata_is_checked_as_clusterctl_checks_it() {
        let series = "releaseSeries: [{major: 1, minor: 2, contract: v1beta1}]";
        let metadata = Metadata::parse(&format!("apiVersion: {METADATA_API}\n{series}")).unwrap();
        assert_eq!(metadata.contract_of(&"v1.2.9".parse().unwrap()), Some("v1beta1"));
        assert_eq!(metadata.contract_of(&"v1.3.0".parse().unwrap()), None);
        for (text, cause) in [
            (series.to_owned(), "apiVersion"),
            (format!("apiVersion: {METADATA_API}\nkind: Other\n{series}"), "kind"),
            (format!("apiVersion: {METADATA_API}"), "releaseSeries"),
            (String::new(), "empty"),
        ] {
            assert!(Metadata::parse(&text).unwrap_err().contains(cause), "{text}");
        }
    }
}
