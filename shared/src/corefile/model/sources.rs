//! The texts that make up a configuration, and tokens that point into them.

use std::{borrow::Cow, fmt, ops::Range};

use crate::{
    corefile::lexer,
    plan::{Excerpt, Location},
    secrets::mask_within,
    text::printable,
};

/// How many characters of a word a message quotes.
const QUOTED_CHARS: usize = 64;
/// How many bytes of a line are quoted on each side of the offending token.
const EXCERPT_BYTES: usize = 160;
const MAX_COLUMN: usize = 256;

#[derive(Clone, Copy, Debug)]
enum Value {
    /// A range of the file's bytes.
    Spelled(u32, u32),
    /// An entry of `Sources::values`.
    Computed(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variables {
    None,
    Replaced,
    /// The token holds a variable whose value is unknown, so it could be any word.
    Unknown,
}

/// Small and free of borrows, because imports copy tokens about while files are still being added.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub file: u32,
    pub start: u32,
    end: u32,
    pub line: u32,
    end_line: u32,
    value: Value,
    pub variables: Variables,
}

impl Token {
    /// The start of the main file, for findings about the whole of it.
    pub(crate) const START: Self = Self {
        file: 0,
        start: 0,
        end: 0,
        line: 1,
        end_line: 1,
        value: Value::Spelled(0, 0),
        variables: Variables::None,
    };

    pub(crate) fn span(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The parser's test. A snippet's tokens keep their own lines, so this is not the opposite of
    /// `continues`.
    pub(crate) fn starts_line_after(self, previous: Self) -> bool {
        self.file != previous.file || previous.end_line < self.line
    }

    /// The plugins' test of whether this token is a further argument.
    pub(crate) fn continues(self, previous: Self) -> bool {
        self.file == previous.file && previous.end_line == self.line
    }
}

pub(crate) struct File<'a> {
    pub path: Cow<'a, str>,
    pub text: Cow<'a, str>,
}

#[derive(Default)]
pub(crate) struct Sources<'a> {
    pub files: Vec<File<'a>>,
    values: Vec<String>,
}

impl<'a> Sources<'a> {
    /// Adds a file of at most `MAX_BYTES`, and appends its tokens to `tokens` until that has `most`.
    pub(crate) fn add(&mut self, file: File<'a>, tokens: &mut Vec<Token>, most: usize) {
        let base = file.text.as_ptr().addr();
        tokens.extend(lexer::tokens(&file.text).take(most.saturating_sub(tokens.len())).map(|token| Token {
            file: self.files.len() as u32,
            start: token.span.start as u32,
            end: token.span.end as u32,
            line: token.line,
            end_line: token.end_line,
            value: match token.text {
                Cow::Borrowed(text) => {
                    let start = text.as_ptr().addr() - base;
                    Value::Spelled(start as u32, (start + text.len()) as u32)
                }
                Cow::Owned(text) => {
                    self.values.push(text);
                    Value::Computed(self.values.len() as u32 - 1)
                }
            },
            variables: Variables::None,
        }));
        self.files.push(file);
    }

    pub(crate) fn into_owned(self) -> Sources<'static> {
        let owned =
            |File { path, text }| File { path: Cow::Owned(path.into_owned()), text: Cow::Owned(text.into_owned()) };
        Sources { files: self.files.into_iter().map(owned).collect(), values: self.values }
    }

    pub(crate) fn replace(&mut self, token: Token, value: String) -> Token {
        self.values.push(value);
        Token { value: Value::Computed(self.values.len() as u32 - 1), variables: Variables::Replaced, ..token }
    }

    pub(crate) fn file(&self, token: Token) -> &File<'a> {
        &self.files[token.file as usize]
    }

    pub(crate) fn text(&self, token: Token) -> &str {
        match token.value {
            Value::Spelled(start, end) => &self.file(token).text[start as usize..end as usize],
            Value::Computed(index) => &self.values[index as usize],
        }
    }

    pub(crate) fn spelling(&self, token: Token) -> &str {
        &self.file(token).text[token.span()]
    }

    pub(crate) fn word(&self, token: Token) -> Word<'_> {
        let text = self.text(token);
        Word { text, shown: if token.variables == Variables::Replaced { self.spelling(token) } else { text }, token }
    }

    /// Cheaper than `locate`, for use on every plugin: columns are counted only so far.
    pub(crate) fn location(&self, token: Token) -> Location {
        let file = self.file(token);
        let lead = file.text[..token.span().start].chars().rev().take_while(|c| !matches!(c, '\n' | '\u{feff}'));
        Location { file: file.path.to_string(), line: token.line, column: lead.take(MAX_COLUMN).count() as u32 + 1 }
    }

    pub(crate) fn locate(&self, token: Token) -> (Location, Excerpt) {
        let file = self.file(token);
        locate(&file.path, &file.text, token.line, token.span())
    }
}

/// Where `span`, which starts on line number `line`, stands in `source`.
pub(crate) fn locate(file: &str, source: &str, line: u32, span: Range<usize>) -> (Location, Excerpt) {
    let line_start = memchr::memrchr(b'\n', &source.as_bytes()[..span.start]).map_or(0, |newline| newline + 1);
    let lead = source[line_start..span.start].trim_start_matches('\u{feff}');
    let rest = &source[span.start..source.floor_char_boundary(span.start + 2 * EXCERPT_BYTES)];
    let rest = rest.lines().next().unwrap_or_default();
    let column = lead.chars().count();

    let masked = mask_within(source, span.start - lead.len()..span.start + rest.len());
    let token_start = masked.floor_char_boundary(lead.len());
    let token_end = masked.floor_char_boundary(lead.len() + span.len());
    let shown_from = masked.floor_char_boundary(token_start.saturating_sub(EXCERPT_BYTES));
    let start = masked[shown_from..token_start].chars().count();
    let width = masked[token_start..token_end].chars().count().max(1);
    (
        Location { file: file.to_owned(), line, column: u32::try_from(column + 1).unwrap_or(u32::MAX) },
        Excerpt { text: masked[shown_from..].to_owned(), underline: start..start + width },
    )
}

/// A token with its value. It displays in backticks, fit for a message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word<'s> {
    pub text: &'s str,
    /// A variable is shown by name, since its value may be a secret.
    shown: &'s str,
    pub token: Token,
}

impl Word<'_> {
    pub(crate) fn is_unknown(&self) -> bool {
        self.token.variables == Variables::Unknown
    }
}

impl fmt::Display for Word<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Quoted(self.shown).fmt(f)
    }
}

/// Displays users' text in backticks, on one line and at a bounded length.
pub(crate) struct Quoted<'s>(pub &'s str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cut = self.0.char_indices().enumerate().find(|&(count, (_, c))| count == QUOTED_CHARS || c == '\n');
        match cut {
            _ if self.0.is_empty() => f.write_str("`\"\"`"),
            Some((_, (end, _))) => write!(f, "`{}…`", printable(self.0[..end].trim_end())),
            None => write!(f, "`{}`", printable(self.0)),
        }
    }
}
