//! CoreDNS's configuration file: reading it, checking it and migrating it between releases.

pub mod bytes;
pub mod check;
pub mod codes;
mod context;
pub mod file;
pub mod fragment;
mod go;
pub mod knowledge;
pub mod lexer;
pub mod migrate;
pub mod model;
mod suggest;
pub mod syntax;
mod zones;

pub use self::context::{Build, Context, Environment, Imported, Unknown};
use self::context::{Release, WithImports};

/// The largest Corefile that is read, imports included.
pub const MAX_BYTES: usize = 16 << 20;
/// The deepest nesting of blocks that is read.
pub const MAX_NESTING: usize = 128;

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
