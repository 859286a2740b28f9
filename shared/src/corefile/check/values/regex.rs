//! The syntax of Go's regular expressions.
//!
//! Rust's `regex-syntax` cannot stand in: it refuses a literal `{`, `\Q…\E` and octal escapes,
//! and allows nested classes, `a**` and repeats beyond 1000.

const MAX_REPEAT: u32 = 1000;
const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

type Parsed<T> = Result<T, &'static str>;

/// How many times the most repeated part of a group is repeated, which Go limits.
#[derive(Clone, Copy, Default)]
struct Group {
    finished: u32,
    /// The same for the item that a repeat would apply to, if there is one.
    last: Option<u32>,
}

impl Group {
    fn next_item(&mut self, repeats: Option<u32>) {
        self.finished = self.finished.max(self.last.unwrap_or(0));
        self.last = repeats;
    }
}

/// The number of capturing groups, if the expression compiles.
pub(crate) fn groups(pattern: &str) -> Parsed<usize> {
    let mut parser = Parser { rest: pattern, has_posix_end: pattern.contains(":]") };
    let (mut open, mut group) = (Vec::new(), Group::default());
    let (mut captures, mut after_repeat) = (0, false);
    while let Some(c) = parser.next() {
        let repeat = match c {
            '*' | '+' | '?' => Some(1),
            '{' => parser.counted_repeat()?,
            _ => None,
        };
        if let Some(count) = repeat {
            parser.eat("?");
            let repeats = group.last.ok_or("a repeat has nothing before it")?.saturating_mul(count);
            if after_repeat {
                return Err("a repeat follows another");
            } else if repeats > MAX_REPEAT {
                return Err("it repeats more than 1000 times");
            }
            (group.last, after_repeat) = (Some(repeats.max(1)), true);
            continue;
        }
        after_repeat = false;
        match c {
            '(' => {
                if let Some(captures_text) = parser.group_start()? {
                    captures += usize::from(captures_text);
                    open.push(std::mem::take(&mut group));
                }
            }
            ')' => {
                group.next_item(None);
                let repeats = group.finished.max(1);
                group = open.pop().ok_or("a `)` has no `(`")?;
                group.next_item(Some(repeats));
            }
            '|' => group.next_item(None),
            '\\' if parser.eat("Q") => {
                let (literal, rest) = parser.rest.split_once(r"\E").unwrap_or((parser.rest, ""));
                parser.rest = rest;
                if !literal.is_empty() {
                    group.next_item(Some(1));
                }
            }
            _ => {
                if c == '[' {
                    parser.class()?;
                } else if c == '\\'
                    && !["A", "b", "B", "z"].iter().any(|anchor| parser.eat(anchor))
                    && !parser.named_class()?
                {
                    parser.escape()?;
                }
                group.next_item(Some(1));
            }
        }
    }
    if open.is_empty() { Ok(captures) } else { Err("a `(` is not closed") }
}

struct Parser<'t> {
    rest: &'t str,
    /// Cleared once a search for `:]` has failed, so that it is not repeated.
    has_posix_end: bool,
}

impl Parser<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// After a `{`: the most that it repeats, or `None` if the brace is a literal.
    fn counted_repeat(&mut self) -> Parsed<Option<u32>> {
        let length = self.rest.bytes().take_while(|&byte| byte.is_ascii_digit() || byte == b',').count();
        let (inside, after) = self.rest.split_at(length);
        let count = |digits: &str| {
            let is_number = !digits.is_empty() && !digits.contains(',') && (digits == "0" || !digits.starts_with('0'));
            is_number.then(|| digits.parse().unwrap_or(u32::MAX))
        };
        let (min, max) = match inside.split_once(',') {
            None => (count(inside), count(inside)),
            Some((min, "")) => (count(min), count(min).map(|min| min.max(1))),
            Some((min, max)) => (count(min), count(max)),
        };
        let (Some(min), Some(max), Some(rest)) = (min, max, after.strip_prefix('}')) else { return Ok(None) };
        self.rest = rest;
        if min <= max && max <= MAX_REPEAT { Ok(Some(max)) } else { Err("a repeat count is out of range") }
    }

    /// After a `(`: whether the group captures, or `None` if it only sets flags.
    fn group_start(&mut self) -> Parsed<Option<bool>> {
        const UNSUPPORTED: &str = "Go has no such kind of group, and no lookaround";
        if !self.eat("?") {
            return Ok(Some(true));
        }
        if self.eat("P<") || !self.rest.starts_with("<=") && !self.rest.starts_with("<!") && self.eat("<") {
            let is_name =
                |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let (_, rest) =
                self.rest.split_once('>').filter(|(name, _)| is_name(name)).ok_or("a group's name is not valid")?;
            self.rest = rest;
            return Ok(Some(true));
        }
        let (mut negated, mut has_flag) = (false, false);
        loop {
            match self.next().ok_or(UNSUPPORTED)? {
                'i' | 'm' | 's' | 'U' => has_flag = true,
                '-' if !negated => (negated, has_flag) = (true, false),
                end @ (':' | ')') if has_flag || !negated => return Ok((end == ':').then_some(false)),
                _ => return Err(UNSUPPORTED),
            }
        }
    }

    /// After a `\`: reads a class such as `\d` or `\p{Greek}`. Go's list of scripts grows, so any
    /// name passes.
    fn named_class(&mut self) -> Parsed<bool> {
        const BAD_CLASS: &str = "a Unicode class is not valid";
        if self.eat("p") || self.eat("P") {
            if self.eat("{") {
                let (name, rest) = self.rest.split_once('}').ok_or(BAD_CLASS)?;
                self.rest = rest;
                return if name.contains(char::is_alphabetic) { Ok(true) } else { Err(BAD_CLASS) };
            }
            return self.next().filter(|c| "CLMNPSZ".contains(c.to_ascii_uppercase())).map(|_| true).ok_or(BAD_CLASS);
        }
        Ok(["d", "D", "s", "S", "w", "W"].iter().any(|class| self.eat(class)))
    }

    /// After a `\`: the character that is meant.
    fn escape(&mut self) -> Parsed<u32> {
        const BAD_ESCAPE: &str = "Go has no such escape, and no backreferences";
        let is_octal = |c: char| c.is_digit(8);
        let hex = |digits: &str| if digits.starts_with('+') { None } else { u32::from_str_radix(digits, 16).ok() };
        match self.next().ok_or("it ends in a backslash")? {
            first @ '0'..='7' if first == '0' || self.rest.starts_with(is_octal) => {
                let (digits, rest) = self.rest.split_at(self.rest.chars().take(2).take_while(|&c| is_octal(c)).count());
                self.rest = rest;
                Ok(std::iter::once(first).chain(digits.chars()).fold(0, |value, c| value * 8 + (c as u32 - '0' as u32)))
            }
            'x' => {
                let split = if self.eat("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(2) };
                let (digits, rest) = split.ok_or(BAD_ESCAPE)?;
                self.rest = rest;
                hex(digits).filter(|&value| value <= char::MAX as u32).ok_or(BAD_ESCAPE)
            }
            c if c.is_ascii() && !c.is_ascii_alphanumeric() => Ok(c as u32),
            c => "atnvfr".find(c).map(|index| [7, 9, 10, 11, 12, 13][index]).ok_or(BAD_ESCAPE),
        }
    }

    /// After a `[`.
    fn class(&mut self) -> Parsed<()> {
        self.eat("^");
        let mut first = true;
        while std::mem::take(&mut first) || !self.eat("]") {
            if self.has_posix_end
                && let Some(inside) = self.rest.strip_prefix("[:")
            {
                if let Some((name, rest)) = inside.split_once(":]") {
                    let name = name.strip_prefix('^').unwrap_or(name);
                    POSIX_CLASSES.split(' ').find(|&known| known == name).ok_or("a named class is not valid")?;
                    self.rest = rest;
                    continue;
                }
                self.has_posix_end = false;
            }
            let before = self.rest;
            if self.eat("\\") && self.named_class()? {
                continue;
            }
            self.rest = before;
            let low = self.class_char()?;
            if self.rest.len() > 1 && !self.rest.starts_with("-]") && self.eat("-") && self.class_char()? < low {
                return Err("a range of characters is backwards");
            }
        }
        Ok(())
    }

    fn class_char(&mut self) -> Parsed<u32> {
        match self.next().ok_or("a `[` is not closed")? {
            '\\' => self.escape(),
            c => Ok(c as u32),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_go_compiles_is_accepted() {
        let cases = [
            (r"^(?P<a>[0-9]*)-(.*)\.example[.]$", 2),
            (r"{1 a{,2} x{01} ]", 0),
            (r"\Q(\E+\101\_\<", 0),
            (r"[]a-][[a&&b][[:^alpha:]\d-z]", 0),
            (r"(?i)(?s-m:a|)*?()", 1),
            (r"^*\pL\p{Greek}\x{10FFFF}(a{10}){100}", 1),
        ];
        for (pattern, count) in cases {
            assert_eq!(groups(pattern), Ok(count), "{pattern}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        let cases = r"*.example.org (a a) [a a** a{2}{3} a{1001} a{3,2} (a{10}){101} (?=a) (?<!a) (?x)a (?-) (?P<a-b>c) \1 \8 \e \xZZ a\ [z-a] [[:nope:]] [\b] (|*) \C";
        for pattern in cases.split(' ') {
            assert!(groups(pattern).is_err(), "{pattern}");
        }
    }
}
