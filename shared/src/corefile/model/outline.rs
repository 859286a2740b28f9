//! A loaded Corefile as plain values, for rules that compare it with its pod or with another release.

use super::{Corefile, Import, Server, Sources, Token, load};
use crate::{
    budget::Meter,
    corefile::{Context, zones::without_comma},
    plan::Location,
};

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
pub struct Plugin {
    pub name: String,
    pub args: Vec<String>,
    /// The words of each line of its block. No line is empty.
    pub options: Vec<Vec<String>>,
    pub location: Location,
}

/// The server blocks, with imports and variables resolved as far as the context allows.
pub fn outline(text: &str, context: &Context) -> Outline {
    let (file, _) = load(text, context);
    file.into_outline(|_| true, context.environment.meter()).0
}

impl<'a> Corefile<'a> {
    /// The outline has only the `wanted` plugins.
    pub(crate) fn into_outline(self, wanted: fn(&str) -> bool, meter: Meter) -> (Outline, Sources<'a>) {
        let sources = &self.sources;
        let bytes_of = |tokens: &[Token]| tokens.iter().map(|&token| 48 + sources.text(token).len()).sum::<usize>();
        let path_bytes = |tokens: &[Token]| sources.file(tokens[0]).path.len();
        let (mut servers, mut lines) = (Vec::new(), Vec::new());
        let step = meter.step(80, || {
            for block in self.blocks.iter().filter(|block| !block.keys.is_empty()) {
                let all = self.directives(block).iter().map(|directive| self.tokens(directive));
                lines.clear();
                lines.extend(all.filter(|tokens| wanted(sources.text(tokens[0]))));
                let plugins = lines.iter().map(|tokens| size_of::<Plugin>() + path_bytes(tokens) + bytes_of(tokens));
                let bytes = size_of::<Server>() + bytes_of(self.keys(block)) + plugins.sum::<usize>();
                if !meter.charge(bytes + 200 * lines.len(), bytes) {
                    break;
                }
                let keys = self.keys(block).iter().map(|&key| without_comma(sources.text(key)).to_owned()).collect();
                servers.push(Server { keys, plugins: lines.iter().map(|tokens| plugin(sources, tokens)).collect() });
            }
        });
        if self.is_cut_short {
            // It may lack some of its lines.
            servers.pop();
        }
        (Outline { servers, imports: self.imports, complete: self.is_complete && !step.fell_short }, self.sources)
    }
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
