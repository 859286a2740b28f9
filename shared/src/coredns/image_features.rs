//! What CoreDNS's images need and do, by release, from `data/coredns-images.txt`.

use std::{ops::RangeInclusive, sync::LazyLock};

use serde::{Deserialize, de::value::StrDeserializer};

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
        .map(|row| {
            let name =
                ImageFeature::deserialize(StrDeserializer::<serde_json::Error>::new(row[0])).expect("a known trait");
            (name, releases_between(row[1], row[2]))
        })
        .collect()
});

impl ImageFeature {
    pub fn holds(self, release: Version) -> bool {
        RANGES.iter().any(|(name, range)| *name == self && range.contains(&release))
    }
}
