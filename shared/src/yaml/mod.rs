//! Reads YAML and JSON as kubectl does, and writes YAML.

mod document;
mod fields;
pub(crate) mod scalar;
mod write;

use std::{borrow::Cow, cell::Cell, path::Path, rc::Rc};

use serde_json::Value;
use serde_saphyr::{
    Error,
    budget::BudgetBreach,
    granit_parser::{Event, Parser, ScalarStyle},
};

use self::document::Node;

pub(crate) use self::fields::{with_fields, with_value};
pub use self::write::to_string;

/// The most text that is read as manifests, all files together.
pub const MAX_BYTES: usize = 512 << 20;
const MAX_NESTING: usize = 128;
/// What aliases may add, all files together.
const MAX_EXPANSION: Size = Size { nodes: 1_000_000, bytes: 64 << 20 };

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
    Reader::default().documents(text)
}

/// The objects of a manifest, with each list replaced by its items.
pub fn objects(text: &str) -> Result<Vec<Value>, SyntaxError> {
    Reader::default().objects(text)
}

/// A configuration file, where `yes` and `on` are words as YAML 1.2 has it. `Null` if it is empty.
pub fn settings(text: &str) -> Result<Value, SyntaxError> {
    let mut reader = Reader { strict_booleans: true, ..Reader::default() };
    Ok(reader.documents(text)?.into_iter().next().unwrap_or_default())
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
}

/// Reads several texts within one limit on what their aliases expand to.
#[derive(Default)]
pub struct Reader {
    expansion: Size,
    strict_booleans: bool,
}

impl Reader {
    pub fn objects(&mut self, text: &str) -> Result<Vec<Value>, SyntaxError> {
        let mut objects = Vec::new();
        self.documents(text)?.into_iter().for_each(|document| unpack(document, &mut objects));
        Ok(objects)
    }

    fn documents(&mut self, text: &str) -> Result<Vec<Value>, SyntaxError> {
        if !text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
            return self.yaml(text);
        }
        // JSON is YAML too, but its own parser is many times faster and reads one value after another.
        // Like kubectl, we go on as YAML where that fails, as it does at a `---`.
        let values = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>();
        values.or_else(|as_json| {
            self.yaml(text).map_err(|as_yaml| {
                let cause = as_json.to_string();
                let is_yamls_fault = text.contains("\n---") || cause.starts_with("recursion limit");
                if is_yamls_fault { as_yaml } else { SyntaxError(format!("invalid JSON: {cause}")) }
            })
        })
    }

    fn yaml(&mut self, text: &str) -> Result<Vec<Value>, SyntaxError> {
        // Files that were joined keep their byte-order marks, and kubectl reads each document by itself.
        let text = if text.contains('\u{feff}') { text.replace("\n\u{feff}", "\n").into() } else { Cow::from(text) };
        // Without aliases there is at most a node a byte, and an escape at most doubles its text.
        let own = Size { nodes: text.len() + 1, bytes: 2 * text.len() };
        let nodes = own.nodes + MAX_EXPANSION.nodes.saturating_sub(self.expansion.nodes);
        let used = Rc::new(Cell::new(Size::default()));
        let noted = Rc::clone(&used);
        let options = serde_saphyr::options! {
            legacy_octal_numbers: true,
            strict_booleans: self.strict_booleans,
            with_snippet: false,
            emit_comments: false,
            duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
            merge_keys: serde_saphyr::MergeKeyPolicy::AsOrdinary,
            non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::Reject,
            budget: serde_saphyr::budget! {
                max_depth: MAX_NESTING,
                max_documents: nodes,
                max_nodes: nodes,
                max_events: 4 * nodes + 4,
                max_aliases: nodes,
                max_anchors: nodes,
                max_merge_keys: nodes,
                max_total_scalar_bytes: own.bytes + MAX_EXPANSION.bytes.saturating_sub(self.expansion.bytes),
                enforce_alias_anchor_ratio: false,
            },
        };
        let options =
            options.with_budget_report(move |it| noted.set(Size { nodes: it.nodes, bytes: it.total_scalar_bytes }));
        let documents = serde_saphyr::from_multiple_with_options(&text, options);
        if let Err(Error::NonFiniteFloat { .. }) = documents
            && let Some(quoted) = with_huge_numbers_quoted(&text)
        {
            return self.yaml(&quoted);
        }
        // A text that fails may have spent all that was left, and the next must not spend it again.
        let used = match &documents {
            Err(error) if limit_behind(error) == Some(Limit::Expansion) => {
                Size { nodes: own.nodes + MAX_EXPANSION.nodes, bytes: own.bytes + MAX_EXPANSION.bytes }
            }
            _ => used.get(),
        };
        self.expansion.nodes += used.nodes.saturating_sub(own.nodes);
        self.expansion.bytes += used.bytes.saturating_sub(own.bytes);
        Ok(documents.map_err(|error| in_users_terms(&error))?.into_iter().map(|Node(value)| value).collect())
    }
}

/// To kubectl a number too large for a float, such as the commit `12e4567`, is text. The library would lose its digits.
fn with_huge_numbers_quoted(text: &str) -> Option<String> {
    let (mut quoted, mut copied) = (String::new(), 0);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if let Event::Scalar(word, ScalarStyle::Plain, ..) = event
            && word.replace('_', "").parse::<f64>().is_ok_and(f64::is_infinite)
        {
            let bytes = span.byte_range()?;
            quoted.extend([&text[copied..bytes.start], "\"", &word, "\""]);
            copied = bytes.end;
        }
    }
    (copied > 0).then(|| quoted + &text[copied..])
}

#[derive(PartialEq)]
enum Limit {
    Nesting,
    Expansion,
}

fn limit_behind(error: &Error) -> Option<Limit> {
    match error {
        Error::AliasError { error, .. } => limit_behind(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            Some(Limit::Nesting)
        }
        Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => Some(Limit::Nesting),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } | Error::AliasExpansionLimitExceeded { .. } => {
            Some(Limit::Expansion)
        }
        _ => None,
    }
}

fn in_users_terms(error: &Error) -> SyntaxError {
    let line = error.location().map(|place| format!(", at line {}", place.line())).unwrap_or_default();
    SyntaxError(match limit_behind(error) {
        Some(Limit::Nesting) => format!("it is nested deeper than the limit of {MAX_NESTING} levels{line}"),
        Some(Limit::Expansion) => format!(
            "YAML aliases take the input past the limit of a million repeated values or {} MiB{line}",
            MAX_EXPANSION.bytes >> 20
        ),
        None => format!("invalid YAML: {error}"),
    })
}

/// Adds an object, or a list's items. The API server leaves their type to the list.
fn unpack(mut document: Value, objects: &mut Vec<Value>) {
    let item_kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    if let Some(kind) = item_kind
        && let Some(Value::Array(items)) = document.get_mut("items")
    {
        for mut item in std::mem::take(items) {
            if let Some(fields) = item.as_object_mut().filter(|fields| !fields.contains_key("kind")) {
                fields.insert("apiVersion".to_owned(), document["apiVersion"].clone());
                fields.insert("kind".to_owned(), kind.as_str().into());
            }
            unpack(item, objects);
        }
    } else if let Value::Array(items) = document {
        items.into_iter().for_each(|item| unpack(item, objects));
    } else {
        objects.push(document);
    }
}
