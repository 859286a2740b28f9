//! Edits the top-level fields of a YAML document in place, so that its comments and layout stay.

use serde::Serialize;
use serde_json::{Map, Value};

/// The text with only these fields of a top-level map changed, and the empty ones removed. `None`
/// if it is written in a way that prevents that.
pub(crate) fn with_fields<'k>(
    text: &str,
    map: &str,
    changes: impl IntoIterator<Item = (&'k str, &'k str)>,
) -> Option<String> {
    let mut fields = first_document(text)?.get(map).and_then(Value::as_object).cloned().unwrap_or_default();
    let mut section = Section::of(text, map, &fields);
    for (key, value) in changes {
        section.set(key, value);
        if value.is_empty() {
            fields.shift_remove(key)
        } else {
            fields.insert(key.to_owned(), value.into())
        };
    }
    verified(text, section.print(fields.is_empty()), map, fields.into())
}

/// The text with another value for a top-level key that it has.
pub(crate) fn with_value(text: &str, key: &str, value: &str) -> Option<String> {
    let edit = |line: &str| {
        if line.starts_with(&format!("{key}:")) {
            field_line("", key, &value) + &line[split_comment(line).0.len()..]
        } else {
            line.to_owned()
        }
    };
    verified(text, text.split_inclusive('\n').map(edit).collect(), key, value.into())
}

fn first_document(text: &str) -> Option<Value> {
    super::documents(text).ok()?.into_iter().next()
}

fn verified(old: &str, new: String, key: &str, value: Value) -> Option<String> {
    let mut expected = first_document(old)?;
    expected.as_object_mut()?.insert(key.to_owned(), value);
    (first_document(&new)? == expected).then_some(new)
}

/// A top-level map, which is written back in the block form that kubeadm itself writes.
struct Section<'a> {
    /// Its name and the colon.
    label: String,
    before: &'a str,
    /// What follows the value on its first line.
    comment: &'a str,
    lines: Vec<String>,
    after: &'a str,
    newline: &'static str,
}

/// A line without its line break, and the comment at its end with the space before it.
fn split_comment(line: &str) -> (&str, &str) {
    let line = line.trim_end();
    line.split_at(line.find(" #").map_or(line.len(), |hash| line[..hash].trim_end().len()))
}

fn field_line(indent: &str, key: &str, value: &impl Serialize) -> String {
    format!("{indent}{key}: {}", super::to_string(&serde_json::json!(value)).trim_end())
}

impl<'a> Section<'a> {
    fn of(text: &'a str, name: &str, fields: &Map<String, Value>) -> Self {
        let label = format!("{name}:");
        let start: usize = text.split_inclusive('\n').take_while(|line| !line.starts_with(&label)).map(str::len).sum();
        let mut rest = text[start..].split_inclusive('\n');
        let heading = rest.next().unwrap_or("");
        let mut body: Vec<_> = rest.take_while(|line| line.starts_with([' ', '#', '\r', '\n'])).collect();
        body.truncate(body.iter().rposition(|line| line.starts_with(' ')).map_or(0, |last| last + 1));
        let end = start + heading.len() + body.iter().map(|line| line.len()).sum::<usize>();

        let (value, comment) = split_comment(heading);
        let mut lines = Vec::new();
        if value != label {
            lines.extend(fields.iter().map(|(key, value)| field_line("  ", key, value)));
        }
        lines.extend(body.iter().map(|line| line.trim_end_matches(['\r', '\n']).to_owned()));
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        Self { label, before: &text[..start], comment, lines, after: &text[end..], newline }
    }

    /// An empty value removes the key, and keeps a comment beside it.
    fn set(&mut self, key: &str, value: &str) {
        let first_field = self.lines.iter().find(|line| line.trim_start().starts_with(|c| c != '#'));
        let indent = first_field.map_or("  ", |line| &line[..line.len() - line.trim_start().len()]).to_owned();
        let Some(index) = self.lines.iter().position(|line| line.starts_with(&format!("{indent}{key}:"))) else {
            return self.lines.push(field_line(&indent, key, &value));
        };
        match (value, split_comment(&self.lines[index]).1) {
            ("", "") => drop(self.lines.remove(index)),
            ("", comment) => self.lines[index] = format!("{indent}{}", comment.trim_start()),
            (_, comment) => self.lines[index] = field_line(&indent, key, &value) + comment,
        }
    }

    fn print(&self, is_empty: bool) -> String {
        let Self { label, before, comment, after, newline, .. } = self;
        let gap = if before.is_empty() || before.ends_with('\n') { "" } else { newline };
        let lines: String = self.lines.iter().flat_map(|line| [line, *newline]).collect();
        format!("{before}{gap}{label}{}{comment}{newline}{lines}{after}", if is_empty { " {}" } else { "" })
    }
}
