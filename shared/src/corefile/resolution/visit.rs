//! One query on its way through the plugins of one server block.

use std::net::IpAddr;

use super::{
    interests::Interests,
    outcome::{Outcome, Source},
    pattern::Regex,
};
use crate::{budget::Meter, corefile::model::Token};

/// What one plugin does with queries.
pub(super) trait Handler {
    fn handle<'r>(&'r self, visit: &mut Visit<'r, '_>) -> Flow;

    /// Adds the names, types and clients that it tells apart.
    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>);
}

pub(super) enum Flow {
    Ends,
    GoesOn,
    /// The rest of the chain is asked for each of these names if the condition holds, and else goes on.
    Searches(Vec<String>, String),
}

/// How `rewrite` changes a name in the reply.
#[derive(Clone)]
pub(super) enum Revert<'r> {
    /// A name, and those below it.
    Zone {
        from: String,
        to: String,
    },
    Suffix {
        from: &'r str,
        to: &'r str,
    },
    Owner(&'r Regex, &'r str),
    Value(&'r Regex, &'r str),
}

/// What `rewrite` has done to the query, and will do to the reply.
#[derive(Clone, Default)]
pub(super) struct Rewriting<'r> {
    pub last_rule: Option<Token>,
    /// In the order in which they apply.
    pub reverts: Vec<Revert<'r>>,
    pub leaves_question_changed: bool,
}

/// A line, and what it did with the query.
pub(super) struct Touched {
    pub at: Token,
    pub did: String,
}

pub(super) struct Visit<'r, 't> {
    pub name: String,
    pub record_type: &'r str,
    pub client: IpAddr,
    pub meter: Meter<'t>,
    /// The plugin that has the query.
    pub plugin: &'r str,
    /// No plugin stands behind that one.
    pub is_last: bool,
    pub rewriting: Rewriting<'r>,
    pub outcomes: Vec<Outcome>,
    /// `None` when nobody asks for it.
    pub trail: Option<Vec<Touched>>,
}

impl Visit<'_, '_> {
    pub(super) fn touch(&mut self, at: Token, did: impl FnOnce() -> String) {
        if let Some(trail) = &mut self.trail {
            trail.push(Touched { at, did: did() });
        }
    }

    /// Adds an outcome of the line `at`, with more to follow if it is conditional.
    pub(super) fn add(&mut self, at: Token, outcome: Outcome) {
        let outcome = Outcome {
            plugin: Some(self.plugin.to_owned()),
            at: Some(at),
            name: self.name.clone(),
            record_type: self.record_type.to_owned(),
            rewritten_by: self.rewriting.last_rule,
            ..outcome
        };
        self.touch(at, || match (&outcome.when, &outcome.unknown, outcome.source) {
            (_, Some(_), _) => "may answer".to_owned(),
            (_, _, Source::Upstream) => "sends it on".to_owned(),
            (Some(when), ..) => format!("answers if {when}"),
            _ if outcome.why.is_empty() => "answers".to_owned(),
            _ => outcome.why.to_owned(),
        });
        self.outcomes.push(outcome);
    }

    pub(super) fn end(&mut self, at: Token, outcome: Outcome) -> Flow {
        self.add(at, outcome);
        Flow::Ends
    }

    /// Adds an outcome that cannot be computed. `settings` is a fingerprint of the lines that decide it.
    pub(super) fn add_unknown(&mut self, at: Token, source: Source, why: &str, settings: u64) {
        let question = super::outcome::fingerprint((&self.name, self.record_type, settings));
        self.add(at, Outcome::unknown(source, why, question));
    }

    pub(super) fn end_unknown(&mut self, at: Token, why: &str, settings: u64) -> Flow {
        self.add_unknown(at, Source::Unknown, why, settings);
        Flow::Ends
    }

    pub(super) fn fall_through(&mut self, at: Token) -> Flow {
        self.touch(at, || "does not know the name, and falls through".to_owned());
        Flow::GoesOn
    }
}
