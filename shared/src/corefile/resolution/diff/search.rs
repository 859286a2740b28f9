//! Finds a name for each way in which some tests on the text of names can come out together.

use std::collections::{HashMap, HashSet, VecDeque};

use itertools::Itertools;
use regex_automata::{
    Anchored, MatchKind,
    hybrid::{
        LazyStateID,
        dfa::{Cache, DFA},
    },
    nfa::thompson,
    util::start,
};

use crate::corefile::resolution::{
    names,
    pattern::{Matcher, dialect},
};

const MAX_STEPS: usize = 200_000;
/// More than one way to each state is kept, since a zone of the files may claim the shortest.
const WAYS: usize = 3;
const MAX_BYTES: usize = 120;
const ALPHABET: &[u8] = b"xabcdefghijklmnopqrstuvwyz1234567890-_";

/// One automaton for all the tests.
pub(super) struct Search {
    automaton: DFA,
    cache: Cache,
    /// Labels that lead to each state which whole labels can, the shortest first.
    beginnings: Vec<(String, LazyStateID)>,
}

impl Search {
    /// `None` if there are too many ways for the tests to come out.
    pub(super) fn of<'m>(tests: impl Iterator<Item = &'m Matcher>) -> Option<Self> {
        let patterns = tests.map(|test| format!(".*(?:{}).*$", test.as_regex())).unique().collect_vec();
        let config =
            DFA::config().match_kind(MatchKind::All).cache_capacity(16 << 20).minimum_cache_clear_count(Some(0));
        let limits = thompson::Config::new().utf8(false).nfa_size_limit(Some(4 << 20));
        let automaton =
            DFA::builder().configure(config).syntax(dialect()).thompson(limits).build_many(&patterns).ok()?;
        let mut cache = automaton.create_cache();
        let start = automaton.start_state(&mut cache, &start::Config::new().anchored(Anchored::Yes)).ok()?;
        let letters = ALPHABET.iter().copied().unique_by(|&letter| automaton.byte_classes().get(letter)).collect_vec();

        let (mut beginnings, mut ways) = (Vec::new(), HashMap::<_, usize>::new());
        let mut queue = VecDeque::from([(String::new(), start)]);
        for _ in 0..MAX_STEPS {
            let Some((text, state)) = queue.pop_front() else { return Some(Self { automaton, cache, beginnings }) };
            let label = text.rsplit('.').next().unwrap_or_default().len();
            let next = letters.iter().take(if label < 63 { usize::MAX } else { 0 }).chain((label > 0).then_some(&b'.'));
            for &byte in next {
                let (state, text) =
                    (automaton.next_state(&mut cache, state, byte).ok()?, format!("{text}{}", byte as char));
                let count = ways.entry((state, byte == b'.')).or_default();
                if *count < WAYS && text.len() < MAX_BYTES {
                    *count += 1;
                    beginnings.extend((byte == b'.').then(|| (text.clone(), state)));
                    queue.push_back((text, state));
                }
            }
        }
        None
    }

    /// A name below `zone` for each result, among those that `is_free` allows.
    pub(super) fn names_below(&mut self, zone: &str, is_free: impl Fn(&str) -> bool) -> Option<Vec<String>> {
        let Self { automaton, cache, beginnings } = self;
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        for (labels, state) in beginnings {
            let mut state = *state;
            for byte in zone.trim_start_matches('.').bytes() {
                state = automaton.next_state(cache, state, byte).ok()?;
            }
            let end = automaton.next_eoi_state(cache, state).ok()?;
            let count = if end.is_match() { automaton.match_len(cache, end) } else { 0 };
            let passed = (0..count).map(|index| automaton.match_pattern(cache, end, index)).sorted().collect_vec();
            if !seen.contains(&passed) {
                let name = names::child(labels.trim_end_matches('.'), zone);
                if name.len() < 254 && is_free(&name) {
                    seen.insert(passed);
                    found.push(name);
                }
            }
        }
        Some(found)
    }
}
