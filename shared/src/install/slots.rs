//! Follows variables into the objects, to keep their values out of output and to notice when one that
//! is no longer set would reset something.
//!
//! A document is rendered a second time with a mark in place of each variable. A mark is a plain word,
//! so it passes through YAML wherever a value could.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{codes, compare, flags, shape};
use crate::{clusterctl::components::Component, finding::Finding};

const START: &str = "kcpslot_";

/// `default` is the text that an unset variable gives; `None` for one that is set.
pub fn mark(name: &str, default: Option<&str>) -> String {
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    format!("{START}{}_{}_x", hex(name), default.map_or("set".to_owned(), hex))
}

struct Slot {
    name: String,
    default: Option<String>,
}

/// The slots of a marked text, and the text with each as its default or else as `${NAME}`.
fn read(marked: &str) -> (Vec<Slot>, String) {
    let unhex = |hex: &str| {
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
        String::from_utf8(bytes.collect::<Option<_>>()?).ok()
    };
    let mut parts = marked.split(START);
    let (mut slots, mut shown) = (Vec::new(), parts.next().unwrap_or_default().to_owned());
    for part in parts {
        let Some(((name, default), rest)) =
            part.split_once("_x").and_then(|(slot, rest)| Some((slot.split_once('_')?, rest)))
        else {
            shown.extend([START, part]);
            continue;
        };
        let slot = Slot { name: unhex(name).unwrap_or_default(), default: unhex(default) };
        shown += &slot.default.clone().unwrap_or_else(|| format!("${{{}}}", slot.name));
        shown += rest;
        slots.push(slot);
    }
    (slots, shown)
}

/// Whether a variable that is set went into the object.
pub fn holds_values(marked: &Value) -> bool {
    read(&marked.to_string()).0.iter().any(|slot| slot.default.is_none())
}

/// The object as it may be printed: `${NAME}` stands where a variable that is set put its value.
pub fn conceal(marked: &Value, object: &Value) -> Value {
    match marked {
        Value::String(text) => match read(text) {
            (slots, _) if !slots.is_empty() && !object.is_null() && slots.iter().all(|slot| slot.default.is_some()) => {
                object.clone()
            }
            (_, shown) => shown.into(),
        },
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| conceal(item, &object[index])).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (read(key).1, conceal(value, &object[key]))).collect(),
        other => other.clone(),
    }
}

/// Every scalar of an object by a path that survives reordering, down to each flag and feature gate.
fn settings(object: &Value) -> BTreeMap<String, String> {
    fn visit(path: String, field: &str, value: &Value, all: &mut BTreeMap<String, String>) {
        match value {
            Value::Null => {}
            Value::Object(map) => {
                let fields = map.iter().filter(|(name, _)| *name != "managedFields");
                fields.for_each(|(name, value)| visit(format!("{path}.{name}"), name, value, all));
            }
            Value::Array(_) if matches!(field, "args" | "command") => {
                for flag in flags::parse(value) {
                    let gates = flag.gates().map(|(gate, value)| (format!("{path}{GATE}{gate}"), value.to_owned()));
                    all.extend(gates.chain([(format!("{path}[{}]", flag.name), flag.value.to_owned())]));
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let key = compare::key_of(field, item).and_then(|key| key.get("name")?.as_str().map(str::to_owned));
                    visit(format!("{path}[{}]", key.unwrap_or(index.to_string())), "", item, all);
                }
            }
            Value::String(text) => drop(all.insert(path, text.clone())),
            scalar => drop(all.insert(path, scalar.to_string())),
        }
    }
    let mut all = BTreeMap::new();
    visit(String::new(), "", object, &mut all);
    all
}

const GATE: &str = " gate ";

/// A live setting that would change only because its variable is not set.
pub struct Reset {
    path: String,
    variable: String,
    live: String,
    new: String,
    /// The variable is all of the setting, so nothing else in the release can explain the change.
    whole: bool,
}

pub fn resets(component: &Component, live: &Value) -> Vec<Reset> {
    let Some(marked) = &component.marked else { return Vec::new() };
    let [mut new, mut live] = [&component.object, live].map(settings);
    let resets = settings(marked).into_iter().filter_map(|(path, text)| {
        let (slots, _) = read(&text);
        let first = slots.first().filter(|_| slots.iter().all(|slot| slot.default.is_some()))?;
        let whole = text == mark(&first.name, first.default.as_deref());
        let (live, new) = (live.remove(&path)?, new.remove(&path).unwrap_or_default());
        let field = path.rsplit('.').next().unwrap_or_default();
        let same = compare::whole(field, &new.as_str().into(), &live.as_str().into()) == compare::Verdict::Same;
        let judged_by_gate = !whole && path.ends_with(&format!("[{}]", flags::GATES));
        (!same && !live.is_empty() && !judged_by_gate).then(|| Reset {
            variable: first.name.clone(),
            path,
            live,
            new,
            whole,
        })
    });
    resets.collect()
}

impl Reset {
    /// `previous` is the object as the installed release gives it with today's variables. Only a
    /// gate's `true` or `false` is printed.
    pub fn judge(&self, object: &Value, previous: Option<&Value>) -> Option<Finding> {
        let (title, variable) = (shape::title(object), &self.variable);
        let is_switch = [&self.live, &self.new].iter().all(|value| value.parse::<bool>().is_ok());
        let (change, fix) = match self.path.split_once(GATE) {
            Some((_, gate)) if is_switch => (
                format!("feature gate {gate} of {title} would go from {} to {}", self.live, self.new),
                format!("set {variable}={} to keep it, or {variable}={} to change it", self.live, self.new),
            ),
            _ => (
                format!("`{}` of {title} would change", self.path.trim_start_matches('.')),
                format!("set {variable} in the environment or in clusterctl.yaml; an empty value means its default"),
            ),
        };
        match previous.and_then(|previous| settings(previous).remove(&self.path)) {
            Some(default) if default == self.live => self.whole.then(|| {
                codes::DEFAULT_CHANGED.warning(format!("{change}, as the release has a new default")).with_fix(fix)
            }),
            None if !self.whole => None,
            _ => Some(codes::VARIABLE_RESET.error(format!("{change}, because {variable} is not set")).with_fix(fix)),
        }
    }
}
