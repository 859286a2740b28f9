//! Usage patterns such as `<integer> [<duration> [fast | slow]]`.
//!
//! A pattern compiles to a position automaton: each kind in it is one bit, and matching moves a set
//! of bits along the words. That takes linear time, and on failure the set is what was expected.

use super::{Section, first_word, kind::Kind};

type Places = u128;
const MAX_DEPTH: usize = 32;

/// What becomes of the words after a complete match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    Refused,
    Ignored,
    /// They are read as if they began a new line.
    Next,
}

#[derive(Debug)]
pub(crate) struct Pattern {
    /// Each kind, with the places that may follow it.
    places: Vec<(Kind, Places)>,
    root: Part,
    pub tail: Tail,
    /// As written in the data, unless that names a definition, which users cannot see.
    text: Option<String>,
}

/// The word at which matching failed, which is one past the last if more were needed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mismatch {
    pub at: usize,
    /// Empty if the word is surplus.
    pub expected: Places,
}

pub(super) struct Vocabulary<'k> {
    pub choices: &'k [Section],
    pub definitions: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug)]
struct Part {
    first: Places,
    last: Places,
    optional: bool,
}

fn members(mut places: Places) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (places != 0).then(|| places.trailing_zeros() as usize)?;
        places &= places - 1;
        Some(index)
    })
}

impl Pattern {
    /// Matches `count` words, and returns how many of them the pattern takes.
    pub(crate) fn run(&self, count: usize, mut accepts: impl FnMut(&Kind, usize) -> bool) -> Result<usize, Mismatch> {
        let (mut expected, mut complete) = (self.root.first, self.root.optional);
        for at in 0..count {
            if expected == 0 && self.tail != Tail::Refused {
                return Ok(at);
            }
            let (mut matched, mut next) = (0, 0);
            for place in members(expected).filter(|&place| accepts(&self.places[place].0, at)) {
                matched |= 1 << place;
                next |= self.places[place].1;
            }
            if matched == 0 {
                return Err(Mismatch { at, expected });
            }
            (expected, complete) = (next, matched & self.root.last != 0);
        }
        if complete { Ok(count) } else { Err(Mismatch { at: count, expected }) }
    }

    pub(crate) fn expected(&self, mismatch: Mismatch) -> impl Iterator<Item = &Kind> {
        members(mismatch.expected).map(|place| &self.places[place].0)
    }

    /// The pattern in the style of CoreDNS's manual, such as `ZONE UPSTREAM...`.
    pub(crate) fn usage(&self) -> Option<String> {
        let mut pieces = self.text.as_ref()?.split('<');
        let mut usage = pieces.next()?.to_owned();
        for (kind, rest) in pieces.filter_map(|piece| piece.split_once('>')) {
            let name = match first_word(kind) {
                ("fields", example) => example,
                ("word" | "except", _) => "value",
                ("opened-file", _) => "file",
                ("valid-zone" | "non-integer", _) => "zone",
                ("integer" | "unsigned", _) => "number",
                (name, _) => name,
            };
            usage.extend([&name.to_uppercase().replace('-', "_"), rest]);
        }
        Some(usage.replace('~', ""))
    }

    pub(super) fn parse(text: &str, vocabulary: &Vocabulary) -> Result<Self, String> {
        let (text, tail) = [("+ignored", Tail::Ignored), ("+next", Tail::Next)]
            .into_iter()
            .find_map(|(suffix, tail)| Some((text.strip_suffix(suffix)?.trim_end(), tail)))
            .unwrap_or((text, Tail::Refused));
        let mut compiler = Compiler { vocabulary, places: Vec::new(), rest: text, depth: 0, used_definition: false };
        let root = compiler.enclosed("")?;
        let text = (!compiler.used_definition).then(|| text.to_owned());
        Ok(Self { places: compiler.places, root, tail, text })
    }
}

struct Compiler<'t> {
    vocabulary: &'t Vocabulary<'t>,
    places: Vec<(Kind, Places)>,
    rest: &'t str,
    depth: usize,
    used_definition: bool,
}

impl Compiler<'_> {
    fn eat(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn link(&mut self, from: Places, to: Places) {
        members(from).for_each(|place| self.places[place].1 |= to);
    }

    /// Alternatives up to `close`, or to the end of the text if that is empty.
    fn enclosed(&mut self, close: &str) -> Result<Part, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err("the pattern nests too deeply, or a definition uses itself".into());
        }
        let mut part = self.sequence()?;
        while self.eat("|") {
            let other = self.sequence()?;
            part.first |= other.first;
            part.last |= other.last;
            part.optional |= other.optional;
        }
        self.depth -= 1;
        let closed = if close.is_empty() { self.rest.is_empty() } else { self.eat(close) };
        if closed { Ok(part) } else { Err("the brackets of the pattern do not match".into()) }
    }

    fn sequence(&mut self) -> Result<Part, String> {
        let mut part = Part { first: 0, last: 0, optional: true };
        loop {
            self.rest = self.rest.trim_start();
            if self.rest.is_empty() || self.rest.starts_with([']', ')', '|']) {
                return Ok(part);
            }
            let item = self.item()?;
            if self.eat("...") {
                self.link(item.last, item.first);
            }
            self.link(part.last, item.first);
            part = Part {
                first: part.first | if part.optional { item.first } else { 0 },
                last: item.last | if item.optional { part.last } else { 0 },
                optional: part.optional && item.optional,
            };
        }
    }

    fn item(&mut self) -> Result<Part, String> {
        if self.eat("[") {
            return Ok(Part { optional: true, ..self.enclosed("]")? });
        }
        if self.eat("(") {
            return self.enclosed(")");
        }
        let any_case = self.eat("~");
        let kind = if self.eat("<") {
            let (inside, rest) = self.rest.split_once('>').ok_or("a `<` is not closed")?;
            self.rest = rest;
            Kind::parse(inside, any_case, self.vocabulary.choices)?
        } else {
            let end = self.rest.find(|c: char| !c.is_alphanumeric() && !"_-*".contains(c)).unwrap_or(self.rest.len());
            let (word, rest) = self.rest.split_at(end);
            if word.is_empty() {
                return Err(format!("cannot read the pattern from `{rest}`"));
            }
            if let Some((_, definition)) = self.vocabulary.definitions.iter().find(|(name, _)| name == word) {
                self.used_definition = true;
                self.rest = definition;
                let part = self.enclosed("")?;
                self.rest = rest;
                return if part.first == 0 { Err(format!("`{word}` is defined as nothing")) } else { Ok(part) };
            }
            self.rest = rest;
            Kind::Literal { word: word.to_owned(), any_case }
        };
        let place = Places::checked_shl(1, self.places.len() as u32).ok_or("the pattern has more than 128 words")?;
        self.places.push((kind, 0));
        Ok(Part { first: place, last: place, optional: false })
    }
}
