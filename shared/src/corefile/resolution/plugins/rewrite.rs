//! `rewrite`: changes to a query before the later plugins see it, and back in the reply.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use crate::corefile::{
    knowledge::Behaviour,
    model::{Token, Word},
    resolution::{
        interests::{Claim, Interests, Renaming},
        lines::Lines,
        names::shown,
        outcome::{Outcome, SERVFAIL, Source, fingerprint},
        pattern::{Matcher, Regex, Undecided},
        visit::{Flow, Handler, Revert, Visit},
    },
    zones::normal_name,
};

pub(super) struct Rewrite {
    rules: Vec<Rule>,
    /// The positions of the rules for a whole name or its end, by that text.
    by_ending: HashMap<String, Vec<usize>>,
    ending_lengths: BTreeSet<usize>,
    /// The positions of the rest.
    others: Vec<usize>,
    stop_restores_question: bool,
    reverts_last_first: bool,
}

struct Rule {
    at: Token,
    continues: bool,
    /// `None` for every name.
    names: Option<Matcher>,
    action: Action,
    fingerprint: u64,
}

enum Action {
    Name {
        to: String,
        is_automatic: bool,
        reverts: Vec<Written>,
    },
    Type {
        from: String,
        to: String,
    },
    /// It changes no answer, but keeps later rules from applying.
    Keep {
        touches_reply: bool,
    },
    /// It changes some answers in a way that is not computed.
    Alter(Source),
}

/// An `answer name` or `answer value`.
struct Written {
    is_for_values: bool,
    from: Regex,
    to: String,
}

/// Splits `[KIND] TEXT` off the words of a rule that has `count` more.
fn matcher<'w, 's>(words: &'w [&'s str], count: usize) -> Option<(Matcher, &'w [&'s str])> {
    let (kind, text, rest) = match words {
        [text, rest @ ..] if rest.len() == count => ("exact".to_owned(), text, rest),
        [kind, text, rest @ ..] => (kind.to_ascii_lowercase(), text, rest),
        _ => return None,
    };
    let matcher = match &*kind {
        "exact" => Matcher::Exact(normal_name(text)),
        "prefix" => Matcher::Prefix(normal_name(text)),
        "suffix" => Matcher::Suffix(normal_name(text)),
        "substring" => Matcher::Substring(normal_name(text)),
        _ => Matcher::Regex(Regex::new(text)),
    };
    Some((matcher, rest))
}

fn name_action(from: &Matcher, words: &[&str]) -> Option<Action> {
    let (to, mut rest) = words.split_first()?;
    let (mut is_automatic, mut reverts) = (matches!(from, Matcher::Exact(_)), Vec::new());
    loop {
        rest = match rest {
            [] => return Some(Action::Name { to: normal_name(to), is_automatic, reverts }),
            ["metadata", ..] => return Some(Action::Alter(Source::Unknown)),
            ["answer", rest @ ..] => rest,
            ["auto", rest @ ..] => {
                is_automatic = true;
                rest
            }
            [kind, from, to, rest @ ..] => {
                let is_for_values = kind.eq_ignore_ascii_case("value");
                reverts.push(Written { is_for_values, from: Regex::new(from), to: normal_name(to) });
                rest
            }
            _ => return None,
        };
    }
}

impl Rule {
    /// The inner `None` is a rule that no ordinary query meets.
    fn read(at: Token, words: &[&str], lines: &Lines) -> Option<Option<Self>> {
        let mode = words.first()?.to_ascii_lowercase();
        let (kind, rest) = words[usize::from(mode == "continue" || mode == "stop")..].split_first()?;
        let upper = |index: usize| rest.get(index).map(|word| word.to_ascii_uppercase());
        let named = |count, action| matcher(rest, count).map(|(names, _)| (Some(names), action));
        let (names, action) = match &*kind.to_ascii_lowercase() {
            "name" => match matcher(rest, 1)? {
                (Matcher::Prefix(_) | Matcher::Suffix(_), _) if !lines.has(Behaviour::RewritesCutText) => return None,
                (from, rest) => name_action(&from, rest).map(|action| (Some(from), action))?,
            },
            "type" => (None, Action::Type { from: upper(0)?, to: upper(1)? }),
            "ttl" => named(1, Action::Keep { touches_reply: true })?,
            "rcode" => named(2, Action::Alter(Source::Unknown))?,
            "cname" => (None, Action::Alter(Source::UnseenList)),
            "class" if upper(0)? != "IN" => return Some(None),
            "edns0" if upper(1)? == "REPLACE" => return Some(None),
            // A variable that has no value keeps the rule from applying.
            "edns0" if rest.iter().any(|word| word.starts_with('{') && word.contains('/')) && mode != "continue" => {
                return None;
            }
            "edns0" => (None, Action::Keep { touches_reply: rest.contains(&"revert") }),
            _ => return None,
        };
        Some(Some(Self { at, continues: mode == "continue", names, action, fingerprint: fingerprint(words) }))
    }

    fn applies(&self, visit: &Visit) -> Result<bool, Undecided> {
        match (&self.names, &self.action) {
            _ if !visit.meter.spend(30) => Err(Undecided),
            (_, Action::Type { from, .. }) => Ok(from == visit.record_type),
            (Some(names), _) => names.matches(&visit.name, visit.meter),
            (None, _) => Ok(true),
        }
    }

    fn renamed(&self, to: &str, visit: &Visit) -> Option<String> {
        let name = &visit.name;
        Some(match self.names.as_ref()? {
            Matcher::Exact(_) => to.to_owned(),
            Matcher::Prefix(from) => [to, name.strip_prefix(from)?].concat(),
            Matcher::Suffix(from) => [name.strip_suffix(from)?, to].concat(),
            Matcher::Substring(from) => name.replacen(from, to, 256 / to.len() + 1),
            Matcher::Regex(regex) => regex.groups(name, visit.meter).ok()??.fill(to),
        })
    }
}

/// `dns.IsDomainName`, but for a leading dot, on which releases differ.
fn is_valid(name: &str) -> bool {
    name.len() < 255 && !name.contains("..") && name.split('.').all(|label| label.len() < 64)
}

impl Rewrite {
    pub(super) fn read(lines: &Lines) -> Option<Self> {
        let mut rules = Vec::new();
        for line in lines.uses() {
            let words = line.arguments.iter().chain(line.options().flat_map(|(_, words)| words)).collect_vec();
            if words.iter().copied().any(Word::is_unknown) {
                return None;
            }
            rules.extend(Rule::read(line.at, &words.iter().map(|word| word.text).collect_vec(), lines)?);
        }
        let (mut by_ending, mut others) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (position, rule) in rules.iter().enumerate() {
            match &rule.names {
                Some(Matcher::Exact(text) | Matcher::Suffix(text)) => {
                    by_ending.entry(text.clone()).or_default().push(position)
                }
                _ => others.push(position),
            }
        }
        Some(Self {
            ending_lengths: by_ending.keys().map(String::len).collect(),
            rules,
            by_ending,
            others,
            stop_restores_question: !lines.has(Behaviour::StopKeepsQuestion),
            reverts_last_first: lines.has(Behaviour::RevertsLastFirst),
        })
    }

    /// The positions from `first` on of the rules that may apply to a name, ascending.
    fn candidates<'r>(&'r self, name: &str, first: usize) -> impl Iterator<Item = usize> + use<'r> {
        let endings = self.ending_lengths.range(..=name.len()).filter_map(|length| name.get(name.len() - length..));
        let lists = endings.filter_map(|ending| self.by_ending.get(ending)).chain([&self.others]).collect_vec();
        lists.into_iter().map(|list| &list[list.partition_point(|&position| position < first)..]).kmerge().copied()
    }

    /// Applies a name rule. Its result is a failure, if the query ends here.
    fn rename<'r>(rule: &'r Rule, visit: &mut Visit<'r, '_>) -> Option<Flow> {
        let Action::Name { to, is_automatic, reverts } = &rule.action else { return None };
        let name = match rule.renamed(to, visit) {
            Some(name) if !is_valid(&name) => {
                return Some(visit.end(rule.at, Outcome::rcode(SERVFAIL, "makes a name of it that is not valid")));
            }
            Some(name) if name == "." || !name.starts_with('.') => name,
            _ => return Some(visit.end_unknown(rule.at, "the rewritten name may not be valid", rule.fingerprint)),
        };
        visit.touch(rule.at, || format!("makes it {}", shown(&name)));
        let (old, rewriting) = (std::mem::replace(&mut visit.name, name), &mut visit.rewriting);
        rewriting.last_rule = Some(rule.at);
        rewriting.reverts.extend(is_automatic.then(|| match &rule.names {
            Some(Matcher::Suffix(suffix)) => Revert::Suffix { from: to, to: suffix },
            _ => Revert::Zone { from: visit.name.clone(), to: old },
        }));
        rewriting.reverts.extend(reverts.iter().map(|Written { is_for_values, from, to }| {
            if *is_for_values { Revert::Value(from, to) } else { Revert::Owner(from, to) }
        }));
        None
    }
}

impl Handler for Rewrite {
    fn handle<'r>(&'r self, visit: &mut Visit<'r, '_>) -> Flow {
        let (asked, mut next) = ((visit.name.clone(), visit.record_type), 0);
        let (mut has_stopped, mut touches_reply) = (false, false);
        while !has_stopped {
            let mut tried =
                self.candidates(&visit.name, next).map(|position| (position, self.rules[position].applies(visit)));
            let Some((position, applies)) = tried.find(|(_, applies)| !matches!(applies, Ok(false))) else { break };
            let rule = &self.rules[position];
            if applies.is_err() || !visit.meter.charge(5000, 600) {
                return visit.end_unknown(rule.at, "whether this rule applies cannot be computed", rule.fingerprint);
            }
            match &rule.action {
                Action::Name { .. } => {
                    if let Some(flow) = Self::rename(rule, visit) {
                        return flow;
                    }
                }
                Action::Type { to, .. } => {
                    visit.touch(rule.at, || format!("makes its type {to}"));
                    (visit.record_type, visit.rewriting.last_rule) = (to, Some(rule.at));
                }
                Action::Keep { touches_reply: touches } => {
                    visit.touch(rule.at, || {
                        if rule.continues { "applies" } else { "applies, so no later rule does" }.into()
                    });
                    touches_reply |= touches;
                }
                Action::Alter(source) => {
                    visit.add_unknown(
                        rule.at,
                        *source,
                        "what this rule makes of it cannot be computed",
                        rule.fingerprint,
                    );
                    touches_reply = true;
                }
            }
            (next, has_stopped) = (position + 1, !rule.continues);
        }
        let is_restored =
            has_stopped && self.stop_restores_question || touches_reply || !visit.rewriting.reverts.is_empty();
        visit.rewriting.leaves_question_changed = !is_restored && asked != (visit.name.clone(), visit.record_type);
        if self.reverts_last_first {
            visit.rewriting.reverts.reverse();
        }
        Flow::GoesOn
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        for Rule { at, continues, names, action, .. } in &self.rules {
            names.iter().for_each(|names| interests.add_matcher(*at, names));
            match (names, action) {
                (Some(from), Action::Name { to, .. }) => {
                    interests.renamings.push(Renaming { at: *at, from, to, continues: *continues });
                    if let Matcher::Exact(name) = from {
                        interests.claims.push(Claim { at: *at, zone: name, record_type: "A" });
                    }
                }
                (_, Action::Type { from, .. }) => interests.types.extend([from.as_str()]),
                _ => {}
            }
        }
    }
}
