//! Writes YAML that kubectl reads back as the same value.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

pub fn to_string(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(&ForKubectl(value), options).expect("plain data has a YAML form")
}

struct ForKubectl<'a>(&'a Value);

impl Serialize for ForKubectl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) if starts_with_tab(text) => DoubleQuoted(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(ForKubectl)),
            Value::Object(fields) => serializer.collect_map(fields.iter().map(|(key, field)| (key, ForKubectl(field)))),
            scalar => scalar.serialize(serializer),
        }
    }
}

/// kubectl's parser takes a tab before a block's first word for indentation, and refuses it.
fn starts_with_tab(text: &str) -> bool {
    text.trim_start_matches([' ', '\n']).starts_with('\t')
}
