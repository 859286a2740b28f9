//! Splits a Corefile into tokens exactly as CoreDNS does, oddities included.

use std::{borrow::Cow, ops::Range};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    /// The value that CoreDNS sees: no quotes, `\"` unescaped, `{$VAR}` not yet replaced.
    /// CoreDNS compares only values, so a quoted `"{"` opens a block too.
    pub text: Cow<'a, str>,
    /// The bytes that spell it, quotes included.
    pub span: Range<usize>,
    /// The line on which it starts, from 1.
    pub line: u32,
    /// The line on which it ends. Only a quoted token can span lines.
    pub end_line: u32,
}

pub struct Lexer<'a> {
    source: &'a str,
    offset: usize,
    line: u32,
}

pub fn tokens(source: &str) -> Lexer<'_> {
    let offset = if source.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
    Lexer { source, offset, line: 1 }
}

/// Whether two Corefiles differ only in comments, quoting and white space within lines.
pub fn same_words(one: &str, other: &str) -> bool {
    fn words(source: &str) -> impl Iterator<Item = (bool, Cow<'_, str>)> {
        let mut last_line = 0;
        tokens(source).map(move |token| (std::mem::replace(&mut last_line, token.end_line) < token.line, token.text))
    }
    words(one).eq(words(other))
}

impl<'a> Lexer<'a> {
    fn peek(&self) -> Option<char> {
        match *self.source.as_bytes().get(self.offset)? {
            byte if byte.is_ascii() => Some(char::from(byte)),
            _ => self.source[self.offset..].chars().next(),
        }
    }

    fn skip_while(&mut self, keep_going: impl Fn(char) -> bool) {
        while let Some(c) = self.peek().filter(|&c| keep_going(c)) {
            self.offset += c.len_utf8();
        }
    }

    fn bare(&mut self) -> Token<'a> {
        // CoreDNS drops a carriage return without ending the word.
        let in_word = |c: char| c == '\r' || !c.is_whitespace();
        let start = self.offset;
        self.skip_while(|c| c != '#' && in_word(c));
        let spelled = self.source[start..self.offset].trim_end_matches('\r');
        // A `#` inside a word hides only the rest of that word: the next one is a token again.
        self.skip_while(in_word);
        let text = if spelled.as_bytes().contains(&b'\r') { spelled.replace('\r', "").into() } else { spelled.into() };
        Token { text, span: start..start + spelled.len(), line: self.line, end_line: self.line }
    }

    fn quoted(&mut self) -> Option<Token<'a>> {
        let (start, line) = (self.offset, self.line);
        let body = &self.source[start + 1..];
        let (mut escaped, mut has_escaped_quote, mut end) = (false, false, None);
        for (index, byte) in body.bytes().enumerate() {
            match byte {
                b'"' if !escaped => {
                    end = Some(index);
                    break;
                }
                b'"' => has_escaped_quote = true,
                b'\n' => self.line += 1,
                _ => {}
            }
            escaped = !escaped && byte == b'\\';
        }
        self.offset = end.map_or(self.source.len(), |end| start + end + 2);
        // With no closing quote the token runs to the end of the file, less a dangling backslash.
        let value = &body[..end.unwrap_or(body.len() - usize::from(escaped))];
        if end.is_none() && value.is_empty() {
            return None;
        }
        let text = if has_escaped_quote { value.replace("\\\"", "\"").into() } else { value.into() };
        Some(Token { text, span: start..self.offset, line, end_line: self.line })
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            match self.peek()? {
                '\n' => {
                    self.line += 1;
                    self.offset += 1;
                }
                '#' => {
                    let rest = &self.source.as_bytes()[self.offset..];
                    self.offset += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
                }
                '"' => return self.quoted(),
                c if c.is_whitespace() => self.offset += c.len_utf8(),
                _ => return Some(self.bare()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(source: &str) -> Vec<(u32, String)> {
        tokens(source).map(|token| (token.line, token.text.into_owned())).collect()
    }

    #[test]
    fn splits_as_coredns_does() {
        let cases: &[(&str, &[(u32, &str)])] = &[
            ("\u{feff}a\r\nb # c d\r\ne", &[(1, "a"), (2, "b"), (3, "e")]),
            ("a#b c", &[(1, "a"), (1, "c")]),
            ("a\rb\u{a0}c", &[(1, "ab"), (1, "c")]),
            (r##""" "#x" "a\"b\\"c"##, &[(1, ""), (1, "#x"), (1, r#"a"b\\"#), (1, "c")]),
            ("a\"b c\"", &[(1, "a\"b"), (1, "c\"")]),
            ("\"a\nb\" c\nd", &[(1, "a\nb"), (2, "c"), (3, "d")]),
            ("a \"open\\", &[(1, "a"), (1, "open")]),
            ("a \"", &[(1, "a")]),
            ("cache{ {$PORT}", &[(1, "cache{"), (1, "{$PORT}")]),
        ];
        for (source, expected) in cases {
            let expected: Vec<_> = expected.iter().map(|&(line, text)| (line, text.to_owned())).collect();
            assert_eq!(values(source), expected, "{source:?}");
        }
    }
}
