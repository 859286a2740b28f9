//! Carries flags and feature gates that someone added to a container into the next release.
//!
//! `args` is replaced whole by any write, so field ownership alone would lose them.

use itertools::Itertools;
use serde_json::Value;

use super::authorship;
use crate::{
    clusterctl::placeholders,
    kubernetes::{self, FieldPath, Segment, compare, items, metadata, workload},
};

pub(crate) const GATES: &str = "--feature-gates";
/// Names what was carried over, since `args` is ours again after that write.
pub(crate) const ANNOTATION: &str = "kubectl-kcp/local-flags";

pub(crate) struct Flag<'a> {
    pub name: &'a str,
    pub value: &'a str,
    /// `--name=value`, or `--name` and `value`.
    pub words: &'a [Value],
}

/// Whether a container's field of this name holds flags.
pub(crate) fn is_list(field: &str) -> bool {
    matches!(field, "args" | "command")
}

pub(crate) fn parse(args: &Value) -> impl Iterator<Item = Flag<'_>> {
    items(args).chunk_by(|_, next| !kubernetes::text(next).starts_with('-')).map(|words| {
        let first = kubernetes::text(&words[0]);
        let (name, value) = first.split_once('=').unwrap_or((first, words.get(1).map_or("", kubernetes::text)));
        Flag { name, value, words }
    })
}

impl<'a> Flag<'a> {
    pub(crate) fn gates(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let list = if self.name == GATES { self.value } else { "" };
        list.split(',').filter_map(|gate| gate.trim().split_once('='))
    }
}

/// A flag, or one gate of `--feature-gates`, that a live container has and its manifest lacks.
pub(crate) struct Addition<'a> {
    container: &'a Value,
    pub name: &'a str,
    content: Content<'a>,
}

enum Content<'a> {
    Words(&'a [Value]),
    Gate(&'a str),
}

fn all_of(container: &Value) -> impl Iterator<Item = Addition<'_>> {
    parse(&container["args"]).filter(|flag| flag.name.starts_with('-')).flat_map(move |flag| {
        let gates = flag.gates().map(|(name, value)| (name, Content::Gate(value)));
        let own = (flag.name != GATES).then_some((flag.name, Content::Words(flag.words)));
        gates.chain(own).map(move |(name, content)| Addition { container: &container["name"], name, content })
    })
}

/// What may be local: an editor last wrote the container's `args`, or an earlier run carried it over.
pub(crate) fn additions<'a>(manifest: &Value, live: &'a Value) -> Vec<Addition<'a>> {
    let carried: Vec<_> = metadata::annotation(live, ANNOTATION).unwrap_or_default().split(' ').collect();
    let edited = |container: &Value| {
        let mut path = ["spec", "template", "spec", "containers"].map(|field| Segment::Field(field.into())).to_vec();
        path.extend(compare::key_of("containers", container).map(Segment::Item));
        path.push(Segment::Field("args".into()));
        authorship::editor(live, &FieldPath(path)).is_some()
    };
    let mut local = Vec::new();
    for container in workload::containers(live).filter(|it| workload::container(manifest, &it["name"]).is_some()) {
        let is_edited = edited(container);
        local.extend(all_of(container).filter(|it| (is_edited || carried.contains(&it.name)) && !it.is_in(manifest)));
    }
    local
}

impl Addition<'_> {
    pub(crate) fn is_in(&self, object: &Value) -> bool {
        workload::container(object, self.container)
            .is_some_and(|container| all_of(container).any(|own| own.name == self.name))
    }

    /// Whether it has a value, other than a gate's, which may be a credential.
    pub(crate) fn has_value(&self) -> bool {
        matches!(self.content, Content::Words(words) if words.len() > 1 || words[0] != self.name)
    }

    /// With `marked`, a slot stands for the value.
    pub(crate) fn add_to(&self, object: &mut Value, marked: bool) {
        let container = workload::containers_mut(object).find(|container| container["name"] == *self.container);
        let Some(Value::Object(container)) = container else { return };
        let Value::Array(args) = container.entry("args").or_insert(Value::Array(Vec::new())) else { return };
        let gates = args.iter_mut().rfind(|word| kubernetes::text(word).starts_with(&format!("{GATES}=")));
        match (&self.content, gates) {
            _ if marked && self.has_value() => {
                args.push(format!("{}={}", self.name, placeholders::mark("withheld", None)).into())
            }
            (Content::Words(words), _) => args.extend_from_slice(words),
            (Content::Gate(value), Some(Value::String(gates))) => *gates += &format!(",{}={value}", self.name),
            (Content::Gate(value), _) => args.push(format!("{GATES}={}={value}", self.name).into()),
        }
    }
}

pub(crate) fn names(additions: &[Addition]) -> String {
    additions.iter().map(|addition| addition.name).sorted().dedup().join(" ")
}

/// Gives each container its live `args` back where they say the same in another order, so that the
/// place of an added flag restarts nothing.
pub(crate) fn keep_order(manifest: &mut Value, live: &Value) {
    fn meaning(container: &Value) -> Vec<(&str, &str, &[Value])> {
        let flags = parse(&container["args"]).flat_map(|flag| {
            let own = (flag.name != GATES).then_some((flag.name, flag.value, flag.words));
            flag.gates().map(|(gate, value)| (gate, value, &[][..])).chain(own)
        });
        flags.sorted_by_key(|(name, ..)| *name).collect()
    }
    for container in workload::containers_mut(manifest) {
        if let Some(live) = workload::container(live, &container["name"])
            && container.get("args").is_some()
            && meaning(live) == meaning(container)
        {
            container["args"] = live["args"].clone();
        }
    }
}
