//! What CoreDNS's images need and do, by release, from `data/coredns-images.txt`.

use std::{ops::RangeInclusive, sync::LazyLock};

use serde::Deserialize;

use crate::{table, version::Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ImageFeature {
    RootUser,
    NamedUser,
    FileCapability,
    HomeDirectory,
    EndpointSlices,
    EndpointSlicesV1Only,
    NestedName,
    OnFrozenRegistry,
    UnknownToMigrationLibrary,
}

/// The releases between two columns of a table, where `-` leaves an end open.
pub(super) fn releases_between(first: &str, last: &str) -> RangeInclusive<Version> {
    let bound =
        |word: &str, open| if word == "-" { Version::new(open, 0, 0) } else { word.parse().expect("a version") };
    bound(first, 0)..=bound(last, u32::MAX)
}

static RANGES: LazyLock<Vec<(ImageFeature, RangeInclusive<Version>)>> = LazyLock::new(|| {
    table::rows(include_str!("../../data/coredns-images.txt"))
        .map(|row| (table::keyword(row[0]), releases_between(row[1], row[2])))
        .collect()
});

impl ImageFeature {
    pub fn holds(self, release: Version) -> bool {
        RANGES.iter().any(|(name, range)| *name == self && range.contains(&release))
    }
}
