//! The syntax of Go's `text/template`, as far as parsing goes. Fields are looked up only when a
//! query arrives, so they are not judged.

use std::collections::HashSet;

use crate::corefile::go;

const FUNCTIONS: &str = "and call html index slice js len not or print printf println urlquery eq ge gt le lt ne";
const UNCLOSED: &str = "a `{{` is not closed";
const MISPLACED: &str = "an action has a character that cannot stand there";
const EMPTY: &str = "an action is empty";

type Parsed<T> = Result<T, &'static str>;

#[derive(Clone, Copy, PartialEq)]
enum Token<'t> {
    Name(&'t str),
    Variable(&'t str),
    /// A field, or `.`.
    Field,
    Constant,
    Declare,
    Symbol(char),
}

pub(crate) fn check(template: &str, functions: &[String]) -> Parsed<()> {
    let mut parser = Parser { rest: template, functions, variables: HashSet::from(["$"]) };
    let mut depth = 0usize;
    while let Some((_, action)) = parser.rest.split_once("{{") {
        parser.rest =
            action.strip_prefix('-').filter(|rest| rest.starts_with(is_space)).map_or(action, |rest| &rest[1..]);
        if let Some(comment) = parser.rest.strip_prefix("/*") {
            parser.rest = comment.split_once("*/").ok_or("a comment is not closed")?.1;
            if !parser.close() {
                return Err("a comment must end its action");
            }
            continue;
        }
        let tokens = parser.action()?;
        match tokens[..] {
            [Token::Name("end" | "else"), ..] if depth == 0 => return Err("an `end` or `else` has no `if`"),
            [Token::Name("end")] => depth -= 1,
            [Token::Name("else" | "break" | "continue")] if depth > 0 => {}
            [Token::Name("else"), Token::Name("if" | "with"), ref rest @ ..] => parser.pipeline(rest)?,
            [Token::Name("if" | "range" | "with"), ref rest @ ..] => {
                depth += 1;
                parser.pipeline(rest)?;
            }
            [Token::Name("define" | "block"), Token::Constant, ..] => depth += 1,
            [Token::Name("template"), Token::Constant, ..] => {}
            _ => parser.pipeline(&tokens)?,
        }
    }
    if depth == 0 { Ok(()) } else { Err("an `{{ end }}` is missing") }
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n')
}

struct Parser<'t> {
    rest: &'t str,
    functions: &'t [String],
    variables: HashSet<&'t str>,
}

impl<'t> Parser<'t> {
    fn close(&mut self) -> bool {
        let trimming = || self.rest.strip_prefix(is_space)?.strip_prefix("-}}");
        self.rest.strip_prefix("}}").or_else(trimming).map(|rest| self.rest = rest).is_some()
    }

    fn action(&mut self) -> Parsed<Vec<Token<'t>>> {
        let is_name_char = |c: char| c.is_alphanumeric() || c == '_';
        let mut tokens = Vec::new();
        while !self.close() {
            let c = self.rest.chars().next().ok_or(UNCLOSED)?;
            let after = &self.rest[c.len_utf8()..];
            let run =
                |part_of: &dyn Fn(char) -> bool| c.len_utf8() + after.find(|c| !part_of(c)).unwrap_or(after.len());
            let starts_number =
                c.is_ascii_digit() || "+-.".contains(c) && after.starts_with(|c: char| c.is_ascii_digit());
            let (length, token) = match c {
                _ if is_space(c) => {
                    self.rest = after;
                    continue;
                }
                '"' | '\'' | '`' => (go::quoted_length(c, after, c == '`')?, Token::Constant),
                _ if starts_number || "+-".contains(c) && after.starts_with('.') => {
                    (run(&|c| is_name_char(c) || "+-.".contains(c)), Token::Constant)
                }
                ':' if after.starts_with('=') => (2, Token::Declare),
                '=' => (1, Token::Declare),
                '|' | '(' | ')' | ',' => (1, Token::Symbol(c)),
                '.' => (run(&is_name_char), Token::Field),
                '$' => (run(&is_name_char), Token::Variable(&self.rest[..run(&is_name_char)])),
                _ if is_name_char(c) => (run(&is_name_char), Token::Name(&self.rest[..run(&is_name_char)])),
                '}' => return Err(UNCLOSED),
                _ => return Err(MISPLACED),
            };
            self.rest = &self.rest[length..];
            let is_operand = !matches!(token, Token::Declare | Token::Symbol(_));
            if is_operand && self.rest.starts_with(|c| !is_space(c) && !".,|:=()}".contains(c)) {
                return Err(MISPLACED);
            }
            tokens.push(token);
        }
        Ok(tokens)
    }

    fn pipeline(&mut self, tokens: &[Token<'t>]) -> Parsed<()> {
        let (mut depth, mut expects_value) = (0usize, true);
        let mut rest = tokens;
        while let [token, after @ ..] = rest {
            rest = after;
            match (*token, after) {
                (Token::Variable(name), [Token::Declare | Token::Symbol(','), after @ ..]) => {
                    self.variables.insert(name);
                    rest = after;
                    continue;
                }
                (Token::Variable(name), _) if !self.variables.contains(name) => {
                    return Err("a variable is not defined");
                }
                (Token::Name(name), _) if !self.is_known(name) => {
                    return Err("it calls an unknown function; a field starts with a dot, as in `.Name`");
                }
                (Token::Symbol('|'), _) if expects_value => return Err(EMPTY),
                (Token::Symbol('('), [Token::Symbol(')'), ..]) => return Err(EMPTY),
                (Token::Symbol('('), _) => depth += 1,
                (Token::Symbol(')'), _) => depth = depth.checked_sub(1).ok_or("a `)` has no `(`")?,
                (Token::Declare | Token::Symbol(','), _) => return Err(MISPLACED),
                _ => {}
            }
            expects_value = matches!(token, Token::Symbol('(')) || *token == Token::Symbol('|') && !after.is_empty();
        }
        match (depth, expects_value) {
            (0, false) => Ok(()),
            (0, true) => Err(EMPTY),
            _ => Err("a `(` is not closed"),
        }
    }

    fn is_known(&self, name: &str) -> bool {
        FUNCTIONS
            .split(' ')
            .chain(["true", "false", "nil"])
            .chain(self.functions.iter().map(String::as_str))
            .any(|known| known == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_are_parsed_as_go_parses_them() {
        for template in [
            "{{ .Name }} 60 IN A 10.{{ index .Match 1 }}.{{.Group.b}} } }}",
            r#"{{- if eq (.Meta "a/}}") `x` -}} a {{else if not .X}}{{else}}{{end}}{{/* c */}}"#,
            "{{ range $i, $e := .Match }}{{ $e | printf \"%s\" }}{{ $.Name }}{{ -1.5 }}{{ end }}",
        ] {
            assert_eq!(check(template, &[]), Ok(()), "{template}");
        }
        for template in [
            "{{ .Name }",
            "{{ .Name",
            "{{}}",
            "{{ Name }}",
            "{{ $x }}",
            "{{ if .A }}",
            "{{ end }}",
            "{{ (.A }}",
            "{{ \"a }}",
            "{{{ .A }}",
            "{{ .Group.a-1 }}",
            "{{ parseInt .A 16 8 }}",
        ] {
            assert!(check(template, &[]).is_err(), "{template}");
        }
        assert_eq!(check("{{ parseInt .A 16 8 }}", &["parseInt".into()]), Ok(()));
    }
}
