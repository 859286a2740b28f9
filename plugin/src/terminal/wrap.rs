//! Breaks prose between words. In a pipe it stays one line, for `grep`.

use std::sync::LazyLock;

use super::style::plain;

/// `None` in a pipe.
pub(crate) fn terminal_width() -> Option<usize> {
    static WIDTH: LazyLock<Option<usize>> =
        LazyLock::new(|| terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into()));
    *WIDTH
}

/// The first line starts in the column `lead`, and the others in `indent`.
pub(crate) fn lines(text: &str, width: Option<usize>, lead: usize, indent: usize) -> Vec<&str> {
    let Some(width) = width else { return vec![text] };
    let (mut lines, mut start, mut end, mut column) = (Vec::new(), 0, 0, lead);
    for word in text.split_inclusive(' ') {
        if column + word.trim_end().chars().count() > width && end > start {
            lines.push(text[start..end].trim_end());
            (start, column) = (end, indent);
        }
        (end, column) = (end + word.len(), column + word.chars().count());
    }
    lines.push(&text[start..]);
    lines
}

/// One indented line, whose continuations hang further in.
pub(crate) fn hanging(text: &str, indent: &str) -> String {
    let rest = format!("\n{indent}  ");
    format!("{indent}{}\n", lines(&plain(text), terminal_width(), indent.len(), indent.len() + 2).join(&rest))
}
