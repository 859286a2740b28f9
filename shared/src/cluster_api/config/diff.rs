//! The fields in which two configurations differ, and whether a difference means anything.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use super::{ARGUMENTS, Place, disclosure, schema::has_field};
use crate::kubernetes::items;

/// Lists in which the order of differently named items changes nothing on a Machine.
const UNORDERED: &[&str] = &[
    "extraArgs",
    "kubeletExtraArgs",
    "extraVolumes",
    "certSANs",
    "serverCertSANs",
    "peerCertSANs",
    "files",
    "sshAuthorizedKeys",
    "taints",
    "ignorePreflightErrors",
    "skipPhases",
    "usages",
    "groups",
];

/// What kubeadm and cloud-init take a field to be when it is unset, as JSON.
const DEFAULTS: &[(&str, &str)] = &[
    ("readOnly", "false"),
    ("append", "false"),
    ("strict", "false"),
    ("overwrite", "false"),
    ("bindPort", "6443"),
    ("certificatesDir", r#""/etc/kubernetes/pki""#),
    ("caCertPath", r#""/etc/kubernetes/pki/ca.crt""#),
    ("dataDir", r#""/var/lib/etcd""#),
];

/// One field of `kubeadmConfigSpec`, as a Machine has it and as its KCP wants it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[display("{field}: {change}")]
pub struct Difference {
    /// Items of a list are named by their key, as in `files[/etc/motd].content`.
    pub field: String,
    #[serde(flatten)]
    pub change: FieldChange,
    /// Set if the difference means nothing: how to keep it from replacing the Machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub avoidable: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(tag = "change", rename_all = "kebab-case")]
#[display(rename_all = "lowercase")]
pub enum FieldChange {
    /// `Null` is unset.
    #[display("{} → {}", or_unset(old), or_unset(new))]
    Value {
        old: Value,
        new: Value,
    },
    /// The values may be secret, and are not kept.
    Changed,
    Added,
    Removed,
    Reordered,
    /// KCP cannot read the Machine's record of the field.
    #[display("the Machine's kubeadm-cluster-configuration annotation cannot be parsed")]
    Unparsable,
}

impl FieldChange {
    fn hidden(old: &Value, new: &Value) -> Self {
        match (old, new) {
            (Value::Null, _) => Self::Added,
            (_, Value::Null) => Self::Removed,
            _ => Self::Changed,
        }
    }
}

impl Difference {
    pub(super) fn new(field: impl Into<String>, change: FieldChange) -> Self {
        Self { field: field.into(), change, avoidable: None }
    }

    pub(super) fn avoidable_by(self, advice: impl Into<String>) -> Self {
        Self { avoidable: Some(advice.into()), ..self }
    }
}

fn or_unset(value: &Value) -> String {
    if value.is_null() { "unset".to_owned() } else { value.to_string() }
}

/// Empty exactly if the two are equal.
pub(crate) fn differences(field: &str, old: &Value, new: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    walk(Place { field, name: field.rsplit('.').next().unwrap_or(field), within: "" }, old, new, &mut found);
    found
}

fn walk(place: Place, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    if old == new {
        return;
    }
    let before = found.len();
    match (old, new) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => walk_fields(place, old, new, found),
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => {
            walk_items(place, items(old), items(new), found)
        }
        _ => found.push(scalar_difference(place, old, new)),
    }
    // All that is left is an empty collection against none.
    if found.len() == before {
        let difference = Difference::new(place.field, FieldChange::Value { old: old.clone(), new: new.clone() });
        let advice = format!("empty and unset mean the same: {}", advice_to_restore(place, old));
        found.push(if place.name == "taints" { difference } else { difference.avoidable_by(advice) });
    }
}

fn advice_to_restore(place: Place, old: &Value) -> String {
    if old.is_null() { format!("remove {}", place.field) } else { format!("set {} to {old}", place.field) }
}

fn walk_fields(place: Place, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    let names = [old, new].into_iter().flat_map(Value::as_object).flat_map(|map| map.keys());
    for name in BTreeSet::from_iter(names) {
        let field = match place.field {
            "" => name.clone(),
            parent if ARGUMENTS.contains(&place.name) => format!("{parent}[{name}]"),
            parent => format!("{parent}.{name}"),
        };
        if old.get(name) == new.get(name) {
            continue;
        }
        let (old, new) = (&old[name], &new[name]);
        if old == new {
            // `null` against none.
            found.push(Difference::new(field, FieldChange::Changed));
        } else if has_field(place.name, name) {
            walk(Place { field: &field, name, within: place.name }, old, new, found);
        } else {
            // Nothing tells what an unknown field holds.
            found.push(Difference::new(field, FieldChange::hidden(old, new)));
        }
    }
}

/// The field that names an item, and how many items of that name come before it.
type Key<'a> = (&'a str, usize);

/// `None` if an item has no such field.
fn keyed(items: &[Value]) -> Option<(Vec<Key<'_>>, HashMap<Key<'_>, &Value>)> {
    let mut seen = HashMap::new();
    let key = |item| {
        let name = ["name", "path", "device", "key"].iter().find_map(|key| Value::get(item, key)?.as_str())?;
        Some((name, *seen.entry(name).and_modify(|count| *count += 1).or_insert(0)))
    };
    let keys: Vec<_> = items.iter().map(key).collect::<Option<_>>()?;
    let index = keys.iter().copied().zip(items).collect();
    Some((keys, index))
}

fn walk_items(place: Place, old: &[Value], new: &[Value], found: &mut Vec<Difference>) {
    let Some(((old_keys, old_items), (new_keys, new_items))) = keyed(old).zip(keyed(new)) else {
        return walk_positions(place, old, new, found);
    };
    for key @ &(name, earlier) in old_keys.iter().chain(new_keys.iter().filter(|key| !old_items.contains_key(key))) {
        let ordinal = if earlier == 0 { String::new() } else { format!(" #{}", earlier + 1) };
        let field = format!("{}[{name}{ordinal}]", place.field);
        let [old, new] = [&old_items, &new_items].map(|items| items.get(key).copied().unwrap_or(&Value::Null));
        let item = Place { field: &field, name, within: place.name };
        if ARGUMENTS.contains(&place.name) && old["value"] != new["value"] {
            found.push(scalar_difference(item, &old["value"], &new["value"]));
        } else if old.is_null() || new.is_null() {
            found.push(Difference::new(field, FieldChange::hidden(old, new)));
        } else {
            walk(Place { name: place.name, ..item }, old, new, found);
        }
    }
    let kept: Vec<_> = old_keys.iter().filter(|key| new_items.contains_key(key)).collect();
    if !kept.iter().copied().eq(new_keys.iter().filter(|key| old_items.contains_key(key))) {
        found.push(reordered(place, Some(&kept.iter().map(|key| key.0).collect::<Vec<_>>())));
    }
}

fn walk_positions(place: Place, old: &[Value], new: &[Value], found: &mut Vec<Difference>) {
    if old != new && sorted_texts(old).is_some_and(|old| Some(old) == sorted_texts(new)) {
        return found.push(reordered(place, None));
    }
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[start..], &new[start..]);
    let same_end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[..old.len() - same_end], &new[..new.len() - same_end]);
    for offset in 0..old.len().max(new.len()) {
        let field = format!("{}[{}]", place.field, start + offset);
        let item = Place { field: &field, within: place.name, ..place };
        match (old.get(offset), new.get(offset)) {
            (Some(old), Some(new)) => walk(item, old, new, found),
            (Some(old @ Value::String(_)), None) => walk(item, old, &Value::Null, found),
            (None, Some(new @ Value::String(_))) => walk(item, &Value::Null, new, found),
            (Some(_), None) => found.push(Difference::new(field, FieldChange::Removed)),
            (None, _) => found.push(Difference::new(field, FieldChange::Added)),
        }
    }
}

fn sorted_texts(items: &[Value]) -> Option<Vec<&str>> {
    items.iter().map(Value::as_str).sorted().collect()
}

fn reordered(place: Place, earlier: Option<&[&str]>) -> Difference {
    let difference = Difference::new(place.field, FieldChange::Reordered);
    if !UNORDERED.contains(&place.name) {
        return difference;
    }
    let order = earlier.map(|keys| format!(": {}", keys.join(", "))).unwrap_or_default();
    let advice = format!("the order means nothing: keep {} in the order that the Machines have{order}", place.field);
    difference.avoidable_by(advice)
}

fn scalar_difference(place: Place, old: &Value, new: &Value) -> Difference {
    let change = match (disclosure::shown(place, old), disclosure::shown(place, new)) {
        (Some(old), Some(new)) if old != new => FieldChange::Value { old, new },
        _ => FieldChange::hidden(old, new),
    };
    let difference = Difference::new(place.field, change);
    let is_default =
        |value: &Value| DEFAULTS.iter().any(|&(name, default)| name == place.name && *value.to_string() == *default);
    match (old, new) {
        (Value::Null, stated) | (stated, Value::Null) if is_default(stated) => {
            difference.avoidable_by(format!("{stated} is the default: {}", advice_to_restore(place, old)))
        }
        (Value::String(old), Value::String(new))
            if place.name == "content" && old.trim_end_matches('\n') == new.trim_end_matches('\n') =>
        {
            let advice = "differs only in its final line breaks: check `|` against `|-` in the YAML";
            difference.avoidable_by(format!("{} {advice}", place.field))
        }
        _ => difference,
    }
}
