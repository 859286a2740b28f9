//! The condition on which a server block takes a query.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{
    interests::Interests,
    lines::Lines,
    outcome::fingerprint,
    pattern::{Matcher, Regex},
};
use crate::{
    budget::Meter,
    corefile::{
        check::values::joined,
        expression::{self, Node},
        model::{Token, Word},
    },
};

pub(super) struct View {
    pub at: Token,
    pub name: String,
    pub fingerprint: u64,
    condition: Condition,
}

enum Condition {
    Constant(bool),
    Name(Matcher),
    Type(String),
    Client(IpNet),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
    /// It depends on what a query here does not have, such as metadata or the protocol.
    Undecided,
}

impl View {
    pub(super) fn read(lines: &Lines) -> Option<Self> {
        let line = lines.uses().next()?;
        let condition = |words: &[Word]| match expression::parse(&joined(words)) {
            Some(node) if !words.iter().any(Word::is_unknown) => Condition::of(&node).unwrap_or(Condition::Undecided),
            _ => Condition::Undecided,
        };
        Some(Self {
            at: line.at,
            name: line.arguments.first()?.to_string(),
            fingerprint: fingerprint(Vec::from_iter(line.all("expr").map(joined))),
            condition: Condition::All(line.all("expr").map(condition).collect()),
        })
    }

    /// `None` if that cannot be told.
    pub(super) fn takes(&self, name: &str, record_type: &str, client: IpAddr, meter: Meter) -> Option<bool> {
        self.condition.holds(name, record_type, client, meter)
    }

    pub(super) fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        self.condition.add_interests(self.at, interests);
    }
}

impl Condition {
    /// `None` if evaluating it fails, which makes the whole expression false unless that part is skipped.
    fn of(node: &Node) -> Option<Self> {
        Some(match node {
            Node::Boolean(value) => Self::Constant(*value),
            Node::Not(inner) => Self::Not(Self::of(inner)?.into()),
            Node::Call("incidr", arguments) => match &arguments[..] {
                [Node::Call("client_ip", _), Node::Text(network)] => Self::Client(network.parse().ok()?),
                _ => Self::Undecided,
            },
            Node::Binary(left, "&&" | "and", right) => Self::All(vec![Self::of(left)?, Self::of(right)?]),
            Node::Binary(left, "||" | "or", right) => Self::Any(vec![Self::of(left)?, Self::of(right)?]),
            Node::Binary(left, "!=", right) => Self::Not(Self::comparison(left, "==", right).into()),
            Node::Binary(left, "not in", right) => Self::Not(Self::comparison(left, "in", right).into()),
            Node::Binary(left, operator, right) => Self::comparison(left, operator, right),
            _ => Self::Undecided,
        })
    }

    fn comparison(left: &Node, operator: &str, right: &Node) -> Self {
        let (function, text) = match (left, operator, right) {
            (_, "in", Node::List(items)) => {
                return Self::Any(items.iter().map(|item| Self::comparison(left, "==", item)).collect());
            }
            (Node::Call(function, _), _, Node::Text(text)) | (Node::Text(text), "==", Node::Call(function, _)) => {
                (*function, text.clone())
            }
            _ => return Self::Undecided,
        };
        match (function, operator) {
            // Every name ends in a dot, and is in lower case.
            ("name", "==" | "endsWith")
                if !text.is_empty() && (!text.ends_with('.') || text != text.to_lowercase()) =>
            {
                Self::Constant(false)
            }
            ("name", "==") if !text.is_empty() => Self::Name(Matcher::Exact(text)),
            ("name", "startsWith") => Self::Name(Matcher::Prefix(text)),
            ("name", "endsWith") if !text.is_empty() => Self::Name(Matcher::Suffix(text)),
            ("name", "contains") => Self::Name(Matcher::Substring(text)),
            ("name", "matches") => Self::Name(Matcher::Regex(Regex::new(&text))),
            ("type", "==") if text != text.to_uppercase() => Self::Constant(false),
            ("type", "==") => Self::Type(text),
            ("class", "==") => Self::Constant(text == "IN"),
            ("client_ip", "==") => text.parse::<IpAddr>().map_or(Self::Constant(false), |it| Self::Client(it.into())),
            _ => Self::Undecided,
        }
    }

    fn holds(&self, name: &str, record_type: &str, client: IpAddr, meter: Meter) -> Option<bool> {
        let holds = |inner: &Self| inner.holds(name, record_type, client, meter);
        // One part with the `deciding` value is enough, whatever the others are.
        let decide = |parts: &[Self], deciding: bool| {
            let values: Vec<_> = parts.iter().map(holds).collect();
            if values.contains(&Some(deciding)) {
                Some(deciding)
            } else {
                (!values.contains(&None)).then_some(!deciding)
            }
        };
        meter.spend(60);
        match self {
            Self::Constant(value) => Some(*value),
            Self::Name(matcher) => matcher.matches(name, meter).ok(),
            Self::Type(wanted) => Some(wanted == record_type),
            Self::Client(network) => Some(network.contains(&client)),
            Self::Not(inner) => holds(inner).map(|value| !value),
            Self::All(parts) => decide(parts, false),
            Self::Any(parts) => decide(parts, true),
            Self::Undecided => None,
        }
    }

    fn add_interests<'r>(&'r self, at: Token, interests: &mut Interests<'r>) {
        match self {
            Self::Name(matcher) => interests.add_matcher(at, matcher),
            Self::Type(record_type) => interests.types.extend([record_type.as_str()]),
            Self::Client(network) => interests.networks.push(*network),
            Self::Not(inner) => inner.add_interests(at, interests),
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.add_interests(at, interests)),
            Self::Constant(_) | Self::Undecided => {}
        }
    }
}
