//! The loaded form of a Corefile, for rules that compare it with its pod.

use super::{
    Context,
    loader::{self, Loaded},
    servers::without_comma,
    sources::{Sources, Token},
};
use crate::{corefile::Scope, finding::Location};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    pub servers: Vec<Server>,
    /// Each imported file, once for every scope that imports it.
    pub imports: Vec<Import>,
    /// False if an import or a variable was not resolved, or the syntax is broken.
    pub complete: bool,
}

impl Outline {
    /// The plugins of every server block.
    pub fn plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.servers.iter().flat_map(|server| &server.plugins)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub keys: Vec<String>,
    pub plugins: Vec<Plugin>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plugin {
    pub name: String,
    pub args: Vec<String>,
    /// The words of each line of its block. No line is empty.
    pub options: Vec<Vec<String>>,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    pub path: String,
    pub text: String,
    /// Where the `import` line stood.
    pub scope: Scope,
}

/// The server blocks, with imports and variables resolved as far as the context allows.
pub fn outline(text: &str, context: &Context) -> Outline {
    take_from(&mut loader::load(text, context), |_| true)
}

pub(super) fn take_from(Loaded { sources, file, findings }: &mut Loaded, wanted: fn(&str) -> bool) -> Outline {
    let imports = std::mem::take(&mut file.imports);
    let servers = file.blocks.iter().filter(|block| !block.keys.is_empty()).map(|block| Server {
        keys: file.tokens[block.keys.clone()].iter().map(|&key| without_comma(sources.text(key)).to_owned()).collect(),
        plugins: file.directives[block.directives.clone()]
            .iter()
            .map(|directive| &file.tokens[directive.tokens.clone()])
            .filter(|tokens| wanted(sources.text(tokens[0])))
            .map(|tokens| plugin(sources, tokens))
            .collect(),
    });
    Outline { servers: servers.collect(), imports, complete: file.resolved && !findings.has_errors() }
}

fn plugin(sources: &Sources, tokens: &[Token]) -> Plugin {
    let words = |tokens: &[Token]| tokens.iter().map(|&token| sources.text(token).to_owned()).collect();
    let open = tokens.iter().skip(1).position(|&token| sources.text(token) == "{").map_or(tokens.len(), |at| at + 1);
    let block = match tokens.get(open + 1..).unwrap_or_default() {
        [block @ .., close] if sources.text(*close) == "}" => block,
        block => block,
    };
    Plugin {
        name: sources.text(tokens[0]).to_owned(),
        args: words(&tokens[1..open]),
        options: block.chunk_by(|previous, token| token.continues(*previous)).map(words).collect(),
        location: sources.location(tokens[0]),
    }
}
