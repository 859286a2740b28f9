//! The text form: the verdict, the findings as rustc would show them, then numbered steps with diffs.

use kcp_shared::plan::{Action, Disclosure, Excerpt, Finding, Plan, Step};
use unicode_width::UnicodeWidthStr;

use super::{
    diff, fix_line,
    style::{self, paint, plain},
    wrap::{self, terminal_width},
};

pub fn plan(plan: &Plan) -> String {
    let mut text = verdict_and_findings(plan);
    let (mut number, mut was_one_line) = (1, false);
    for steps in plan.steps.chunk_by(|step, next| next.concurrent && is_like(step, next)) {
        let shown = if let [only] = steps { step(number, only) } else { group(number, steps) };
        let is_one_line = shown.lines().nth(1).is_none();
        text += if was_one_line && is_one_line { "" } else { "\n" };
        text += &shown;
        (number, was_one_line) = (number + steps.len(), is_one_line);
    }
    text
}

/// A description's words before and after the kind of its object.
fn around_kind(step: &Step) -> Option<(&str, &str)> {
    step.description.split_once(&format!(" {} ", step.object.kind.kind))
}

/// Whether two steps do the same to the same kind, with nothing more to show than their descriptions.
fn is_like(one: &Step, other: &Step) -> bool {
    let is_plain = |step: &Step| {
        (step.before.is_none() || step.bookkeeping) && step.on_failure.is_empty() && step.details.is_empty()
    };
    let verb = |step| around_kind(step).map(|(verb, _)| verb);
    is_plain(one)
        && is_plain(other)
        && one.object.kind == other.object.kind
        && verb(one).is_some()
        && verb(one) == verb(other)
}

fn group(first: usize, steps: &[Step]) -> String {
    let (verb, kind) = (around_kind(&steps[0]).unwrap_or_default().0, &steps[0].object.kind);
    let plural = kind.plural();
    let shared =
        kind.kind.bytes().zip(plural.bytes()).take_while(|(a, b)| a.is_ascii() && a.eq_ignore_ascii_case(b)).count();
    let (count, last) = (steps.len(), first + steps.len() - 1);
    let rests: Vec<_> = steps.iter().filter_map(around_kind).map(|(_, rest)| rest).collect();
    // Each is a name, and then often the same words, such as "to stop".
    // What follows a colon belongs to the name before it.
    let ending = rests[0].find(' ').filter(|&space| !rests[0][..space].ends_with(':')).map(|space| &rests[0][space..]);
    let ending = ending.filter(|ending| rests.iter().all(|rest| rest.ends_with(ending))).unwrap_or_default();
    let heading = format!("{first}-{last}. {verb} {count} {}{}{ending}", &kind.kind[..shared], &plural[shared..]);
    let lines = rests.iter().map(|rest| wrap::hanging(&rest[..rest.len() - ending.len()], terminal_width(), "   "));
    bold(&heading, 0, 3) + "\n" + &lines.collect::<String>()
}

/// On a terminal it is wrapped, starting in the column `lead` and going on in `indent`.
fn bold(text: &str, lead: usize, indent: usize) -> String {
    let lines = wrap::lines(text, terminal_width(), lead, indent).into_iter().map(|line| paint(style::BOLD, line));
    lines.collect::<Vec<_>>().join(&format!("\n{:indent$}", ""))
}

pub fn verdict_and_findings(plan: &Plan) -> String {
    let mut text = verdict(plan);
    text.extend(plan.findings.iter().map(|found| format!("\n{}", finding(found))));
    text
}

pub fn verdict(plan: &Plan) -> String {
    let (colour, mut status) = (style::of_status(plan.status), plan.status.to_string());
    status[..1].make_ascii_uppercase();
    let cluster = if plan.cluster.is_empty() { String::new() } else { format!(" on {}", plan.cluster) };
    let summary = bold(&plan.summary, status.len() + cluster.chars().count() + 2, 2);
    format!("{}{}: {summary}\n", paint(colour, &status), plain(&cluster))
}

pub fn finding(finding: &Finding) -> String {
    let colour = style::of_severity(finding.severity);
    let label = format!("{}[{}]", finding.severity, finding.code);
    let mut text = format!("{}: {}\n", paint(colour, &label), bold(&finding.message, label.len() + 2, 2));
    // A message that names its object needs no second line to say so.
    let object = finding
        .object
        .as_ref()
        .map(ToString::to_string)
        .filter(|object| finding.location.is_some() || !finding.message.contains(object));
    let location =
        finding.location.as_ref().map(|location| format!("{}:{}:{}", location.file, location.line, location.column));
    let place: Vec<_> = object.into_iter().chain(location).collect();
    if !place.is_empty() {
        text += &format!("  {} {}\n", paint(style::DIM, "-->"), plain(&place.join(", ")));
    }
    if let Some((location, Excerpt { text: line, underline })) = finding.location.as_ref().zip(finding.excerpt.as_ref())
    {
        let shown = |skip, take| plain(&line.chars().skip(skip).take(take).collect::<String>()).replace('\t', "    ");
        let (lead, width) = (shown(0, underline.start).width(), shown(underline.start, underline.len()).width());
        let number = format!("{:>4} |", location.line);
        let gutter = format!("{:>1$}", "|", number.len());
        text += &format!("{} {}\n", paint(style::DIM, &number), shown(0, usize::MAX));
        text += &format!(
            "{} {}{}\n",
            paint(style::DIM, &gutter),
            " ".repeat(lead),
            paint(colour, &"^".repeat(width.max(1)))
        );
    }
    text.extend(finding.details.iter().map(|detail| wrap::hanging(detail, terminal_width(), "  ")));
    text.extend(finding.fix.iter().map(|fix| fix_line("  ", fix)));
    text
}

fn step(number: usize, step: &Step) -> String {
    let verb = match step.action {
        Action::Create { .. } => "create",
        Action::Patch(_) => "patch",
        Action::Apply { .. } => "apply",
        Action::Delete { .. } => "delete",
        Action::RewriteAll => "rewrite all of",
        Action::Wait { .. } => "watch",
    };
    let cluster = step.cluster.as_ref().map(|cluster| format!(" in {cluster}")).unwrap_or_default();
    let always = if step.always { ", also after a failure" } else { "" };
    let mut text = bold(&format!("{number}. {}", step.description), 0, 3) + "\n";
    if !step.description.contains(&step.object.to_string()) || !cluster.is_empty() || step.always {
        text += &format!("   {}\n", paint(style::DIM, &format!("{verb} {}{cluster}{always}", step.object)));
    }
    text.extend(step.details.iter().map(|detail| wrap::hanging(detail, terminal_width(), "     ")));
    if let (Some(before), Some(after), false) = (&step.before, step.result(), step.bookkeeping) {
        match step.disclosure {
            Disclosure::Secret => text += "     (the values are secret)\n",
            _ => text.extend(diff::lines(before, after).iter().map(|line| format!("     {line}\n"))),
        }
    }
    if !step.on_failure.is_empty() {
        text += "   If that fails:\n";
        text.extend(
            step.on_failure
                .iter()
                .map(|undo| wrap::hanging(&format!("- {}", undo.description), terminal_width(), "     ")),
        );
    }
    text
}
