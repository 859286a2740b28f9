//! Carries a Corefile from one release to another, up or down, by edits in place.
//!
//! Each rule makes one pass. The checker then judges the result on the target, and any line that
//! loaded before and no longer does stops the migration.

mod actions;
pub mod codes;
mod cost;
mod editor;
mod forwarders;
mod imports;
mod layout;
mod pass;
mod rules;
mod transfer;

use std::{borrow::Cow, cell::OnceCell, collections::HashSet};

use self::{
    editor::{Editor, Origins},
    pass::{Pass, Remark},
    rules::Rule,
};
use super::{
    Context, Document, MAX_BYTES, Scope,
    check::check,
    lexer::Token,
    model::{locate, written},
    syntax::LimitError,
};
use crate::{plan::Finding, version::Version};

pub(crate) use self::cost::pay_in_advance;
pub use self::imports::{FileEdit, migrate_with_imports};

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

/// Migrates `input` to the release of `target`. The files that it imports stay as they are.
pub fn migrate(input: &str, target: &Context, options: &Options) -> Migration {
    try_migrate(input, target, options).unwrap_or_else(|limit| Migration {
        text: input.to_owned(),
        findings: vec![super::codes::LIMIT.error(format!("{} cannot be migrated: {limit}", target.path))],
        earlier_faults: Vec::new(),
    })
}

fn try_migrate(input: &str, target: &Context, options: &Options) -> Result<Migration, LimitError> {
    let original = &Document::parse(input, &options.scope)?;
    let mut run = Run { original, target, options, origins: Vec::new(), remarks: Vec::new() };
    let mut rules = rules::between(options.from, target.version);
    let mut text = Cow::Borrowed(input);
    let mut edited = run.until_an_edit(original, &mut rules)?;
    while let Some(newer) = edited {
        edited = run.until_an_edit(&Document::parse(&newer, &options.scope)?, &mut rules)?;
        text = newer.into();
    }

    let can_verify = options.scope == Scope::File && !run.has_stopped();
    let earlier_faults = if can_verify { run.verify(&text) } else { Vec::new() };
    if run.has_stopped() {
        run.remarks.retain(|remark| remark.finding.is_error());
        text = input.into();
    }
    Ok(Migration {
        text: text.into_owned(),
        findings: place(run.remarks, original, target.path),
        earlier_faults: place(earlier_faults, original, target.path),
    })
}

/// One migration under way.
struct Run<'a> {
    original: &'a Document<'a>,
    target: &'a Context<'a>,
    options: &'a Options,
    /// The way back to the input, with one step for each pass that edited the text.
    origins: Vec<Origins>,
    /// At offsets of the input.
    remarks: Vec<Remark>,
}

impl Run<'_> {
    fn in_input(&self, offset: usize) -> usize {
        self.origins.iter().rev().fold(offset, |offset, origins| origins.before(offset))
    }

    fn has_stopped(&self) -> bool {
        self.remarks.iter().any(|remark| remark.finding.is_error())
    }

    /// Runs rules until one edits the text, and returns the new text.
    fn until_an_edit(
        &mut self,
        document: &Document,
        rules: &mut impl Iterator<Item = &'static Rule>,
    ) -> Result<Option<String>, LimitError> {
        let servers = written::servers(document, &self.options.scope, MAX_BYTES)?;
        for rule in rules {
            let mut pass = Pass {
                rule,
                knowledge: self.target.knowledge,
                from: self.options.from,
                to: self.target.version,
                offering: rule.is_optional() && !self.options.new_defaults,
                servers: &servers,
                served: OnceCell::new(),
                editor: Editor::new(document),
                remarks: Vec::new(),
            };
            servers.iter().for_each(|server| pass.run(server));
            for Remark { offset, finding } in pass.remarks {
                self.remarks.push(Remark { offset: self.in_input(offset), finding });
            }
            if !pass.offering && !pass.editor.is_empty() {
                let (text, origins) = pass.editor.apply();
                self.origins.push(origins);
                return Ok(Some(text));
            }
        }
        Ok(None)
    }

    /// Stops the migration at each line of `result` that the target newly refuses, and returns the older faults.
    fn verify(&mut self, result: &str) -> Vec<Remark> {
        let errors = own_errors(result, self.target);
        if errors.is_empty() {
            return Vec::new();
        }
        let before = own_errors(self.original.source, &Context { version: self.options.from, ..*self.target });
        let broken_before: HashSet<_> =
            before.iter().filter_map(|error| error.location.as_ref()).map(|location| location.line).collect();

        let line_starts: Vec<_> = [0].into_iter().chain(result.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut earlier_faults = Vec::new();
        for mut finding in errors {
            let offset = finding.location.as_ref().map_or(0, |location| {
                let start = line_starts[location.line as usize - 1];
                let column = result[start..].char_indices().nth(location.column as usize - 1);
                self.in_input(start + column.map_or(0, |(offset, _)| offset))
            });
            if token_at(self.original, offset).is_some_and(|token| broken_before.contains(&token.line)) {
                earlier_faults.push(Remark { offset, finding });
                continue;
            }
            finding.code = codes::NO_EQUIVALENT;
            finding.message = format!("cannot migrate to {}: {}", self.target.version, finding.message);
            if finding.fix.is_none() {
                finding = finding.with_fix("rewrite or remove the line, then migrate again");
            }
            self.remarks.push(Remark { offset, finding });
        }
        earlier_faults
    }
}

/// The errors in `text` itself, and not in what it imports.
fn own_errors(text: &str, context: &Context) -> Vec<Finding> {
    let mut findings = check(text, context).findings;
    findings.retain(|found| found.is_error() && found.location.as_ref().is_some_and(|at| at.file == context.path));
    findings
}

fn token_at<'d>(document: &'d Document, offset: usize) -> Option<&'d Token<'d>> {
    let tokens = &document.tokens;
    tokens.get(tokens.partition_point(|token| token.span.end <= offset)).or(tokens.last())
}

/// Findings in the order of their lines. A snippet that is imported many times has each once.
fn place(mut remarks: Vec<Remark>, document: &Document, path: &str) -> Vec<Finding> {
    remarks.sort_by(|one, other| (one.offset, &one.finding.message).cmp(&(other.offset, &other.finding.message)));
    remarks.dedup();
    let placed = remarks.into_iter().map(|Remark { offset, finding }| match token_at(document, offset) {
        Some(token) => finding.at(locate(path, document.source, token.line, token.span.clone())),
        None => finding,
    });
    placed.collect()
}
