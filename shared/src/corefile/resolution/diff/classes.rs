//! One name for each class of names that two Corefiles tell apart.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::search::Search;
use crate::{
    budget::Meter,
    corefile::resolution::{
        interests::{Client, Interests, Renaming},
        names::{self, ROOT, shown},
        pattern::{Matcher, Regex, escaped},
        server::{Block, Resolver},
    },
};

/// Past this many, the rules on a name's text are not searched together.
const MAX_PATTERNS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    /// The names below the node that no other class has.
    Below,
    /// The node itself.
    Exact,
    /// Some of the names below the node.
    Part,
}

pub(super) struct Probe<'p, 'r> {
    pub name: &'p str,
    pub class: Class,
    pub node: &'p str,
    /// The node above `node`.
    pub above: Option<&'p str>,
    pub interests: &'p Interests<'r>,
    pub clients: &'p [Client],
}

/// The blocks of each file that may get some names.
type Candidates = [Vec<usize>; 2];

/// What tells the names of some blocks apart.
struct Scope<'r> {
    interests: Interests<'r>,
    clients: Vec<Client>,
    search: Option<Search>,
    /// Why some of its names cannot be compared.
    gap: Option<&'static str>,
}

pub(super) struct Classes<'r, 't> {
    resolvers: [&'r Resolver; 2],
    port: u16,
    /// Of all blocks.
    all: Interests<'r>,
    nodes: HashSet<String>,
    /// The nodes, and every name above one.
    taken: HashSet<String>,
    meter: Meter<'t>,
}

fn label_count(name: &str) -> usize {
    names::ancestry(name).count()
}

impl<'r, 't> Classes<'r, 't> {
    pub(super) fn of(resolvers: [&'r Resolver; 2], port: u16, domains: &[String], meter: Meter<'t>) -> Self {
        let mut all = Interests::default();
        for resolver in resolvers {
            let on_port = resolver.listeners.iter().filter(|listener| listener.port == port);
            let blocks = on_port.flat_map(|listener| listener.zones.values().flatten()).sorted().dedup();
            blocks.for_each(|&index| resolver.blocks[index].add_interests(&mut all));
        }
        let has_cluster = resolvers.iter().any(|resolver| !resolver.cluster_zones.is_empty());
        let given = domains.iter().take(if has_cluster { usize::MAX } else { 0 }).cloned().chain([ROOT.to_owned()]);
        let is_a_name =
            |name: &String| name.len() < 254 && (name == ROOT || !name.starts_with('.') && !name.contains(".."));
        let nodes: HashSet<_> = std::mem::take(&mut all.zones).into_iter().chain(given).filter(is_a_name).collect();
        let taken: HashSet<_> = nodes.iter().flat_map(|node| names::ancestry(node)).collect();
        Self { resolvers, port, all, taken: taken.into_iter().map(str::to_owned).collect(), nodes, meter }
    }

    fn node_of<'n>(&self, name: &'n str) -> &'n str {
        names::ancestry(name).find(|zone| self.nodes.contains(*zone)).unwrap_or(ROOT)
    }

    fn candidates(&self, name: &str) -> Candidates {
        self.resolvers.map(|resolver| {
            let listeners = resolver.listeners.iter().filter(|listener| listener.port == self.port);
            listeners.flat_map(|listener| resolver.candidates(listener, name)).unique().collect()
        })
    }

    fn blocks(&self, candidates: &Candidates, side: usize) -> Vec<&'r Block> {
        candidates[side].iter().map(|&index| &self.resolvers[side].blocks[index]).collect()
    }

    fn are_the_same(&self, candidates: &Candidates) -> bool {
        let ([old, new], of) =
            (self.resolvers, |side| self.blocks(candidates, side).into_iter().map(|it| it.fingerprint));
        let is_same_server = (old.version, old.has_unseen_blocks) == (new.version, new.has_unseen_blocks);
        is_same_server && !self.all.has_aliases && !candidates[0].is_empty() && of(0).eq(of(1))
    }

    fn scope(&self, candidates: &Candidates) -> Scope<'r> {
        let mut interests = Interests::default();
        [0, 1]
            .into_iter()
            .flat_map(|side| self.blocks(candidates, side))
            .for_each(|block| block.add_interests(&mut interests));
        self.meter.spend(300 * interests.zones.len());
        // Between releases, these would give every upgrade a warning that no client can feel.
        if self.resolvers[0].version == self.resolvers[1].version {
            interests.types.append(&mut interests.types_of_misses);
        }
        if interests.has_aliases {
            interests.types.extend(&self.all.types);
            interests.networks.extend(&self.all.networks);
        }
        // A suffix alone has an example of its own.
        let needs_search = interests.patterns.iter().any(|(_, test)| !matches!(test, Matcher::Suffix(_)));
        let tests = interests.patterns.iter().map(|(_, test)| *test);
        let is_searchable = needs_search && interests.patterns.len() <= 2 * MAX_PATTERNS;
        let search = if is_searchable { Search::of(tests) } else { None };
        let gap = (needs_search && search.is_none())
            .then_some("its rules on the text of names are too many or too hard to search");
        Scope { clients: interests.clients(&[]), interests, search, gap }
    }

    /// The names below `node` that stand for a class each, but for the plainest.
    fn parts(&self, node: &str, scope: &mut Scope) -> Vec<String> {
        let Some(search) = &mut scope.search else { return Vec::new() };
        self.meter.spend(50_000);
        search.names_below(node, |name| self.node_of(name) == node).unwrap_or_else(|| {
            scope.gap = Some("its rules on the text of names are too hard to search");
            Vec::new()
        })
    }

    fn below(&self, node: &str) -> String {
        names::below(node, |name| self.taken.contains(name))
    }

    /// The names that rewrites turn into one of each class that the blocks tell apart.
    fn renamed_into_classes(&self, scope: &mut Scope) -> Vec<String> {
        let renamings =
            scope.interests.renamings.iter().filter(|it| !matches!(it.from, Matcher::Exact(_))).copied().collect_vec();
        if renamings.is_empty() {
            return Vec::new();
        }
        let ends = renamings
            .iter()
            .filter_map(|it| Some(it.to.rsplit('}').next()?.trim_start_matches('.')).filter(|end| !end.is_empty()));
        let zones = scope
            .interests
            .zones
            .iter()
            .map(String::as_str)
            .chain(ends)
            .chain([ROOT])
            .map(str::to_owned)
            .unique()
            .collect_vec();
        let mut classes = scope.interests.samples.clone();
        for zone in zones {
            if let Some(search) = &mut scope.search {
                classes.extend(
                    search.names_below(&zone, |name| self.node_of(name) == self.node_of(&zone)).unwrap_or_default(),
                );
            }
            classes.extend([self.below(&zone), zone]);
        }
        // Spelled backwards, the names with one ending stand together.
        let backwards = |name: &str| name.chars().rev().collect::<String>();
        let last: BTreeSet<_> = classes.iter().map(|name| backwards(name)).collect();
        let (mut so_far, mut found) = (last.clone(), Vec::new());
        for renaming in renamings.iter().rev() {
            let ending = match renaming.from {
                Matcher::Suffix(_) | Matcher::Regex(_) => backwards(renaming.to.rsplit('}').next().unwrap_or_default()),
                _ => String::new(),
            };
            let targets = if renaming.continues { &so_far } else { &last }.range(ending.clone()..);
            let targets = targets
                .take_while(|name| name.starts_with(&ending) && self.meter.spend(2000))
                .map(|name| backwards(name));
            let sources = self.sources(renaming, targets.collect(), &classes);
            so_far.extend(sources.iter().map(|name| backwards(name)));
            found.extend(sources);
        }
        found
    }

    /// Names that a rule turns into the `targets`. A regular expression gets its own text from `known` names.
    fn sources(&self, Renaming { from, to, .. }: &Renaming, targets: Vec<String>, known: &[String]) -> Vec<String> {
        let targets = targets.iter();
        match from {
            Matcher::Exact(_) => Vec::new(),
            Matcher::Prefix(from) => targets.filter_map(|name| Some([from, name.strip_prefix(to)?].concat())).collect(),
            Matcher::Suffix(from) => targets.filter_map(|name| Some([name.strip_suffix(to)?, from].concat())).collect(),
            Matcher::Substring(from) => {
                targets.filter(|name| name.contains(to)).map(|name| name.replacen(to, from, 1)).collect()
            }
            Matcher::Regex(from) => {
                let pieces = to.split(['{', '}']).collect_vec();
                let numbers = pieces.iter().skip(1).step_by(2).map(|number| number.parse().unwrap_or(0)).collect_vec();
                let inverse =
                    Regex::new(&format!("^{}$", pieces.iter().step_by(2).map(|text| escaped(text)).join("(.*)")));
                let matches = known.iter().filter_map(|name| from.groups(name, self.meter).ok()?).take(4).collect_vec();
                let values = targets.filter_map(|name| inverse.groups(name, self.meter).ok()?).collect_vec();
                let spliced = matches.iter().cartesian_product(&values).filter_map(|(matched, values)| {
                    let spans = numbers
                        .iter()
                        .zip(1..)
                        .map(|(&number, index)| Some((matched.captures.get_group(number)?, values.get(index)?)));
                    let (mut name, mut limit) = (matched.name.to_owned(), usize::MAX);
                    for (span, value) in spans.flatten().sorted_by_key(|(span, _)| span.start).rev() {
                        if span.end <= limit {
                            name.replace_range(span.range(), value);
                            limit = span.start;
                        }
                    }
                    name.ends_with('.').then_some(name)
                });
                spliced.collect()
            }
        }
    }

    /// Hands each probe to `try_out`, those of a node before those below it. Returns what it had to skip.
    pub(super) fn for_each(&self, mut try_out: impl FnMut(Probe<'_, 'r>)) -> Vec<(String, String)> {
        let mut scopes: HashMap<Candidates, Scope> = HashMap::new();
        let mut parts: HashMap<&str, Vec<String>> = HashMap::new();
        let (mut changed, mut further) = (Vec::new(), self.all.samples.clone());
        for node in self.nodes.iter().sorted_by_cached_key(|node| (label_count(node), *node)) {
            let candidates = self.candidates(node);
            if self.are_the_same(&candidates) || self.meter.is_spent() {
                continue;
            }
            let scope = scopes.entry(candidates.clone()).or_insert_with(|| {
                let mut scope = self.scope(&candidates);
                further.extend(self.renamed_into_classes(&mut scope));
                scope
            });
            further.extend(self.parts(node, scope));
            changed.push((node.as_str(), candidates));
        }
        let is_a_name =
            |name: &String| name.len() < 254 && name.split_terminator('.').all(|label| (1..64).contains(&label.len()));
        for name in further.into_iter().unique().filter(|name| is_a_name(name) && !self.nodes.contains(name)) {
            let node = self.nodes.get(self.node_of(&name)).expect("the root is a node");
            parts.entry(node).or_default().push(name);
        }
        let mut skipped = Vec::new();
        for (node, candidates) in changed {
            let Scope { interests, clients, gap, .. } = &scopes[&candidates];
            let (below, above) = (self.below(node), names::parent(node).map(|parent| self.node_of(parent)));
            let own = [(&*below, Class::Below), (node, Class::Exact)];
            let others = parts.get(node).into_iter().flatten().map(|name| (name.as_str(), Class::Part));
            // No client asks for a name below that of an address.
            let is_asked = |(name, class): &(&str, Class)| {
                name.len() < 254 && (*class == Class::Exact || names::address_of(node).is_none())
            };
            for (name, class) in own.into_iter().chain(others).filter(is_asked) {
                try_out(Probe { name, class, node, above, interests, clients });
            }
            if above.is_none_or(|above| self.candidates(above) != candidates) {
                skipped.extend(gap.map(|gap| (wildcard(node), gap.to_owned())));
            }
        }
        skipped
    }
}

pub(super) fn wildcard(node: &str) -> String {
    if node == ROOT { "*".to_owned() } else { format!("*.{}", shown(node)) }
}
