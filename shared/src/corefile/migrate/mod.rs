//! Carries a Corefile from one release to another, up or down, by edits in place.
//!
//! Each rule makes one pass. The checker then judges the result on the target, and any line that
//! loaded before and no longer does stops the migration.

pub mod codes;
mod editor;
mod forwarders;
mod layout;
mod outline;
mod pass;
mod rules;
mod transfer;

use std::{borrow::Cow, collections::HashSet};

use self::{
    editor::{Editor, Origins},
    layout::Layout,
    pass::Pass,
    rules::{Action, Rule},
};
use super::{
    Scope,
    check::{Context, check},
    lexer::Token,
    source::locate,
    syntax::{Document, LimitError},
};
use crate::{finding::Finding, version::Version};

#[derive(Clone, Debug)]
pub struct Options {
    pub from: Version,
    /// Also add upstream's new defaults, and remove what the target ignores.
    pub new_defaults: bool,
    /// Anything but a whole Corefile is only edited: check it as part of the file that imports it.
    pub scope: Scope,
}

#[derive(Clone, Debug)]
pub struct Migration {
    /// The input, unchanged, if the migration stopped.
    pub text: String,
    /// What was edited or is offered, located in the input. An error means that it stopped.
    pub findings: Vec<Finding>,
    /// Errors on the target in lines that did not load before either, located in the input.
    pub earlier_faults: Vec<Finding>,
}

impl Migration {
    pub fn stopped(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }
}

/// The text as the passes leave it, and the way back from there to the input.
struct Progress<'a> {
    text: Cow<'a, str>,
    origins: Vec<Origins>,
    /// Each with an offset in the input.
    findings: Vec<(usize, Finding)>,
}

impl Progress<'_> {
    fn in_input(&self, offset: usize) -> usize {
        self.origins.iter().rev().fold(offset, |offset, origins| origins.before(offset))
    }

    /// Runs rules until one edits the text, and returns the new text.
    fn advance(
        &self,
        document: &Document,
        rules: &mut impl Iterator<Item = &'static Rule>,
        target: &Context,
        options: &Options,
        findings: &mut Vec<(usize, Finding)>,
    ) -> Result<Option<(String, Origins)>, LimitError> {
        let servers = outline::servers(document, &options.scope)?;
        let served = forwarders::Served::by(&servers);
        for rule in rules {
            let mut pass = Pass {
                rule,
                knowledge: target.knowledge,
                from: options.from,
                to: target.version,
                offering: rule.is_optional() && !options.new_defaults,
                served: &served,
                editor: Editor::new(Layout { document }),
                findings: Vec::new(),
            };
            servers.iter().for_each(|server| pass.run(server));
            let located = pass
                .findings
                .into_iter()
                .map(|(token, finding)| (self.in_input(document.tokens[token].span.start), finding));
            findings.extend(located);
            if !pass.offering && !pass.editor.is_empty() {
                return Ok(Some(pass.editor.apply()));
            }
        }
        Ok(None)
    }
}

/// Migrates `input` to the release of `target`.
pub fn migrate(input: &str, target: &Context, options: &Options) -> Migration {
    try_migrate(input, target, options).unwrap_or_else(|limit| Migration {
        text: input.to_owned(),
        findings: vec![codes::NO_EQUIVALENT.error(format!("{} cannot be migrated: {limit}", target.path))],
        earlier_faults: Vec::new(),
    })
}

fn try_migrate(input: &str, target: &Context, options: &Options) -> Result<Migration, LimitError> {
    let original = Document::parse(input, &options.scope)?;
    let mut rules = rules::between(options.from, target.version);
    let mut progress = Progress { text: input.into(), origins: Vec::new(), findings: Vec::new() };
    let mut findings = Vec::new();
    let mut edited = progress.advance(&original, &mut rules, target, options, &mut findings)?;
    while let Some((text, origins)) = edited {
        progress.text = text.into();
        progress.origins.push(origins);
        edited = progress.advance(
            &Document::parse(&progress.text, &options.scope)?,
            &mut rules,
            target,
            options,
            &mut findings,
        )?;
    }
    progress.findings = findings;

    let has_stopped = |progress: &Progress| progress.findings.iter().any(|(_, finding)| finding.is_error());
    let mut earlier_faults = Vec::new();
    if options.scope == Scope::File && !has_stopped(&progress) {
        earlier_faults = verify(&original, &mut progress, target, options.from);
    }
    let stopped = has_stopped(&progress);
    let Progress { text, mut findings, .. } = progress;
    if stopped {
        findings.retain(|(_, finding)| finding.is_error());
    }
    // What a needed edit removes anyway is not worth offering.
    let edited: HashSet<_> =
        findings.iter().filter(|(_, finding)| finding.code == codes::EDITED).map(|(offset, _)| *offset).collect();
    findings.retain(|(offset, finding)| {
        !(finding.code == codes::OFFERED && finding.message.starts_with("optional: remove") && edited.contains(offset))
    });

    let in_order = |mut findings: Vec<(usize, Finding)>| {
        findings.sort_by(|(one, first), (other, second)| (one, &first.message).cmp(&(other, &second.message)));
        findings.dedup();
        let located = findings.into_iter().map(|(offset, finding)| match token_at(&original, offset) {
            Some(token) => finding.at(locate(target.path, input, token.line, token.span.clone())),
            None => finding,
        });
        located.collect()
    };
    Ok(Migration {
        text: if stopped { input.to_owned() } else { text.into_owned() },
        findings: in_order(findings),
        earlier_faults: in_order(earlier_faults),
    })
}

fn token_at<'d>(document: &'d Document, offset: usize) -> Option<&'d Token<'d>> {
    let tokens = &document.tokens;
    tokens.get(tokens.partition_point(|token| token.span.end <= offset)).or(tokens.last())
}

/// Stops the migration at each line that the target newly refuses, and returns the older faults.
fn verify(original: &Document, progress: &mut Progress, target: &Context, from: Version) -> Vec<(usize, Finding)> {
    let errors_in = |text: &str, context: &Context| -> Vec<Finding> {
        let is_here = |finding: &Finding| finding.location.as_ref().is_none_or(|location| location.file == target.path);
        check(text, context).findings.into_iter().filter(|finding| finding.is_error() && is_here(finding)).collect()
    };
    let errors = errors_in(&progress.text, target);
    if errors.is_empty() {
        return Vec::new();
    }
    let before = errors_in(original.source, &Context { version: from, ..*target });
    let broken_before: HashSet<_> =
        before.iter().map(|finding| finding.location.as_ref().map(|location| location.line)).collect();

    let mut line_starts = vec![0];
    line_starts.extend(memchr::memchr_iter(b'\n', progress.text.as_bytes()).map(|newline| newline + 1));
    let mut earlier_faults = Vec::new();
    for mut error in errors {
        let offset = error.location.as_ref().map(|location| {
            let start = line_starts.get(location.line as usize - 1).copied().unwrap_or_default();
            let column = progress.text[start..].char_indices().nth(location.column as usize - 1);
            progress.in_input(start + column.map_or(0, |(offset, _)| offset))
        });
        let token = offset.and_then(|offset| token_at(original, offset));
        if broken_before.contains(&token.map(|token| token.line)) {
            earlier_faults.push((offset.unwrap_or_default(), error));
            continue;
        }
        let is_advice =
            |rule: &&Rule| rule.action == Action::Advise && token.is_some_and(|token| rule.concerns(&token.text));
        let advice = rules::between(from, target.version).find(is_advice).map(|rule| rule.reason.clone());
        error.fix = advice.or(error.fix).or_else(|| Some("rewrite or remove the line, then migrate again".to_owned()));
        error.message = format!("cannot migrate to {}: {}", target.version, error.message);
        error.code = codes::NO_EQUIVALENT;
        progress.findings.push((offset.unwrap_or_default(), error));
    }
    earlier_faults
}
