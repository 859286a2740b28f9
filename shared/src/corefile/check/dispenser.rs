//! The cursor with which a plugin reads its tokens, after Caddy's `Dispenser`.
//!
//! All of a server block's lines for one plugin form one list, and nothing makes a plugin read a
//! line to its end. What it leaves is what it meets next.

use std::ops::Range;

use crate::corefile::model::Word;

pub(crate) struct Dispenser<'w, 's> {
    words: &'w [Word<'s>],
    /// The index of the first unread word.
    pub position: usize,
    in_block: bool,
    /// The end of the line that was last measured, since a long one may be asked about many times.
    line_end: usize,
    /// The same for the next `{` on that line.
    arguments_end: usize,
}

/// What comes next in a plugin's block.
pub(crate) enum InBlock {
    Option(usize),
    End,
    /// The tokens ran out, because the closing brace was taken as an argument.
    Exhausted,
}

impl<'w, 's> Dispenser<'w, 's> {
    pub(crate) fn new(words: &'w [Word<'s>]) -> Self {
        Self { words, position: 0, in_block: false, line_end: 0, arguments_end: 0 }
    }

    pub(crate) fn next(&mut self) -> Option<usize> {
        self.words.get(self.position)?;
        self.position += 1;
        Some(self.position - 1)
    }

    /// The unread words of the current line.
    pub(crate) fn rest_of_line(&mut self) -> Range<usize> {
        if self.line_end < self.position {
            let pairs = self.words[self.position - 1..].windows(2);
            self.line_end = self.position + pairs.take_while(|pair| pair[1].token.continues(pair[0].token)).count();
        }
        self.position..self.line_end
    }

    /// The unread words of the current line, up to a `{`. A `}` counts as a word.
    pub(crate) fn arguments(&mut self) -> Range<usize> {
        let line = self.rest_of_line();
        if self.arguments_end < line.start {
            self.arguments_end = line.clone().find(|&index| self.words[index].text == "{").unwrap_or(line.end);
        }
        line.start..self.arguments_end
    }

    pub(crate) fn at_block(&mut self) -> bool {
        self.rest_of_line().next().is_some_and(|index| self.words[index].text == "{")
    }

    pub(crate) fn next_in_block(&mut self) -> InBlock {
        if !self.in_block {
            if !self.at_block() {
                return InBlock::End;
            }
            self.position += 1;
        }
        let next = self.next();
        self.in_block = next.is_some_and(|index| self.words[index].text != "}");
        match next {
            Some(index) if self.in_block => InBlock::Option(index),
            None if self.words[self.position - 1].text != "}" => InBlock::Exhausted,
            _ => InBlock::End,
        }
    }

    /// After a fault, skips the line and any block that it opens, but not the enclosing block's `}`.
    /// The word that was read last may itself be the `{`.
    pub(crate) fn skip_line(&mut self) {
        let mut depth = usize::from(self.words[self.position - 1].text == "{");
        while depth > 0 && self.position < self.words.len() || !self.rest_of_line().is_empty() {
            match self.words[self.position].text {
                "{" => depth += 1,
                "}" if depth > 0 => depth -= 1,
                "}" if self.in_block => return,
                _ => {}
            }
            self.position += 1;
        }
    }
}
