//! Prints plans in each output form.

pub mod bar;
mod diff;
pub mod envelope;
mod manifests;
pub mod report;
pub mod style;
pub mod text;
pub mod wrap;

use std::{
    io::{self, Write},
    sync::OnceLock,
};

use anstream::{
    AutoStream, ColorChoice,
    adapter::strip_str,
    stream::{AsLockedWrite, RawStream},
};
use kcp_shared::{plan::Plan, text::shell_word, yaml};
use serde_json::Value;

use crate::{
    arguments::{Format, OutputArgs, PlanArgs},
    invocation,
    outcome::{Exit, Failure, Result},
};

/// The first failure to write text, which must not stop an apply between writes.
static LOST_OUTPUT: OnceLock<Failure> = OnceLock::new();

pub fn to_stdout(text: &str) {
    if let Err(failure) = delivered(show(anstream::stdout(), text)) {
        LOST_OUTPUT.get_or_init(|| failure);
    }
}

/// Fails if some of what was printed is lost, as on a full disk.
pub fn check_stdout() -> Result<()> {
    LOST_OUTPUT.get().cloned().map_or(Ok(()), Err)
}

/// There is nowhere left to say that this failed.
pub fn to_stderr(text: &str) {
    let _ = show(anstream::stderr(), text);
}

/// Left to drop the colours itself, the stream makes a system call for each piece between them.
fn show<S: RawStream + AsLockedWrite>(mut stream: AutoStream<S>, text: &str) -> io::Result<()> {
    match stream.current_choice() {
        ColorChoice::Never => stream.into_inner().write_all(strip_str(text).to_string().as_bytes()),
        _ => stream.write_all(text.as_bytes()),
    }
}

/// Prints data byte for byte.
pub fn data_to_stdout(data: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    delivered(stdout.write_all(data).and_then(|()| stdout.flush()))
}

/// A reader that has gone, as `head` does, is no fault.
fn delivered(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn error_line(message: &str) -> String {
    let message = style::plain(message);
    let lines = wrap::lines(&message, wrap::terminal_width(), "error: ".len(), 2);
    format!("{}: {}\n", style::paint(style::ERROR, "error"), lines.join("\n  "))
}

pub fn fix_line(indent: &str, fix: &str) -> String {
    let (fix, column) = (style::plain(&style::hint(fix)).into_owned(), indent.len() + "fix: ".len());
    let width = wrap::terminal_width().filter(|width| column + fix.chars().count() > *width);
    // A command that is broken into lines could not be pasted, so it gets one to itself.
    let starts = ["kubectl ", &invocation::NAME].into_iter().filter_map(|program| fix.find(program));
    let start = starts.min().filter(|start| width.is_some() && !fix[..*start].ends_with('`'));
    let (prose, command) = fix.split_at(start.unwrap_or(fix.len()));
    let mut lines = wrap::lines(prose.trim_end(), width, column, column);
    lines.push(command);
    lines.retain(|line| !line.is_empty());
    format!("{indent}{} {}\n", style::paint(style::BOLD, "fix:"), lines.join(&format!("\n{:column$}", "")))
}

pub fn print_envelope(envelope: &Value, format: Format) -> Result<()> {
    data_to_stdout(
        if format == Format::Yaml { yaml::to_string(envelope) } else { format!("{envelope:#}\n") }.as_bytes(),
    )
}

pub fn print_plans(plans: &[Plan], output: OutputArgs) -> Result<()> {
    match output.output {
        Format::Text => to_stdout(&plans.iter().map(text::plan).collect::<Vec<_>>().join("\n")),
        Format::Json | Format::Yaml => print_envelope(&envelope::to_save(plans, output.show_secrets), output.output)?,
        Format::Manifests => {
            to_stderr(&plans.iter().map(text::verdict_and_findings).collect::<String>());
            data_to_stdout(manifests::of(plans, output.show_secrets)?.as_bytes())?;
        }
    }
    Ok(())
}

/// Ends a `SUBJECT-plan` command: prints its plans, and how to carry them out.
pub fn finish_plan_command(plans: &[Plan], arguments: &PlanArgs, subject: &str) -> Result<Exit> {
    print_plans(plans, arguments.output)?;
    if arguments.output.output == Format::Text && Exit::of(plans, true) == Exit::ChangesPending {
        let mut command = invocation::again_as(&format!("{subject}-plan"), &format!("{subject}-apply"));
        command.insert_str(0, &plans[0].environment.iter().map(|word| format!("{word} ")).collect::<String>());
        // Files are searched whole for a KCP, and a cluster only in one namespace.
        let namespace = plans[0].facts["controlPlane"]["namespace"].as_str().filter(|_| !arguments.files.is_empty());
        if let Some(namespace) = namespace.filter(|_| !command.contains(" -n") && !command.contains(" --namespace")) {
            command += &format!(" -n {}", shell_word(namespace));
        }
        let lead = if arguments.files.is_empty() {
            "To apply it:"
        } else {
            "Add -o manifests for the changed objects. To apply it to a cluster:"
        };
        to_stdout(&format!("\n{lead}\n  {}\n", style::paint(style::BOLD, &command)));
    }
    Ok(Exit::of(plans, arguments.exit_code))
}
