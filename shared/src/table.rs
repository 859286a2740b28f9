//! Reads the plain tables in `data/`: words in columns, and `#` before a comment line.

/// Each row's words.
pub fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    table
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| line.split_whitespace().collect())
}

/// The variant that a word of a table names.
pub(crate) fn keyword<T: serde::de::DeserializeOwned>(word: &str) -> T {
    serde_json::from_value(word.into()).expect("the tables are tested")
}
