//! What a Corefile holds: server blocks, each with keys and plugins.
//!
//! Loading reads it as one release does, with snippets, files and variables resolved. The check
//! walks the result in place, and an [`Outline`] is a copy of it for rules to read and keep.
//! An editor needs what loading drops, such as snippets that are never imported, the `import` lines
//! themselves, and the braces around each line. `written` has those, for one file on any release.

mod findings;
mod globs;
mod imports;
mod loader;
mod outline;
mod paths;
mod sources;
pub(super) mod written;

use std::ops::Range;

pub(super) use self::{
    findings::{Draft, Findings},
    loader::load,
    sources::{Quoted, Sources, Token, Variables, Word, locate},
};
pub use self::{
    globs::FileNames,
    outline::{Outline, outline},
    paths::glob_matches,
};
pub(crate) use self::{outline::Plugin, paths::resolve_path};
use super::Scope;

/// A Corefile as a release has loaded it.
#[derive(Default)]
pub(super) struct Corefile<'a> {
    pub sources: Sources<'a>,
    pub blocks: Vec<LoadedBlock>,
    tokens: Vec<Token>,
    directives: Vec<Directive>,
    imports: Vec<Import>,
    /// Loading met no error, and resolved every import and variable.
    is_complete: bool,
    /// The budget ran out, so this is only the start of the file.
    pub is_cut_short: bool,
    /// An import outside the server blocks was not resolved.
    pub has_unseen_blocks: bool,
}

pub(super) struct LoadedBlock {
    pub keys: Range<usize>,
    directives: Range<usize>,
    /// It may hold more plugins than we saw.
    pub partial: bool,
}

/// A plugin's name with its arguments and block.
pub(super) struct Directive {
    tokens: Range<usize>,
    /// An import in its block was not resolved.
    pub partial: bool,
}

impl Corefile<'_> {
    pub(crate) fn keys(&self, block: &LoadedBlock) -> &[Token] {
        &self.tokens[block.keys.clone()]
    }

    pub(crate) fn directives(&self, block: &LoadedBlock) -> &[Directive] {
        &self.directives[block.directives.clone()]
    }

    pub(crate) fn tokens(&self, directive: &Directive) -> &[Token] {
        &self.tokens[directive.tokens.clone()]
    }
}

/// A server block, as loaded unless said otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server<Keys = Vec<String>, P = Plugin> {
    pub keys: Keys,
    pub plugins: Vec<P>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    pub path: String,
    pub text: String,
    /// Where the `import` line stood.
    pub scope: Scope,
}

/// The name of the snippet that a block with this one key defines.
fn snippet_name(key: &str) -> Option<&str> {
    key.strip_prefix('(')?.strip_suffix(')')
}
