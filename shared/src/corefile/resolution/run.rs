//! The way of a query from a listener to its outcomes.

use std::net::IpAddr;

use super::{
    interests::SOME_POD,
    names::{self, ROOT},
    outcome::{Alias, DROP, NOERROR, NXDOMAIN, Outcome, Query, REFUSED, SERVFAIL, Source, fingerprint},
    server::{Block, Listener, Resolver, Stage},
    visit::{Flow, Revert, Rewriting, Touched, Visit},
};
use crate::{budget::Meter, corefile::model::Token};

/// CoreDNS follows about as many aliases.
const MAX_DEPTH: usize = 8;

/// One query, and all that it leads to.
pub(super) struct Run<'r, 't> {
    pub resolver: &'r Resolver,
    pub meter: Meter<'t>,
    pub client: IpAddr,
    pub port: u16,
    /// `None` when nobody asks for it.
    pub trail: Option<Vec<Touched>>,
    /// Otherwise one outcome stands for all that `autopath` may find.
    pub follows_searches: bool,
}

impl Resolver {
    pub(super) fn run<'t>(&self, query: &Query, meter: Meter<'t>) -> Run<'_, 't> {
        let (client, port) = (query.client.unwrap_or(SOME_POD), query.port.unwrap_or_else(|| self.port()));
        Run { resolver: self, meter, client, port, trail: None, follows_searches: false }
    }

    pub(super) fn outcomes(&self, query: &Query, meter: Meter) -> Vec<Outcome> {
        self.run(query, meter).resolve(&query.name, &query.record_type, 0)
    }
}

impl<'r> Run<'r, '_> {
    /// Every outcome but the last is conditional or unknown.
    pub(super) fn resolve<'q>(&mut self, name: &str, record_type: &'q str, depth: usize) -> Vec<Outcome>
    where
        'r: 'q,
    {
        let resolver = self.resolver;
        let unknown = |why: &str| Outcome::unknown(Source::Unknown, why, fingerprint((name, record_type)));
        let mut outcomes = Vec::new();
        if resolver.has_unseen_blocks {
            outcomes.push(unknown("a server block that is out of sight may take it"));
        }
        match resolver.listener(self.port, self.client) {
            _ if !resolver.is_whole || !self.meter.spend(2000 + 20 * resolver.listeners.len()) => {
                outcomes.push(unknown("that takes more work than is allowed"));
            }
            _ if depth > MAX_DEPTH => outcomes.push(unknown("its aliases go round in a circle")),
            Err(outcome) => outcomes.push(*outcome),
            Ok(listener) => outcomes.extend(self.route(listener, name, record_type, depth)),
        }
        for outcome in &mut outcomes {
            if outcome.name.is_empty() {
                (outcome.name, outcome.record_type) = (name.to_owned(), record_type.to_owned());
            }
            if let (Some(_), Some(at)) = (&outcome.plugin, outcome.at) {
                outcome.line = Some(at.line);
                outcome.file = (at.file != 0).then(|| resolver.sources.file(at).path.to_string());
            }
        }
        outcomes
    }

    fn touch(&mut self, at: Token, did: &str) {
        self.trail.iter_mut().for_each(|trail| trail.push(Touched { at, did: did.to_owned() }));
    }

    fn route<'q>(&mut self, listener: &Listener, name: &str, record_type: &'q str, depth: usize) -> Vec<Outcome>
    where
        'r: 'q,
    {
        let resolver = self.resolver;
        let mut candidates = resolver.candidates(listener, name);
        if record_type == "DS" {
            // A DS record belongs to the parent zone, so the widest block but the root's gets the query.
            let parents =
                names::ancestry(name).filter(|zone| *zone != ROOT).filter_map(|zone| listener.zones.get(zone));
            candidates = [Vec::from_iter(parents.flatten().copied()).into_iter().rev().collect(), candidates].concat();
        }
        let mut outcomes = Vec::new();
        for block in candidates.into_iter().map(|index| &resolver.blocks[index]) {
            let takes =
                block.view.as_ref().map_or(Some(true), |view| view.takes(name, record_type, self.client, self.meter));
            if let (Some(false), Some(view)) = (takes, &block.view) {
                self.touch(view.at, "does not take it");
                continue;
            }
            self.touch(block.at, if takes.is_some() { "takes it" } else { "may take it" });
            let own = self.through(block, name, record_type, depth);
            let (None, Some(view)) = (takes, &block.view) else { return [outcomes, own].concat() };
            let conditional =
                own.into_iter().map(|outcome| outcome.only_when(format!("the view {} takes it", view.name), false));
            outcomes
                .extend(conditional.map(|it| Outcome { settings: fingerprint((it.settings, view.fingerprint)), ..it }));
        }
        outcomes.push(Outcome::rcode(REFUSED, "no server block is for that name"));
        outcomes
    }

    fn through<'q>(&mut self, block: &'r Block, name: &str, record_type: &'q str, depth: usize) -> Vec<Outcome>
    where
        'r: 'q,
    {
        if !block.has_handlers {
            return vec![Outcome { at: Some(block.at), ..Outcome::rcode(REFUSED, "has no plugin that sees queries") }];
        }
        let mut visit = Visit {
            name: name.to_owned(),
            record_type,
            client: self.client,
            meter: self.meter,
            plugin: "",
            is_last: false,
            rewriting: Rewriting::default(),
            outcomes: Vec::new(),
            trail: self.trail.take(),
        };
        self.pass_along(block, &block.chain, &mut visit);
        self.trail = visit.trail.take();
        let is_specific = block.zones.iter().all(|zone| zone != ROOT);
        let mut outcomes = Vec::new();
        for outcome in std::mem::take(&mut visit.outcomes) {
            let outcome = Outcome { is_specific: outcome.is_specific || is_specific, ..outcome };
            outcomes
                .extend(self.follow_alias(outcome, depth).into_iter().map(|outcome| reverted(outcome, name, &visit)));
        }
        outcomes
    }

    fn pass_along<'q>(&self, block: &Block, chain: &'q [Stage], visit: &mut Visit<'q, '_>) {
        for (index, stage) in chain.iter().enumerate() {
            (visit.plugin, visit.is_last) = (&stage.plugin, stage.is_last);
            match stage.handler.handle(visit) {
                Flow::Ends => return,
                Flow::GoesOn => {}
                Flow::Searches(names, when) if self.follows_searches => {
                    for name in names {
                        let rewriting = visit.rewriting.clone();
                        let mut search = Visit { name, rewriting, outcomes: Vec::new(), trail: None, ..*visit };
                        self.pass_along(block, &chain[index + 1..], &mut search);
                        let found = search.outcomes.into_iter().filter(Outcome::is_answer);
                        let answered_as = Some(visit.name.clone());
                        visit.outcomes.extend(
                            found.map(|it| Outcome { answered_as: answered_as.clone(), ..it.only_when(&when, false) }),
                        );
                    }
                }
                Flow::Searches(_, when) => {
                    let search = Outcome {
                        plugin: Some(stage.plugin.to_string()),
                        source: Source::Cluster,
                        ..Outcome::default()
                    };
                    visit.outcomes.push(Outcome { name: visit.name.clone(), ..search.only_when(when, false) });
                }
            }
        }
        let (name, record_type) = (visit.name.clone(), visit.record_type.to_owned());
        let end = Outcome::rcode(SERVFAIL, "has no plugin that answers it");
        visit.outcomes.push(Outcome {
            at: Some(block.at),
            name,
            record_type,
            rewritten_by: visit.rewriting.last_rule,
            ..end
        });
    }

    fn follow_alias(&mut self, mut own: Outcome, depth: usize) -> Vec<Outcome> {
        let Some(Alias { target, passes_rcode_on }) = own.alias.take() else { return vec![own] };
        let rules = self.resolver.rules;
        let reached = if rules.aliases_reenter {
            self.resolve(&target, &own.record_type.clone(), depth + 1)
        } else {
            vec![Outcome::unknown(Source::Unknown, "this release follows an alias only with `upstream`", 0)]
        };
        let joined = |mut reached: Outcome| {
            if reached.has_rcode(DROP) {
                // Some releases panic then.
                reached = Outcome::unknown(Source::Unknown, "the target of its alias gets no reply", reached.question);
            }
            let mut answers = [own.answers.clone(), reached.answers].into_iter().flatten().flatten().collect();
            let rcode = match reached.rcode.as_deref() {
                _ if reached.source != Source::Corefile => None,
                _ if !passes_rcode_on => own.rcode.as_deref(),
                Some(SERVFAIL) if !rules.failed_aliases_keep_records => {
                    answers = Vec::new();
                    Some(SERVFAIL)
                }
                Some(rcode @ (NXDOMAIN | SERVFAIL)) => Some(rcode),
                _ => Some(NOERROR),
            };
            Outcome {
                answers: Some(answers),
                rcode: rcode.map(str::to_owned),
                target: reached.target.or(Some(reached.name).filter(|name| !name.is_empty())).or(Some(target.clone())),
                record_type: if reached.record_type.is_empty() { own.record_type.clone() } else { reached.record_type },
                why: if rcode.is_some_and(|rcode| rcode != NOERROR) { "has an alias whose target fails" } else { "" },
                upstreams: reached.upstreams,
                when: reached.when,
                unknown: reached.unknown,
                is_usual: reached.is_usual,
                source: reached.source,
                question: reached.question,
                settings: reached.settings,
                ..own.clone()
            }
        };
        reached.into_iter().map(joined).collect()
    }
}

/// The outcome as `rewrite` hands it to a client that asked for `name`.
fn reverted(mut outcome: Outcome, name: &str, visit: &Visit) -> Outcome {
    let Rewriting { reverts, leaves_question_changed, .. } = &visit.rewriting;
    let revert = |mut text: String, is_value: bool| {
        for revert in reverts {
            let changed = match revert {
                Revert::Zone { from, to } => names::within(&text, from)
                    .map(|labels| if labels.is_empty() { to.clone() } else { names::child(labels, to) }),
                Revert::Suffix { from, to } => text.strip_suffix(from).map(|start| [start, to].concat()),
                Revert::Owner(from, to) if !is_value => {
                    from.groups(&text, visit.meter).ok().flatten().map(|it| it.fill(to))
                }
                Revert::Value(from, to) if is_value => {
                    from.groups(&text, visit.meter).ok().flatten().map(|it| it.fill(to))
                }
                Revert::Owner(..) | Revert::Value(..) => None,
            };
            text = changed.unwrap_or(text);
        }
        text
    };
    let owner = outcome.answered_as.take().unwrap_or_else(|| outcome.name.clone());
    if outcome.has_records() {
        outcome.answered_as = Some(revert(owner, false)).filter(|owner| owner != name);
    }
    for answer in outcome.answers.iter_mut().flatten().filter(|answer| answer.ends_with('.') && !reverts.is_empty()) {
        let target = answer.split_off(answer.rfind(' ').map_or(0, |space| space + 1));
        *answer += &revert(target, true);
    }
    for revert in reverts {
        if let Revert::Value(from, to) = revert {
            outcome.settings = fingerprint((outcome.settings, &from.source, to));
        }
    }
    let is_failure = [SERVFAIL, REFUSED, DROP].iter().any(|rcode| outcome.has_rcode(rcode));
    if *leaves_question_changed && !is_failure && outcome.unknown.is_none() {
        outcome.rejected = true;
    }
    outcome
}
