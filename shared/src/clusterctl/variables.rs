//! `${VAR}` substitution, with the operators and quirks of the library that clusterctl uses.

use std::{borrow::Cow, collections::BTreeMap};

/// Gives a variable's value, if it is set.
pub(crate) type Lookup<'a, 'v> = &'a dyn Fn(&str) -> Option<&'v str>;

const MAX_DEPTH: usize = 128;

#[derive(Clone, Debug, Default)]
pub(crate) struct Template<'t>(Vec<Piece<'t>>);

#[derive(Clone, Debug)]
enum Piece<'t> {
    Text(&'t str),
    Expression(Expression<'t>),
}

/// One `${…}`.
#[derive(Clone, Debug)]
pub(crate) struct Expression<'t> {
    pub name: &'t str,
    operator: &'t str,
    arguments: Vec<Template<'t>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SyntaxError {
    pub line: usize,
    pub reason: &'static str,
}

/// Which doubled characters stand for one.
#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    None,
    Dollar,
    DollarAndBackslash,
}

struct Parser<'t> {
    rest: &'t str,
    depth: usize,
}

const UNCLOSED: &str = "`${` is not closed by `}`, or has an operator that clusterctl lacks; write `$${` to keep it";

impl<'t> Parser<'t> {
    fn take(&mut self, length: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, choices: &[&str]) -> Option<&'t str> {
        choices.iter().find(|choice| self.rest.starts_with(**choice)).map(|choice| self.take(choice.len()))
    }

    /// Reads up to one of `ends`, or to the end of the text.
    fn template(&mut self, ends: &[u8], escapes: Escapes) -> Result<Template<'t>, &'static str> {
        let mut pieces = Vec::new();
        loop {
            let special = match ends {
                [] => memchr::memchr(b'$', self.rest.as_bytes()),
                _ => self.rest.bytes().position(|byte| b"$\\".contains(&byte) || ends.contains(&byte)),
            };
            let text = self.take(special.unwrap_or(self.rest.len()));
            pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
            pieces.push(match self.rest.as_bytes() {
                [] => break,
                [first, ..] if ends.contains(first) => break,
                [b'$', b'{', ..] => Piece::Expression(self.expression()?),
                [b'$', b'$', ..] if escapes != Escapes::None => Piece::Text(&self.take(2)[1..]),
                [b'\\', b'/' | b'\\', ..] if escapes == Escapes::DollarAndBackslash => Piece::Text(&self.take(2)[1..]),
                _ => Piece::Text(self.take(1)),
            });
        }
        Ok(Template(pieces))
    }

    fn expression(&mut self) -> Result<Expression<'t>, &'static str> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err("variables are nested more than 128 deep");
        }
        self.take(2);
        let length = self.eat(&["#"]);
        let padded = self.rest.trim_ascii_start();
        let name = &padded[..padded.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(padded.len())];
        if name.is_empty() {
            return Err("`${` is not followed by a variable's name; write `$${` to keep it");
        }
        // Spaces are allowed only around a bare name.
        let after = padded[name.len()..].trim_ascii_start();
        self.rest = if after.starts_with('}') { after } else { self.rest.strip_prefix(name).ok_or(UNCLOSED)? };

        let mut arguments = Vec::new();
        let operator = if length.is_some() {
            "length"
        } else if let Some(operator) = self.eat(&[":=", ":-", ":?", ":+", "=", "##", "#", "%%", "%"]) {
            arguments.push(self.template(b"}", Escapes::None)?);
            operator
        } else if let Some(operator) = self.eat(&["//", "/#", "/%", "/"]) {
            arguments.push(self.template(b"/", Escapes::DollarAndBackslash)?);
            self.eat(&["/"]).ok_or(UNCLOSED)?;
            self.rest = self.rest.trim_start_matches('/');
            arguments.push(self.template(b"}", Escapes::DollarAndBackslash)?);
            operator
        } else if let Some(operator) = self.eat(&[":"]) {
            arguments.push(self.template(b":}", Escapes::None)?);
            if self.eat(&[":"]).is_some() {
                arguments.push(self.template(b"}", Escapes::None)?);
            }
            operator
        } else {
            self.eat(&["^^", "^", ",,", ","]).unwrap_or_default()
        };
        self.eat(&["}"]).ok_or(UNCLOSED)?;
        self.depth -= 1;
        Ok(Expression { name, operator, arguments })
    }
}

impl<'t> Template<'t> {
    pub(crate) fn parse(text: &'t str) -> Result<Self, SyntaxError> {
        let mut parser = Parser { rest: text, depth: 0 };
        parser.template(&[], Escapes::Dollar).map_err(|reason| {
            let read = &text[..text.len() - parser.rest.len()];
            SyntaxError { line: read[..read.rfind("${").unwrap_or(0)].matches('\n').count() + 1, reason }
        })
    }

    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expression<'t>> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Expression(expression) => Some(expression),
            Piece::Text(_) => None,
        })
    }

    /// The required variables that are not set, sorted. A name's first use decides whether it is
    /// required, and an empty default is none.
    pub(crate) fn missing(parts: impl IntoIterator<Item = &'t Self>, lookup: Lookup) -> Vec<&'t str> {
        let mut required = BTreeMap::new();
        for expression in parts.into_iter().flat_map(Self::expressions) {
            required.entry(expression.name).or_insert(expression.arguments.iter().all(|part| part.0.is_empty()));
        }
        required.retain(|name, is_required| *is_required && lookup(name).is_none());
        required.into_keys().collect()
    }

    pub(crate) fn render(&self, lookup: Lookup) -> String {
        self.render_with(|expression| expression.evaluate(lookup))
    }

    pub(crate) fn render_with(&self, mut replace: impl FnMut(&Expression<'t>) -> String) -> String {
        let pieces = self.0.iter().map(|piece| match piece {
            Piece::Text(literal) => Cow::Borrowed(*literal),
            Piece::Expression(expression) => replace(expression).into(),
        });
        pieces.collect()
    }
}

impl Expression<'_> {
    /// Whether the user set its variable, or one that its default is made of.
    pub(crate) fn is_set(&self, lookup: Lookup) -> bool {
        lookup(self.name).is_some()
            || self.arguments.iter().flat_map(Template::expressions).any(|inner| inner.is_set(lookup))
    }

    /// Its variable, and those in its arguments.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let inner = self.arguments.iter().flat_map(Template::expressions).flat_map(|inner| inner.names());
        Vec::from_iter([self.name].into_iter().chain(inner)).into_iter()
    }

    pub(crate) fn evaluate(&self, lookup: Lookup) -> String {
        let value = lookup(self.name).unwrap_or_default();
        let arguments: Vec<_> = self.arguments.iter().map(|argument| argument.render(lookup)).collect();
        let (initial, tail) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
        match (self.operator, &arguments[..]) {
            ("length", _) => value.len().to_string(),
            ("^^", _) => value.to_uppercase(),
            (",,", _) => value.to_lowercase(),
            ("^", _) => initial.to_uppercase() + tail,
            (",", _) => initial.to_lowercase() + tail,
            (":", [start, length @ ..]) => substring(value, start, length.first()).unwrap_or_else(|| value.to_owned()),
            ("#" | "##", [pattern]) => trim(value.chars().collect(), pattern.chars(), self.operator).iter().collect(),
            ("%" | "%%", [pattern]) => {
                trim(value.chars().rev().collect(), pattern.chars().rev(), self.operator).iter().rev().collect()
            }
            ("/", [old, new]) => value.replacen(old, new, 1),
            ("//", [old, new]) => value.replace(old, new),
            ("/#", [old, new]) if !new.is_empty() && value.starts_with(old) => format!("{new}{}", &value[old.len()..]),
            ("/%", [old, new]) if !new.is_empty() && value.ends_with(old) => {
                format!("{}{new}", &value[..value.len() - old.len()])
            }
            // Unlike in a shell, `:?` and `:+` give defaults too.
            (_, [default]) if value.is_empty() => default.clone(),
            _ => value.to_owned(),
        }
    }
}

/// Counts in bytes, and from the end for a negative start.
fn substring(value: &str, start: &str, length: Option<&String>) -> Option<String> {
    let start: isize = start.parse().ok()?;
    let start =
        if start < 0 { value.len().saturating_add_signed(start) } else { start.unsigned_abs().min(value.len()) };
    let length = length.map_or(Some(usize::MAX), |length| length.parse().ok())?;
    let end = start.saturating_add(length).min(value.len());
    Some(String::from_utf8_lossy(&value.as_bytes()[start..end]).into_owned())
}

/// Removes the shortest start of `value` that a glob matches, or the longest for a doubled operator.
fn trim(value: Vec<char>, mut pattern: impl Iterator<Item = char>, operator: &str) -> Vec<char> {
    // Which lengths of `value` the pattern matches so far.
    let mut matched: Vec<bool> = (0..=value.len()).map(|length| length == 0).collect();
    while let Some(token) = pattern.next() {
        if token == '*' {
            let first = matched.iter().position(|&matches| matches).unwrap_or(matched.len());
            matched[first..].fill(true);
            continue;
        }
        let class: Vec<char> = match token {
            '[' => pattern.by_ref().take_while(|&c| c != ']').collect(),
            '\\' => pattern.next().into_iter().collect(),
            literal => vec![literal],
        };
        let negated = token == '[' && class.first() == Some(&'^');
        let class = &class[usize::from(negated)..];
        let in_range = |c: char| class.windows(3).any(|range| range[1] == '-' && (range[0]..=range[2]).contains(&c));
        let listed = |c: char| class.contains(&c) && (c != '-' || class.len() < 3);
        let accepts = |c: char| token == '?' || (listed(c) || in_range(c)) != negated;
        let longer = value.iter().zip(&matched).map(|(&c, &before)| before && accepts(c));
        matched = std::iter::once(false).chain(longer).collect();
    }
    let mut lengths = (1..=value.len()).filter(|&length| matched[length]);
    let length = if operator.len() == 2 { lengths.next_back() } else { lengths.next() };
    value[length.unwrap_or(0)..].to_vec()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn lookup(name: &str) -> Option<&'static str> {
        [("V", "ab.cd.ef"), ("UP", "ÄB"), ("EMPTY", ""), ("P", "a/b/c")]
            .iter()
            .find(|(key, _)| *key == name)
            .map(|v| v.1)
    }

    #[test]
    fn operators_give_what_clusterctl_gives() {
        for (text, expected) in [
            ("${V} ${ V } $V $(V) $$ $${V} $$$$ \\\\", "ab.cd.ef ab.cd.ef $V $(V) $ ${V} $$ \\\\"),
            ("${X:=:8443} ${X=a} ${EMPTY:-b} ${X:?c} ${X:+d} ${V:+e}", ":8443 a b c d ab.cd.ef"),
            ("${X:=<${Y:=${UP}}>} ${X:=\"\"} ${X:=$$}", "<ÄB> \"\" $$"),
            ("${#V} ${V^} ${V^^} ${UP,} ${UP,,}", "8 Ab.cd.ef AB.CD.EF äB äb"),
            ("${V:3} ${V:3:2} ${V:30} ${V:x} ${V:6:9}", "cd.ef cd  ab.cd.ef ef"),
            ("${V#*.} ${V##*.} ${V%.*} ${V%%.*} ${V#[a-c]?} ${V#[^a]}", "cd.ef ef ab.cd ab .cd.ef ab.cd.ef"),
            ("${V/./-} ${V//./} ${V/#ab/x} ${V/%ef/x} ${P//\\//-}", "ab-cd.ef abcdef x.cd.ef ab.cd.x a-b-c"),
        ] {
            assert_eq!(Template::parse(text).unwrap().render(&lookup), expected, "{text}");
        }
    }

    #[test]
    fn the_first_use_decides_what_is_required() {
        let template = Template::parse("${B} ${A:=} ${C:=x} ${C} ${B:=x} ${D:=\"\"} ${E:=${F}} ${EMPTY}").unwrap();
        assert_eq!(Template::missing([&template], &lookup), ["A", "B"]);
    }

    #[test]
    fn malformed_expressions_name_their_line() {
        for text in ["a\n${V-x}", "a\n${}", "a\n${V:=x\n\n", "a\n${ V:=x}", &format!("a\n{}", "${A:=".repeat(9999))] {
            assert_eq!(Template::parse(text).unwrap_err().line, 2, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_parsed_or_refused(text in r"(\$\{(V|UP|X)|[$}:=#%/^,*?\[\]\\ é1-]){0,24}") {
            if let Ok(template) = Template::parse(&text) {
                prop_assert!(text.contains('$') || template.render(&lookup) == text);
                template.render(&lookup);
            }
            let escaped = text.replace('$', "$$");
            prop_assert_eq!(Template::parse(&escaped).unwrap().render(&lookup), text);
        }
    }
}
