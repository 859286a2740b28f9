//! Turns a span of a Corefile into the location and excerpt of a finding.

use std::ops::Range;

use crate::{
    plan::{Excerpt, Location},
    secrets::mask_within,
};

/// How many bytes of a line are quoted on each side of the offending token.
const CONTEXT: usize = 160;

/// Where `span`, which starts on line number `line`, stands in `source`.
pub fn locate(file: &str, source: &str, line: u32, span: Range<usize>) -> (Location, Excerpt) {
    let line_start = memchr::memrchr(b'\n', &source.as_bytes()[..span.start]).map_or(0, |newline| newline + 1);
    let lead = source[line_start..span.start].trim_start_matches('\u{feff}');
    let rest = &source[span.start..source.floor_char_boundary(span.start + 2 * CONTEXT)];
    let rest = rest.lines().next().unwrap_or_default();
    let column = lead.chars().count();

    let masked = mask_within(source, span.start - lead.len()..span.start + rest.len());
    let token_start = masked.floor_char_boundary(lead.len());
    let token_end = masked.floor_char_boundary(lead.len() + span.len());
    let shown_from = masked.floor_char_boundary(token_start.saturating_sub(CONTEXT));
    let start = masked[shown_from..token_start].chars().count();
    let width = masked[token_start..token_end].chars().count().max(1);
    (
        Location { file: file.to_owned(), line, column: u32::try_from(column + 1).unwrap_or(u32::MAX) },
        Excerpt { text: masked[shown_from..].to_owned(), underline: start..start + width },
    )
}
