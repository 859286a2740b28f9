//! CoreDNS's configuration file: reading it, checking it and migrating it between releases.

pub mod bytes;
pub mod check;
pub mod codes;
mod context;
mod expression;
pub mod file;
pub(crate) mod fragment;
mod go;
mod knowledge;
pub mod lexer;
pub mod migrate;
pub(crate) mod model;
pub mod resolution;
mod suggest;
pub mod syntax;
mod zones;

use self::context::{Release, WithImports};
pub use self::{
    context::{Build, Contents, Context, Duty, Environment, Imported, Network, Unknown},
    knowledge::Knowledge,
    model::{FileNames, Outline, glob_matches, outline},
    syntax::Document,
};

/// The largest Corefile that is read, imports included.
pub const MAX_BYTES: usize = 16 << 20;
/// The deepest nesting of blocks that is read.
pub(crate) const MAX_NESTING: usize = 128;

/// What the outermost lines of a file or snippet are, which depends on where it is imported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// Server blocks and snippets.
    File,
    /// The plugins of a server block.
    Server,
    /// The options of this plugin.
    Plugin(String),
}
