//! One page of a list. Fields that the selection does not keep are skipped, and never built in memory.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use crate::kubernetes::Selection;

const IDENTITY: [&[&str]; 2] = [&["metadata", "name"], &["metadata", "namespace"]];

pub(crate) struct Page {
    /// Each with its type, which the server leaves to the list.
    pub objects: Vec<Value>,
    /// The token that asks for the next page.
    pub next: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct List<Item> {
    #[serde(default)]
    api_version: String,
    #[serde(default)]
    metadata: Value,
    items: Option<Vec<Item>>,
}

impl Page {
    pub(crate) fn of(body: &[u8], selection: &Selection) -> serde_json::Result<Self> {
        let Some(kept) = selection.kept else {
            return Ok(serde_json::from_slice::<List<Value>>(body)?.page(selection, |whole| whole));
        };
        let fields = [&IDENTITY, kept].concat();
        Ok(serde_json::from_slice::<List<&RawValue>>(body)?.page(selection, |item| pick(item, &fields)))
    }
}

impl<Item> List<Item> {
    fn page(self, selection: &Selection, object_of: impl Fn(Item) -> Value) -> Page {
        // A list of metadata has a type of its own.
        let is_metadata = self.api_version.starts_with("meta.k8s.io/");
        let api_version = if is_metadata { &*selection.kind.api_version } else { &self.api_version };
        let typed = |mut object: Value| {
            let fields = object.as_object_mut()?;
            fields.entry("apiVersion").or_insert(api_version.into());
            fields.entry("kind").or_insert((*selection.kind.kind).into());
            Some(object)
        };
        Page {
            objects: self.items.into_iter().flatten().map(object_of).filter_map(typed).collect(),
            next: self.metadata["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned),
        }
    }
}

/// The parts of `json` that the paths lead to. `Null` if there are none.
fn pick(json: &RawValue, paths: &[&[&str]]) -> Value {
    if paths.iter().any(|path| path.is_empty()) {
        return serde_json::from_str(json.get()).unwrap_or_default();
    }
    let fields: BTreeMap<Cow<str>, &RawValue> = serde_json::from_str(json.get()).unwrap_or_default();
    let picked = fields.into_iter().filter_map(|(key, field)| {
        let below: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(&[&*key])).collect();
        let value = if below.is_empty() { Value::Null } else { pick(field, &below) };
        (!value.is_null()).then(|| (key.into_owned(), value))
    });
    let picked: Map<_, _> = picked.collect();
    if picked.is_empty() { Value::Null } else { picked.into() }
}
