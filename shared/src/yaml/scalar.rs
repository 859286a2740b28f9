//! One string of a YAML or JSON file: where its characters are spelled, and how to spell another in its place.

use std::{collections::BTreeMap, ops::Range};

use serde_json::Value;
use serde_saphyr::granit_parser::ScalarStyle;
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// A line and a column, both from 1.
pub(crate) type Position = (u32, u32);

#[derive(Clone, Debug)]
pub(crate) struct Scalar {
    pub value: String,
    pub style: ScalarStyle,
    /// A block's starts at its first word, after the header.
    pub span: Range<usize>,
    pub start: Position,
    pub indent: usize,
    /// Where the event before it ends. A block's header lies between there and the span.
    pub after: usize,
}

/// Ways to spell a new value, from the least disturbance to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Spelling {
    ChangedLines,
    LiteralBlock,
    Quoted,
}

/// A character of the value and the bytes that spell it, or white space that YAML folds away.
struct Unit {
    character: char,
    bytes: Range<usize>,
}

/// Reads what follows a backslash. The character is exact only as far as white space goes, and is
/// absent for an escaped line break and for the second half of a surrogate pair.
fn unescape(rest: &str) -> (Option<char>, usize) {
    let digits = match rest.chars().next() {
        Some('x') => 2,
        Some('u') => 4,
        Some('U') => 8,
        Some('n') => return (Some('\n'), 1),
        Some('t' | 'r' | 'v' | 'f' | 'N' | '_' | 'L' | 'P') => return (Some(' '), 1),
        Some('\n' | '\r') | None => return (None, 0),
        Some(other) => return (Some(other), other.len_utf8()),
    };
    let character = match rest.get(1..=digits).and_then(|hex| u32::from_str_radix(hex, 16).ok()) {
        Some(0xDC00..=0xDFFF) | None => None,
        Some(code) => Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)),
    };
    (character, 1 + digits)
}

fn json_string(text: &str) -> String {
    Value::from(text).to_string()
}

/// The end of the line that holds the last word of `text[..end]`, before its line break.
fn end_of_words(text: &str, end: usize) -> usize {
    let last = text[..end].trim_ascii_end().len();
    text[last..].find(['\r', '\n']).map_or(text.len(), |length| last + length)
}

/// Splits off the blank lines around a text, which a block's header governs.
pub(crate) fn split_margins(text: &str) -> [&str; 3] {
    let end = end_of_words(text, text.len());
    let start = end - text[..end].trim_start_matches('\n').len();
    [&text[..start], &text[start..end], &text[end..]]
}

/// Keeps the spelling of each line that stays, and spells the others anew.
fn merge(old: &[&str], spelled: &[&str], new: &[&str], spell: impl Fn(&str) -> String) -> Vec<String> {
    let mut merged = Vec::with_capacity(new.len());
    for operation in capture_diff_slices(Algorithm::Patience, old, new) {
        match operation.as_tag_tuple() {
            (DiffTag::Equal, kept, _) => merged.extend(spelled[kept].iter().map(|&line| line.to_owned())),
            (_, _, added) => merged.extend(new[added].iter().map(|line| spell(line))),
        }
    }
    merged
}

impl Scalar {
    fn is_block(&self) -> bool {
        matches!(self.style, ScalarStyle::Literal | ScalarStyle::Folded)
    }

    fn is_quoted(&self) -> bool {
        matches!(self.style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted)
    }

    fn units(&self, source: &str) -> impl Iterator<Item = Unit> {
        let mut offset = self.span.start + usize::from(self.is_quoted());
        std::iter::from_fn(move || {
            loop {
                let (start, rest) = (offset, source.get(offset..self.span.end)?);
                let (character, length) = match (self.style, rest.chars().next()?) {
                    (ScalarStyle::SingleQuoted, '\'') if rest.starts_with("''") => (Some('\''), 2),
                    (ScalarStyle::SingleQuoted, '\'') | (ScalarStyle::DoubleQuoted, '"') => return None,
                    (ScalarStyle::DoubleQuoted, '\\') => {
                        let (character, length) = unescape(&rest[1..]);
                        (character, 1 + length)
                    }
                    (_, other) => (Some(other), other.len_utf8()),
                };
                offset += length;
                if let Some(character) = character {
                    return Some(Unit { character, bytes: start..offset });
                }
            }
        })
    }

    /// The place in `source` of each wanted place in the value.
    ///
    /// However YAML indents and folds a string, it changes only white space, so the value's nth
    /// visible character is the nth that is spelled.
    pub(crate) fn place(&self, source: &str, wanted: &mut BTreeMap<Position, Position>) {
        let in_value = self.value.split('\n').zip(1..).flat_map(|(text, line)| {
            text.chars().zip(1..).filter(|(c, _)| !c.is_whitespace()).map(move |(_, column)| (line, column))
        });
        let mut visible = in_value.zip(self.units(source).filter(|unit| !unit.character.is_whitespace())).peekable();
        let (mut offset, mut position) = (self.span.start, self.start);
        for (in_value, in_source) in wanted {
            while visible.next_if(|(place, _)| place < in_value).is_some() {}
            if let Some((_, unit)) = visible.peek() {
                for passed in source[offset..unit.bytes.start].chars() {
                    position = if passed == '\n' { (position.0 + 1, 1) } else { (position.0, position.1 + 1) };
                }
                offset = unit.bytes.start;
            }
            *in_source = position;
        }
    }

    /// How many lines of the file precede the value's first, if its lines are the file's.
    pub(crate) fn lines_before(&self) -> Option<usize> {
        let blank = split_margins(&self.value)[0].len();
        (self.style == ScalarStyle::Literal).then(|| (self.start.0 as usize).saturating_sub(1 + blank))
    }

    /// The bytes of `source` to replace, and with what: in the given way, or the next that suits the style.
    pub(crate) fn respell(&self, source: &str, new: &str, way: Spelling) -> Option<(Range<usize>, String)> {
        if self.is_block() {
            return self.respell_block(source, new, way);
        } else if !self.is_quoted() {
            return Some((self.span.clone(), json_string(new)));
        }
        let last = self.units(source).last().map_or(self.span.start + 1, |unit| unit.bytes.end);
        let closing = last + source[last..].find(['"', '\''])?;
        let mut ends = vec![self.span.start + 1];
        let breaks = self.units(source).filter(|unit| unit.character == '\n' && unit.bytes.len() > 1);
        ends.extend(breaks.map(|unit| unit.bytes.end));
        let old: Vec<_> = self.value.split_inclusive('\n').collect();
        if ends.len() == old.len() && !self.value.ends_with('\n') {
            ends.push(closing);
        }
        if way != Spelling::ChangedLines || self.style != ScalarStyle::DoubleQuoted || ends.len() != old.len() + 1 {
            return Some((self.span.start..closing + 1, json_string(new)));
        }
        let spelled: Vec<_> = ends.windows(2).map(|pair| &source[pair[0]..pair[1]]).collect();
        let merged = merge(&old, &spelled, &Vec::from_iter(new.split_inclusive('\n')), |line| {
            let quoted = json_string(line);
            quoted[1..quoted.len() - 1].to_owned()
        });
        Some((ends[0]..ends[old.len()], merged.concat()))
    }

    fn respell_block(&self, source: &str, new: &str, way: Spelling) -> Option<(Range<usize>, String)> {
        let header = self.after + source.get(self.after..self.span.start)?.find(['|', '>'])?;
        let body = source[..self.span.start].rfind('\n')? + 1..end_of_words(source, self.span.end);
        let after_indicator = source.get(header + 1..body.start)?;
        if way == Spelling::Quoted {
            return (!after_indicator.contains('#')).then(|| (header..body.end, json_string(new)));
        }
        // Each line is spelled with the break before it, so that the last one needs no special case.
        let line_break = if after_indicator.ends_with("\r\n") { "\r\n" } else { "\n" };
        let body = body.start - line_break.len()..body.end;
        let spell = |line: &str| format!("{line_break}{:1$}{line}", "", if line.is_empty() { 0 } else { self.indent });
        let [old, new] = [&self.value, new].map(|text| Vec::from_iter(split_margins(text)[1].split('\n')));
        let breaks = source.get(body.clone())?.match_indices('\n').map(|(offset, _)| body.start + offset);
        let starts: Vec<_> =
            breaks.map(|at| at - usize::from(source[..at].ends_with('\r'))).chain([body.end]).collect();
        let spelled: Vec<_> = starts.windows(2).map(|pair| &source[pair[0]..pair[1]]).collect();
        if way == Spelling::ChangedLines && spelled.len() == old.len() {
            return Some((body, merge(&old, &spelled, &new, spell).concat()));
        }
        let lines: String = new.into_iter().map(spell).collect();
        Some((header..body.end, format!("|{}{lines}", &source[header + 1..body.start])))
    }
}
