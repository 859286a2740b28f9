//! Asks both Corefiles for each probe, and merges the classes that fare alike.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    fmt,
};

use itertools::Itertools;
use serde::Serialize;

use super::classes::{Class, Probe, wildcard};
use crate::{
    budget::Meter,
    corefile::{
        model::Token,
        resolution::{
            interests::Client,
            names::{self, shown},
            outcome::{NOERROR, Outcome, Query, Source},
            plugins::USUAL_ADDRESS,
            server::Resolver,
        },
    },
    plan::Location,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Mark {
    #[display("✗")]
    Broken,
    #[display("+")]
    Added,
    #[display("-")]
    Removed,
    #[display("~")]
    Changed,
}

/// A set of names that fares differently.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// In words, such as `*.corp.example`.
    pub names: String,
    /// The types, clients and port for which it holds, unless it holds for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    pub example: Query,
    pub before: Vec<Outcome>,
    pub after: Vec<Outcome>,
    /// It was answered, and no longer is.
    pub breaks: bool,
    /// What must hold for the example to fare differently, unless it does in any cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// The line that causes it, in words.
    pub cause: String,
    #[serde(skip)]
    pub mark: Mark,
    /// `before` and `after` in a few words.
    #[serde(skip)]
    pub briefs: [String; 2],
    /// Of the line that causes it, if that is in the new file.
    #[serde(skip)]
    pub location: Option<Location>,
}

/// What the classes of one change have in common: for each side, the lines that decide and how.
type Signature = [Vec<(Option<(u32, u32)>, Option<(u32, u32)>, Option<String>)>; 2];

/// One query that fares differently.
#[derive(Clone)]
struct Difference {
    query: Query,
    outcomes: [Vec<Outcome>; 2],
    /// How many outcomes at the start are the same.
    alike: usize,
    breaks: bool,
    /// It shows in a cluster with no objects of its own.
    is_usual: bool,
}

struct Entry {
    names: String,
    /// The rule on the text of names that picks them, in words.
    test: Option<String>,
    signature: Signature,
    /// Each is empty for all.
    types: Vec<String>,
    clients: Vec<String>,
    example: Difference,
}

pub(super) struct Changes<'r, 't> {
    resolvers: [&'r Resolver; 2],
    domains: &'r [String],
    /// `None` for the usual one.
    named_port: Option<u16>,
    port: u16,
    meter: Meter<'t>,
    entries: Vec<Entry>,
    /// The entries that hold for the other names below each node.
    below: HashMap<String, Vec<usize>>,
    /// The entries for parts of each node.
    parts: HashMap<String, Vec<usize>>,
    not_compared: Vec<(String, String)>,
    /// The lines of each side, without their indentation.
    lines: OnceCell<[HashSet<&'r str>; 2]>,
}

fn is_of_the_cluster(outcome: &Outcome) -> bool {
    matches!(outcome.plugin.as_deref(), Some("kubernetes" | "k8s_external" | "autopath"))
}

impl Difference {
    fn differing(&self, side: usize) -> &[Outcome] {
        &self.outcomes[side][self.alike..]
    }

    fn signature(&self) -> Signature {
        let id = |at: Option<Token>| at.map(|at| (at.file, at.start));
        let is_within_the_cluster = [0, 1].into_iter().all(|side| self.differing(side).iter().all(is_of_the_cluster));
        [0, 1].map(|side| {
            let parts = self.differing(side).iter().map(|outcome| {
                let is_told = is_within_the_cluster || !is_of_the_cluster(outcome);
                (id(outcome.at), id(outcome.rewritten_by), if is_told { outcome.rcode.clone() } else { None })
            });
            parts.dedup().collect()
        })
    }

    fn briefs(&self) -> [String; 2] {
        let mut briefs = [0, 1].map(|side| {
            // That a plugin does not find what does not exist goes without saying.
            let outcomes =
                self.differing(side).iter().dedup_by(|one, next| is_of_the_cluster(one) && one.plugin == next.plugin);
            outcomes.map(Outcome::brief).dedup().join(", else ")
        });
        if briefs[0] == briefs[1] {
            let owners = [0, 1].map(|side| self.differing(side)[0].answered_as.as_deref().unwrap_or(&self.query.name));
            let types = [0, 1].map(|side| &self.differing(side)[0].record_type);
            for side in [0, 1] {
                briefs[side] += &if owners[0] != owners[1] {
                    format!(", answered as {}", shown(owners[side]))
                } else if types[0] != types[1] {
                    format!(" as type {}", types[side])
                } else {
                    ["", " with other options"][side].to_owned()
                };
            }
        }
        briefs
    }

    fn worth(&self) -> impl Ord + use<> {
        let is_of_the_api_server =
            self.query.name.starts_with("kubernetes.default.") || self.query.name == USUAL_ADDRESS;
        (self.is_usual, self.breaks, self.query.name != names::ROOT, is_of_the_api_server && self.alike == 0)
    }
}

impl<'r, 't> Changes<'r, 't> {
    pub(super) fn new(
        resolvers: [&'r Resolver; 2],
        domains: &'r [String],
        named_port: Option<u16>,
        port: u16,
        meter: Meter<'t>,
    ) -> Self {
        let (entries, below, parts, not_compared, lines) = Default::default();
        Self { resolvers, domains, named_port, port, meter, entries, below, parts, not_compared, lines }
    }

    fn is_answered(&self, name: &str, outcomes: &[Outcome]) -> bool {
        let is_of_a_service =
            self.domains.iter().any(|domain| names::within(name, &names::child("svc", domain)).is_some());
        let has_cluster = self.resolvers.iter().any(|resolver| !resolver.cluster_zones.is_empty());
        let leaves = |it: &Outcome| is_of_a_service && has_cluster && it.source == Source::Upstream && it.name == name;
        outcomes.iter().any(|outcome| outcome.is_answer() && !leaves(outcome))
    }

    /// `doubt` takes why the two cannot be compared in full.
    fn difference(&self, query: Query, doubt: &mut Option<String>) -> Option<Difference> {
        let outcomes =
            self.resolvers.map(|it| it.outcomes(&Query { port: Some(self.port), ..query.clone() }, self.meter));
        let [old, new] = &outcomes;
        // What cannot be computed may be another thing on another release.
        if self.resolvers[0].version != self.resolvers[1].version {
            *doubt = doubt.take().or_else(|| new.iter().find(|it| it.source == Source::Unknown)?.unknown.clone());
        }
        let alike = old.iter().zip(new).take_while(|(one, other)| one.is_like(other)).count();
        if alike == old.len() && alike == new.len() {
            return None;
        }
        let unknown =
            |side: &[Outcome]| side.iter().filter(|it| it.unknown.is_some()).map(|it| it.question).collect_vec();
        if unknown(old) != unknown(new) {
            *doubt = new.iter().chain(old).find_map(|outcome| outcome.unknown.clone());
            return None;
        }
        // A host that is given an address loses its other types on purpose.
        let is_overridden =
            new.last().is_some_and(|last| last.has_rcode(NOERROR) && last.is_specific && !last.rejected);
        let breaks = self.is_answered(&query.name, old) && !self.is_answered(&query.name, new) && !is_overridden;
        let is_usual = Outcome::usual(old).zip(Outcome::usual(new)).is_some_and(|(old, new)| !old.is_usually_like(new));
        let alike = alike.min(old.len().min(new.len()) - 1);
        Some(Difference { query, outcomes, alike, breaks, is_usual })
    }

    fn test_of(&self, probe: &Probe, example: &Difference) -> Option<String> {
        let lines = example.outcomes.iter().rev().flatten().flat_map(|it| [it.rewritten_by, it.at]).flatten();
        let mut tests = lines.cartesian_product(&probe.interests.patterns).take_while(|_| probe.class == Class::Part);
        tests.find_map(|(line, (at, test))| {
            let is_its_own = (line.file, line.start) == (at.file, at.start);
            (is_its_own && matches!(test.matches(probe.name, self.meter), Ok(true))).then(|| test.describe())
        })
    }

    pub(super) fn try_out(&mut self, probe: &Probe) {
        // Nobody asks for the top of the reverse tree, so it needs no line beside others.
        if [names::REVERSE_V4, names::REVERSE_V6].contains(&probe.name) && !self.entries.is_empty() {
            return;
        }
        let types = probe.interests.types_for(probe.name);
        let mut groups: Vec<(Signature, Vec<(Client, Difference)>)> = Vec::new();
        let (meter, mut doubt) = (self.meter, None);
        for (record_type, &client) in types.iter().cartesian_product(probe.clients).take_while(|_| !meter.is_spent()) {
            let query = Query { client: Some(client.address), ..Query::new(probe.name, record_type) };
            let Some(difference) = self.difference(query, &mut doubt) else { continue };
            let signature = difference.signature();
            match groups.iter_mut().find(|(other, _)| *other == signature) {
                Some((_, members)) => members.push((client, difference)),
                None => groups.push((signature, vec![(client, difference)])),
            }
        }
        if let Some(why) = doubt {
            self.skip(probe, why);
        }

        for (signature, members) in groups {
            let own_types = members.iter().map(|(_, it)| it.query.record_type.as_str()).unique().collect_vec();
            let own_clients = members.iter().map(|(client, _)| client.network).unique().collect_vec();
            let best = members.iter().map(|(_, difference)| difference).rev().max_by_key(|it| it.worth());
            let mut example = best.expect("a group has a member").clone();
            example.query.port = self.named_port;
            // Every client must fare so, whatever the type.
            let is_for_all = probe.clients.iter().all(|client| {
                members.iter().any(|(own, it)| own == client && it.query.record_type == example.query.record_type)
            });
            let clients =
                own_clients.iter().map(|it| it.map_or("other clients".to_owned(), |network| network.to_string()));
            let clients = if is_for_all { Vec::new() } else { clients.collect() };
            example.query.client.take_if(|_| is_for_all);
            let test = self.test_of(probe, &example);
            let names = match (probe.class, &test) {
                (Class::Below, _) => wildcard(probe.node),
                (Class::Exact, _) => shown(probe.name).to_owned(),
                (Class::Part, Some(test)) if probe.node == names::ROOT => test.clone(),
                (Class::Part, Some(test)) => format!("{test} in {}", shown(probe.node)),
                (Class::Part, None) => format!("names like {}", shown(probe.name)),
            };
            self.add(probe, Entry { names, test, signature, types: type_words(&own_types, &types), clients, example });
        }
    }

    fn skip(&mut self, probe: &Probe, why: String) {
        let is_told = |(names, reason): &(String, String)| {
            *reason == why && names::ancestry(probe.name).any(|zone| *names == wildcard(zone))
        };
        if !self.not_compared.iter().rev().take(64).chain(self.not_compared.first()).any(is_told) {
            let names = if probe.class == Class::Below { wildcard(probe.node) } else { shown(probe.name).to_owned() };
            self.not_compared.push((names, why));
        }
    }

    /// Merges an entry into that of the names around it, if they fare alike.
    fn add(&mut self, probe: &Probe, entry: Entry) {
        let around = if probe.class == Class::Below { probe.above } else { Some(probe.node) };
        let covers = |wide: &[String], narrow: &[String]| wide.is_empty() || wide == narrow;
        let answers =
            |it: &Entry| [0, 1].map(|side| it.example.differing(side).last().and_then(|last| last.answers.clone()));
        let is_alike = |other: &Entry| {
            let has_fixed_answers = answers(&entry).iter().flatten().any(|answers| !answers.is_empty());
            other.signature == entry.signature
                && covers(&other.types, &entry.types)
                && covers(&other.clients, &entry.clients)
                && (!has_fixed_answers || probe.class == Class::Part || answers(other) == answers(&entry))
        };
        let wider = around.and_then(|node| self.below.get(node)).into_iter().flatten();
        let nodes = [Some(probe.node), probe.above.filter(|_| entry.test.is_some())].into_iter().flatten();
        let beside = nodes.filter_map(|node| self.parts.get(node)).flat_map(|parts| parts.iter().rev().take(32));
        let is_namesake = |&&index: &&usize| probe.class == Class::Part && self.entries[index].test == entry.test;
        let index = match wider.chain(beside.filter(is_namesake)).copied().find(|&index| is_alike(&self.entries[index]))
        {
            Some(index) => {
                let other = &mut self.entries[index];
                // The example stays one of the widest class, unless another shows more.
                if entry.example.worth() > other.example.worth() {
                    other.example = entry.example;
                }
                index
            }
            None => {
                self.entries.push(entry);
                self.entries.len() - 1
            }
        };
        match probe.class {
            Class::Below => self.below.entry(probe.node.to_owned()).or_default().push(index),
            Class::Part => self.parts.entry(probe.node.to_owned()).or_default().push(index),
            Class::Exact => {}
        }
    }

    fn line(&self, side: usize, at: Token) -> &'r str {
        let text: &'r str = &self.resolvers[side].sources.file(at).text;
        let start = text[..at.span().start].rfind('\n').map_or(0, |newline| newline + 1);
        text[start..].lines().next().unwrap_or_default().trim()
    }

    fn is_only_in(&self, side: usize, at: Token) -> bool {
        let lines = self.lines.get_or_init(|| {
            self.resolvers.map(|it| it.sources.files.iter().flat_map(|file| file.text.lines().map(str::trim)).collect())
        });
        !lines[1 - side].contains(self.line(side, at))
    }

    fn change(&self, Entry { names, types, clients, example, .. }: Entry) -> Change {
        let [old, new] = self.resolvers;
        let deciding = |side| {
            let outcomes = example.differing(side).iter();
            outcomes.flat_map(|it| [it.rewritten_by, it.at]).flatten().collect_vec()
        };
        let added = deciding(1).into_iter().find(|&at| self.is_only_in(1, at));
        let removed = deciding(0).into_iter().find(|&at| self.is_only_in(0, at));
        let last = example.outcomes[1].last().expect("every query has an outcome");
        let name = |resolver: &Resolver, at| format!("{} at {}", resolver.sources.word(at), resolver.line_of(at));
        let is_explained = last.rejected || !last.why.is_empty() && !example.differing(1)[0].is_answer();
        let (mark, at, cause) = match (added, removed) {
            (None, Some(at)) => (Mark::Removed, None, format!("{} is gone", name(old, at))),
            _ if is_explained => {
                (Mark::Changed, if last.rejected { last.rewritten_by } else { last.at }, new.reason(last, true))
            }
            (Some(at), None) => (Mark::Added, Some(at), name(new, at)),
            _ => {
                let at = added.or(deciding(1).first().copied());
                (Mark::Changed, at, at.map_or_else(|| new.reason(last, true), |at| name(new, at)))
            }
        };
        let types = (!types.is_empty()).then(|| format!("type {}", types.join(", ")));
        let clients = (!clients.is_empty()).then(|| format!("from {}", clients.join(", ")));
        let mut differing = [0, 1].into_iter().flat_map(|side| example.differing(side));
        let condition =
            differing.find_map(|it| it.when.clone().filter(|_| !example.is_usual || it.source == Source::Upstream));
        let is_passed_on = example.outcomes[0][..example.alike].iter().any(|it| it.source == Source::Upstream);
        let condition = condition.or_else(|| is_passed_on.then(|| "an earlier `forward` passes it on".to_owned()));
        let (briefs, breaks, Difference { query, outcomes: [before, after], .. }) =
            (example.briefs(), example.breaks, example);
        Change {
            names,
            only: [types, clients, self.named_port.map(|port| format!("on port {port}"))]
                .into_iter()
                .flatten()
                .collect(),
            example: query,
            before,
            after,
            breaks,
            condition,
            cause,
            mark: if breaks { Mark::Broken } else { mark },
            briefs,
            location: at.map(|at| new.sources.location(at)),
        }
    }

    pub(super) fn finish(mut self, changes: &mut Vec<Change>, not_compared: &mut Vec<(String, String)>) {
        changes.extend(std::mem::take(&mut self.entries).into_iter().map(|entry| self.change(entry)));
        not_compared.append(&mut self.not_compared);
    }
}

/// Some of the types that were `asked` for, of which the last stands for all others.
fn type_words(some: &[&str], asked: &[&str]) -> Vec<String> {
    let missing = asked.iter().filter(|it| !some.contains(it)).collect_vec();
    if missing.is_empty() {
        Vec::new()
    } else if missing.last() == asked.last().as_ref() {
        some.iter().map(ToString::to_string).collect()
    } else {
        vec![format!("other than {}", missing.iter().join(", "))]
    }
}

impl Change {
    /// The names, with the types, clients and port if it is not for all.
    pub fn subject(&self) -> String {
        if self.only.is_empty() { self.names.clone() } else { format!("{} ({})", self.names, self.only.join("; ")) }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mark, briefs: [before, after], cause, .. } = self;
        write!(f, "{mark} {}: {before} → {after}; {cause}", self.subject())
    }
}
