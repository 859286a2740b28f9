//! Works out the object that an apply is meant to leave.
//!
//! The server removes only the fields that nobody else owns, so an item that a release drops stays as a
//! stub if someone added to it, as cert-manager does to each webhook. Replacing the object with this
//! outcome removes the item in one write, before its other owner can claim it again.

use serde_json::Value;

use super::{
    FieldPath, Segment, compare, items,
    managed_fields::{self, children},
};

/// Maps whose parts mean nothing without the rest, so that they go whole as the items of a list do.
const INDIVISIBLE: [&str; 7] =
    ["conversion", "webhook", "livenessProbe", "readinessProbe", "startupProbe", "httpGet", "valueFrom"];

/// Something that an installer wrote and the manifest lacks.
pub struct Removal {
    pub path: FieldPath,
    /// The fields that others own in it, in the form of `managedFields`. `Null` if there are none.
    pub shared: Value,
}

fn part<'a>(fields: &'a Value, segment: &Segment) -> &'a Value {
    children(fields).find(|(own, _)| own == segment).map_or(&Value::Null, |(_, inner)| inner)
}

/// `installers` are the field managers that wrote earlier manifests. Of `live`, only the metadata is read.
pub(crate) fn removals(manifest: &Value, live: &Value, installers: &[String]) -> Vec<Removal> {
    fn visit(ours: &Value, theirs: &Value, wanted: &Value, path: &mut Vec<Segment>, found: &mut Vec<Removal>) {
        for (segment, ours) in children(ours) {
            let (theirs, wanted) = (part(theirs, &segment), segment.find(wanted));
            let goes_whole = matches!(segment, Segment::Item(_)) || INDIVISIBLE.contains(&segment.field());
            path.push(segment);
            if wanted.is_null() && (goes_whole || theirs.is_null()) {
                found.push(Removal { path: FieldPath(path.clone()), shared: theirs.clone() });
            } else {
                visit(ours, theirs, wanted, path, found);
            }
            path.pop();
        }
    }
    let is_ours = |entry: &Value| installers.iter().any(|manager| entry["manager"] == *manager);
    let (ours, theirs) = (managed_fields::owned(live, is_ours), managed_fields::owned(live, |entry| !is_ours(entry)));
    let mut found = Vec::new();
    visit(&ours, &theirs, manifest, &mut Vec::new(), &mut found);
    found.retain(|removal| !removal.path.starts_with(&["status"]));
    found
}

/// Whether an apply alone would leave a part of something that `manifest` drops.
pub fn leaves_stubs(manifest: &Value, live: &Value, installers: &[String]) -> bool {
    removals(manifest, live, installers).iter().any(|removal| !removal.shared.is_null())
}

/// `live` with the manifest's fields, and without those that it drops.
pub fn outcome(manifest: &Value, live: &Value, installers: &[String]) -> Value {
    let mut outcome = live.clone();
    for Removal { path, .. } in removals(manifest, live, installers) {
        if !path.find(&outcome).is_null() {
            path.set(&mut outcome, &Value::Null);
        }
    }
    overlay(&mut outcome, "", manifest, &managed_fields::owned(live, |_| true));
    outcome
}

/// `owned` shows how the server merges a value: one that is owned without parts is replaced whole.
fn overlay(target: &mut Value, field: &str, wanted: &Value, owned: &Value) {
    let is_atomic = owned.is_object() && children(owned).next().is_none();
    match (target, wanted) {
        (Value::Object(target), Value::Object(map)) if !is_atomic => {
            for (name, wanted) in map.iter().filter(|(_, value)| !value.is_null()) {
                overlay(target.entry(name).or_insert(Value::Null), name, wanted, &owned[format!("f:{name}")]);
            }
        }
        (Value::Array(target), Value::Array(list)) if !is_atomic && is_keyed(field, list, owned) => {
            for wanted in list {
                let key = children(owned).map(|(key, _)| key).find(|key| key.is_of(wanted));
                let key = key.or_else(|| compare::key_of(field, wanted).map(Segment::Item));
                match key.and_then(|key| Some((target.iter_mut().find(|item| key.is_of(item))?, key))) {
                    Some((item, key)) => overlay(item, "", wanted, part(owned, &key)),
                    None => target.push(wanted.clone()),
                }
            }
        }
        (target, _) => wanted.clone_into(target),
    }
}

/// Objects from files may have no `managedFields`.
fn is_keyed(field: &str, list: &[Value], owned: &Value) -> bool {
    owned.is_object() || list.iter().all(|item| compare::key_of(field, item).is_some())
}

/// The manifest without the fields that the server left out of `stored`, which it made of that manifest.
pub fn known_part(manifest: &Value, stored: &Value) -> Value {
    fn visit(field: &str, wanted: &Value, stored: &Value) -> Value {
        match wanted {
            Value::Object(map) => {
                let known = map.iter().filter(|(name, _)| stored.get(name).is_some());
                known.map(|(name, value)| (name.clone(), visit(name, value, &stored[name]))).collect()
            }
            Value::Array(list) => {
                let known = list.iter().enumerate().map(|(index, item)| match compare::key_of(field, item) {
                    Some(key) => visit("", item, Segment::Item(key).find(stored)),
                    None if items(stored).len() == list.len() => visit("", item, &stored[index]),
                    None => item.clone(),
                });
                known.collect()
            }
            scalar => scalar.clone(),
        }
    }
    visit("", manifest, stored)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_dropped_item_goes_whole_and_what_others_added_elsewhere_stays() {
        let [a, b, c] = ["a", "b", "c"].map(|ip| format!(r#"k:{{"ip":"{ip}"}}"#));
        let ours = json!({"f:aliases": {&a: {"f:ip": {}}, &b: {"f:ip": {}}}, "f:limits": {"f:cpu": {}}, "f:selector": {},
            "f:conversion": {"f:strategy": {}}});
        let theirs = json!({"f:aliases": {&a: {"f:note": {}}, &b: {"f:note": {}}, &c: {"f:ip": {}}},
            "f:limits": {"f:memory": {}}, "f:conversion": {"f:caBundle": {}}});
        let live = json!({
            "metadata": {"managedFields": [{"manager": "clusterctl", "fieldsV1": ours}, {"manager": "x", "fieldsV1": theirs}]},
            "aliases": [{"ip": "a", "note": 1}, {"ip": "b", "note": 2}, {"ip": "c"}],
            "limits": {"cpu": 1, "memory": 2}, "selector": {"old": 1}, "conversion": {"strategy": "W", "caBundle": "x"},
        });
        let manifest = json!({"aliases": [{"ip": "b", "port": 1}, {"ip": "d"}], "selector": {"new": 1}});
        assert!(leaves_stubs(&manifest, &live, &["clusterctl".to_owned()]));
        let expected = json!({
            "metadata": live["metadata"],
            "aliases": [{"ip": "b", "note": 2, "port": 1}, {"ip": "c"}, {"ip": "d"}],
            "limits": {"memory": 2}, "selector": {"new": 1},
        });
        assert_eq!(outcome(&manifest, &live, &["clusterctl".to_owned()]), expected);
        assert!(!leaves_stubs(
            &json!({"aliases": [{"ip": "a"}, {"ip": "b"}], "conversion": {"strategy": "W"}}),
            &live,
            &["clusterctl".to_owned()]
        ));
    }
}
