//! Collects findings against tokens, and places them in their files at the end.

use std::collections::HashSet;

use super::{
    codes,
    sources::{Sources, Token},
};
use crate::{budget::Meter, plan::Finding, secrets::is_secret_token};

/// How many errors are listed, and how many other findings.
const MAX_LISTED: usize = 10_000;
/// Placing a finding reads its line up to the token, so on huge lines the count must be lower.
const MAX_COLUMNS: usize = 32 << 20;

/// The work of wording a finding. That of an error includes the search for a likely spelling.
const WARNING_WORK: usize = 3_000;
const ERROR_WORK: usize = 20_000;
const FINDING_BYTES: usize = 2048;

pub struct Findings<'a> {
    meter: Meter<'a>,
    list: Vec<(Token, Finding)>,
    /// A snippet or file that is imported many times has its faults once.
    seen: HashSet<(u32, u32, String)>,
    errors: usize,
    /// Errors again, with their repeats.
    errors_met: usize,
    dropped: bool,
}

impl<'a> Findings<'a> {
    pub fn new(meter: Meter<'a>) -> Self {
        Self { meter, list: Vec::new(), seen: HashSet::new(), errors: 0, errors_met: 0, dropped: false }
    }

    /// Once the budget is spent, words are no longer really read, so nothing found then counts.
    pub fn add(&mut self, at: Token, finding: Finding) {
        if self.meter.is_spent() {
            return;
        }
        self.meter.spend(if finding.is_error() { ERROR_WORK } else { WARNING_WORK });
        let listed = if finding.is_error() { self.errors } else { self.list.len() - self.errors };
        self.errors_met += usize::from(finding.is_error());
        if listed == MAX_LISTED || self.is_full() {
            self.dropped = true;
        } else if self.seen.insert((at.file, at.start, finding.message.clone())) {
            self.errors += usize::from(finding.is_error());
            self.meter.hold(FINDING_BYTES);
            self.list.push((at, finding));
        }
    }

    /// Explaining an error is slow, so the check stops when no more would be listed.
    pub fn is_full(&self) -> bool {
        self.errors_met > 2 * MAX_LISTED || self.meter.is_spent()
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub fn place(mut self, sources: &Sources) -> Vec<Finding> {
        self.list.sort_by_key(|(token, _)| (token.file, token.start));
        let mut placed = Vec::with_capacity(self.list.len());
        let mut columns = [0, 0];
        let mut has_error = false;
        for (token, mut finding) in self.list {
            // No amount of padding keeps the first error back.
            if !pay_for_placing(token, sources, self.meter) && (has_error || !finding.is_error()) {
                continue;
            }
            has_error |= finding.is_error();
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

fn pay_for_placing(token: Token, sources: &Sources, meter: Meter) -> bool {
    if !meter.is_limited() || meter.is_spent() {
        return !meter.is_spent();
    }
    let file = &sources.files[token.file as usize];
    // The search for credentials reads the line above too.
    let above = memchr::memrchr_iter(b'\n', &file.text.as_bytes()[..token.span().start]).nth(1).unwrap_or(0);
    let blank_after = file.text.as_bytes()[token.span().end..].iter().take_while(|byte| b" \t\r".contains(byte));
    meter.charge(3_000 + 60 * (token.span().end - above) + 4 * blank_after.count(), 2 * file.path.len())
}

/// A message quotes no word of the user's but the one it points to, which may be part of a credential.
fn hide_credential(finding: &mut Finding, token: Token, sources: &Sources) {
    if is_secret_token(&sources.files[token.file as usize].text, token.span()) {
        finding.message = finding.message.replace(&sources.word(token).to_string(), "`<hidden>`");
        finding.fix = finding.fix.take().filter(|fix| !fix.to_string().starts_with("did you mean"));
    }
}
