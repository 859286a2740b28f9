//! Reads the plain tables in `data/`: words in columns, and `#` before a comment line.

/// Each row's words.
pub fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    let lines = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    lines.filter(|words| words.first().is_some_and(|first| !first.starts_with('#')))
}

/// The variant that a word of a table names.
pub(crate) fn keyword<T: serde::de::DeserializeOwned>(word: &str) -> T {
    serde_json::from_value(word.into()).expect("the tables are tested")
}
