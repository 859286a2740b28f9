//! Shows how an object changes: each field by its path, and files inside it line by line.

use std::time::Duration;

use kcp_shared::secrets::masked;
use serde_json::{Value, value::Index};
use similar::{Algorithm, ChangeTag, TextDiff};

use crate::terminal::style::{self, paint, plain};

const CONTEXT_LINES: usize = 2;

/// A part of an object. Its real value decides what differs, and only the masked one is printed.
#[derive(Clone, Copy)]
struct Part<'a> {
    real: &'a Value,
    shown: &'a Value,
}

impl Part<'_> {
    fn at(self, index: impl Index + Copy) -> Self {
        Self { real: &self.real[index], shown: &self.shown[index] }
    }
}

pub(crate) fn lines(before: &Value, after: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    let (old, new) = (masked(before), masked(after));
    compare("", Part { real: before, shown: &old }, Part { real: after, shown: &new }, &mut lines);
    lines
}

fn changed(tag: ChangeTag, text: &str) -> String {
    let text = text.trim_end_matches(['\r', '\n']);
    match tag {
        ChangeTag::Delete => paint(style::REMOVED, &format!("  - {text}")),
        ChangeTag::Insert => paint(style::ADDED, &format!("  + {text}")),
        ChangeTag::Equal => paint(style::DIM, &format!("    {text}")),
    }
}

fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn compare(path: &str, was: Part, is: Part, lines: &mut Vec<String>) {
    let (before, after) = (was.real, is.real);
    let heading = || plain(path.trim_start_matches('.')).into_owned();
    match (before, after) {
        _ if before == after => {}
        (Value::Object(_) | Value::Null, Value::Object(new)) => {
            let old = || before.as_object().into_iter().flatten();
            for key in new.keys().chain(old().map(|(key, _)| key).filter(|key| !new.contains_key(*key))) {
                let path = format!("{path}.{key}");
                let is_file = after[key].as_str().is_some_and(|text| text.contains('\n'));
                let is_copy_of = |other: &String, value: &Value| other != key && *value == after[key];
                match old().find(|(other, value)| is_file && before[key].is_null() && is_copy_of(other, value)) {
                    // A new backup is clearer as a copy than as every line of it.
                    Some((other, _)) if key.starts_with(other.as_str()) => {
                        lines.push(plain(&path[1..]).into_owned());
                        lines.push(changed(ChangeTag::Insert, &format!("(a copy of {other} as it is now)")));
                    }
                    _ => compare(&path, was.at(key), is.at(key), lines),
                }
            }
        }
        // An item that only moved is no change, so lists in which one did are compared by content.
        (Value::Array(old), Value::Array(new))
            if old.len() == new.len() && old.iter().zip(new).all(|(was, is)| was == is || !old.contains(is)) =>
        {
            (0..old.len()).for_each(|index| compare(&format!("{path}[{index}]"), was.at(index), is.at(index), lines));
        }
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => {
            let items = |list: &Value| list.as_array().into_iter().flatten().map(spelled).collect::<Vec<_>>();
            let (old, new) = (items(was.shown), items(is.shown));
            lines.push(heading());
            let runs = similar::utils::diff_slices(Algorithm::Myers, &old, &new);
            let changes = runs.into_iter().filter(|(tag, _)| *tag != ChangeTag::Equal);
            lines.extend(changes.flat_map(|(tag, items)| items.iter().map(move |item| changed(tag, item))));
        }
        _ => {
            let text = |value: &Value| match value.as_str() {
                Some("") => value.to_string(),
                _ if value.is_null() => String::new(),
                _ => spelled(value),
            };
            let (old, new) = (text(was.shown), text(is.shown));
            let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
            lines.push(heading());
            lines.extend((old == new).then(|| match (before, after) {
                (Value::Null, _) => changed(ChangeTag::Insert, "\"\""),
                (_, Value::Null) => changed(ChangeTag::Delete, "\"\""),
                _ => changed(ChangeTag::Equal, "(only a credential changes)"),
            }));
            for (index, hunk) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
                lines.extend((index > 0).then(|| changed(ChangeTag::Equal, "…")));
                let changes = hunk.iter().flat_map(|operation| diff.iter_changes(operation));
                lines.extend(changes.map(|change| changed(change.tag(), change.value())));
            }
        }
    }
}
