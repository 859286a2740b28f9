//! Tells whether a live object already is what its manifest says, without asking the server.
//!
//! The server adds defaults, drops empty fields and respells quantities, and other writers add fields
//! of their own. None of that is a difference.

use std::{fmt, sync::LazyLock};

use serde_json::{Map, Value};

use super::{items, text};

#[derive(Clone, Debug, PartialEq)]
pub enum Segment {
    Field(String),
    /// The item of a list that has these fields.
    Item(Map<String, Value>),
}

impl Segment {
    pub fn find<'a>(&self, holder: &'a Value) -> &'a Value {
        match self {
            Self::Field(name) => &holder[name],
            Self::Item(key) => items(holder).iter().find(|item| has_key(item, key)).unwrap_or(&Value::Null),
        }
    }

    /// Whether it names this item of a list.
    pub(crate) fn is_of(&self, item: &Value) -> bool {
        matches!(self, Self::Item(key) if has_key(item, key))
    }

    /// Empty for an item.
    pub fn field(&self) -> &str {
        if let Self::Field(name) = self { name } else { "" }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldPath(pub Vec<Segment>);

impl FieldPath {
    pub fn starts_with(&self, fields: &[&str]) -> bool {
        self.0.len() >= fields.len()
            && self.0.iter().zip(fields).all(|pair| matches!(pair, (Segment::Field(ours), theirs) if ours == theirs))
    }

    pub fn find<'a>(&self, object: &'a Value) -> &'a Value {
        self.0.iter().fold(object, |holder, segment| segment.find(holder))
    }

    /// The name that it ends in, if it ends in one.
    pub fn field(&self) -> &str {
        self.0.last().map_or("", Segment::field)
    }

    /// Puts `value` at this path, or removes what is there if it is `Null`.
    pub fn set(&self, object: &mut Value, value: &Value) {
        fn descend(holder: &mut Value, path: &[Segment], value: &Value) {
            let Some((first, rest)) = path.split_first() else { return value.clone_into(holder) };
            let removes = rest.is_empty() && value.is_null();
            if holder.is_null() {
                *holder = Map::new().into();
            }
            match (first, holder) {
                (Segment::Field(name), Value::Object(map)) if removes => drop(map.shift_remove(name)),
                (Segment::Field(name), Value::Object(map)) => {
                    descend(map.entry(name).or_insert(Value::Null), rest, value)
                }
                (Segment::Item(key), Value::Array(items)) => match items.iter().position(|item| has_key(item, key)) {
                    Some(index) if removes => drop(items.remove(index)),
                    Some(index) => descend(&mut items[index], rest, value),
                    None => items.push(value.clone()),
                },
                _ => {}
            }
        }
        descend(object, &self.0, value);
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, segment)| match segment {
            Segment::Field(name) if index == 0 => f.write_str(name),
            Segment::Field(name) if name.contains(['.', '/']) => write!(f, "[{name}]"),
            Segment::Field(name) => write!(f, ".{name}"),
            Segment::Item(key) => match key.values().next().unwrap_or(&Value::Null) {
                Value::String(name) => write!(f, "[{name}]"),
                other => write!(f, "[{other}]"),
            },
        })
    }
}

fn has_key(item: &Value, key: &Map<String, Value>) -> bool {
    key.iter().all(|(field, value)| item[field] == *value || item[field].is_null() && is_default(field, value))
}

/// The field that identifies an item, in a list that several writers may add to.
fn key_field(list: &str) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "secrets" | "webhooks" => {
            Some("name")
        }
        "volumeMounts" => Some("mountPath"),
        "ports" => Some("port"),
        _ => None,
    }
}

/// What identifies `item` in such a list.
pub(crate) fn key_of(list: &str, item: &Value) -> Option<Map<String, Value>> {
    let field = if list == "ports" && item.get("containerPort").is_some() { "containerPort" } else { key_field(list)? };
    let mut key = Map::from_iter([(field.to_owned(), item.get(field)?.clone())]);
    if list == "ports" {
        key.insert("protocol".to_owned(), item["protocol"].as_str().unwrap_or("TCP").into());
    }
    Some(key)
}

/// Whether `value` says no more than leaving `field` out would.
pub(crate) fn is_default(field: &str, value: &Value) -> bool {
    static DEFAULTS: LazyLock<Vec<(&str, Value)>> = LazyLock::new(|| {
        let parse = |json| serde_json::from_str(json).expect("JSON that the tests read");
        let rows = crate::table::rows(include_str!("../../data/api-defaults.txt"));
        rows.flat_map(|row| row[1..].iter().map(|json| (row[0], parse(json))).collect::<Vec<_>>()).collect()
    });
    // The server copies `serviceAccountName` into its older spelling.
    is_empty(value)
        || field == "serviceAccount"
        || DEFAULTS.iter().any(|(name, default)| *name == field && default == value)
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().all(Value::is_null),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Comparison {
    pub changed: Vec<FieldPath>,
    /// Where only the server could tell: a `false`, `0` or `""` that the live object lacks, or a field
    /// that only the live object has inside a value that is replaced whole.
    pub doubtful: Vec<FieldPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Same,
    Doubtful,
    Changed,
}

pub(crate) fn compare(manifest: &Value, live: &Value) -> Comparison {
    let mut comparison = Comparison::default();
    for (field, value) in manifest.as_object().into_iter().flatten().filter(|(field, _)| *field != "apiVersion") {
        comparison.visit(&mut vec![Segment::Field(field.clone())], field, value, &live[field]);
    }
    comparison
}

impl Comparison {
    fn visit(&mut self, path: &mut Vec<Segment>, field: &str, wanted: &Value, live: &Value) {
        let keys: Option<Vec<_>> = match wanted {
            Value::Array(items) if key_field(field).is_some() => items.iter().map(|item| key_of(field, item)).collect(),
            _ => None,
        };
        match (wanted, live, keys) {
            (Value::Object(map), Value::Object(_), _) => {
                // In these maps an empty value is a value, and the keys are the user's.
                let literal = matches!(field, "labels" | "annotations" | "data");
                for (name, value) in map {
                    path.push(Segment::Field(name.clone()));
                    if literal && !value.is_null() && *value != live[name] {
                        self.changed.push(FieldPath(path.clone()));
                    } else {
                        self.visit(path, name, value, &live[name]);
                    }
                    path.pop();
                }
            }
            (Value::Array(items), Value::Array(_), Some(keys)) => {
                for (wanted, key) in items.iter().zip(keys) {
                    let segment = Segment::Item(key);
                    let live = segment.find(live);
                    path.push(segment);
                    self.visit(path, "", wanted, live);
                    path.pop();
                }
            }
            _ => match whole(field, wanted, live) {
                Verdict::Same => {}
                Verdict::Doubtful => self.doubtful.push(FieldPath(path.clone())),
                Verdict::Changed => self.changed.push(FieldPath(path.clone())),
            },
        }
    }
}

/// Compares a value that a write replaces whole.
pub(crate) fn whole(field: &str, wanted: &Value, live: &Value) -> Verdict {
    let worst = |verdicts: &mut dyn Iterator<Item = Verdict>| verdicts.max().unwrap_or(Verdict::Same);
    match (wanted, live) {
        (Value::Null, _) => Verdict::Same,
        (Value::Object(map), Value::Object(_) | Value::Null) if !map.is_empty() || live.is_object() => {
            let shared = worst(&mut map.iter().map(|(name, value)| whole(name, value, &live[name])));
            shared.max(if has_extra(wanted, live) { Verdict::Doubtful } else { Verdict::Same })
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            worst(&mut ours.iter().zip(theirs).map(|(ours, theirs)| whole(field, ours, theirs)))
        }
        _ if wanted == live => Verdict::Same,
        (Value::Array(items), Value::Null) if items.is_empty() => Verdict::Same,
        (_, Value::Null) if is_empty(wanted) || *wanted == false || *wanted == 0 || wanted == "" => Verdict::Doubtful,
        // The server fills in a default for these too.
        _ if wanted == "" && is_default(field, live) => Verdict::Same,
        (Value::Number(ours), Value::Number(theirs)) if ours.as_f64() == theirs.as_f64() => Verdict::Same,
        _ if is_quantity(field) && quantity(wanted).is_some_and(|amount| Some(amount) == quantity(live)) => {
            Verdict::Same
        }
        _ => Verdict::Changed,
    }
}

/// Whether the live map has an entry that `wanted` lacks, and that is no default.
pub(crate) fn has_extra(wanted: &Value, live: &Value) -> bool {
    let mut extra = live.as_object().into_iter().flatten().filter(|(name, _)| wanted.get(name).is_none());
    extra.any(|(name, value)| value.as_object().is_some_and(Map::is_empty) || !is_default(name, value))
}

fn is_quantity(field: &str) -> bool {
    matches!(field, "cpu" | "memory" | "storage" | "ephemeral-storage" | "sizeLimit" | "divisor")
        || field.starts_with("hugepages-")
}

/// A Kubernetes quantity, in thousandths.
fn quantity(value: &Value) -> Option<i128> {
    let spelled = if value.is_number() { value.to_string() } else { text(value).to_owned() };
    let number = spelled.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = |letters: &str, unit: &str| letters.find(unit.parse::<char>().ok()?).map(|at| at as i32 + 1);
    let scale = match &spelled[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        unit => match unit.strip_suffix('i') {
            Some(unit) => 1024_f64.powi(power("KMGTPE", unit)?),
            None => 1000_f64.powi(power("kMGTPE", unit)?),
        },
    };
    Some((number.parse::<f64>().ok()? * scale * 1000.0).round() as i128)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(manifest: Value, live: Value) -> [Vec<String>; 2] {
        let Comparison { changed, doubtful } = compare(&manifest, &live);
        [changed, doubtful].map(|paths| paths.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn what_the_server_and_other_writers_add_is_no_difference() {
        let manifest = json!({"spec": {"volumes": [], "affinity": null, "rules": [{"verbs": ["get"]}], "containers": [
            {"name": "a", "ports": [{"containerPort": 1}], "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}}}]}});
        let live = json!({"status": {}, "spec": {"nodeSelector": {"a": "b"}, "rules": [{"verbs": ["get"], "scope": "*"}],
            "containers": [{"name": "sidecar"}, {"name": "a", "ports": [{"containerPort": 1, "protocol": "TCP"}],
                "resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}}]}});
        assert_eq!(paths(manifest, live), [[""; 0], []]);
    }

    #[test]
    fn an_empty_list_replaces_one_that_has_no_keys() {
        let live = json!({"args": ["-x"], "env": [{"name": "N"}]});
        assert_eq!(paths(json!({"args": [], "env": []}), live), [vec!["args"], vec![]]);
    }

    #[test]
    fn differences_are_named_by_their_field() {
        let manifest = json!({"metadata": {"labels": {"a.io/b": ""}}, "rules": [{"verbs": ["get"]}],
            "containers": [{"name": "a", "args": ["-x"], "stdin": false, "env": [{"name": "N", "value": "1000m"}]}]});
        let live = json!({"metadata": {"labels": {}}, "rules": [{"verbs": ["get"], "resourceNames": ["one"]}],
            "containers": [{"name": "a", "args": ["-x", "-y"], "env": [{"name": "N", "value": "1"}]}]});
        let [changed, doubtful] = paths(manifest, live);
        assert_eq!(changed, ["metadata.labels[a.io/b]", "containers[a].args", "containers[a].env[N].value"]);
        assert_eq!(doubtful, ["rules", "containers[a].stdin"]);
    }
}
