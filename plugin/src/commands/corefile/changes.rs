//! Prints the names that resolve differently, for a terminal and for a pull request.

use itertools::Itertools;
use kcp_shared::{
    coredns::files::answers::DiffFacts,
    corefile::resolution::{Change, Mark},
    plan::{Plan, Status},
    secrets::mask_message,
    text::printable,
};

use super::report;
use crate::{
    invocation,
    terminal::{style, wrap},
};

/// Longer subjects do not push the others' changes off the screen.
const WIDEST_COLUMN: usize = 28;
/// GitHub refuses a comment of more than 65,536 characters.
const MOST_ROWS: usize = 200;

fn example(change: &Change) -> String {
    let query = &change.example;
    let client = query.client.map(|client| format!(" from {client}")).unwrap_or_default();
    let name = query.name.strip_suffix('.').filter(|name| !name.is_empty()).unwrap_or(".");
    let condition = change.condition.as_ref().map(|condition| format!(", if {condition}")).unwrap_or_default();
    format!("{name} {}{client}{condition}", query.record_type)
}

pub(crate) fn text(plan: &Plan<DiffFacts>) -> String {
    let (changes, width) = (&plan.facts.changes, wrap::terminal_width());
    let widths = changes.iter().map(|change| change.subject().chars().count());
    let column = widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0);
    let mut text = String::new();
    for change in changes {
        let [before, after] = &change.briefs;
        let colour = match change.mark {
            Mark::Broken => style::ERROR,
            Mark::Added => style::ADDED,
            Mark::Removed => style::REMOVED,
            Mark::Changed => style::WARNING,
        };
        let wrapped = |words: String, lead| wrap::lines(&style::plain(&words), width, lead, 4).join("\n    ");
        text += &format!(
            "{} {}\n    {}\n",
            style::paint(colour, &change.mark.to_string()),
            wrapped(format!("{:column$}  {before} → {after}", change.subject()), 2),
            wrapped(format!("{}; for example {}", change.cause, example(change)), 4)
        );
    }
    if !changes.is_empty() {
        text.push('\n');
    }
    text + &report::text(std::slice::from_ref(plan))
}

/// In a code span, a user's text stays text: it makes no link, mention, tag or further cell.
fn code(words: &str) -> String {
    let text = printable(&mask_message(words)).replace('\n', " ").replace('|', "\\|");
    match text.split(|c| c != '`').map(str::len).max().unwrap_or(0) {
        0 => format!("`{text}`"),
        longest => format!("{fence} {text} {fence}", fence = "`".repeat(longest + 1)),
    }
}

pub(crate) fn markdown(plan: &Plan<DiffFacts>) -> String {
    let heading = match plan.status {
        Status::UpToDate => "No name resolves differently",
        Status::Ready => "Some names resolve differently",
        Status::Blocked => "DNS would break",
        Status::Skipped | Status::Unknown => "Not all names could be compared",
    };
    let mut page = format!("### {heading}\n\n{}\n", code(&plan.summary));
    let changes = &plan.facts.changes;
    if !changes.is_empty() {
        page += "\n| | Names | Before | After | Cause | Example |\n|---|---|---|---|---|---|\n";
    }
    for change in changes.iter().take(MOST_ROWS) {
        let cells = [&change.subject(), &change.briefs[0], &change.briefs[1], &change.cause, &example(change)];
        page += &format!("| {} | {} |\n", change.mark, cells.map(|cell| code(cell)).join(" | "));
    }
    if changes.len() > MOST_ROWS {
        page += &format!("\nThere are {} more.\n", changes.len() - MOST_ROWS);
    }
    for finding in &plan.findings {
        let fix = finding.fix.iter().map(|fix| format!(" Fix: {}", code(&invocation::spell(fix)))).join("");
        page += &format!("\n- **{}** {}{fix}\n", finding.severity, code(&finding.message));
    }
    page
}
