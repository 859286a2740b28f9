//! The part of the expression language that views use: calls, literals, comparisons and logic.
//!
//! An expression that goes beyond it is not parsed, and so is neither judged nor evaluated.

use super::go;

const MAX_DEPTH: usize = 32;
/// Each operator nests what stands to its left.
const MAX_OPERATORS: usize = 256;

#[derive(Debug)]
pub(super) enum Node<'t> {
    Text(String),
    Number,
    Boolean(bool),
    List(Vec<Self>),
    Call(&'t str, Vec<Self>),
    Not(Box<Self>),
    Binary(Box<Self>, &'t str, Box<Self>),
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Text,
    Number,
    Boolean,
    Other,
}

/// From the one that binds least.
const OPERATORS: [&[&str]; 3] = [
    &["||", "or"],
    &["&&", "and"],
    &["==", "!=", "<=", ">=", "<", ">", "not in", "in", "matches", "contains", "startsWith", "endsWith"],
];

pub(super) fn parse(text: &str) -> Option<Node<'_>> {
    let mut parser = Parser { rest: text, depth: 0, operators: 0 };
    let node = parser.binary(0)?;
    parser.rest.trim().is_empty().then_some(node)
}

struct Parser<'t> {
    rest: &'t str,
    depth: usize,
    operators: usize,
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'t> Parser<'t> {
    fn eat(&mut self, symbol: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(symbol) else { return false };
        if symbol.ends_with(is_name_char) && rest.starts_with(is_name_char) {
            return false;
        }
        self.rest = rest;
        true
    }

    fn binary(&mut self, level: usize) -> Option<Node<'t>> {
        let Some(operators) = OPERATORS.get(level) else { return self.operand() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            self.operators += 1;
            // Releases disagree on what `a < b < c` means.
            let is_chained = level == 2 && matches!(left, Node::Binary(..));
            if is_chained || self.operators > MAX_OPERATORS {
                return None;
            }
            left = Node::Binary(left.into(), operator, self.binary(level + 1)?.into());
        }
        Some(left)
    }

    fn operand(&mut self) -> Option<Node<'t>> {
        self.depth += 1;
        let node = if self.depth > MAX_DEPTH { None } else { self.nested_operand() };
        self.depth -= 1;
        node
    }

    fn nested_operand(&mut self) -> Option<Node<'t>> {
        if self.eat("!") || self.eat("not") {
            return Some(Node::Not(self.operand()?.into()));
        } else if self.eat("(") {
            let inner = self.binary(0)?;
            return self.eat(")").then_some(inner);
        } else if self.eat("[") {
            return self.list("]").map(Node::List);
        }
        self.rest = self.rest.trim_start();
        if let Some(quote) = self.rest.chars().next().filter(|c| matches!(c, '\'' | '"')) {
            let (literal, rest) = self.rest.split_at(go::quoted_length(quote, &self.rest[1..], false).ok()?);
            self.rest = rest;
            let pieces: Vec<_> = literal[1..literal.len() - 1].split("\\\\").collect();
            return pieces.iter().all(|piece| !piece.contains('\\')).then(|| Node::Text(pieces.join("\\")));
        }
        let (word, rest) = self.rest.split_at(self.rest.find(|c| !is_name_char(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        match word {
            "" => None,
            "true" | "false" => Some(Node::Boolean(word == "true")),
            _ if word.bytes().all(|byte| byte.is_ascii_digit()) => Some(Node::Number),
            _ if self.eat("(") => Some(Node::Call(word, self.list(")")?)),
            _ => None,
        }
    }

    fn list(&mut self, close: &str) -> Option<Vec<Node<'t>>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return None;
            }
            items.push(self.binary(0)?);
        }
        Some(items)
    }
}

/// How many texts one of CoreDNS's functions takes, and what it gives.
fn signature(function: &str) -> Option<(usize, Type)> {
    Some(match function {
        "incidr" => (2, Type::Boolean),
        "metadata" => (1, Type::Text),
        "type" | "name" | "class" | "proto" | "client_ip" | "port" | "server_ip" | "server_port" => (0, Type::Text),
        "size" | "id" | "opcode" | "bufsize" => (0, Type::Number),
        "do" => (0, Type::Boolean),
        _ => return None,
    })
}

impl Node<'_> {
    /// Whether its types agree, as they must for it to compile.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        self.kind().map(drop)
    }

    fn kind(&self) -> Result<Type, &'static str> {
        let kinds = |nodes: &[Self]| nodes.iter().map(Self::kind).collect::<Result<Vec<_>, _>>();
        let all_are = |kinds: &[Type], wanted| kinds.iter().all(|kind| [wanted, Type::Other].contains(kind));
        let boolean_if = |agrees, fault| if agrees { Ok(Type::Boolean) } else { Err(fault) };
        match self {
            Self::Text(_) => Ok(Type::Text),
            Self::Number => Ok(Type::Number),
            Self::Boolean(_) => Ok(Type::Boolean),
            Self::List(items) => kinds(items).map(|_| Type::Other),
            Self::Call(function, arguments) => match (signature(function), kinds(arguments)?) {
                (None, _) => Ok(Type::Other),
                (Some((count, _)), given) if given.len() != count => {
                    Err("a function has too many or too few arguments")
                }
                (Some(_), given) if given.contains(&Type::Boolean) => Err("a function's arguments must be text"),
                (Some((_, result)), _) => Ok(result),
            },
            Self::Not(inner) => boolean_if(all_are(&[inner.kind()?], Type::Boolean), "only a condition can be negated"),
            Self::Binary(left, operator, right) => {
                let sides = [left.kind()?, right.kind()?];
                match *operator {
                    "||" | "or" | "&&" | "and" => {
                        boolean_if(all_are(&sides, Type::Boolean), "`and` and `or` join only conditions")
                    }
                    "in" | "not in" => Ok(Type::Boolean),
                    "matches" | "contains" | "startsWith" | "endsWith" => {
                        boolean_if(all_are(&sides, Type::Text), "only text can be searched")
                    }
                    _ => boolean_if(
                        sides[0] == sides[1] || sides.contains(&Type::Other),
                        "it compares values of different types; a port is text, as in '53'",
                    ),
                }
            }
        }
    }
}
