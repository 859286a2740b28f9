//! A unified diff of a Corefile, with credentials masked.

use std::{ops::Range, time::Duration};

use kcp_shared::{corefile::bytes, secrets::mask};
use similar::{Algorithm, ChangeTag, TextDiff};

use crate::{
    outcome::Result,
    terminal::{self, style},
};

const CONTEXT_LINES: usize = 3;

/// Only the Corefile is shown, because the rest of a manifest may hold secrets of any shape.
pub(crate) struct FileDiff {
    pub title: String,
    /// Added to line numbers, for a Corefile that starts further down in its file.
    pub lines_before: usize,
    pub before: String,
    pub after: String,
}

pub(crate) fn print(changes: &[FileDiff]) -> Result<()> {
    let coloured = anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
    let mut text = String::new();
    let mut add = |colour, line: &str, ending: &str| {
        text += &if coloured { style::paint(colour, line) } else { style::plain(line).into_owned() };
        text += ending;
    };
    for FileDiff { title, lines_before, before, after } in changes {
        add(style::BOLD, &format!("--- {title}"), "\n");
        add(style::BOLD, &format!("+++ {title}"), "\n");
        let (before, after) = (&mask(before), &mask(after));
        // A lone carriage return ends no line of a Corefile, and must not part a credential from its option.
        let [old, new] = [before, after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let limit = Duration::from_secs(2);
        let diff = TextDiff::configure().algorithm(Algorithm::Patience).timeout(limit).diff_slices(&old, &new);
        for hunk in diff.grouped_ops(CONTEXT_LINES) {
            let (first, last) = (hunk[0], hunk[hunk.len() - 1]);
            let start = |lines: &Range<usize>| lines_before + lines.start + usize::from(!lines.is_empty());
            let span = |lines: Range<usize>| format!("{},{}", start(&lines), lines.len());
            let old = span(first.old_range().start..last.old_range().end);
            let new = span(first.new_range().start..last.new_range().end);
            add(style::INFO, &format!("@@ -{old} +{new} @@"), "\n");
            for change in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
                let colour = match change.tag() {
                    ChangeTag::Delete => style::REMOVED,
                    ChangeTag::Insert => style::ADDED,
                    ChangeTag::Equal => anstyle::Style::new(),
                };
                let (line, ending) = change.value().split_at(change.value().trim_end_matches(['\r', '\n']).len());
                add(colour, &format!("{}{line}", change.tag()), ending);
                if !ending.ends_with('\n') {
                    add(style::DIM, "", "\n\\ No newline at end of file\n");
                }
            }
        }
    }
    if coloured {
        terminal::to_stdout(&text);
        return Ok(());
    }
    terminal::data_to_stdout(&bytes::from_text(&text))
}
