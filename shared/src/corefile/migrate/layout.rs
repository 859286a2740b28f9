//! Reads a Corefile's own habits of layout, so that new lines look like the old ones.

use std::ops::Range;

use crate::corefile::{Document, model::written::Line, syntax::Block};

impl<'d> Document<'d> {
    /// The line break of the file's first line.
    pub(super) fn newline(&self) -> &'static str {
        let first_line = self.source.split_inclusive('\n').next().unwrap_or_default();
        if first_line.ends_with("\r\n") { "\r\n" } else { "\n" }
    }

    pub(super) fn span(&self, token: usize) -> Range<usize> {
        self.tokens[token].span.clone()
    }

    pub(super) fn starts_line(&self, token: usize) -> bool {
        token == 0 || self.trivia_before(token).contains('\n')
    }

    pub(super) fn ends_line(&self, token: usize) -> bool {
        token + 1 == self.tokens.len() || self.starts_line(token + 1)
    }

    pub(super) fn line_start(&self, offset: usize) -> usize {
        let byte_order_mark = if self.source.starts_with('\u{feff}') { 3 } else { 0 };
        self.source[..offset].rfind('\n').map_or(byte_order_mark, |newline| newline + 1)
    }

    /// The offset after the line break that follows `offset`, or the end of the file.
    pub(super) fn next_line(&self, offset: usize) -> usize {
        let source = self.source;
        source[offset..].find('\n').map_or(source.len(), |newline| offset + newline + 1)
    }

    /// The indentation of the line on which a token stands.
    pub(super) fn indent(&self, token: usize) -> &'d str {
        let line = &self.source[self.line_start(self.span(token).start)..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    /// The indentation of a block's lines, if one of them shows it.
    pub(super) fn inner_indent(&self, block: &Block) -> Option<&'d str> {
        let mut starts = block.entries.iter().rev().map(|entry| entry.words.start);
        starts.find(|&token| self.starts_line(token)).map(|token| self.indent(token))
    }

    /// What the file adds to the indentation of `line`'s neighbours for their options.
    pub(super) fn step_near(&self, line: Line) -> &'d str {
        // A few neighbours are enough, and keep a block of thousands of lines linear.
        let shown = line.parent.entries.iter().take(32).find_map(|entry| {
            let inner = self.inner_indent(entry.block.as_ref()?)?;
            inner.strip_prefix(self.indent(entry.words.start)).filter(|step| !step.is_empty())
        });
        shown.or(Some(self.indent(line.token(0))).filter(|indent| !indent.is_empty())).unwrap_or("    ")
    }

    /// The whole lines of an entry and the comment lines right above it, if it shares none of them.
    pub(super) fn own_lines(&self, line: Line) -> Option<Range<usize>> {
        let (first, last) = (line.token(0), line.entry.end - 1);
        if !self.starts_line(first) || !self.ends_line(last) {
            return None;
        }
        let trivia = self.trivia_before(first);
        let above = &trivia
            [trivia.find('\n').map_or(0, |newline| newline + 1)..trivia.rfind('\n').map_or(0, |newline| newline + 1)];
        let comments = above.split_inclusive('\n').rev().take_while(|text| text.trim_start().starts_with('#'));
        let start = self.line_start(self.span(first).start) - comments.map(str::len).sum::<usize>();
        Some(start..self.next_line(self.span(last).end))
    }
}
