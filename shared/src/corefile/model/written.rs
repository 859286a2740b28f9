//! The server blocks of one file as it is written, through the snippets that they import. Each line
//! keeps its place in the syntax tree, so that it can be edited.

use std::collections::{HashMap, HashSet};

use super::snippet_name;
use crate::corefile::{
    Document, MAX_NESTING, Scope,
    syntax::{Block, Entry, LimitError},
    zones::Key,
};

/// An entry, with the block in which it is written. That may be a snippet's.
#[derive(Clone, Copy)]
pub struct Line<'d> {
    pub document: &'d Document<'d>,
    pub entry: &'d Entry,
    pub parent: &'d Block,
}

pub struct Plugin<'d> {
    pub name: &'d str,
    /// `None` when the file is imported into the plugin's block, and so holds only its options.
    pub line: Option<Line<'d>>,
    pub options: Vec<Line<'d>>,
}

/// It has no keys if those are in another file. An `import` of a file stands among its plugins, under that name.
pub(crate) type Server<'d> = super::Server<Option<Line<'d>>, Plugin<'d>>;

impl<'d> Line<'d> {
    pub fn word(&self, index: usize) -> Option<&'d str> {
        self.words().nth(index)
    }

    pub fn words(&self) -> impl Iterator<Item = &'d str> + Clone + use<'d> {
        self.document.tokens[self.entry.words.clone()].iter().map(|token| &*token.text)
    }

    pub fn name(&self) -> &'d str {
        self.word(0).unwrap_or_default()
    }

    pub fn count(&self) -> usize {
        self.entry.words.len()
    }

    /// The index in the document of the line's word number `index`.
    pub fn token(&self, index: usize) -> usize {
        self.entry.words.start + index
    }

    /// The number of a plugin's first word that names a zone. `file` takes its path before them.
    pub(crate) fn first_zone(&self) -> usize {
        if self.name() == "file" { 2 } else { 1 }
    }

    /// The words from number `first` on, as the file spells them.
    pub(crate) fn spelled_from(&self, first: usize) -> Vec<&'d str> {
        self.entry.words.clone().skip(first).map(|token| self.document.spelling(token)).collect()
    }
}

impl<'d> Plugin<'d> {
    pub(crate) fn options_named(&self, name: &str) -> impl Iterator<Item = Line<'d>> {
        self.options.iter().copied().filter(move |option| option.name() == name)
    }
}

impl<'d> Server<'d> {
    /// The plugins of these names whose own line is in this file.
    pub fn named(&self, names: &[&str]) -> impl Iterator<Item = (&Plugin<'d>, Line<'d>)> {
        let plugins = self.plugins.iter().filter(|plugin| names.contains(&plugin.name));
        plugins.filter_map(|plugin| Some((plugin, plugin.line?)))
    }

    pub(crate) fn parsed_keys(&self) -> impl Iterator<Item = Key<'d>> {
        self.keys.iter().flat_map(Line::words).map(Key::parse)
    }

    pub fn body(&self) -> Option<&'d Block> {
        self.keys?.entry.block.as_ref()
    }

    /// Whether the block has this plugin, or could have it through a file that cannot be seen.
    pub(crate) fn may_have(&self, name: &str) -> bool {
        self.keys.is_none() || self.plugins.iter().any(|plugin| plugin.name == name || plugin.name == "import")
    }
}

struct Expander<'d> {
    document: &'d Document<'d>,
    snippets: HashMap<&'d str, &'d Block>,
    imported: HashSet<&'d str>,
    /// The snippets being expanded, so that a cycle ends.
    open: Vec<&'d str>,
    /// How many more bytes imports of snippets may bring.
    room: usize,
}

fn defined_snippet<'d>(line: &Line<'d>) -> Option<&'d str> {
    if line.count() == 1 { snippet_name(line.name()) } else { None }
}

impl<'d> Expander<'d> {
    fn lines(&mut self, parent: &'d Block, lines: &mut Vec<Line<'d>>) -> Result<(), LimitError> {
        for entry in &parent.entries {
            let line = Line { document: self.document, entry, parent };
            if !self.open.is_empty() {
                let bytes = line.words().map(|word| word.len() + 1).sum::<usize>() + 1;
                self.room = self.room.checked_sub(bytes).ok_or(LimitError::Size)?;
            }
            let import = if line.name() == "import" { line.word(1) } else { None };
            match import.and_then(|name| Some((name, *self.snippets.get(name)?))) {
                Some((name, _)) if self.open.contains(&name) => {}
                Some(_) if self.open.len() == MAX_NESTING => {
                    return Err(LimitError::Nesting { line: self.document.tokens[entry.words.start].line });
                }
                Some((name, body)) => {
                    self.imported.insert(name);
                    self.open.push(name);
                    self.lines(body, lines)?;
                    self.open.pop();
                }
                None => lines.push(line),
            }
        }
        Ok(())
    }

    fn expand(&mut self, block: Option<&'d Block>) -> Result<Vec<Line<'d>>, LimitError> {
        let mut lines = Vec::with_capacity(block.map_or(0, |block| block.entries.len()));
        block.into_iter().try_for_each(|block| self.lines(block, &mut lines))?;
        Ok(lines)
    }

    fn server(&mut self, keys: Option<Line<'d>>, body: Option<&'d Block>) -> Result<Server<'d>, LimitError> {
        let plugins = self.expand(body)?.into_iter().map(|line| {
            Ok(Plugin { name: line.name(), line: Some(line), options: self.expand(line.entry.block.as_ref())? })
        });
        Ok(Server { keys, plugins: plugins.collect::<Result<_, _>>()? })
    }
}

/// Imports of snippets may bring `room` bytes in all.
pub(crate) fn servers<'d>(
    document: &'d Document<'d>,
    scope: &'d Scope,
    room: usize,
) -> Result<Vec<Server<'d>>, LimitError> {
    let root = &document.root;
    let mut expander =
        Expander { document, snippets: HashMap::new(), imported: HashSet::new(), open: Vec::new(), room };
    match scope {
        Scope::Server => Ok(vec![expander.server(None, Some(root))?]),
        Scope::Plugin(name) => {
            let plugin = Plugin { name, line: None, options: expander.expand(Some(root))? };
            Ok(vec![Server { keys: None, plugins: vec![plugin] }])
        }
        Scope::File => {
            let definition =
                |entry| Some((defined_snippet(&Line { document, entry, parent: root })?, entry.block.as_ref()?));
            expander.snippets = root.entries.iter().filter_map(definition).collect();
            let mut servers = Vec::new();
            for line in expander.expand(Some(root))?.into_iter().filter(|line| defined_snippet(line).is_none()) {
                servers.push(expander.server(Some(line), line.entry.block.as_ref())?);
            }
            // Another file may import the rest, most likely as plugins.
            for (name, body) in root.entries.iter().filter_map(definition) {
                if !expander.imported.contains(name) {
                    servers.push(expander.server(None, Some(body))?);
                }
            }
            Ok(servers)
        }
    }
}
