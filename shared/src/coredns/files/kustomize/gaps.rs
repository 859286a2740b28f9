//! What a build could not follow.

use std::{borrow::Cow, collections::BTreeMap};

use crate::{
    coredns::{
        NAME,
        files::{FileFacts, codes, verdict::SUBJECT},
    },
    hint::{Command, Fix, Subcommand, Target},
    plan::{Finding, Plan, Severity},
    secrets::mask_message,
    text::shell_word,
};

/// From the mildest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    /// It adds objects, and nothing says that they are CoreDNS's.
    Aside,
    /// Objects of CoreDNS may be missing.
    Incomplete,
    /// Those that are there may be changed.
    Altered,
}

#[derive(Default)]
pub(super) struct Gaps {
    /// By their reason.
    found: BTreeMap<String, Doubt>,
    /// A kustomization or a patch has the word.
    pub mentions_coredns: bool,
}

/// An entry of a kustomization, which may be a URL with a login, or a whole inline document.
pub(super) fn shown(entry: &str) -> Cow<'_, str> {
    if entry.contains('\n') { "…".into() } else { mask_message(entry) }
}

impl Gaps {
    pub(super) fn add(&mut self, doubt: Doubt, reason: String) {
        self.found.entry(reason).and_modify(|known| *known = doubt.max(*known)).or_insert(doubt);
    }

    /// For a source of objects that is known only by its name.
    pub(super) fn add_source(&mut self, kind: &str, name: &str, file: &str) {
        let doubt = if name.contains(NAME) { Doubt::Incomplete } else { Doubt::Aside };
        self.add(doubt, format!("the {kind} `{}` in {file} was not followed", shown(name)));
    }

    pub(super) fn note_text(&mut self, text: &str) {
        self.mentions_coredns |= text.contains(NAME);
    }

    pub(super) fn leave_the_rest_true(&self) -> bool {
        self.found.values().all(|&doubt| doubt < Doubt::Altered)
    }

    /// Without a workload, any source may be the one that has it.
    pub(super) fn into_plan(self, folder: &str, file: &str, has_workload: bool) -> Option<Plan<FileFacts>> {
        let check = Command::plugin(Subcommand::CorefileCheck).with(["-"]).against(Target::Nothing);
        let path = if folder.starts_with('-') { format!("./{folder}") } else { folder.to_owned() };
        let fix = Fix::piping("check what it builds: ", format!("kustomize build {}", shell_word(&path)), check);
        let findings = self.found.into_iter().map(|(reason, doubt)| {
            let severity = if doubt == Doubt::Aside && has_workload { Severity::Warning } else { Severity::Error };
            codes::NOT_RENDERED.finding(severity, reason).with_fix(fix.clone())
        });
        let findings: Vec<_> = findings.collect();
        let mut plan: Plan<FileFacts> = if findings.is_empty() {
            return None;
        } else if findings.iter().any(Finding::is_error) {
            Plan::unknown(SUBJECT, format!("{folder} was not checked as Kustomize builds it"), findings)
        } else {
            Plan::skipped(SUBJECT, format!("what {folder} adds beside CoreDNS was not read"), findings)
        };
        plan.facts.file = Some(file.to_owned());
        Some(plan)
    }
}
