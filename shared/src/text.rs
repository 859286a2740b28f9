//! Keeps users' text as text when it is written into a command or onto a terminal.

use std::borrow::Cow;

use itertools::Itertools;
use sha2::{Digest, Sha256};

/// Quotes one word for a POSIX shell, if it needs quoting.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:@=,+%".contains(&byte);
    if !word.is_empty() && word.bytes().all(plain) {
        Cow::Borrowed(word)
    } else {
        Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
    }
}

/// Spells out line breaks, escape sequences and text-direction overrides, which would otherwise
/// let a value from a cluster forge or hide a line of output. Tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let hidden =
        |c: char| c.is_control() && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if hidden(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// "1 Node", "2 Nodes".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(5).map(|name| name.as_ref().to_owned()).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Replaces each of `values` in `text`, as it is and as JSON quotes it, Go's too. Hiding a switch or a very
/// short value would garble other words, and so give it away.
pub fn without_values(text: &str, values: &[String]) -> String {
    let mut values: Vec<_> = values.iter().filter(|value| value.len() > 3 && value.parse::<bool>().is_err()).collect();
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    let spellings = values.into_iter().flat_map(|value| {
        let quoted = serde_json::json!(value).to_string();
        let quoted = &quoted[1..quoted.len() - 1];
        let by_go = quoted.replace('&', r"\u0026").replace('<', r"\u003c").replace('>', r"\u003e");
        [by_go, quoted.to_owned(), value.clone()]
    });
    spellings.fold(text.to_owned(), |text, value| text.replace(&value, "(hidden)"))
}

/// The SHA-256 of a sequence of texts, in hexadecimal.
pub(crate) fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    format!("{:x}", hash.finalize())
}

/// Whether Go reads the text as a Boolean, as a program does with a flag or a feature gate.
pub(crate) fn is_switch(text: &str) -> bool {
    matches!(text, "1" | "t" | "T" | "true" | "True" | "TRUE" | "0" | "f" | "F" | "false" | "False" | "FALSE")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shell_words_stay_one_word() {
        assert_eq!(shell_word("v1.9.3@sha256:00"), "v1.9.3@sha256:00");
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
        assert_eq!(shell_word(""), "''");
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\u{1b}[2J\nb\tc"), "a\\u{1b}[2J\\nb\tc");
    }
}
