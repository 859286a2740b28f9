//! What the check has read of a server block, which the rules then judge.

use std::ops::Range;

use super::values;
use crate::corefile::{
    Context, Release,
    knowledge::{Block, Grammar, Reads, Transport, When},
    model::Word,
    zones::Names,
};

/// What one plugin accepts on one release.
#[derive(Clone, Copy)]
pub(crate) struct PluginSpec<'s> {
    pub release: Release<'s>,
    pub plugin: &'s str,
    pub grammar: &'s Grammar,
}

impl PluginSpec<'_> {
    pub(crate) fn holds(&self, when: &When, arguments: &[Word]) -> bool {
        when.releases.contains(self.release.version)
            && when.arguments.as_ref().is_none_or(|pattern| values::run(pattern, arguments, self.release).is_ok())
    }

    pub(crate) fn has_option(&self, name: &str) -> bool {
        self.release.knowledge.has_option(self.plugin, name, self.release.version)
    }

    pub(crate) fn reads(&self) -> Reads {
        self.grammar.reads.iter().find(|(_, when)| self.holds(when, &[])).map_or(Reads::Each, |&(reads, _)| reads)
    }

    pub(crate) fn block_after(&self, arguments: &[Word]) -> Block {
        let mut options = self.grammar.options.iter().chain(&self.grammar.others);
        match self.grammar.block.iter().find(|(_, when)| self.holds(when, arguments)) {
            Some(&(block, _)) => block,
            None if options.any(|form| self.holds(&form.when, arguments)) => Block::Read,
            None => Block::Unread,
        }
    }
}

/// A key of a server block, with what it means on the release.
pub(crate) struct ValidKey<'s> {
    pub word: Word<'s>,
    pub names: Names,
    pub transport: &'s Transport,
    pub port: u16,
}

pub(crate) struct Keys<'s> {
    pub valid: Vec<ValidKey<'s>>,
    /// No key was unknown or faulty.
    pub complete: bool,
    /// Some key is not for plain DNS.
    pub has_other_transport: bool,
}

/// A name and the arguments that were read after it, as indices into the plugin's words.
pub(crate) struct Line {
    pub name: usize,
    pub arguments: Range<usize>,
}

/// One use of a plugin.
pub(crate) struct Stanza {
    pub line: Line,
    /// Indices into the list of options.
    pub options: Range<usize>,
    /// It has no fault so far and all of it was seen, so rules about its parts can be trusted.
    pub sound: bool,
}

/// All that one plugin read in one server block.
#[derive(Default)]
pub(crate) struct Reading<'s> {
    pub words: Vec<Word<'s>>,
    pub stanzas: Vec<Stanza>,
    pub options: Vec<Line>,
}

/// The server block around a plugin.
pub(crate) struct EnclosingBlock<'r, 's> {
    pub context: &'r Context<'s>,
    pub keys: &'r Keys<'s>,
    /// Whether the block has, or may have, another plugin.
    pub has_plugin: &'r dyn Fn(&str) -> bool,
}
