//! What the judgement comes to, and how it is put to whoever wrote the object.

use std::iter;

use itertools::Itertools;
use json_patch::Patch;

use super::codes::{OVERRIDDEN, REVIEW_NOT_CHECKED};
use crate::{
    coredns::{
        overrides::{self, ANNOTATION},
        pod::with_place,
    },
    hint::{Command, Fix},
    kubernetes::Metadata,
    plan::{Code, Finding},
    text::printable,
};

/// How many faults a denial lists, and how many warnings an answer has. The API server drops
/// warnings past 4096 characters in all.
const LISTED: usize = 8;
const LINE_LENGTH: usize = 400;

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub outcome: Outcome,
    pub warnings: Vec<Finding>,
    pub reliance: Reliance,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Admitted,
    Denied(Denial),
    /// It would be denied, but carries the token.
    Overridden(Denial),
    /// With what the patch does, in words.
    Patched(Patch, Vec<Finding>),
}

/// How recent the other objects must be for a verdict to stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reliance {
    /// The write alone decided it.
    None,
    /// A working watch is recent enough.
    Watched,
    /// They must have been read since the review began.
    Fresh,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    pub code: Code,
    /// What is wrong and what would have happened.
    pub headline: String,
    pub faults: Vec<Finding>,
    pub fixes: Vec<Fix>,
    /// What overrides it.
    pub token: String,
    /// How to set the token.
    pub way_out: Fix,
}

/// The parts of an admission response.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub denial: Option<String>,
    pub patch: Option<Patch>,
    /// Each is one line: the API server drops any other.
    pub warnings: Vec<String>,
}

impl Verdict {
    pub const UNTOUCHED: Self = Self { outcome: Outcome::Admitted, warnings: Vec::new(), reliance: Reliance::None };

    pub fn admit(warnings: Vec<Finding>, reliance: Reliance) -> Self {
        Self { outcome: Outcome::Admitted, warnings, reliance }
    }

    /// Denies, unless the old or the new object carries the token: `kubectl rollout undo` and
    /// KubeadmControlPlane replace annotations.
    pub(super) fn deny(denial: Denial, objects: [Option<&Metadata>; 2], warnings: Vec<Finding>) -> Self {
        let overridden = objects
            .into_iter()
            .flatten()
            .filter_map(overrides::carried_by)
            .any(|it| overrides::lists(it, &denial.token));
        let outcome = if overridden { Outcome::Overridden(denial) } else { Outcome::Denied(denial) };
        Self { outcome, warnings, reliance: Reliance::Fresh }
    }

    /// Admits a review that was not judged at all.
    pub fn unchecked(cause: impl std::fmt::Display) -> Self {
        let warning = REVIEW_NOT_CHECKED.warning(format!("kcp-webhook admitted this review unchecked: {cause}"));
        Self::admit(vec![warning], Reliance::None)
    }

    /// Says first that part of the write was not checked. A fault that was found is denied all the same.
    pub fn past_the_budget(mut self) -> Self {
        if !matches!(self.outcome, Outcome::Denied(_)) {
            let message = "part of this write was not checked, as that takes more work or memory than one review \
                           may have; `kubectl kcp` has no such limit";
            self.warnings.insert(0, REVIEW_NOT_CHECKED.warning(message));
        }
        self
    }

    /// The code that this verdict is logged and counted under.
    pub fn code(&self) -> Option<Code> {
        match &self.outcome {
            Outcome::Denied(denial) | Outcome::Overridden(denial) => Some(denial.code),
            Outcome::Patched(_, changes) => changes.first().map(|change| change.code),
            Outcome::Admitted => self.warnings.first().map(|warning| warning.code),
        }
    }

    /// The answer in `--mode enforce`.
    pub fn enforced(self) -> Answer {
        let (mut answer, mut said) = (Answer::default(), Vec::new());
        match self.outcome {
            Outcome::Admitted => {}
            Outcome::Denied(denial) => answer.denial = Some(denial.message()),
            Outcome::Overridden(denial) => said = denial.as_warnings(OVERRIDDEN, "admitted by its override token"),
            Outcome::Patched(patch, changes) => {
                answer.patch = Some(patch);
                said = changes.iter().map(warning).collect();
            }
        }
        answer.warnings = listed(said.into_iter().chain(self.warnings.iter().map(warning)).collect());
        answer
    }

    /// The answer in `--mode warn`, which never denies or patches.
    pub fn advised(self) -> Answer {
        let said = match &self.outcome {
            Outcome::Admitted | Outcome::Overridden(_) => return self.enforced(),
            Outcome::Denied(denial) => denial.as_warnings(denial.code, "would be denied"),
            Outcome::Patched(_, changes) => changes
                .iter()
                .map(|change| line(format!("[{}] would be patched: {}", change.code, change.message)))
                .collect(),
        };
        let warnings = listed(said.into_iter().chain(self.warnings.iter().map(warning)).collect());
        Answer { warnings, ..Answer::default() }
    }
}

impl Denial {
    fn message(&self) -> String {
        let colon = if self.faults.is_empty() { "" } else { ":" };
        let mut lines = vec![line(format!("[{}] {}{colon}", self.code, self.headline))];
        lines.extend(self.fault_lines().iter().map(|fault| format!("  {fault}")));
        let labels = iter::once("fix:").chain(iter::repeat(""));
        lines.extend(labels.zip(&self.fixes).map(|(label, fix)| line(format!("{label:10}{fix}"))));
        lines.push(format!("override: {}", self.way_out));
        lines.join("\n")
    }

    fn as_warnings(&self, code: Code, fate: &str) -> Vec<String> {
        let headline = line(format!("[{code}] {fate}: {}", self.headline));
        iter::once(headline).chain(self.faults.iter().map(warning)).collect()
    }

    fn fault_lines(&self) -> Vec<String> {
        listed(self.faults.iter().map(|fault| line(with_place(fault))).collect())
    }
}

/// The distinct fixes of the faults that a denial lists.
pub(super) fn fixes_of<'a>(faults: impl IntoIterator<Item = &'a Finding>) -> Vec<Fix> {
    faults.into_iter().take(LISTED).filter_map(|fault| fault.fix.clone()).unique_by(Fix::to_string).collect()
}

pub(super) fn annotate_command(namespace: &str, object: &str, token: &str) -> Fix {
    Command::kubectl(["-n", namespace, "annotate", object, "--overwrite", &format!("{ANNOTATION}={token}")]).into()
}

fn warning(finding: &Finding) -> String {
    line(format!("[{}] {}", finding.code, with_place(finding)))
}

/// Client-go refuses a warning with any control character, a tab included.
fn line(text: String) -> String {
    let text = printable(&text).replace('\t', " ");
    match text.char_indices().nth(LINE_LENGTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

fn listed(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > LISTED + 1 {
        let rest = lines.split_off(LISTED).len();
        lines.push(format!("and {rest} more: `kubectl kcp corefile-check` lists them all"));
    }
    lines
}
