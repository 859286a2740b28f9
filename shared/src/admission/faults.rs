//! Tells the faults that a write brings from those that were there before it.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap, HashSet},
};

use super::codes::{ALREADY_BROKEN, REVIEW_NOT_CHECKED};
use crate::{
    budget::Meter,
    coredns::{
        BACKUP_SUFFIX, Coverage, Inspection, Pod, codes,
        pod::{is_load_error, with_place},
    },
    corefile::{Network, codes::NOT_SERVING},
    plan::Finding,
};

#[derive(Default)]
pub(crate) struct Comparison {
    /// The errors that the write brings.
    pub faults: Vec<Finding>,
    /// Its new warnings, and a reminder if the pod is broken regardless.
    pub remarks: Vec<Finding>,
    /// The budget ran out, so the write may bring more.
    pub is_partial: bool,
}

/// The pod as it is before a write. It is inspected once at most, whatever it is compared with.
pub(crate) struct Baseline<'a> {
    pod: Pod<'a>,
    meter: Meter<'a>,
    seen: OnceCell<Seen>,
}

/// An inspection without its outline, which is large.
struct Seen {
    inspection: Inspection,
    /// No import, variable or broken syntax kept any of the Corefile from view.
    is_resolved: bool,
}

impl Seen {
    fn of<'a>(pod: &Pod<'a>, meter: Meter<'a>, percent: usize) -> Self {
        let mut inspection = meter.step(percent, || pod.inspect_within(meter)).value;
        let is_resolved = inspection.outline.take().is_some_and(|outline| outline.complete);
        Self { inspection, is_resolved }
    }
}

impl<'a> Baseline<'a> {
    pub(crate) fn new(pod: Pod<'a>, meter: Meter<'a>) -> Self {
        Self { pod, meter, seen: OnceCell::new() }
    }

    fn earlier(&self) -> &Seen {
        self.seen.get_or_init(|| Seen::of(&self.pod, self.meter, 80))
    }

    pub(crate) fn compare<'b>(&self, after: &Pod<'b>) -> Comparison
    where
        'a: 'b,
    {
        // Half of the work is kept for the baseline, without which no fault is known to be new.
        let mut now = Seen::of(after, self.meter, if self.seen.get().is_some() { 100 } else { 50 });
        // Where the cluster does not say, its domain is the one that was served. Coming back to the usual one is a repair.
        if after.network.domain.is_none()
            && now.inspection.domain.as_ref().is_some_and(|domain| domain != "cluster.local.")
        {
            let domain = self.earlier().inspection.domain.clone();
            if domain != now.inspection.domain && self.earlier().inspection.errors().next().is_none() {
                let network = Network { domain, ..after.network.clone() };
                let Pod { knowledge, spec, release, namespace, extra_plugins, kubernetes, duty, is_air_gapped, .. } =
                    *after;
                let (network, config_maps) = (&network, &|name: &str| (after.config_maps)(name));
                let pod = Pod {
                    knowledge,
                    spec,
                    release,
                    namespace,
                    config_maps,
                    extra_plugins,
                    kubernetes,
                    network,
                    duty,
                    is_air_gapped,
                };
                now = Seen::of(&pod, self.meter, 100);
            }
        }
        let Inspection { findings, of_the_text, coverage, .. } = now.inspection;
        let mut comparison = Comparison { is_partial: coverage != Coverage::Whole, ..Comparison::default() };
        if findings.is_empty() {
            return comparison;
        }
        let earlier = self.earlier();
        let mut unmatched = HashMap::<_, usize>::new();
        for finding in &earlier.inspection.findings {
            self.meter.spend(500 + 5 * finding.message.len());
            *unmatched.entry(identity(finding)).or_default() += 1;
        }
        // One error can hide the next, as a missing brace hides a typo. Repairing it brings no new fault.
        let may_have_hidden = earlier.inspection.errors().any(|error| error.code != NOT_SERVING)
            && self.pod.release.version == after.release.version
            && (!earlier.is_resolved || now.is_resolved || comparison.is_partial);
        let is_earlier_partial = earlier.inspection.coverage != Coverage::Whole;
        let did_not_load = earlier.inspection.errors().any(is_load_error);
        // Whatever the release: an image on which the Corefile loads again does not bring what that leaves unanswered.
        let may_have_hidden_a_loss = did_not_load && findings.iter().any(|finding| finding.code == NOT_SERVING);
        let texts = if may_have_hidden || may_have_hidden_a_loss || is_earlier_partial {
            Texts::of(&findings, &self.pod, after, self.meter)
        } else {
            Texts::default()
        };
        let faulty_lines = earlier.inspection.errors().filter_map(|error| error.excerpt.as_ref());
        let words_of_faulty_lines: HashSet<_> = faulty_lines.flat_map(|line| line.text.split_whitespace()).collect();
        let was_hidden = |error: &Finding| match line_and_word(error) {
            Some((line, word)) => words_of_faulty_lines.contains(word) || texts.line(line).is_inherited(),
            None => !earlier.is_resolved && !is_earlier_partial,
        };
        // What the baseline's budget did not reach may have had this fault too, unless its text is new.
        let is_surely_new = |index: usize, error: &Finding| match (earlier.inspection.coverage, line_and_word(error)) {
            (Coverage::Whole, _) => true,
            (_, Some((line, word))) => texts.line(line).has_grown() && texts.word(word).has_grown(),
            (Coverage::PartOfTheText, None) => !of_the_text.contains(&index),
            (Coverage::PartOfThePod, None) => false,
        };

        let (mut first_inherited, mut first_in_doubt) = (None, None);
        for (index, finding) in findings.iter().enumerate() {
            let seen_before = match unmatched.get_mut(&identity(finding)) {
                Some(count @ 1..) => {
                    *count -= 1;
                    true
                }
                _ => false,
            };
            if !finding.is_error() {
                if !seen_before || finding.code == codes::NOT_CHECKED {
                    comparison.remarks.push(finding.clone());
                }
            } else if finding.code == NOT_SERVING {
                // Only what CoreDNS would not load can have hidden it. What was lost before is not news.
                let is_hidden = did_not_load && was_hidden(finding);
                if !seen_before && !is_hidden && !is_earlier_partial {
                    comparison.faults.push(finding.clone());
                } else if !seen_before && !is_hidden {
                    first_in_doubt.get_or_insert(finding);
                }
            } else if seen_before || may_have_hidden && was_hidden(finding) {
                first_inherited.get_or_insert(finding);
            } else if is_surely_new(index, finding) {
                comparison.faults.push(finding.clone());
            } else {
                first_in_doubt.get_or_insert(finding);
            }
        }
        comparison.is_partial |= first_in_doubt.is_some();
        comparison
            .remarks
            .splice(..0, first_in_doubt.map(in_doubt).into_iter().chain(first_inherited.map(already_broken)));
        comparison
    }
}

/// For an error that would be denied, if the budget had sufficed to show that nothing excuses it.
pub(crate) fn in_doubt(error: &Finding) -> Finding {
    let harm =
        if error.code == NOT_SERVING { "names may stop resolving" } else { "new CoreDNS pods would not come up" };
    REVIEW_NOT_CHECKED.warning(format!("{harm}: {}", with_place(error)))
}

pub(crate) fn already_broken(error: &Finding) -> Finding {
    ALREADY_BROKEN.warning(format!("new CoreDNS pods will not come up until this is repaired: {}", with_place(error)))
}

/// The same fault keeps this when its line moves, a number in it is edited or the release changes.
fn identity(finding: &Finding) -> (&'static str, bool, String) {
    (finding.code.name, finding.is_error(), finding.culprit().replace(|c: char| c.is_ascii_digit(), ""))
}

/// The line that a finding quotes, and the word that it points to.
fn line_and_word(finding: &Finding) -> Option<(&str, &str)> {
    Some((finding.excerpt.as_ref()?.text.trim(), finding.culprit()))
}

/// How often a line or a word stands in the pod's ConfigMaps.
#[derive(Clone, Copy, Default)]
struct Count {
    before: usize,
    after: usize,
}

impl Count {
    fn has_grown(self) -> bool {
        self.after > self.before
    }

    /// A line that now stands more often than before may be the new one.
    fn is_inherited(self) -> bool {
        self.before > 0 && !self.has_grown()
    }
}

/// The counts of the lines and words that errors point to.
#[derive(Default)]
struct Texts<'a> {
    lines: HashMap<&'a str, Count>,
    words: HashMap<&'a str, Count>,
}

impl<'a> Texts<'a> {
    fn of(findings: &'a [Finding], before: &Pod, after: &Pod, meter: Meter) -> Self {
        let mut texts = Self::default();
        for (line, word) in findings.iter().filter(|finding| finding.is_error()).filter_map(line_and_word) {
            texts.lines.insert(line, Count::default());
            texts.words.insert(word, Count::default());
        }
        if !texts.lines.is_empty() {
            texts.count(before, |count| &mut count.before, meter);
            texts.count(after, |count| &mut count.after, meter);
        }
        texts
    }

    /// The backup is left out, since an upgrade fills it with a copy of every line. The count is finished
    /// even if it cannot be paid for: a ConfigMap's size bounds it.
    fn count(&mut self, pod: &Pod, side: fn(&mut Count) -> &mut usize, meter: Meter) {
        let names: BTreeSet<_> = pod.spec.config_map_names().collect();
        let config_maps = names.into_iter().filter_map(|name| (pod.config_maps)(name).into_present());
        let files =
            config_maps.flat_map(|config_map| &config_map.data).filter(|(key, _)| !key.ends_with(BACKUP_SUFFIX));
        for (_, text) in files {
            meter.spend(10 * text.len());
            for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
                if let Some(count) = self.lines.get_mut(line) {
                    *side(count) += 1;
                }
                for word in line.split_whitespace() {
                    if let Some(count) = self.words.get_mut(word) {
                        *side(count) += 1;
                    }
                }
            }
        }
    }

    fn line(&self, line: &str) -> Count {
        self.lines.get(line).copied().unwrap_or_default()
    }

    fn word(&self, word: &str) -> Count {
        self.words.get(word).copied().unwrap_or_default()
    }
}
