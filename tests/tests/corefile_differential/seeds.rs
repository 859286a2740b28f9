//! The Corefiles that mutants are made from, each cut down to what one release has.
//!
//! `options.txt` mixes the options of all releases. The checker chooses what to cut, and the real
//! CoreDNS judges that choice both ways: what is left must load, and no longer with a cut put back.

use std::ops::Range;

use kcp_shared::{corefile::check::check, version::Version};

use crate::context;

pub struct Seed {
    /// What the checker accepts.
    pub own: String,
    /// That, with one of the lines or blocks that it refuses.
    pub with_foreign: Vec<String>,
}

pub fn split(file: &'static str) -> impl Iterator<Item = &'static str> {
    file.split("---\n")
}

pub fn for_release(release: Version) -> Vec<Seed> {
    let sources = split(include_str!("samples.txt")).chain(split(include_str!("options.txt")));
    sources.map(|source| cut_down(source, release)).collect()
}

fn cut_down(source: &str, release: Version) -> Seed {
    let lines: Vec<&str> = source.split_inclusive('\n').collect();
    let kept = |cuts: &[Range<usize>]| -> Vec<usize> {
        (0..lines.len()).filter(|row| !cuts.iter().any(|cut| cut.contains(row))).collect()
    };
    let text = |cuts: &[Range<usize>]| -> String { kept(cuts).into_iter().map(|row| lines[row]).collect() };
    let mut cuts = Vec::new();
    while let Some(error) = check(&text(&cuts), &context(release)).findings.iter().find(|finding| finding.is_error()) {
        let line = error.location.as_ref().expect("a place").line as usize;
        let row = *kept(&cuts).get(line - 1).unwrap_or_else(|| panic!("nothing is left on {release} of\n{source}"));
        cuts.push(statement(&lines, row));
    }
    let without = |spared: usize| text(&[&cuts[..spared], &cuts[spared + 1..]].concat());
    let own = text(&cuts);
    Seed { with_foreign: (0..cuts.len()).map(without).filter(|other| *other != own).collect(), own }
}

/// The line at `row`, and the block that it opens.
fn statement(lines: &[&str], row: usize) -> Range<usize> {
    let indentation = |line: &str| line.len() - line.trim_start().len();
    let inside = lines[row + 1..].iter().take_while(|line| indentation(line) > indentation(lines[row])).count();
    row..row + 1 + if lines[row].ends_with("{\n") { inside + 1 } else { 0 }
}
