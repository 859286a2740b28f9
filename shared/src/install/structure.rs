//! Notices when an unset variable that stands for YAML structure would reset something: a list, some of
//! its items, an entry of a map, or a nested block.
//!
//! What such a variable once gave has no counterpart in the manifest, so this starts from the fields
//! that a write changes, and asks of each whether a variable could have supplied it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{authorship, flags};
use crate::{
    clusterctl::{Component, placeholders},
    kubernetes::{
        self, FieldPath, Segment,
        compare::{self, Verdict},
        items,
    },
};

type Variables = BTreeSet<String>;

/// A field that a write changes, and that unset variables have a part in.
pub(crate) struct Suspect<'a> {
    pub path: &'a FieldPath,
    pub variables: Variables,
    marked: &'a Value,
    wanted: &'a Value,
    live: &'a Value,
}

/// `paths` are the fields that writing the component changes or removes.
pub(crate) fn suspects<'a>(
    component: &'a Component,
    live: &'a Value,
    paths: impl Iterator<Item = &'a FieldPath>,
) -> impl Iterator<Item = Suspect<'a>> {
    // An upgrade's own scaling is undone by the write, and is no loss.
    let paths = paths.filter(|path| !authorship::is_bookkeeping(path) && !path.starts_with(&["spec", "replicas"]));
    paths.filter_map(move |path| {
        let (marked, wanted, live) = (component.marked.as_ref()?, path.find(&component.object), path.find(live));
        let variables = suppliers(marked, path, wanted, live);
        (!variables.is_empty()).then(|| Suspect { path, variables, marked: path.find(marked), wanted, live })
    })
}

/// The unset variables that could give the field at `path`, or a part of it.
fn suppliers(marked: &Value, path: &FieldPath, wanted: &Value, live: &Value) -> Variables {
    let (mut holder, mut variables) = (marked, Variables::new());
    for segment in &path.0 {
        let inner = segment.find(holder);
        if inner.is_null() {
            variables.extend(adding_to(holder));
            if let Segment::Item(key) = segment {
                let names =
                    items(holder).iter().flat_map(|item| key.keys().map(|field| kubernetes::text(&item[field])));
                variables.extend(names.flat_map(placeholders::unset));
            }
            return variables;
        }
        // A variable on the line after a list was read as an entry beside it, but may continue the list.
        variables = match (holder, segment) {
            (Value::Object(map), Segment::Field(name)) if inner.is_array() => {
                let later = map.keys().skip_while(|key| *key != name).skip(1);
                later.take_while(|key| placeholders::is_mark(key)).flat_map(|key| placeholders::unset(key)).collect()
            }
            _ => Variables::new(),
        };
        holder = inner;
    }
    variables.extend(within(holder, wanted, live));
    variables
}

/// The unset variables that decide which entries or items a marked value has.
fn adding_to(marked: &Value) -> Variables {
    match marked {
        Value::String(text) => placeholders::unset(text),
        Value::Object(map) => map.keys().flat_map(|key| placeholders::unset(key)).collect(),
        other => {
            let marks = items(other).iter().map(kubernetes::text).filter(|it| placeholders::is_mark(it));
            marks.flat_map(placeholders::unset).collect()
        }
    }
}

/// The same at any depth, without the variables that give one scalar.
fn within(marked: &Value, wanted: &Value, live: &Value) -> Variables {
    if [marked, wanted, live].iter().all(|value| !value.is_object() && !value.is_array()) {
        return Variables::new();
    }
    let entries = marked.as_object().into_iter().flatten().map(|(key, inner)| within(inner, &wanted[key], &live[key]));
    let listed = items(marked).iter().enumerate().map(|(index, inner)| within(inner, &wanted[index], &live[index]));
    entries.chain(listed).flatten().chain(adding_to(marked)).collect()
}

impl Suspect<'_> {
    /// `previous` is the object as the installed release gives it with today's variables. What that
    /// accounts for is the new release's own change.
    pub(crate) fn is_reset(&self, previous: Option<&Value>) -> bool {
        let previous = previous.map_or(&Value::Null, |object| self.path.find(object));
        let [wanted, previous, live] = [self.wanted, previous, self.live].map(|value| self.parts(value));
        let verdict = |ours: &Value, live: &Value| compare::whole(self.path.field(), ours, live);
        let is_lost = |live: &&Value| wanted.iter().chain(&previous).all(|ours| verdict(ours, live) != Verdict::Same);
        let comes_back = |ours: &&Value| {
            previous.contains(ours)
                && live.iter().chain([&&Value::Null]).all(|live| verdict(ours, live) == Verdict::Changed)
        };
        live.iter().any(is_lost) || wanted.iter().any(comes_back)
    }

    /// The items of a list, or else the value itself. Flags that the release spells out are no variable's.
    fn parts<'v>(&self, value: &'v Value) -> Vec<&'v Value> {
        match value {
            Value::Null => Vec::new(),
            Value::Array(_) if flags::is_list(self.path.field()) => {
                let is_spelled = |name: &str| flags::parse(self.marked).any(|flag| flag.name == name);
                flags::parse(value).filter(|flag| !is_spelled(flag.name)).flat_map(|flag| flag.words).collect()
            }
            Value::Array(items) => items.iter().collect(),
            other => vec![other],
        }
    }
}
