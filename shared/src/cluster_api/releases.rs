//! What each release of KubeadmControlPlane does, from `data/kcp-*.txt`.

use std::{fmt, str::FromStr, sync::LazyLock};

use super::Api;
use crate::{
    table,
    upstream::{Unverified, Upstream},
    version::{Version, VersionError},
};

const ANY: u32 = u32::MAX;
const OPEN_END: Version = Version::new(ANY, ANY, ANY);

/// A run of Cluster API releases, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Releases {
    oldest: Version,
    newest: Version,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    AnnotationV1beta1,
    AnnotationV1beta2,
    KubeadmConfig,
}

/// How a release compares bootstrap configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    pub comparison: Comparison,
    pub compares_dns: bool,
    pub compares_health_timeout: bool,
    /// `kubeletExtraArgs` in the join block mark a Machine as joined, as `controlPlane` there does.
    pub kubelet_arguments_mark_join: bool,
    local_mode: (Version, Version),
}

/// How a release upgrades CoreDNS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CorednsRules {
    /// The newest CoreDNS that it can migrate from or to.
    pub newest: Version,
    /// It also moves the registry and replaces the ClusterRole, and reads tags loosely.
    pub is_legacy: bool,
    /// The skip annotation turns off its webhook's check of a changed tag.
    pub skip_waives_check: bool,
}

fn version(word: &str) -> Version {
    if word == "-" { OPEN_END } else { word.parse().expect("a version") }
}

static RULES: LazyLock<Vec<(Version, Rules)>> = LazyLock::new(|| {
    let rules = |row: &[&str]| Rules {
        comparison: match row[1] {
            "annotation-v1beta1" => Comparison::AnnotationV1beta1,
            "annotation-v1beta2" => Comparison::AnnotationV1beta2,
            "kubeadm-config" => Comparison::KubeadmConfig,
            other => panic!("`{other}` is not a comparison"),
        },
        compares_dns: row[2] == "compared",
        compares_health_timeout: row[3] == "compared",
        kubelet_arguments_mark_join: row[6] == "either",
        local_mode: (version(row[4]), version(row[5])),
    };
    table::rows(include_str!("../../data/kcp-rollout-rules.txt")).map(|row| (version(row[0]), rules(&row))).collect()
});

static COREDNS: LazyLock<Vec<(Version, CorednsRules)>> = LazyLock::new(|| {
    let rules = |row: &[&str]| CorednsRules {
        newest: version(row[1]),
        is_legacy: row[2] == "legacy",
        skip_waives_check: row[3] == "waived",
    };
    table::rows(include_str!("../../data/kcp-releases.txt")).map(|row| (version(row[0]), rules(&row))).collect()
});

impl Rules {
    pub fn api(&self) -> Api {
        if self.comparison == Comparison::AnnotationV1beta1 { Api::V1beta1 } else { Api::V1beta2 }
    }

    pub(crate) fn expects_local_mode(&self, kubernetes: Version) -> bool {
        (self.local_mode.0..self.local_mode.1).contains(&kubernetes)
    }
}

impl Releases {
    pub const fn exactly(release: Version) -> Self {
        Self { oldest: release, newest: release }
    }

    pub const fn since(oldest: Version) -> Self {
        Self { oldest, newest: OPEN_END }
    }

    /// The releases whose newest API version is `api`.
    pub(crate) fn storing(api: Api) -> Self {
        let runs = Self::since(RULES[0].0).rules().filter(|(_, rules)| rules.api() == api);
        runs.map(|(releases, _)| releases).reduce(Self::through).expect("each API version has a release")
    }

    /// The releases that can have objects of this API version.
    pub fn reading(api: Api) -> Self {
        Self::since(Self::storing(api).oldest)
    }

    pub fn through(self, later: Self) -> Self {
        Self { oldest: self.oldest.min(later.oldest), newest: self.newest.max(later.newest) }
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        // On a tie, both ends stay those of `self`, which may be marked as a pre-release.
        let (oldest, newest) = (other.oldest.max(self.oldest), self.newest.min(other.newest));
        (oldest <= newest).then_some(Self { oldest, newest })
    }

    /// An end of the run that the data does not vouch for. An open end names no release, and does not count.
    pub fn unverified(self) -> Option<Unverified> {
        let mut ends = [self.newest, self.oldest].into_iter().filter(|end| end.patch != ANY);
        ends.find_map(|end| Upstream::ClusterApi.unverified(end))
    }

    /// Each set of rules that one of these releases follows. Releases before the data have none.
    pub fn rules(self) -> impl Iterator<Item = (Releases, Rules)> {
        self.rows(&RULES)
    }

    pub(crate) fn coredns_rules(self) -> impl Iterator<Item = (Releases, CorednsRules)> {
        self.rows(&COREDNS)
    }

    fn rows<Row: Copy>(self, table: &[(Version, Row)]) -> impl Iterator<Item = (Releases, Row)> {
        table.iter().enumerate().filter_map(move |(index, &(oldest, row))| {
            let newest = table.get(index + 1).map_or(OPEN_END, |&(next, _)| match next.patch {
                0 => Version::new(next.major, next.minor - 1, ANY),
                patch => Version { patch: patch - 1, ..next },
            });
            Some((self.overlap(Self { oldest, newest })?, row))
        })
    }
}

/// `v1.11.4` is that release, and `v1.11` any release of that minor.
impl FromStr for Releases {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        text.parse().map(Self::exactly).or_else(|_| {
            Version::parse_allowing_minor(text).map(|oldest| Self { oldest, newest: Version { patch: ANY, ..oldest } })
        })
    }
}

impl fmt::Display for Releases {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { oldest, newest } = *self;
        match newest {
            _ if oldest == newest => write!(f, "v{oldest}"),
            Version { major: ANY, .. } => write!(f, "v{oldest} and later"),
            Version { major, minor, patch: ANY, .. } if oldest == newest.minor_release() => {
                write!(f, "v{major}.{minor}")
            }
            Version { major, minor, patch: ANY, .. } => write!(f, "v{oldest} to v{major}.{minor}"),
            _ => write!(f, "v{oldest} to v{newest}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_cover_every_release_without_a_gap() {
        let runs: Vec<_> = Releases::since(Version::new(1, 0, 0)).rules().map(|(run, _)| run.to_string()).collect();
        let expected = [
            "v1.6.0 to v1.6.3",
            "v1.6.4 to v1.10",
            "v1.11.0 to v1.11.3",
            "v1.11.4 to v1.11",
            "v1.12.0 to v1.12.1",
            "v1.12.2 to v1.13.5",
            "v1.13.6 to v1.13",
            "v1.14.0 to v1.14.1",
            "v1.14.2 and later",
        ];
        assert_eq!(runs, expected);
        assert_eq!(Releases::storing(Api::V1beta1).to_string(), "v1.6.0 to v1.10");
    }

    #[test]
    fn a_minor_stands_for_all_its_patches() {
        let minor: Releases = "v1.11".parse().unwrap();
        assert_eq!((minor.to_string().as_str(), minor.rules().count()), ("v1.11", 2));
        assert_eq!("1.5.9".parse::<Releases>().unwrap().rules().count(), 0);
    }
}
