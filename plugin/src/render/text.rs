//! The text form: the verdict, the findings as rustc would show them, then numbered steps with diffs.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anstyle::Style;
use kcp_shared::plan::{Action, Disclosure, Excerpt, Finding, Phrase, Plan, Step};

use super::diff;
use crate::terminal::{
    fix_line,
    style::{self, paint, plain},
    wrap::{self, terminal_width},
};

pub(crate) fn plan<Facts>(plan: &Plan<Facts>) -> String {
    let mut text = verdict_and_findings(plan);
    let (mut number, mut was_one_line) = (1, false);
    for steps in plan.steps.chunk_by(|step, next| next.concurrent && is_like(step, next)) {
        let shown = match &steps[0].phrase {
            Some(phrase) if steps.len() > 1 => group(number, steps, phrase),
            _ => step(number, &steps[0]),
        };
        let is_one_line = shown.lines().nth(1).is_none();
        text += if was_one_line && is_one_line { "" } else { "\n" };
        text += &shown;
        (number, was_one_line) = (number + steps.len(), is_one_line);
    }
    text
}

/// Whether two steps do the same to the same kind, with nothing more to show than their descriptions.
fn is_like(one: &Step, other: &Step) -> bool {
    let is_plain = |step: &Step| {
        (step.before.is_none() || step.bookkeeping) && step.on_failure.is_empty() && step.details.is_empty()
    };
    let same_verb = matches!((&one.phrase, &other.phrase), (Some(one), Some(other)) if one.verb == other.verb && one.ending == other.ending);
    is_plain(one) && is_plain(other) && one.object.kind == other.object.kind && same_verb
}

fn group(first: usize, steps: &[Step], Phrase { verb, ending, .. }: &Phrase) -> String {
    let (kind, plural) = (&steps[0].object.kind.kind, steps[0].object.kind.plural());
    let shared =
        kind.bytes().zip(plural.bytes()).take_while(|(a, b)| a.is_ascii() && a.eq_ignore_ascii_case(b)).count();
    let (count, last) = (steps.len(), first + steps.len() - 1);
    let heading = format!("{first}-{last}. {verb} {count} {}{}{ending}", &kind[..shared], &plural[shared..]);
    let lines = steps.iter().map(|Step { object, phrase, .. }| {
        let detail = phrase.as_ref().map_or("", |phrase| &phrase.detail);
        wrap::hanging(&format!("{}{detail}", object.full_name()), "   ")
    });
    bold(&heading, 0, 3) + "\n" + &lines.collect::<String>()
}

/// On a terminal it is wrapped, starting in the column `lead` and going on in `indent`.
fn bold(text: &str, lead: usize, indent: usize) -> String {
    let lines = wrap::lines(text, terminal_width(), lead, indent).into_iter().map(|line| paint(style::BOLD, line));
    lines.collect::<Vec<_>>().join(&format!("\n{:indent$}", ""))
}

pub(crate) fn verdict_and_findings<Facts>(plan: &Plan<Facts>) -> String {
    let mut text = verdict(plan);
    text.extend(plan.findings.iter().map(|found| format!("\n{}", finding(found))));
    text
}

pub(crate) fn verdict<Facts>(plan: &Plan<Facts>) -> String {
    let (colour, mut status) = (style::of_status(plan.status), plan.status.to_string());
    status[..1].make_ascii_uppercase();
    let cluster = if plan.cluster.is_empty() { String::new() } else { format!(" on {}", plan.cluster) };
    let summary = bold(&plan.summary, status.len() + cluster.chars().count() + 2, 2);
    format!("{}{}: {summary}\n", paint(colour, &status), plain(&cluster))
}

pub(crate) fn finding(finding: &Finding) -> String {
    let colour = style::of_severity(finding.severity);
    let label = format!("{}[{}]", finding.severity, finding.code);
    let mut text = format!("{}: {}\n", paint(colour, &label), bold(&finding.message, label.len() + 2, 2));
    // A message that names its object needs no second line to say so.
    let is_said = finding.names_object && finding.location.is_none();
    let object = if is_said { None } else { finding.object.as_ref().map(ToString::to_string) };
    let location = finding.location.as_ref().map(|at| format!("{}:{}:{}", at.file, at.line, at.column));
    let place: Vec<_> = object.into_iter().chain(location).collect();
    if !place.is_empty() {
        text += &format!("  {} {}\n", paint(style::DIM, "-->"), plain(&place.join(", ")));
    }
    if let Some((location, line)) = finding.location.as_ref().zip(finding.excerpt.as_ref()) {
        text += &excerpt(location.line, line, colour);
    }
    text.extend(finding.details.iter().map(|detail| wrap::hanging(detail, "  ")));
    text.extend(finding.fix.iter().map(|fix| fix_line("  ", fix)));
    text
}

fn excerpt(number: u32, Excerpt { text, underline }: &Excerpt, colour: Style) -> String {
    let shown = |count| plain(&String::from_iter(text.chars().take(count))).into_owned();
    let line = shown(usize::MAX);
    let [start, end] = [underline.start, underline.end].map(|count| line.floor_char_boundary(shown(count).len()));
    let underline = AnnotationKind::Primary.span(start.min(end)..end);
    let snippet = Snippet::source(&line).line_start(number as usize).annotation(underline);
    let renderer = Renderer::styled().line_num(style::DIM).error(colour).term_width(u16::MAX.into());
    let rendered = renderer.render(&[Group::with_level(Level::ERROR).element(snippet)]);
    // Its first line is an empty margin. Numbers of up to four digits line up from one finding to the next.
    let indent = " ".repeat(4_usize.saturating_sub(number.to_string().len()));
    rendered.lines().skip(1).map(|line| format!("{indent}{line}\n")).collect()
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
    if step.phrase.is_none() || !cluster.is_empty() || step.always {
        text += &format!("   {}\n", paint(style::DIM, &format!("{verb} {}{cluster}{always}", step.object)));
    }
    text.extend(step.details.iter().map(|detail| wrap::hanging(detail, "     ")));
    if !step.bookkeeping
        && let Some((before, after)) = step.before.as_ref().zip(step.result())
    {
        match step.disclosure {
            Disclosure::Secret => text += "     (the values are secret)\n",
            _ => text.extend(diff::lines(before, after).iter().map(|line| format!("     {line}\n"))),
        }
    }
    if !step.on_failure.is_empty() {
        text += "   If that fails:\n";
        text.extend(step.on_failure.iter().map(|undo| wrap::hanging(&format!("- {}", undo.description), "     ")));
    }
    text
}
