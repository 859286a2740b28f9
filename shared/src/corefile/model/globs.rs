//! Finds the file names that a glob may match, without trying each of them.

use std::cell::{Cell, OnceCell};

use itertools::Itertools;

use crate::budget::Meter;

/// Sorting costs about as much as trying every name against this many globs.
const SCANS_BEFORE_SORTING: usize = 16;

/// The names of some files, without their folders.
pub struct FileNames {
    /// Each name between two slashes, which no name has, so that a search can ask for either end.
    text: Vec<u8>,
    /// Where each name's first slash stands.
    starts: Vec<usize>,
    scans: Cell<usize>,
    /// Every ending of every name, in order, so that those which begin with some text stand together.
    endings: OnceCell<Vec<Ending>>,
}

#[derive(Clone, Copy)]
struct Ending {
    start: u32,
    name: u32,
}

impl FileNames {
    pub fn of(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (mut text, mut starts) = (Vec::new(), Vec::new());
        for name in names {
            starts.push(text.len());
            text.extend([b"/", name.as_ref().as_bytes(), b"/"].into_iter().flatten());
        }
        Self { text, starts, scans: Cell::new(0), endings: OnceCell::new() }
    }

    /// The positions, ascending, of all the names that `glob` matches or spells, and perhaps of others.
    pub fn candidates(&self, glob: &str, meter: Meter) -> Vec<usize> {
        self.scans.set(self.scans.get() + 1);
        if self.scans.get() <= SCANS_BEFORE_SORTING {
            return (0..self.starts.len()).collect();
        }
        let endings = match self.endings.get() {
            Some(endings) => endings,
            None if !meter.charge(500 * self.text.len(), size_of::<Ending>() * self.text.len()) => return Vec::new(),
            None => self.endings.get_or_init(|| self.sorted_endings()),
        };
        let beginning_with = |piece: &str| {
            meter.spend(1000 + piece.len());
            let rest = &endings[endings.partition_point(|ending| self.bytes(*ending) < piece.as_bytes())..];
            &rest[..rest.partition_point(|ending| self.bytes(*ending).starts_with(piece.as_bytes()))]
        };
        let framed = format!("/{glob}/");
        let rarest = literal_pieces(&framed).map(beginning_with).min_by_key(|found| found.len()).unwrap_or(endings);
        meter.spend(30 * rarest.len());
        rarest.iter().map(|ending| ending.name as usize).sorted_unstable().dedup().collect()
    }

    fn end_of(&self, name: usize) -> usize {
        self.starts.get(name + 1).copied().unwrap_or(self.text.len())
    }

    fn bytes(&self, ending: Ending) -> &[u8] {
        &self.text[ending.start as usize..self.end_of(ending.name as usize)]
    }

    fn sorted_endings(&self) -> Vec<Ending> {
        let of_name = |(name, &start)| {
            (start..self.end_of(name)).map(move |start| Ending { start: start as u32, name: name as u32 })
        };
        let mut endings: Vec<_> = self.starts.iter().enumerate().flat_map(of_name).collect();
        endings.sort_unstable_by_key(|&ending| self.bytes(ending));
        endings
    }
}

/// Stretches of a glob that every match has in it. What lies from its first class to its last is left out.
fn literal_pieces(glob: &str) -> impl Iterator<Item = &str> {
    let (before, classes) = glob.split_once('[').unwrap_or((glob, ""));
    let after = classes.rsplit_once(']').map_or("", |(_, after)| after);
    [before, after].into_iter().flat_map(|part| part.split(['*', '?', '\\'])).filter(|piece| !piece.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;
    use crate::corefile::glob_matches;

    fn sorted(names: &[String]) -> FileNames {
        let index = FileNames::of(names);
        index.scans.set(SCANS_BEFORE_SORTING);
        index
    }

    #[test]
    fn a_glob_is_tried_only_against_names_with_its_rarest_text() {
        let index = sorted(&(0..1000).map(|number| format!("zone-{number:03}.server")).collect::<Vec<_>>());
        for glob in ["zone-123*", "*123.server", "z*-123?server", "[yz]one-123.*"] {
            assert_eq!(index.candidates(glob, Meter::UNLIMITED), [123], "{glob}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_match_is_left_out(names in prop::collection::vec(r"[abé*\[\]]{1,4}", 40), glob in r"[abé*?\[\]\\^-]{0,5}") {
            let candidates = sorted(&names).candidates(&glob, Meter::UNLIMITED);
            for (position, name) in names.iter().enumerate() {
                prop_assert!(candidates.contains(&position) || !glob_matches(&glob, name) && glob != *name, "{name}");
            }
        }
    }
}
