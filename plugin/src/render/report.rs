//! `upgrade-plan`'s report: the table, the findings by code, and the commands in order.

use std::collections::BTreeMap;

use itertools::Itertools;
use kcp_shared::{
    hint::Fix,
    plan::{Finding, Severity, Status},
    readiness::{Report, Row, ScriptLine},
    text::{counted, shell_word, some_of},
    version::Version,
};

use crate::{
    invocation,
    terminal::{
        fix_line,
        style::{self, paint, plain},
        wrap::{self, terminal_width},
    },
};

const HEADINGS: [&str; 7] = ["CLUSTER", "KUBERNETES", "COREDNS", "DECLARED", "TARGET", "REPLACE", "VERDICT"];
const LONG_HEADINGS: &str =
    "| Cluster | Kubernetes | CoreDNS running | CoreDNS declared | CoreDNS target | Machines to replace | Verdict |";
/// On a terminal, for each code that does not block.
const SHOWN_A_CODE: usize = 3;

/// The same thing, said of one or more clusters.
struct Case<'a> {
    finding: &'a Finding,
    clusters: Vec<&'a str>,
    /// Each one once. They differ where they name the cluster.
    fixes: Vec<&'a Fix>,
}

/// The most serious first.
fn by_code(reports: &[Report]) -> BTreeMap<(Severity, &str), Vec<Case<'_>>> {
    let (mut groups, mut known) = (BTreeMap::<_, Vec<Case>>::new(), BTreeMap::new());
    for (report, finding) in reports.iter().flat_map(|report| report.all_findings().map(move |it| (report, it))) {
        // The table says as much.
        if finding.code == kcp_shared::rollout::codes::MACHINE_KEPT {
            continue;
        }
        let group = (finding.severity, finding.code.name);
        let cases = groups.entry(group).or_default();
        let index = *known.entry((group, &finding.message, &finding.details, &finding.location)).or_insert(cases.len());
        if index == cases.len() {
            cases.push(Case { finding, clusters: Vec::new(), fixes: Vec::new() });
        }
        let case = &mut cases[index];
        case.fixes.extend(finding.fix.as_ref().filter(|fix| !case.fixes.contains(fix)));
        if case.clusters.last() != Some(&report.name.as_str()) {
            case.clusters.push(&report.name);
        }
    }
    groups
}

impl Case<'_> {
    /// In short, for a terminal.
    fn text(&self) -> String {
        let clusters = plain(&some_of(&self.clusters)).into_owned();
        let whole = format!("{clusters}: {}", self.finding.message);
        let mut text = wrap::hanging(&whole, "  ").replacen(&clusters, &paint(style::BOLD, &clusters), 1);
        text.extend(self.details().map(|line| wrap::hanging(&line, "    ")));
        text.extend(self.fixes.first().map(|fix| fix_line("    ", fix)));
        text + if self.fixes.len() > 1 { "    and likewise for the others\n" } else { "" }
    }

    /// In full, for a ticket.
    fn markdown(&self) -> String {
        let heading = format!("{}: {}", self.clusters.join(", "), self.finding.message);
        let fixes = self.fixes.iter().map(|fix| format!("fix: {}", invocation::spell(fix)));
        let lines = self.details().chain(fixes).map(|line| format!("  {}\n", plain(&line)));
        format!("{}\n{}", plain(&heading), lines.collect::<String>())
    }

    fn details(&self) -> impl Iterator<Item = String> {
        let place = self.finding.location.iter().map(|at| format!("at {}:{}:{}", at.file, at.line, at.column));
        place.chain(self.finding.details.iter().cloned())
    }
}

fn cells(report: &Report, row: &Row) -> [String; 7] {
    let unset = if report.status == Status::Unknown { "?" } else { "-" };
    let or = |text: &Option<String>, otherwise: &str| text.clone().unwrap_or_else(|| otherwise.to_owned());
    let kubernetes = match (row.kubernetes, row.kubernetes_target) {
        (Some(running), Some(target)) if target > running => format!("{running} → {target}"),
        (running, _) => or(&running.map(String::from), "?"),
    };
    let machines =
        row.machines.map(|all| format!("{} of {all}", or(&row.machines_to_replace.map(|it| it.to_string()), "?")));
    let (running, declared, target) =
        (or(&row.coredns_running, unset), or(&row.coredns_declared, "-"), or(&row.coredns_target, unset));
    [report.name.clone(), kubernetes, running, declared, target, or(&machines, "-"), report.status.to_string()]
}

fn rows(reports: &[Report]) -> impl Iterator<Item = (Status, [String; 7])> {
    reports.iter().filter_map(|report| Some((report.status, cells(report, report.row.as_ref()?))))
}

/// The count of each verdict, then a line for each management cluster's own plans.
fn totals(reports: &[Report]) -> Vec<String> {
    let found = reports.iter().filter(|report| report.row.is_some()).map(|report| report.status).collect_vec();
    let order = [Status::Blocked, Status::Unknown, Status::Ready, Status::UpToDate, Status::Skipped];
    let counts = order.map(|status| (found.iter().filter(|found| **found == status).count(), status));
    let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, status)| format!("{count} {status}"));
    let managers = reports.iter().filter(|report| report.row.is_none());
    let plans = managers.flat_map(|report| {
        report.plans.iter().map(|plan| format!("{}, {} ({}): {}", report.name, plan.subject, plan.status, plan.summary))
    });
    std::iter::once(format!("{}: {}", counted(found.len(), "cluster"), counts.format(", "))).chain(plans).collect()
}

/// A script: each cluster's name as a comment, and its commands, of which a failed or declined one stops the rest.
/// Each line comes with whether it is a comment.
fn commands(reports: &[Report]) -> Vec<(bool, String)> {
    let lines = reports.iter().filter(|report| !report.script.is_empty()).flat_map(|report| {
        let note = match report.status {
            _ if report.row.is_none() => ", the management cluster".to_owned(),
            Status::Blocked | Status::Unknown => format!(" is {}: repairs only", report.status),
            _ => String::new(),
        };
        let own = report.script.iter().enumerate().map(|(index, line)| {
            let is_followed = matches!(report.script.get(index + 1), Some(ScriptLine::Run(_)));
            (matches!(line, ScriptLine::Manual(..)), script_line(line) + if is_followed { " &&" } else { "" })
        });
        std::iter::once((true, comment(&format!("{}{note}", report.name)))).chain(own)
    });
    lines.map(|(is_comment, line)| (is_comment, plain(&line).into_owned())).collect()
}

pub(crate) fn script_line(line: &ScriptLine) -> String {
    match line {
        ScriptLine::Run(command) => invocation::spell(command),
        ScriptLine::Manual(order, None) => comment(order),
        ScriptLine::Manual(order, Some(command)) => {
            format!("{} {}", comment(order), invocation::current().spell(command))
        }
    }
}

/// It is harmless even in a shell that takes it for a command, as an interactive zsh does.
fn comment(text: &str) -> String {
    format!("# {}", text.split(' ').map(|word| shell_word(word.trim_matches('`'))).join(" "))
}

fn table(reports: &[Report]) -> String {
    let rows: Vec<_> =
        rows(reports).map(|(status, cells)| (status, cells.map(|cell| plain(&cell).into_owned()))).collect();
    let mut widths: [usize; 7] = std::array::from_fn(|column| {
        rows.iter().map(|(_, cells)| cells[column].chars().count()).fold(HEADINGS[column].len(), usize::max)
    });
    // As with df, a name that would make the rows too long for the terminal gets a line of its own.
    let others: usize = widths[1..].iter().map(|width| width + 2).sum();
    if let Some(terminal) = terminal_width() {
        widths[0] = widths[0].min(terminal.saturating_sub(others).max(HEADINGS[0].len()));
    }
    let padded = |cells: &[String; 7]| {
        let pad = |(cell, width): (&String, usize)| {
            if cell.chars().count() > width { format!("{cell}\n{:width$}  ", "") } else { format!("{cell:width$}  ") }
        };
        cells[..6].iter().zip(widths).map(pad).collect::<String>()
    };
    let heading = paint(style::BOLD, &(padded(&HEADINGS.map(str::to_owned)) + HEADINGS[6]));
    let verdict = |status, cell: &str| paint(style::of_status(status), cell);
    let rows = rows.iter().map(|(status, cells)| format!("{}{}\n", padded(cells), verdict(*status, &cells[6])));
    format!("{heading}\n{}", rows.collect::<String>())
}

pub(crate) fn text(reports: &[Report]) -> String {
    let mut text = table(reports) + "\n";
    text.extend(totals(reports).iter().map(|line| wrap::hanging(line, "")));

    // How each rollout proceeds belongs in a ticket.
    let groups = by_code(reports).into_iter().filter(|((_, code), _)| *code != kcp_shared::rollout::codes::ORDER.name);
    for ((severity, code), cases) in groups {
        text += &format!("\n{}\n", paint(style::of_severity(severity), &format!("{severity}[{code}]")));
        let is_capped = severity != Severity::Error && code != kcp_shared::readiness::codes::UNREACHABLE.name;
        let shown = if is_capped && cases.len() > SHOWN_A_CODE + 1 { SHOWN_A_CODE } else { cases.len() };
        text.extend(cases[..shown].iter().map(Case::text));
        if shown < cases.len() {
            let more = format!("and {} more, which -o markdown lists", cases.len() - shown);
            text += &format!("  {}\n", paint(style::DIM, &more));
        }
    }
    let commands = commands(reports);
    if !commands.is_empty() {
        text += &format!("\n{}\n", paint(style::BOLD, "Run, in this order:"));
        for (is_comment, line) in &commands {
            text += &format!("  {}\n", paint(if *is_comment { style::DIM } else { anstyle::Style::new() }, line));
        }
    }
    text
}

/// Text that no Markdown reader takes for markup, a link or the end of a cell.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '|' | '\\' | '<' | '>' | '&' | '@' => format!("&#{};", c as u32),
        '`' | '*' | '_' | '[' | ']' | '~' | '!' | '#' | '$' => format!("\\{c}"),
        _ => c.to_string(),
    };
    plain(text).chars().map(escape).collect::<String>().replace("://", "\\://").replace("www.", "www\\.")
}

/// In a fence that nothing in the text can close.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}{fence}\n")
}

pub(crate) fn markdown(reports: &[Report], target: Option<Version>) -> String {
    let title = target.map_or("State of the clusters".to_owned(), |target| format!("Upgrade to Kubernetes {target}"));
    let mut page = format!("# {title}\n\n{LONG_HEADINGS}\n{}|\n", "|---".repeat(HEADINGS.len()));
    page.extend(rows(reports).map(|(_, cells)| format!("| {} |\n", cells.map(|cell| escaped(&cell)).join(" | "))));
    page += "\n";
    page.extend(totals(reports).iter().map(|line| format!("- {}\n", escaped(line))));

    let groups = by_code(reports);
    page += if groups.is_empty() { "" } else { "\n## Findings\n" };
    for ((severity, code), cases) in groups {
        let lines: String = cases.iter().map(Case::markdown).collect();
        let explanation = cases[0].finding.code.explanation;
        page += &format!("\n### {severity}: `{code}`\n\n{explanation}\n\n{}", fenced("text", &lines));
    }
    let commands = commands(reports);
    if !commands.is_empty() {
        let script: String = commands.into_iter().map(|(_, line)| line + "\n").collect();
        page += &format!("\n## Commands, in order\n\n{}", fenced("sh", &script));
    }
    page
}
