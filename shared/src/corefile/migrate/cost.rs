//! The most that a migration can cost, for a caller with a budget. A migration cannot stop halfway.

use crate::{
    budget::Meter,
    corefile::{
        Document, Scope,
        model::written::{self, Line, Server},
    },
};

/// Of the syntax tree and its server blocks, for each byte of text.
const TREE_BYTES: usize = 64;

/// Charges for the edits to a whole Corefile, and returns whether there was enough. The check of the
/// result pays for itself.
pub(crate) fn pay_in_advance(text: &str, meter: Meter) -> bool {
    if !meter.charge(200 * text.len(), TREE_BYTES * text.len()) {
        return false;
    }
    // A migration refuses such a file at once.
    let Ok(document) = Document::parse(text, &Scope::File) else { return true };
    let Ok(servers) = written::servers(&document, &Scope::File, meter.room() / TREE_BYTES) else {
        meter.give_up();
        return false;
    };
    let widest = text.lines().map(str::len).max().unwrap_or(0);
    servers.iter().all(|server| pay_for(server, widest, meter))
}

/// A rule may compare or copy each line of a block for each other line, and each label of a zone likewise.
fn pay_for(server: &Server, widest_line: usize, meter: Meter) -> bool {
    let lines = server.plugins.iter().flat_map(|plugin| plugin.line.iter().chain(&plugin.options));
    let (mut words, mut squared_lengths) = (0usize, 0);
    for word in server.keys.iter().chain(lines).flat_map(Line::words) {
        words += 1;
        squared_lengths += word.len().pow(2);
    }
    let copies = (words * words).saturating_mul(8 + widest_line / 8);
    let bytes = copies.saturating_add(8 * squared_lengths + words * widest_line);
    meter.charge(bytes.saturating_mul(4).saturating_add(3000 * words), bytes)
}
