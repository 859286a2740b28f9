//! Reads `managedFields`, the record of who set which field.

use serde_json::{Value, json};

use super::{Segment, metadata, text};

pub fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    metadata::managers(live).iter().filter(|entry| entry["subresource"] != "status")
}

pub(crate) fn children(fields: &Value) -> impl Iterator<Item = (Segment, &Value)> {
    fields.as_object().into_iter().flatten().filter_map(|(key, inner)| match key.split_once(':')? {
        ("f", name) => Some((Segment::Field(name.to_owned()), inner)),
        ("k", key) => Some((Segment::Item(serde_json::from_str(key).ok()?), inner)),
        _ => None,
    })
}

/// All that the chosen entries of `managedFields` own, as one set.
pub fn owned(live: &Value, is_chosen: impl Fn(&Value) -> bool) -> Value {
    let mut all = json!({});
    let sets = entries(live).filter(|entry| is_chosen(entry) && entry["fieldsV1"].is_object());
    sets.for_each(|entry| json_patch::merge(&mut all, &entry["fieldsV1"]));
    all
}

/// `managedFields` with all that `managers` own given to our own apply, unless that is so already.
pub fn take_over(live: &Value, managers: &[String]) -> Option<Value> {
    let is_taken = |entry: &&Value| {
        text(&entry["subresource"]).is_empty() && managers.iter().any(|manager| entry["manager"] == *manager)
    };
    let (taken, kept): (Vec<_>, Vec<_>) = metadata::managers(live).iter().partition(is_taken);
    if taken.iter().all(|entry| entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply") {
        return None;
    }
    let mut ours = taken[0].clone();
    taken[1..].iter().for_each(|entry| json_patch::merge(&mut ours["fieldsV1"], &entry["fieldsV1"]));
    json_patch::merge(&mut ours, &json!({"manager": FIELD_MANAGER, "operation": "Apply"}));
    Some(kept.into_iter().cloned().chain([ours]).collect())
}

/// The name under which the API server records what steps write.
pub const FIELD_MANAGER: &str = "kubectl-kcp";
