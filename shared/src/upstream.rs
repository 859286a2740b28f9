//! How far this build's data on Kubernetes and Cluster API goes, from `data/newest-patches.txt`.

use std::{fmt, sync::LazyLock};

use crate::{table, version::Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upstream {
    ClusterApi,
    Kubernetes,
}

/// A release that the data does not vouch for. It displays as a sentence that says why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unverified {
    upstream: Upstream,
    release: Version,
    /// The newest known patch of its minor, or else the newest release of all.
    nearest: Version,
}

fn newest_patches(name: &str) -> Vec<Version> {
    let rows = table::rows(include_str!("../data/newest-patches.txt")).filter(|row| row[0] == name);
    rows.flat_map(|row| row.into_iter().skip(1)).map(|word| word.parse().expect("a version")).collect()
}

impl Upstream {
    fn newest_patches(self) -> &'static [Version] {
        static CLUSTER_API: LazyLock<Vec<Version>> = LazyLock::new(|| newest_patches("cluster-api"));
        static KUBERNETES: LazyLock<Vec<Version>> = LazyLock::new(|| newest_patches("kubernetes"));
        match self {
            Self::ClusterApi => &CLUSTER_API,
            Self::Kubernetes => &KUBERNETES,
        }
    }

    pub fn newest(self) -> Version {
        *self.newest_patches().last().expect("the data lists releases")
    }

    /// `None` also for a minor before the data, of which a newer build would know no more.
    pub fn unverified(self, release: Version) -> Option<Unverified> {
        let nearest = *self.newest_patches().iter().rfind(|patch| patch.minor_release() <= release)?;
        (release > nearest || release.is_pre_release).then_some(Unverified { upstream: self, release, nearest })
    }
}

impl fmt::Display for Unverified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { upstream, release, nearest } = *self;
        let (name, v) = match upstream {
            Upstream::ClusterApi => ("Cluster API", "v"),
            Upstream::Kubernetes => ("Kubernetes", ""),
        };
        if release <= nearest {
            return write!(f, "this build does not know the pre-releases of {name} {v}{release}");
        }
        let known = if release.minor_release() == nearest.minor_release() { "patch" } else { "release" };
        write!(f, "{name} {v}{release} is newer than {v}{nearest}, the newest known {known}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_minor_ends_at_its_newest_patch() {
        for upstream in [Upstream::ClusterApi, Upstream::Kubernetes] {
            let patches = upstream.newest_patches();
            assert!(patches.windows(2).all(|pair| pair[0].next_minor() == pair[1].minor_release()));
            for &newest in patches {
                let is_verified = |text: String| upstream.unverified(text.parse().unwrap()).is_none();
                assert!(is_verified(format!("v{newest}")) && is_verified(format!("v{newest}-eks-1+build")));
                assert!(!is_verified(format!("v{newest}-rc.1")));
                assert!(!is_verified(Version { patch: newest.patch + 1, ..newest }.to_string()));
            }
            assert!(upstream.unverified(upstream.newest().next_minor()).is_some());
            assert_eq!(upstream.unverified(Version::new(1, 2, 99)), None);
        }
    }
}
