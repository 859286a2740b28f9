//! Tells the faults that a write brings from those that were there before it.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
};

use super::codes::ALREADY_BROKEN;
use crate::{
    coredns::{
        BACKUP_SUFFIX, codes,
        pod::{Inspection, Pod, with_place},
    },
    finding::Finding,
};

#[derive(Default)]
pub struct Comparison {
    /// The errors that the write brings.
    pub faults: Vec<Finding>,
    /// Its new warnings, and a reminder if the pod is broken regardless.
    pub remarks: Vec<Finding>,
}

pub fn compare(before: &Pod, after: &Pod) -> Comparison {
    let (findings, is_complete_now) = {
        let mut now = after.inspect();
        (std::mem::take(&mut now.findings), is_complete(&now))
    };
    if findings.is_empty() {
        return Comparison::default();
    }
    let earlier = before.inspect();
    let mut unmatched = HashMap::<_, usize>::new();
    for finding in &earlier.findings {
        *unmatched.entry(identity(finding)).or_default() += 1;
    }
    let hidden = Hidden::by(&earlier, before, after).filter(|_| before.release.version == after.release.version);
    let hidden = hidden.filter(|hidden| !hidden.saw_everything || is_complete_now);

    let mut comparison = Comparison::default();
    let mut first_inherited = None;
    for finding in findings {
        let seen_before = match unmatched.get_mut(&identity(&finding)) {
            Some(count @ 1..) => {
                *count -= 1;
                true
            }
            _ => false,
        };
        if !finding.is_error() {
            if !seen_before || finding.code == codes::NOT_CHECKED {
                comparison.remarks.push(finding);
            }
        } else if seen_before || hidden.as_ref().is_some_and(|hidden| hidden.includes(&finding)) {
            first_inherited.get_or_insert(finding);
        } else {
            comparison.faults.push(finding);
        }
    }
    comparison.remarks.splice(..0, first_inherited.as_ref().map(already_broken));
    comparison
}

pub fn already_broken(error: &Finding) -> Finding {
    ALREADY_BROKEN.warning(format!("new CoreDNS pods will not come up until this is repaired: {}", with_place(error)))
}

/// The same fault keeps this when its line moves or the release changes.
fn identity(finding: &Finding) -> (&'static str, bool, String) {
    (finding.code.name, finding.is_error(), finding.message.replace(|c: char| c.is_ascii_digit(), ""))
}

fn is_complete(inspection: &Inspection) -> bool {
    inspection.outline.as_ref().is_some_and(|outline| outline.complete)
}

/// One error can hide the next, as a missing brace hides a typo. Repairing it brings no new fault.
struct Hidden<'a> {
    saw_everything: bool,
    words_of_faulty_lines: HashSet<&'a str>,
    lines: LazyCell<HashSet<&'a str>, Box<dyn FnOnce() -> HashSet<&'a str> + 'a>>,
}

impl<'a> Hidden<'a> {
    fn by(earlier: &'a Inspection, before: &'a Pod, after: &'a Pod) -> Option<Self> {
        earlier.errors().next()?;
        let faulty_lines = earlier.errors().filter_map(|error| error.excerpt.as_ref());
        // A line that now stands more often than before may be the new one.
        let lines = move || {
            let (old, new) = (line_counts(before), line_counts(after));
            old.into_iter().filter(|(line, count)| new.get(line) <= Some(count)).map(|(line, _)| line).collect()
        };
        Some(Self {
            saw_everything: is_complete(earlier),
            words_of_faulty_lines: faulty_lines.flat_map(|line| line.text.split_whitespace()).collect(),
            lines: LazyCell::new(Box::new(lines)),
        })
    }

    fn includes(&self, error: &Finding) -> bool {
        let Some(line) = &error.excerpt else { return !self.saw_everything };
        let word: String = line.text.chars().skip(line.underline.start).take(line.underline.len()).collect();
        self.words_of_faulty_lines.contains(word.as_str()) || self.lines.contains(line.text.trim())
    }
}

/// The backup is left out, since an upgrade fills it with a copy of every line.
fn line_counts<'a>(pod: &'a Pod) -> HashMap<&'a str, usize> {
    let config_maps = pod.spec.config_map_names().filter_map(|name| (pod.config_maps)(name).into_present());
    let mut counts = HashMap::new();
    for (key, text) in config_maps.flat_map(|config_map| &config_map.data) {
        for line in text.lines() {
            *counts.entry(line.trim()).or_default() += usize::from(!key.ends_with(BACKUP_SUFFIX));
        }
    }
    counts
}
