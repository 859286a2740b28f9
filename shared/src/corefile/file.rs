//! Checks or migrates one file, which is a Corefile or is meant for one to import.

use std::collections::HashSet;

use super::{
    Context, check, codes,
    fragment::as_whole,
    migrate::{FileEdit, migrate_with_imports},
    resolution::{self, Change, Comparison, Resolver},
};
use crate::{plan::Finding, version::Version};

/// Checks a Corefile, or a file for one to import.
pub fn check(text: &str, context: &Context) -> Vec<Finding> {
    as_whole(text, context, |text, context| {
        let mut loaded = resolution::load(text, context);
        loaded.judge_answers(context);
        loaded.findings
    })
}

#[derive(Clone, Debug, Default)]
pub struct Migrated {
    pub edits: Vec<FileEdit>,
    /// Located in the files as they were. An error means that the result would not load.
    pub findings: Vec<Finding>,
}

/// Migrates a Corefile, or a file for one to import. Its own edit comes first, then those of its imports.
pub fn migrate(text: &str, target: &Context, from: Version, new_defaults: bool) -> Migrated {
    let mut edits = Vec::new();
    let findings = as_whole(text, target, |text, target| {
        let main;
        (main, edits) = migrate_with_imports(text, target, from, new_defaults);
        let mut findings = main.findings;
        findings.extend(main.earlier_faults.into_iter().map(|fault| {
            let question = format!("{from} refuses this line too: is the Corefile for an older release?");
            let details = (fault.code == codes::REMOVED).then_some(question);
            fault.with_details(details)
        }));
        if text.contains("import") && !findings.iter().any(Finding::is_error) {
            let remaining = FileEdit::suppose(&edits, target, |target| check::check(&main.text, target).findings);
            findings.extend(at_their_old_lines(remaining, || check::check(text, target).findings));
        }
        if from != target.version && !findings.iter().any(Finding::is_error) {
            let old = resolution::load(text, &Context { version: from, ..*target }).resolver;
            let new = FileEdit::suppose(&edits, target, |target| resolution::load(&main.text, target).resolver);
            findings.extend(changed_answers(&old, &new));
        }
        if main.text != text {
            edits.insert(0, FileEdit { path: target.path.to_owned(), before: text.to_owned(), after: main.text });
        }
        findings
    });
    Migrated { edits, findings }
}

/// What is wrong or unchecked after a migration, placed as it was `before` if it was there.
fn at_their_old_lines(mut remaining: Vec<Finding>, before: impl FnOnce() -> Vec<Finding>) -> Vec<Finding> {
    remaining.retain(|finding| finding.is_error() || finding.code == codes::NOT_CHECKED);
    if remaining.is_empty() {
        return remaining;
    }
    let identity =
        |finding: &Finding| (finding.location.as_ref().map(|location| location.file.clone()), finding.message.clone());
    let wanted: HashSet<_> = remaining.iter().map(identity).collect();
    let mut placed: Vec<_> = before().into_iter().filter(|finding| wanted.contains(&identity(finding))).collect();
    let found: HashSet<_> = placed.iter().map(identity).collect();
    placed.extend(remaining.into_iter().filter(|finding| !found.contains(&identity(finding))));
    placed
}

/// What an upgrade does to names. Nothing to say is the proof that it changes none.
fn changed_answers(old: &Resolver, new: &Resolver) -> Vec<Finding> {
    const LISTED: usize = 20;
    if !old.starts() {
        return Vec::new();
    }
    let (release, Comparison { changes, not_compared, .. }) = (new.version(), resolution::compare(old, new));
    let (broken, changed): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.breaks);
    let list = |finding: Finding, changes: &[&Change]| {
        let rest = changes.len().checked_sub(LISTED + 1).map(|rest| format!("and {} more", rest + 1));
        (!changes.is_empty())
            .then(|| finding.with_details(changes.iter().take(LISTED).map(ToString::to_string).chain(rest)))
    };
    let fix = if broken.iter().flat_map(|change| &change.after).any(|outcome| outcome.rejected) {
        "add `answer auto` to that rule in the same change, or skip this release"
    } else {
        "change that line first, so that it means the same on both releases"
    };
    let lost =
        codes::ANSWERS_CHANGE.error(format!("some names would no longer resolve on CoreDNS {release}")).with_fix(fix);
    let other = codes::ANSWERS_CHANGE.warning(format!("some names would resolve differently on CoreDNS {release}"));
    let unsure = not_compared
        .iter()
        .take(LISTED)
        .map(|(names, why)| codes::ANSWERS_CHANGE.info(format!("{names} was not compared: {why}")));
    list(lost, &broken).into_iter().chain(list(other, &changed)).chain(unsure).collect()
}
