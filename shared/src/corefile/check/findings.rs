//! Collects findings against tokens, and places them in their files at the end.

use std::collections::HashSet;

use super::{
    codes,
    sources::{Sources, Token},
};
use crate::{corefile::secrets::is_secret_token, finding::Finding};

/// How many errors are listed, and how many other findings.
const MAX_LISTED: usize = 10_000;
/// Placing a finding reads its line up to the token, so on huge lines the count must be lower.
const MAX_COLUMNS: usize = 32 << 20;

#[derive(Default)]
pub struct Findings {
    list: Vec<(Token, Finding)>,
    /// A snippet or file that is imported many times has its faults once.
    seen: HashSet<(u32, u32, String)>,
    errors: usize,
    /// Errors again, with their repeats.
    errors_met: usize,
    dropped: bool,
}

impl Findings {
    pub fn add(&mut self, at: Token, finding: Finding) {
        let listed = if finding.is_error() { self.errors } else { self.list.len() - self.errors };
        self.errors_met += usize::from(finding.is_error());
        if listed == MAX_LISTED || self.is_full() {
            self.dropped = true;
        } else if self.seen.insert((at.file, at.start, finding.message.clone())) {
            self.errors += usize::from(finding.is_error());
            self.list.push((at, finding));
        }
    }

    /// Explaining an error is slow, so the check stops when no more would be listed.
    pub fn is_full(&self) -> bool {
        self.errors_met > 2 * MAX_LISTED
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub fn place(mut self, sources: &Sources) -> Vec<Finding> {
        self.list.sort_by_key(|(token, _)| (token.file, token.start));
        let mut placed = Vec::with_capacity(self.list.len());
        let mut columns = [0, 0];
        for (token, mut finding) in self.list {
            let spent = &mut columns[usize::from(finding.is_error())];
            if *spent > MAX_COLUMNS {
                self.dropped = true;
                continue;
            }
            let (location, excerpt) = sources.locate(token);
            *spent += location.column as usize;
            hide_credential(&mut finding, token, sources);
            placed.push(finding.at((location, excerpt)));
        }
        if self.dropped {
            placed
                .push(codes::LIMIT.info("there are more findings than can be listed").at(sources.locate(Token::START)));
        }
        placed
    }
}

/// A message quotes no word of the user's but the one it points to, which may be part of a credential.
fn hide_credential(finding: &mut Finding, token: Token, sources: &Sources) {
    if is_secret_token(&sources.files[token.file as usize].text, token.span()) {
        finding.message = finding.message.replace(&sources.word(token).to_string(), "`<hidden>`");
        finding.fix = finding.fix.take().filter(|fix| !fix.starts_with("did you mean"));
    }
}
