//! A strategic merge patch, for workloads, Services and ConfigMaps.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::kubernetes::text;

const DIRECTIVE: &str = "$patch";

pub(super) fn deletes(patch: &Value) -> bool {
    patch[DIRECTIVE] == "delete"
}

pub(super) fn merge(target: Value, patch: &Value) -> Value {
    let Value::Object(changes) = patch else { return patch.clone() };
    let mut fields = match target {
        Value::Object(fields) if patch[DIRECTIVE] != "replace" => fields,
        _ => Map::new(),
    };
    for (name, change) in changes.iter().filter(|(name, _)| !name.starts_with('$')) {
        let old = fields.remove(name).unwrap_or_default();
        let new = match change {
            Value::Null => continue,
            _ if deletes(change) => continue,
            Value::Array(items) if is_keyed(name) => merge_list(name, old, items),
            _ => merge(old, change),
        };
        fields.insert(name.clone(), new);
    }
    fields.into()
}

/// Any other list is replaced whole.
fn is_keyed(list: &str) -> bool {
    ["containers", "initContainers", "volumes", "env", "volumeMounts", "ports"].contains(&list)
}

fn key_of(list: &str, item: &Value) -> String {
    match list {
        "volumeMounts" => text(&item["mountPath"]).to_owned(),
        "ports" => format!("{} {} {}", item["containerPort"], item["port"], item["protocol"].as_str().unwrap_or("TCP")),
        _ => text(&item["name"]).to_owned(),
    }
}

/// The items that the patch names come first, which a later patch by index relies on.
fn merge_list(list: &str, old: Value, changes: &[Value]) -> Value {
    let is_directive = |item: &Value| item.as_object().is_some_and(|it| it.len() == 1 && it.contains_key(DIRECTIVE));
    let mut rest: Vec<_> = match old {
        Value::Array(items) if !changes.iter().any(is_directive) => items.into_iter().map(Some).collect(),
        _ => Vec::new(),
    };
    let places: HashMap<_, _> = rest.iter().flatten().enumerate().map(|(at, item)| (key_of(list, item), at)).collect();
    let mut merged = Vec::new();
    for change in changes.iter().filter(|change| !is_directive(change)) {
        let item = places.get(&key_of(list, change)).and_then(|&at| rest[at].take());
        if !deletes(change) {
            merged.push(merge(item.unwrap_or_default(), change));
        }
    }
    merged.into_iter().chain(rest.into_iter().flatten()).collect()
}
