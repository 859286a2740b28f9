//! Edits a Corefile in place. Only tokens are ever deleted, so every comment survives.

use std::{
    collections::{BTreeSet, HashSet},
    ops::Range,
};

use itertools::Itertools;

use crate::corefile::{Document, model::written::Line, syntax::Block};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Piece {
    New(String),
    /// Bytes of the source, put somewhere else.
    Moved(Range<usize>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Splice {
    range: Range<usize>,
    pieces: Vec<Piece>,
}

/// Where each stretch of an edited text stood before: pairs of a new offset and an old range.
pub(crate) struct Origins(Vec<(usize, Range<usize>)>);

impl Origins {
    pub(crate) fn before(&self, offset: usize) -> usize {
        let stretch = self.0.partition_point(|(start, _)| *start <= offset).saturating_sub(1);
        self.0.get(stretch).map_or(0, |(start, old)| (old.start + offset - start).min(old.end))
    }
}

pub(crate) struct Editor<'d> {
    pub document: &'d Document<'d>,
    splices: Vec<Splice>,
    deleted: BTreeSet<usize>,
    /// Blocks that lost a line, and lose their braces too if nothing else is left in them.
    thinned: Vec<&'d Block>,
    grown: HashSet<Option<usize>>,
}

impl<'d> Editor<'d> {
    pub(crate) fn new(document: &'d Document<'d>) -> Self {
        Self { document, splices: Vec::new(), deleted: BTreeSet::new(), thinned: Vec::new(), grown: HashSet::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.splices.is_empty() && self.deleted.is_empty()
    }

    pub(crate) fn splice(&mut self, range: Range<usize>, pieces: Vec<Piece>) {
        self.splices.push(Splice { range, pieces });
    }

    pub(crate) fn replace_word(&mut self, token: usize, text: impl Into<String>) {
        self.splice(self.document.span(token), vec![Piece::New(text.into())]);
    }

    pub(crate) fn add_word(&mut self, line: Line<'d>, word: &str) {
        let end = self.document.span(line.entry.words.end - 1).end;
        self.splice(end..end, vec![Piece::New(format!(" {word}"))]);
    }

    pub(crate) fn delete_words(&mut self, tokens: impl IntoIterator<Item = usize>) {
        self.deleted.extend(tokens);
    }

    pub(crate) fn delete_line(&mut self, line: Line<'d>) {
        self.delete_words(line.token(0)..line.entry.end);
    }

    pub(crate) fn delete_option(&mut self, plugin: Option<Line<'d>>, option: Line<'d>) {
        self.delete_line(option);
        let block = plugin.and_then(|plugin| plugin.entry.block.as_ref());
        if block.is_some_and(|block| self.thinned.last().is_none_or(|last| last.open != block.open)) {
            self.thinned.extend(block);
        }
    }

    /// Puts whole lines after the one on which `token` stands.
    pub(crate) fn add_lines_after(&mut self, token: usize, mut pieces: Vec<Piece>) {
        let (document, end) = (self.document, self.document.span(token).end);
        let offset = if document.ends_line(token) { document.next_line(end) } else { end };
        if !document.source[..offset].ends_with('\n') {
            pieces.insert(0, Piece::New(document.newline().to_owned()));
        }
        self.splice(offset..offset, pieces);
    }

    /// An entry's lines without their comments.
    pub(crate) fn copy_of(&self, line: Line) -> Vec<Piece> {
        let (document, mut pieces) = (self.document, Vec::new());
        for token in line.token(0)..line.entry.end {
            let space = if token == line.token(0) {
                document.indent(token).to_owned()
            } else if document.starts_line(token) {
                [document.newline(), document.indent(token)].concat()
            } else {
                " ".to_owned()
            };
            pieces.extend([Piece::New(space), Piece::Moved(document.span(token))]);
        }
        pieces.push(Piece::New(document.newline().to_owned()));
        pieces
    }

    fn indented(&self, indent: &str, lines: &[&str]) -> Vec<Piece> {
        vec![Piece::New(lines.iter().flat_map(|line| [indent, line, self.document.newline()]).collect())]
    }

    /// Adds lines at the end of a block that has at least one, or an opening brace.
    pub(crate) fn append(&mut self, block: &'d Block, fallback_indent: &str, lines: &[&str]) {
        let Some(last) = block.entries.last().map(|entry| entry.end - 1).or(block.open) else { return };
        let pieces = self.indented(self.document.inner_indent(block).unwrap_or(fallback_indent), lines);
        self.grown.insert(block.open);
        match block.close.filter(|&close| self.document.starts_line(close)) {
            // Below any comment that closes the block, which may end a marked section.
            Some(close) => {
                let offset = self.document.line_start(self.document.span(close).start);
                self.splice(offset..offset, pieces);
            }
            None => self.add_lines_after(last, pieces),
        }
    }

    pub(crate) fn add_options(&mut self, plugin: Line<'d>, options: &[&str]) {
        let indent = self.document.indent(plugin.token(0));
        let inner = [indent, self.document.step_near(plugin)].concat();
        match &plugin.entry.block {
            Some(block) => self.append(block, &inner, options),
            None => {
                self.add_word(plugin, "{");
                let lines = [self.indented(&inner, options), self.indented(indent, &["}"])].concat();
                self.add_lines_after(plugin.entry.end - 1, lines);
            }
        }
    }

    fn delete_empty_braces(&mut self) {
        for block in std::mem::take(&mut self.thinned) {
            let (Some(open), Some(close)) = (block.open, block.close) else { continue };
            let is_empty = (open + 1..close).all(|token| self.deleted.contains(&token))
                && (open + 1..=close).all(|token| !self.document.trivia_before(token).contains('#'));
            if is_empty && !self.grown.contains(&block.open) {
                self.delete_words([open, close]);
            }
        }
    }

    /// The bytes that go with a run of deleted tokens on one line: the whole line if nothing else
    /// is on it, and otherwise the space on one side.
    fn deletion(&self, first: usize, last: usize) -> Range<usize> {
        let (document, source) = (self.document, self.document.source);
        let (start, end) = (document.span(first).start, document.span(last).end);
        if !document.starts_line(first) {
            return document.span(first - 1).end..end;
        }
        let rest = &source[end..document.next_line(end)];
        match rest.trim_start() {
            "" => document.line_start(start)..end + rest.len(),
            kept => start..end + rest.len() - kept.len(),
        }
    }

    pub(crate) fn apply(mut self) -> (String, Origins) {
        self.delete_empty_braces();
        let mut deleted = std::mem::take(&mut self.deleted).into_iter().peekable();
        while let Some(first) = deleted.next() {
            let mut last = first;
            while let Some(next) = deleted.next_if(|&next| next == last + 1 && !self.document.starts_line(next)) {
                last = next;
            }
            self.splice(self.deletion(first, last), Vec::new());
        }
        // A snippet is visited once for each import of it, and edited once.
        let mut splices = self.splices.iter().unique().collect_vec();
        splices.sort_by_key(|splice| (splice.range.start, splice.range.end));

        let source = self.document.source;
        let (mut text, mut origins) = (String::with_capacity(source.len() + 64), Vec::new());
        let mut push = |piece: &str, origin: Range<usize>| {
            origins.push((text.len(), origin));
            text.push_str(piece);
        };
        let mut done = 0;
        for Splice { range, pieces } in splices {
            if range.start >= done {
                push(&source[done..range.start], done..range.start);
            } else if !range.is_empty() {
                continue;
            }
            for piece in pieces {
                match piece {
                    Piece::New(new) => push(new, range.start..range.start),
                    Piece::Moved(old) => push(&source[old.clone()], old.clone()),
                }
            }
            done = done.max(range.end);
        }
        push(&source[done..], done..source.len());
        (text, Origins(origins))
    }
}
