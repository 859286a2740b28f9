//! Finds where a manifest spells the values under each object's `data`.

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{Event, Parser};

use crate::yaml::scalar::{Position, Scalar};

/// By the object's namespace and name, and the key. A file may hold the same object twice.
pub(crate) type Index = HashMap<(Option<String>, String, String), Vec<Scalar>>;

/// A map or list that is being read.
#[derive(Default)]
struct Open {
    is_map: bool,
    /// The key whose value comes next.
    key: Option<String>,
    name: String,
    namespace: Option<String>,
    data: Vec<(String, Scalar)>,
}

pub(crate) fn of(text: &str) -> Index {
    let mut index = Index::new();
    // One JSON value after another is a manifest, but is not YAML.
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut start, mut position) = (0, (1, 1));
    while text[start..].trim_start().starts_with('{') && values.next().is_some_and(|value| value.is_ok()) {
        let value = &text[start..values.byte_offset()];
        add_stream(value, start, position, &mut index);
        start += value.len();
        position = match value.rsplit_once('\n') {
            Some((_, last)) => (position.0 + value.matches('\n').count() as u32, last.chars().count() as u32 + 1),
            None => (position.0, position.1 + value.chars().count() as u32),
        };
    }
    add_stream(&text[start..], start, position, &mut index);
    index
}

fn add_stream(text: &str, base: usize, origin: Position, index: &mut Index) {
    let (mut open, mut anchors, mut after) = (Vec::<Open>::new(), HashMap::new(), base);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let Some(bytes) = span.byte_range().map(|bytes| base + bytes.start..base + bytes.end) else { return };
        let end = bytes.end;
        match event {
            Event::Scalar(value, style, anchor, _) => {
                let (line, column) = (span.start.line() as u32, span.start.col() as u32);
                let start = (origin.0 + line - 1, if line == 1 { origin.1 } else { 1 } + column);
                let indent = span.indent.unwrap_or_default();
                let scalar = Scalar { value: value.into_owned(), style, span: bytes, start, indent, after };
                if anchor != 0 {
                    anchors.insert(anchor, scalar.clone());
                }
                add_node(&mut open, Some(scalar));
            }
            Event::Alias(anchor) => add_node(&mut open, anchors.get(&anchor).cloned()),
            Event::MappingStart(..) => open.push(Open { is_map: true, ..Open::default() }),
            Event::SequenceStart(..) => open.push(Open::default()),
            Event::MappingEnd | Event::SequenceEnd => {
                let Open { name, namespace, data, .. } = open.pop().unwrap_or_default();
                for (key, scalar) in data {
                    index.entry((namespace.clone(), name.clone(), key)).or_default().push(scalar);
                }
                add_node(&mut open, None);
            }
            _ => continue,
        }
        after = end;
    }
}

/// Takes a finished node as the next key or value of the innermost map.
fn add_node(open: &mut [Open], scalar: Option<Scalar>) {
    let Some((map, outer)) = open.split_last_mut().filter(|(innermost, _)| innermost.is_map) else { return };
    let Some(key) = map.key.take() else {
        return map.key = Some(scalar.map(|scalar| scalar.value).unwrap_or_default());
    };
    let Some((object, scalar)) = outer.last_mut().zip(scalar) else { return };
    match (object.key.as_deref(), key.as_str()) {
        (Some("data"), _) => object.data.push((key, scalar)),
        (Some("metadata"), "name") => object.name = scalar.value,
        (Some("metadata"), "namespace") => object.namespace = Some(scalar.value).filter(|name| !name.is_empty()),
        _ => {}
    }
}
