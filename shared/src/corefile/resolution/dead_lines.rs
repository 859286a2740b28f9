//! Lines that load, and never do what they were written for.

use std::{collections::HashSet, net::SocketAddr};

use itertools::Itertools;

use super::{
    build::ZONES_ON_A_BUDGET,
    interests::{Claim, Interests, Renaming},
    lines::Remark,
    names::{self, ROOT, SOME_LABEL, shown},
    outcome::{Outcome, Query, Source},
    pattern::Matcher,
    server::{Block, Listener, Resolver},
};
use crate::{
    budget::Meter,
    corefile::{codes, model::Token},
};

/// On a budget, this is advice that must not starve the rest.
const BLOCKS_ON_A_BUDGET: usize = 200;
const NAMES_ON_A_BUDGET: usize = 500;

struct Judged<'r, 't> {
    resolver: &'r Resolver,
    block: &'r Block,
    listener: &'r Listener,
    interests: Interests<'r>,
    meter: Meter<'t>,
}

pub(super) fn check(resolver: &Resolver, meter: Meter) -> Vec<Remark> {
    let (mut remarks, mut seen) = (Vec::new(), HashSet::new());
    let is_too_large = resolver.blocks.len() > BLOCKS_ON_A_BUDGET
        || resolver.blocks.iter().map(|block| block.zones.len()).sum::<usize>() >= ZONES_ON_A_BUDGET
        || resolver.sources.files.iter().any(|it| it.text.len() > 64 << 10);
    if meter.is_limited() && is_too_large {
        return remarks;
    }
    let all = resolver
        .listeners
        .iter()
        .flat_map(|listener| listener.zones.values().flatten().map(move |&index| (index, listener)));
    let homes = all.into_group_map();
    for (index, block) in resolver.blocks.iter().enumerate() {
        // On one listener a line may be shadowed, and on another not.
        let Some(listener) = homes.get(&index).and_then(|all| all.iter().unique_by(|it| it.port).exactly_one().ok())
        else {
            continue;
        };
        let mut interests = Interests::default();
        block.add_interests(&mut interests);
        if meter.is_limited() && interests.zones.len() + interests.networks.len() > NAMES_ON_A_BUDGET {
            continue;
        }
        let judged = Judged { resolver, block, listener, interests, meter };
        let renamings = judged.interests.renamings.iter().filter_map(|renaming| judged.misdirected(renaming));
        remarks
            .extend(judged.shadowed().into_iter().chain(renamings).filter(|(at, _)| seen.insert((at.file, at.start))));
    }
    if meter.is_spent() { Vec::new() } else { remarks }
}

impl Judged<'_, '_> {
    /// The lines that a query touches, and its last outcome.
    fn ask(&self, query: Query) -> (Vec<Token>, Outcome) {
        let query = Query { port: Some(self.listener.port), ..query };
        let mut run = self.resolver.run(&query, self.meter);
        run.trail = Some(Vec::new());
        let outcome = run.resolve(&query.name, &query.record_type, 0).pop().unwrap_or_default();
        (run.trail.into_iter().flatten().map(|touched| touched.at).collect(), outcome)
    }

    fn below(&self, zone: &str) -> String {
        names::below(zone, |name| self.listener.zones.contains_key(name))
    }

    fn example_for(&self, claim: &Claim) -> Query {
        let narrower = self.block.zones.iter().find(|key| names::within(key, claim.zone).is_some());
        let zone = narrower.map_or(claim.zone, String::as_str);
        let is_for_one_name = self.resolver.sources.text(claim.at) == "rewrite";
        Query::new(&if is_for_one_name { claim.zone.to_owned() } else { self.below(zone) }, claim.record_type)
    }

    fn shadowed(&self) -> Vec<Remark> {
        let Self { resolver, block, interests, .. } = self;
        let id = |at: &Token| (at.file, at.start);
        let tried = interests.claims.iter().map(|claim| (claim, self.ask(self.example_for(claim))));
        let suspects =
            tried.filter(|(claim, (touched, _))| !touched.iter().any(|at| id(at) == id(&claim.at))).collect_vec();
        // Such rules let names in from anywhere, and these plugins use `kubernetes` without a query reaching it.
        let is_open = !interests.patterns.is_empty()
            || interests.renamings.iter().any(|it| !matches!(it.from, Matcher::Exact(_)));
        if suspects.is_empty() || is_open || block.view.is_some() {
            return Vec::new();
        }
        let zones: HashSet<_> = interests.zones.iter().map(String::as_str).collect();
        let is_taken = |name: &str| zones.contains(name) || self.listener.zones.contains_key(name);
        let names = zones.iter().flat_map(|&zone| [zone.to_owned(), names::below(zone, is_taken)]);
        let (clients, mut reached) = (interests.clients(&[]), HashSet::new());
        for name in names.chain(interests.samples.iter().cloned()).take_while(|_| !self.meter.is_spent()) {
            for (record_type, client) in interests.types_for(&name).into_iter().cartesian_product(&clients) {
                let query = Query { client: Some(client.address), ..Query::new(&name, record_type) };
                reached.extend(self.ask(query).0.iter().map(id));
            }
        }
        let remark = |(claim, (_, outcome)): (&Claim, (_, Outcome))| {
            let plugin = resolver.sources.text(claim.at);
            let is_told_elsewhere =
                plugin == "forward" && outcome.plugin.as_deref() == Some("forward") && self.is_own(&outcome);
            let serves_others = plugin == "kubernetes" && ["k8s_external", "autopath"].iter().any(|it| block.has(it));
            if reached.contains(&id(&claim.at)) || is_told_elsewhere || serves_others || outcome.unknown.is_some() {
                return None;
            }
            let name = self.example_for(claim).name;
            let (why, fix) = match &outcome.plugin {
                _ if !self.gets(&name) => {
                    ("does not come to this server block".to_owned(), "move it to the block that gets its names")
                }
                Some(other) => (
                    format!("ends at `{other}`, which runs first"),
                    "narrow the other plugin, or give it a `fallthrough`",
                ),
                None => return None,
            };
            let message = format!("this `{plugin}` never gets a query: {} {why}", shown(&name));
            Some((claim.at, codes::NO_EFFECT.warning(message).with_fix(fix)))
        };
        suspects.into_iter().filter_map(remark).collect()
    }

    fn gets(&self, name: &str) -> bool {
        let candidates = self.resolver.candidates(self.listener, name);
        candidates.into_iter().any(|index| std::ptr::eq(&self.resolver.blocks[index], self.block))
    }

    fn is_own(&self, outcome: &Outcome) -> bool {
        self.gets(&outcome.name)
    }

    fn misdirected(&self, Renaming { at, from, .. }: &Renaming) -> Option<Remark> {
        let name = match from {
            Matcher::Exact(name) => name.clone(),
            Matcher::Suffix(text) | Matcher::Substring(text) => names::child(SOME_LABEL, text),
            Matcher::Prefix(text) => {
                format!("{text}{}", self.below(self.block.zones.first().map_or(ROOT, String::as_str)))
            }
            Matcher::Regex(_) => return None,
        };
        let (_, outcome) = self.ask(Query::new(&name, "A"));
        if outcome.rewritten_by.is_none_or(|rule| (rule.file, rule.start) != (at.file, at.start)) {
            return None;
        } else if outcome.rejected {
            let message = format!(
                "clients reject the reply for {}, as it repeats the rewritten name as the question",
                shown(&name)
            );
            return Some((
                *at,
                codes::NO_EFFECT
                    .warning(message)
                    .with_fix("add `answer auto` to this rule, or use a release after 1.8.4"),
            ));
        }
        // The upstream may be this very server, which then chooses the block anew.
        let network = &self.resolver.network;
        let may_come_back = |upstream: &String| {
            let is_own = |it: SocketAddr| it.ip().is_loopback() || network.addresses.contains(&it.ip());
            upstream.parse().is_ok_and(is_own) || network.addresses.is_empty() && outcome.is_specific
        };
        let is_left_over = outcome.plugin.is_none() || outcome.source == Source::Upstream;
        if !is_left_over || outcome.upstreams.iter().any(may_come_back) || self.is_own(&outcome) {
            return None;
        }
        let (_, meant) = self.ask(Query::new(&outcome.name, "A"));
        (meant.is_specific && !meant.is_like(&outcome)).then(|| {
            let message = format!(
                "this rewrite leads to {}, which another server block is for: a rewritten name stays in its own",
                shown(&outcome.name)
            );
            (*at, codes::NO_EFFECT.warning(message).with_fix("have a plugin of this block answer for the new name"))
        })
    }
}
