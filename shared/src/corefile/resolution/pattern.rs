//! Tests on the text of a name, as `rewrite`, `template` and views make them.

use std::cell::{OnceCell, RefCell};

use regex_automata::{
    nfa::thompson::{
        self,
        pikevm::{Cache, PikeVM},
    },
    util::{captures::Captures, syntax},
};

use super::names;
use crate::budget::Meter;

const MAX_COMPILED_BYTES: usize = 128 << 10;
const MAX_SOURCE_BYTES: usize = 1024;
const MAX_GROUPS: usize = 32;
/// These are plain text to Go, and operators to the library.
const READ_DIFFERENTLY: [&str; 6] = ["&&", "~~", "--]", "\\<", "\\>", "\\b{"];

/// Names are ASCII, and so are Go's classes such as `\w`.
pub(super) fn dialect() -> syntax::Config {
    syntax::Config::new().unicode(false).utf8(false)
}

pub(super) fn escaped(text: &str) -> String {
    text.bytes().map(|byte| format!("\\x{byte:02x}")).collect()
}

/// The regular expression is beyond the library, or beyond the budget.
pub(super) struct Undecided;

/// A Go regular expression, which is compiled when it is first used.
pub(super) struct Regex {
    pub source: String,
    compiled: OnceCell<Option<Box<Compiled>>>,
}

pub(super) struct Groups<'n> {
    pub name: &'n str,
    pub captures: Captures,
}

impl Regex {
    pub(super) fn new(source: &str) -> Self {
        Self { source: source.to_owned(), compiled: OnceCell::new() }
    }

    fn compile(&self, meter: Meter) -> Option<Box<(PikeVM, RefCell<Cache>)>> {
        let source = &self.source;
        if source.len() > MAX_SOURCE_BYTES || READ_DIFFERENTLY.iter().any(|text| source.contains(text)) {
            return None;
        }
        let limits = thompson::Config::new().utf8(false).nfa_size_limit(Some(MAX_COMPILED_BYTES));
        let built = PikeVM::builder().syntax(dialect()).thompson(limits).build(source);
        let bytes = built.as_ref().map_or(MAX_COMPILED_BYTES, |machine| machine.get_nfa().memory_usage());
        meter.charge(30_000 + 2000 * source.len() + 20 * bytes, bytes);
        let machine = built.ok()?;
        let (groups, states) = (machine.get_nfa().group_info().all_group_len(), machine.get_nfa().states().len());
        let fits = groups <= MAX_GROUPS && meter.hold(1024 + 32 * (groups + 1) * states);
        fits.then(|| Box::new((machine.clone(), machine.create_cache().into())))
    }

    pub(super) fn groups<'n>(&self, name: &'n str, meter: Meter) -> Result<Option<Groups<'n>>, Undecided> {
        if meter.is_spent() {
            return Err(Undecided);
        }
        let (machine, cache) = self.compiled.get_or_init(|| self.compile(meter)).as_deref().ok_or(Undecided)?;
        let mut captures = machine.create_captures();
        if !meter.spend(200 + (10 + captures.slots().len()) * name.len() * machine.get_nfa().states().len()) {
            return Err(Undecided);
        }
        machine.captures(&mut cache.borrow_mut(), name, &mut captures);
        Ok(captures.is_match().then_some(Groups { name, captures }))
    }
}

impl Groups<'_> {
    /// `None` if the expression has no such group.
    pub(super) fn get(&self, index: usize) -> Option<&str> {
        let text = self.captures.get_group(index).and_then(|span| self.name.get(span.range()));
        (index < self.captures.group_len()).then(|| text.unwrap_or_default())
    }

    pub(super) fn named(&self, name: &str) -> Option<&str> {
        self.get(self.captures.group_info().to_index(self.captures.pattern()?, name)?)
    }

    /// Replaces each `{N}`, unless that would be far longer than any name.
    pub(super) fn fill(&self, replacement: &str) -> String {
        (0..self.captures.group_len()).fold(replacement.to_owned(), |text, index| {
            if text.len() > 1024 {
                text
            } else {
                text.replace(&format!("{{{index}}}"), self.get(index).unwrap_or_default())
            }
        })
    }
}

pub(super) enum Matcher {
    Exact(String),
    Prefix(String),
    Suffix(String),
    Substring(String),
    Regex(Regex),
}

impl Matcher {
    pub(super) fn matches(&self, name: &str, meter: Meter) -> Result<bool, Undecided> {
        Ok(match self {
            Self::Exact(text) => name == text,
            Self::Prefix(text) => name.starts_with(text),
            Self::Suffix(text) => name.ends_with(text),
            Self::Substring(text) => name.contains(text),
            Self::Regex(regex) => regex.groups(name, meter)?.is_some(),
        })
    }

    pub(super) fn as_regex(&self) -> String {
        match self {
            Self::Exact(text) => format!("^{}$", escaped(text)),
            Self::Prefix(text) => format!("^{}", escaped(text)),
            Self::Suffix(text) => format!("{}$", escaped(text)),
            Self::Substring(text) => escaped(text),
            Self::Regex(regex) => regex.source.clone(),
        }
    }

    /// The names that it matches, in words.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Exact(text) => names::shown(text).to_owned(),
            Self::Prefix(text) => format!("names that start with `{text}`"),
            Self::Suffix(text) => format!("names that end with `{}`", names::shown(text)),
            Self::Substring(text) => format!("names that contain `{text}`"),
            Self::Regex(regex) => format!("names that match `{}`", regex.source),
        }
    }
}

type Compiled = (PikeVM, RefCell<Cache>);
