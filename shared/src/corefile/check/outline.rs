//! The loaded form of a Corefile, for rules that compare it with its pod.

use super::{
    Context,
    loader::{self, Loaded, Parsed},
    servers::without_comma,
    sources::{Sources, Token},
};
use crate::{budget::Meter, corefile::Scope, plan::Location};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    pub servers: Vec<Server>,
    /// Each imported file, once for every scope that imports it.
    pub imports: Vec<Import>,
    /// False if an import or a variable was not resolved, the syntax is broken, or the budget ran out.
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
    let Loaded { sources, file, findings } = loader::load(text, context);
    of(&sources, file, !findings.has_errors(), |_| true, context.environment.meter())
}

/// `is_sound` says that loading met no error.
pub(super) fn of(sources: &Sources, file: Parsed, is_sound: bool, wanted: fn(&str) -> bool, meter: Meter) -> Outline {
    let bytes_of = |tokens: &[Token]| tokens.iter().map(|&token| 48 + sources.text(token).len()).sum::<usize>();
    let mut servers = Vec::new();
    let step = meter.step(80, || {
        let mut lines = Vec::new();
        for block in file.blocks.iter().filter(|block| !block.keys.is_empty()) {
            let all = file.directives[block.directives.clone()].iter().map(|line| &file.tokens[line.tokens.clone()]);
            lines.clear();
            lines.extend(all.filter(|tokens| wanted(sources.text(tokens[0]))));
            let keys = &file.tokens[block.keys.clone()];
            let path = |tokens: &[Token]| sources.files[tokens[0].file as usize].path.len();
            let plugins = lines.iter().map(|tokens| size_of::<Plugin>() + path(tokens) + bytes_of(tokens));
            let bytes = size_of::<Server>() + bytes_of(keys) + plugins.sum::<usize>();
            if !meter.charge(bytes + 200 * lines.len(), bytes) {
                break;
            }
            servers.push(Server {
                keys: keys.iter().map(|&key| without_comma(sources.text(key)).to_owned()).collect(),
                plugins: lines.iter().map(|tokens| plugin(sources, tokens)).collect(),
            });
        }
    });
    if file.is_cut_short {
        // It may lack some of its lines.
        servers.pop();
    }
    Outline { servers, imports: file.imports, complete: file.resolved && is_sound && !step.fell_short }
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
