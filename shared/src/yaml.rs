//! Reads YAML and JSON as kubectl does, and writes YAML.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

/// The most text that is read as manifests, all files together.
pub const MAX_BYTES: usize = 512 << 20;
const MAX_NESTING: usize = 128;

/// Names the place and the cause, and quotes nothing: nearby lines may hold a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(String);

pub fn is_manifest_name(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

/// Every document of a YAML stream, or every value of a JSON one. Empty documents are left out.
pub fn documents(text: &str) -> Result<Vec<Value>, SyntaxError> {
    parse(text, false)
}

/// A configuration file, where `yes` and `on` are words as YAML 1.2 has it. `Null` if it is empty.
pub fn settings(text: &str) -> Result<Value, SyntaxError> {
    Ok(parse(text, true)?.into_iter().next().unwrap_or_default())
}

fn parse(text: &str, strict_booleans: bool) -> Result<Vec<Value>, SyntaxError> {
    // JSON is YAML too, but its own parser is many times faster and reads one value after another.
    if text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
        let values = serde_json::Deserializer::from_str(text).into_iter();
        return values.collect::<Result<_, _>>().map_err(|error| SyntaxError(format!("invalid JSON: {error}")));
    }
    // Without aliases there is at most a node a byte, so these bound only what aliases expand to.
    let nodes = text.len() + 1_000_000;
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        strict_booleans: strict_booleans,
        with_snippet: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        budget: serde_saphyr::budget! {
            max_depth: MAX_NESTING,
            max_documents: nodes,
            max_nodes: nodes,
            max_events: 4 * nodes,
            max_aliases: nodes,
            max_anchors: nodes,
            max_merge_keys: nodes,
            max_total_scalar_bytes: 2 * text.len() + (64 << 20),
            max_total_comment_bytes: text.len(),
            max_buffered_comment_events: nodes,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| SyntaxError(format!("invalid YAML: {error}")))
}

/// The objects of a manifest, with each list replaced by its items.
pub fn objects(text: &str) -> Result<Vec<Value>, SyntaxError> {
    let mut objects = Vec::new();
    documents(text)?.into_iter().for_each(|document| unpack(document, &mut objects));
    Ok(objects)
}

/// Adds an object, or a list's items. The API server leaves their type to the list.
pub fn unpack(mut document: Value, objects: &mut Vec<Value>) {
    let item_kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    match (item_kind, document.get_mut("items").map(Value::take)) {
        (Some(kind), Some(Value::Array(items))) => {
            for mut item in items {
                if let Some(fields) = item.as_object_mut().filter(|fields| !fields.contains_key("kind")) {
                    fields.insert("apiVersion".to_owned(), document["apiVersion"].clone());
                    fields.insert("kind".to_owned(), kind.as_str().into());
                }
                unpack(item, objects);
            }
        }
        (_, items) => {
            if let Some(items) = items {
                document["items"] = items;
            }
            match document {
                Value::Array(items) => items.into_iter().for_each(|item| unpack(item, objects)),
                object => objects.push(object),
            }
        }
    }
}

pub fn to_string(value: &impl Serialize) -> String {
    let options = serde_saphyr::ser_options! { min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options).expect("plain data has a YAML form")
}
