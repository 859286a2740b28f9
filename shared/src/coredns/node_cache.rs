//! node-local-dns's `node-cache`: a CoreDNS with fewer plugins and more flags, from `data/node-cache.txt`.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::LazyLock};

use serde::Deserialize;

use super::image_features::releases_between;
use crate::{
    kubernetes::{Container, Image},
    table,
    version::Version,
};

pub(crate) const PROGRAM: &str = "node-cache";
/// Where it looks for the template of its Corefile, unless `-basecorefile` says otherwise.
pub(super) const BASE_COREFILE: &str = "/etc/coredns/Corefile.base";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Trait {
    Embeds,
    Plugin,
    Value,
    Switch,
    Placeholder,
}

struct Row {
    kind: Trait,
    word: &'static str,
    tags: RangeInclusive<Version>,
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    table::rows(include_str!("../../data/node-cache.txt"))
        .map(|row| Row { kind: table::keyword(row[0]), word: row[1], tags: releases_between(row[2], row[3]) })
        .collect()
});

/// Vendors and mirrors put words before the name, as in `hardened-dns-node-cache`.
pub(crate) fn is_its_image(image: &Image) -> bool {
    image.name.ends_with("dns-node-cache")
}

pub(crate) fn runs_in(container: &Container) -> bool {
    container.image.contains(PROGRAM) && container.image.parse().is_ok_and(|image| is_its_image(&image))
}

/// Whether `word` starts with a placeholder that it replaces itself.
pub(super) fn fills_in(word: &str) -> bool {
    ROWS.iter().any(|row| row.kind == Trait::Placeholder && word.starts_with(row.word))
}

/// Whether any build has a flag of this name.
pub(super) fn ever_had_flag(name: &str) -> bool {
    ROWS.iter().any(|row| matches!(row.kind, Trait::Value | Trait::Switch) && row.word == name)
}

/// A build that the data describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NodeCache {
    pub tag: Version,
    pub coredns: Version,
}

impl NodeCache {
    pub(crate) fn of(image: &Image) -> Option<Self> {
        if !is_its_image(image) {
            return None;
        }
        let tag = image.pin.version()?;
        let embeds = ROWS.iter().find(|row| row.kind == Trait::Embeds && row.tags.contains(&tag))?;
        Some(Self { tag, coredns: embeds.word.parse().ok()? })
    }

    pub(super) fn has(self, kind: Trait, word: &str) -> bool {
        ROWS.iter().any(|row| row.kind == kind && row.word == word && row.tags.contains(&self.tag))
    }

    pub(super) fn plugins(self) -> &'static [&'static str] {
        /// By the first tag that has them, ascending.
        static SETS: LazyLock<Vec<(Version, Vec<&str>)>> = LazyLock::new(|| {
            let plugins = || ROWS.iter().filter(|row| row.kind == Trait::Plugin);
            let firsts: BTreeSet<_> = plugins().map(|row| *row.tags.start()).collect();
            let set_of = |tag| plugins().filter(|row| row.tags.contains(&tag)).map(|row| row.word).collect();
            firsts.into_iter().map(|tag| (tag, set_of(tag))).collect()
        });
        SETS.iter().rfind(|(first, _)| *first <= self.tag).map_or(&[], |(_, set)| set)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corefile::Knowledge;

    #[test]
    fn each_build_embeds_a_real_release_that_has_its_plugins() {
        let knowledge = Knowledge::builtin();
        for row in ROWS.iter().filter(|row| row.kind == Trait::Embeds) {
            for tag in [row.tags.start(), row.tags.end()] {
                let build = NodeCache::of(&format!("k8s-dns-node-cache:{tag}").parse().unwrap()).unwrap();
                assert!(knowledge.releases().contains(&build.coredns), "{tag}");
                let is_listed = |row: &Row| build.plugins().contains(&row.word) == build.has(Trait::Plugin, row.word);
                assert!(ROWS.iter().all(is_listed), "{tag}");
                assert!(build.plugins().iter().all(|plugin| knowledge.has_plugin(plugin, build.coredns)), "{tag}");
            }
        }
    }
}
