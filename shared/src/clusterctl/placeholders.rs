//! Follows variables into the objects, to keep their values out of output and to tell what each decides.
//!
//! A document is rendered a second time with a mark in place of each variable. A mark is a plain word,
//! so it passes through YAML wherever a value could.

use std::collections::BTreeSet;

use serde_json::Value;

const START: &str = "kcpslot_";

/// `default` is the text that an unset variable gives; `None` for one that is set.
pub(crate) fn mark(name: &str, default: Option<&str>) -> String {
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    format!("{START}{}_{}_x", hex(name), default.map_or("set".to_owned(), hex))
}

pub struct Placeholder {
    pub name: String,
    pub default: Option<String>,
}

/// Whether the text is one mark and nothing else.
pub(crate) fn is_mark(text: &str) -> bool {
    text.starts_with(START) && matches!(&all(text)[..], [only] if text == mark(&only.name, only.default.as_deref()))
}

/// The names of the variables in a marked text that are not set.
pub(crate) fn unset(marked: &str) -> BTreeSet<String> {
    all(marked).into_iter().filter(|it| it.default.is_some()).map(|it| it.name).collect()
}

/// The names of those that are set.
pub(crate) fn set(marked: &str) -> BTreeSet<String> {
    all(marked).into_iter().filter(|it| it.default.is_none()).map(|it| it.name).collect()
}

/// The ways to read a marked document, for a variable that has a line to itself: as a value, as an
/// entry of a map, and as an item of a list.
pub(crate) fn readings(document: &str) -> impl Iterator<Item = String> {
    let forms: [fn(&str) -> String; 3] = [str::to_owned, |mark| format!("{mark}: {mark}"), |mark| format!("- {mark}")];
    forms.into_iter().map(|form| {
        let line = |line: &str| match line.trim() {
            word if is_mark(word) => line.replacen(word, &form(word), 1),
            _ => line.to_owned(),
        };
        document.split_inclusive('\n').map(line).collect()
    })
}

/// Whether some values of the placeholders that are `open` make the marked text `text`.
pub(crate) fn fits(marked: &str, text: &str, open: impl Fn(&Placeholder) -> bool) -> bool {
    let pattern = fill(marked, |placeholder| match &placeholder.default {
        Some(default) if !open(&placeholder) => default.clone(),
        _ => "\0".to_owned(),
    });
    let mut literals = pattern.split('\0');
    let Some(rest) = text.strip_prefix(literals.next().unwrap_or_default()) else { return false };
    let Some(last) = literals.next_back() else { return rest.is_empty() };
    let rest = literals.try_fold(rest, |rest, literal| Some(rest.split_once(literal)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// The placeholders of a marked text.
pub(crate) fn all(marked: &str) -> Vec<Placeholder> {
    marked.split(START).skip(1).filter_map(|part| Some(split_mark(part)?.0)).collect()
}

/// The marked text with each placeholder as its default or else as `${NAME}`.
pub(crate) fn shown(marked: &str) -> String {
    fill(marked, |Placeholder { name, default }| default.unwrap_or_else(|| format!("${{{name}}}")))
}

/// Reads what follows [`START`]: a placeholder, and the text after it.
fn split_mark(part: &str) -> Option<(Placeholder, &str)> {
    let unhex = |hex: &str| {
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
        String::from_utf8(bytes.collect::<Option<_>>()?).ok()
    };
    let (mark, rest) = part.split_once("_x")?;
    let (name, default) = mark.split_once('_')?;
    Some((Placeholder { name: unhex(name).unwrap_or_default(), default: unhex(default) }, rest))
}

fn fill(marked: &str, text_of: impl Fn(Placeholder) -> String) -> String {
    let mut parts = marked.split(START);
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| match split_mark(part) {
        Some((placeholder, rest)) => text + &text_of(placeholder) + rest,
        None => text + START + part,
    })
}

/// Whether a variable that is set went into the object, other than these `switches`.
pub(crate) fn holds_values(marked: &Value, switches: &BTreeSet<String>) -> bool {
    !set(&marked.to_string()).is_subset(switches)
}

/// The object as it may be printed: `${NAME}` stands where a variable that is set put its value.
pub(crate) fn conceal(marked: &Value, object: &Value) -> Value {
    match marked {
        Value::String(text) => {
            let placeholders = all(text);
            let has_only_defaults = !placeholders.is_empty() && placeholders.iter().all(|it| it.default.is_some());
            if has_only_defaults && !object.is_null() { object.clone() } else { shown(text).into() }
        }
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| conceal(item, &object[index])).collect(),
        Value::Object(map) => {
            // The object's `args` may be in another order.
            let counterpart = |key: &str| if key == "args" { &Value::Null } else { &object[key] };
            let entries = map.iter().map(|(key, value)| (shown(key), conceal(value, counterpart(key))));
            entries.filter(|(key, _)| !key.is_empty()).collect()
        }
        other => other.clone(),
    }
}

/// The texts in `value` that `shown` lacks, and what follows the `=` of each flag among them.
pub(crate) fn withheld(value: &Value, shown: &Value) -> Vec<String> {
    fn texts(value: &Value) -> BTreeSet<&str> {
        match value {
            Value::Array(items) => items.iter().flat_map(texts).collect(),
            Value::Object(map) => map.values().flat_map(texts).collect(),
            other => other.as_str().into_iter().collect(),
        }
    }
    let secret = &texts(value) - &texts(shown);
    let of_flags = secret.iter().filter_map(|text| Some(text.strip_prefix('-')?.split_once('=')?.1));
    of_flags.chain(secret.iter().copied()).map(str::to_owned).collect()
}
