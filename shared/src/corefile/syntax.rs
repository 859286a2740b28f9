//! A lossless syntax tree of one Corefile. Any text has one, whether or not it loads, and its tokens
//! with what lies between them are the same bytes.

use std::ops::Range;

use super::{
    MAX_BYTES, MAX_NESTING, Scope,
    lexer::{self, Token},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LimitError {
    #[error("the Corefile is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    Size,
    #[error("on line {line}, blocks nest deeper than the limit of {MAX_NESTING}")]
    Nesting { line: u32 },
}

#[derive(Debug)]
pub struct Document<'a> {
    pub source: &'a str,
    /// Whatever lies between two tokens is white space and comments.
    pub tokens: Vec<Token<'a>>,
    pub root: Block,
}

/// The keys of a server block, a plugin or an option: some words, and perhaps a block.
#[derive(Debug)]
pub struct Entry {
    /// Indexes into the document's tokens.
    pub words: Range<usize>,
    pub block: Option<Block>,
    /// The index after the entry's last token.
    pub end: usize,
}

#[derive(Debug, Default)]
pub struct Block {
    /// Missing from the root, and from a server block written without braces.
    pub open: Option<usize>,
    pub entries: Vec<Entry>,
    /// Missing also when the file ends first.
    pub close: Option<usize>,
}

struct Parser<'t, 'a> {
    tokens: &'t [Token<'a>],
    next: usize,
}

impl Parser<'_, '_> {
    fn at(&self, text: &str) -> bool {
        self.tokens.get(self.next).is_some_and(|token| token.text == text)
    }

    fn take(&mut self, text: &str) -> Option<usize> {
        if !self.at(text) {
            return None;
        }
        self.next += 1;
        Some(self.next - 1)
    }

    /// The words up to a `{`, for as long as each `goes_on` from the one before it.
    fn words(&mut self, goes_on: impl Fn(&Token, &Token) -> bool) -> Range<usize> {
        let start = self.next;
        while let Some(token) = self.tokens.get(self.next)
            && token.text != "{"
            && (self.next == start || goes_on(&self.tokens[self.next - 1], token))
        {
            self.next += 1;
        }
        start..self.next
    }

    /// Keys go on over a line break after a comma, and with no `{` the rest of the file is the body.
    fn server(&mut self) -> Result<Entry, LimitError> {
        let words = self.words(|previous, token| previous.end_line == token.line || previous.text.ends_with(','));
        Ok(Entry { words, block: Some(self.block(1)?), end: self.next })
    }

    fn line(&mut self, depth: usize) -> Result<Entry, LimitError> {
        let words = self.words(|previous, token| previous.end_line == token.line && token.text != "}");
        let block = if self.at("{") { Some(self.block(depth + 1)?) } else { None };
        Ok(Entry { words, block, end: self.next })
    }

    fn block(&mut self, depth: usize) -> Result<Block, LimitError> {
        if depth > MAX_NESTING {
            return Err(LimitError::Nesting { line: self.tokens[self.next].line });
        }
        let open = self.take("{");
        let mut entries = Vec::new();
        while self.next < self.tokens.len() && !self.at("}") {
            entries.push(self.line(depth)?);
        }
        Ok(Block { open, entries, close: self.take("}") })
    }
}

impl<'a> Document<'a> {
    pub fn parse(source: &'a str, scope: &Scope) -> Result<Self, LimitError> {
        if source.len() > MAX_BYTES {
            return Err(LimitError::Size);
        }
        let mut tokens = Vec::with_capacity(source.len() / 8);
        tokens.extend(lexer::tokens(source));
        let mut parser = Parser { tokens: &tokens, next: 0 };
        let mut root = Block::default();
        while parser.next < tokens.len() {
            let is_server = *scope == Scope::File && !parser.at("import");
            root.entries.push(if is_server { parser.server()? } else { parser.line(0)? });
        }
        Ok(Self { source, tokens, root })
    }

    /// A token as the file spells it, quotes included.
    pub fn spelling(&self, token: usize) -> &'a str {
        &self.source[self.tokens[token].span.clone()]
    }

    /// The white space and comments before a token, or after the last one.
    pub fn trivia_before(&self, token: usize) -> &'a str {
        let start = token.checked_sub(1).map_or(0, |previous| self.tokens[previous].span.end);
        &self.source[start..self.tokens.get(token).map_or(self.source.len(), |token| token.span.start)]
    }

    pub fn comments(&self) -> impl Iterator<Item = &'a str> {
        let trivia = (0..=self.tokens.len()).flat_map(|token| self.trivia_before(token).lines());
        trivia.filter_map(|line| line.find('#').map(|hash| line[hash..].trim_end()))
    }
}
