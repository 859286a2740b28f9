//! Prints verdicts on Corefiles.

use clap::ValueEnum;
use itertools::Itertools;
use kcp_shared::{
    coredns::files::FileFacts,
    plan::{Finding, Plan, Severity, Status},
    secrets::mask_message,
    text::{counted, printable},
};

use crate::{
    arguments, invocation,
    outcome::Result,
    render::{self, envelope},
    terminal::{self, style, wrap},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Yaml,
    /// Annotations for a pull request, from a GitHub Actions job
    Github,
}

pub(crate) fn print(plans: &[Plan<FileFacts>], format: Format) -> Result<()> {
    match format {
        Format::Text => terminal::to_stdout(&text(plans)),
        Format::Json => render::print_envelope(&envelope::of(plans, false), arguments::Format::Json)?,
        Format::Yaml => render::print_envelope(&envelope::of(plans, false), arguments::Format::Yaml)?,
        Format::Github => terminal::data_to_stdout(plans.iter().map(annotations).collect::<String>().as_bytes())?,
    }
    Ok(())
}

/// As with a compiler, the verdict comes last, where it stays in sight.
pub(crate) fn text<Facts>(plans: &[Plan<Facts>]) -> String {
    let mut text = String::new();
    for plan in plans {
        if !text.is_empty() && !plan.findings.is_empty() {
            text.push('\n');
        }
        text.extend(plan.findings.iter().map(|finding| render::text::finding(finding) + "\n"));
        let label = match plan.status {
            Status::UpToDate | Status::Ready => "OK",
            Status::Blocked => "Failed",
            Status::Skipped => "Skipped",
            Status::Unknown => "Unknown",
        };
        let cluster = if plan.cluster.is_empty() { String::new() } else { format!(" on {}", plan.cluster) };
        let mut counts = [Severity::Error, Severity::Warning].into_iter().filter_map(|severity| {
            let count = plan.findings.iter().filter(|finding| finding.severity == severity).count();
            (count > 0).then(|| counted(count, &severity.to_string()))
        });
        let counts = counts.join(", ");
        let summary = format!("{cluster}: {}{}{counts}", plan.summary, if counts.is_empty() { "" } else { ": " });
        let summary = wrap::lines(&style::plain(&summary), wrap::terminal_width(), label.len(), 2).join("\n  ");
        text += &format!("{}{summary}\n", style::paint(style::of_status(plan.status), label));
    }
    text
}

fn escape_data(text: &str) -> String {
    printable(&mask_message(text).replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")).into_owned()
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}

/// Every line is a command of ours: the runner also finds commands in the middle of other lines.
fn annotations(plan: &Plan<FileFacts>) -> String {
    let annotation = |finding: &Finding| {
        let level = match finding.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Info => "notice",
        };
        let file = |name: &str| format!("file={},", escape_property(name.trim_start_matches("./")));
        let place = match &finding.location {
            Some(location) => format!("{}line={},col={},", file(&location.file), location.line, location.column),
            None => plan.facts.file.as_deref().map(file).unwrap_or_default(),
        };
        let fix = finding.fix.iter().map(|fix| format!("fix: {}", invocation::spell(fix)));
        let lines = [finding.message.clone()].into_iter().chain(finding.details.clone()).chain(fix).join("\n");
        format!("::{level} {place}title={}::{}\n", finding.code, escape_data(&lines))
    };
    let mut lines: String = plan.findings.iter().map(annotation).collect();
    // These verdicts say more than their findings do.
    if plan.facts.assumes_release() && plan.status == Status::UpToDate || !plan.facts.order.is_empty() {
        lines += &format!("::notice::{}\n", escape_data(&plan.summary));
    }
    lines
}
