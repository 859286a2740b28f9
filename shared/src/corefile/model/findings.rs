//! Collects findings against tokens, and places them in their files at the end.

use std::collections::HashSet;

use super::sources::{Quoted, Sources, Token};
use crate::{budget::Meter, corefile::codes, plan::Finding, secrets::is_secret_token};

/// How many errors are listed, and how many other findings.
const MAX_LISTED: usize = 10_000;
/// Placing a finding reads its line up to the token, so on huge lines the count must be lower.
const MAX_COLUMNS: usize = 32 << 20;

/// The work of wording a finding. That of an error includes the search for a likely spelling.
const WARNING_WORK: usize = 3_000;
const ERROR_WORK: usize = 20_000;
const FINDING_BYTES: usize = 2048;

/// A finding that is not yet placed.
pub(crate) struct Draft {
    pub finding: Finding,
    /// What the word may be a misspelling of. It becomes the fix, unless that would give a credential away.
    pub guess: Option<String>,
}

impl Draft {
    pub(crate) fn guessing(finding: Finding, guess: Option<&str>) -> Self {
        Self { finding, guess: guess.map(str::to_owned) }
    }

    /// A message quotes no word of the user's but the one it points to, which may be part of a credential.
    fn finish(self, token: Token, sources: &Sources) -> Finding {
        let Self { mut finding, guess } = self;
        if is_secret_token(&sources.file(token).text, token.span()) {
            finding.message = finding.message.replace(&sources.word(token).to_string(), "`<hidden>`");
        } else if let Some(guess) = guess {
            finding = finding.with_fix(format!("did you mean {}?", Quoted(&guess)));
        }
        finding
    }
}

impl From<Finding> for Draft {
    fn from(finding: Finding) -> Self {
        Self { finding, guess: None }
    }
}

pub(crate) struct Findings<'a> {
    meter: Meter<'a>,
    list: Vec<(Token, Draft)>,
    /// A snippet or file that is imported many times has its faults once.
    seen: HashSet<(u32, u32, String)>,
    errors: usize,
    /// Errors again, with their repeats.
    errors_met: usize,
    dropped: bool,
}

impl<'a> Findings<'a> {
    pub(crate) fn new(meter: Meter<'a>) -> Self {
        Self { meter, list: Vec::new(), seen: HashSet::new(), errors: 0, errors_met: 0, dropped: false }
    }

    /// Once the budget is spent, words are no longer really read, so nothing found then counts.
    pub(crate) fn add(&mut self, at: Token, draft: impl Into<Draft>) {
        if self.meter.is_spent() {
            return;
        }
        let draft: Draft = draft.into();
        let is_error = draft.finding.is_error();
        self.meter.spend(if is_error { ERROR_WORK } else { WARNING_WORK });
        let listed = if is_error { self.errors } else { self.list.len() - self.errors };
        self.errors_met += usize::from(is_error);
        if listed == MAX_LISTED || self.is_full() {
            self.dropped = true;
        } else if self.seen.insert((at.file, at.start, draft.finding.message.clone())) {
            self.errors += usize::from(is_error);
            self.meter.hold(FINDING_BYTES);
            self.list.push((at, draft));
        }
    }

    /// Explaining an error is slow, so the check stops when no more would be listed.
    pub(crate) fn is_full(&self) -> bool {
        self.errors_met > 2 * MAX_LISTED || self.meter.is_spent()
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub(crate) fn place(mut self, sources: &Sources) -> Vec<Finding> {
        self.list.sort_by_key(|(token, _)| (token.file, token.start));
        let mut placed = Vec::with_capacity(self.list.len());
        let mut columns = [0, 0];
        let mut has_error = false;
        for (token, draft) in self.list {
            let is_error = draft.finding.is_error();
            // No amount of padding keeps the first error back.
            if !pay_for_placing(token, sources, self.meter) && (has_error || !is_error) {
                continue;
            }
            has_error |= is_error;
            let spent = &mut columns[usize::from(is_error)];
            if *spent > MAX_COLUMNS {
                self.dropped = true;
                continue;
            }
            let (location, excerpt) = sources.locate(token);
            *spent += location.column as usize;
            placed.push(draft.finish(token, sources).at((location, excerpt)));
        }
        if self.dropped {
            let finding = codes::LIMIT.info("there are more findings than can be listed");
            placed.push(finding.at(sources.locate(Token::START)));
        }
        placed
    }
}

fn pay_for_placing(token: Token, sources: &Sources, meter: Meter) -> bool {
    if !meter.is_limited() || meter.is_spent() {
        return !meter.is_spent();
    }
    let file = sources.file(token);
    // The search for credentials reads the line above too.
    let above = memchr::memrchr_iter(b'\n', &file.text.as_bytes()[..token.span().start]).nth(1).unwrap_or(0);
    let blank_after = file.text.as_bytes()[token.span().end..].iter().take_while(|byte| b" \t\r".contains(byte));
    meter.charge(3_000 + 60 * (token.span().end - above) + 4 * blank_after.count(), 2 * file.path.len())
}
