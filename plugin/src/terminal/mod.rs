//! Writes to standard output and standard error.

pub(crate) mod style;
pub(crate) mod wrap;

use std::{
    io::{self, Write},
    sync::OnceLock,
};

use anstream::{
    AutoStream, ColorChoice,
    adapter::strip_str,
    stream::{AsLockedWrite, RawStream},
};
use kcp_shared::hint::Fix;

use crate::{
    invocation,
    outcome::{Exit, Failure, Result},
};

/// The first failure to write text, which must not stop an apply between writes.
static LOST_OUTPUT: OnceLock<Failure> = OnceLock::new();

pub(crate) fn to_stdout(text: &str) {
    if let Err(failure) = delivered(show(anstream::stdout(), text)) {
        LOST_OUTPUT.get_or_init(|| failure);
    }
}

/// Fails if some of what was printed is lost, as on a full disk.
pub(crate) fn check_stdout() -> Result<()> {
    LOST_OUTPUT.get().cloned().map_or(Ok(()), Err)
}

/// There is nowhere left to say that this failed.
pub(crate) fn to_stderr(text: &str) {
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
pub(crate) fn data_to_stdout(data: &[u8]) -> Result<()> {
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

pub(crate) fn error_line(message: &str) -> String {
    let message = style::plain(message);
    let lines = wrap::lines(&message, wrap::terminal_width(), "error: ".len(), 2);
    format!("{}: {}\n", style::paint(style::ERROR, "error"), lines.join("\n  "))
}

pub(crate) fn fix_line(indent: &str, fix: &Fix) -> String {
    let [prose, command] = invocation::current().spell_fix(fix).map(|text| style::plain(&text).into_owned());
    let (whole, column) = (format!("{prose}{command}"), indent.len() + "fix: ".len());
    let width = wrap::terminal_width().filter(|width| column + whole.chars().count() > *width);
    let mut lines = vec![&*whole];
    if width.is_some() {
        // A command that is broken into lines could not be pasted, so it gets one to itself.
        lines = wrap::lines(prose.trim_end(), width, column, column);
        lines.push(&command);
        lines.retain(|line| !line.is_empty());
    }
    format!("{indent}{} {}\n", style::paint(style::BOLD, "fix:"), lines.join(&format!("\n{:column$}", "")))
}

pub(crate) fn report(failure: &Failure) -> Exit {
    let fix = failure.fix.iter().map(|fix| fix_line("  ", fix));
    to_stderr(&(error_line(&failure.message) + &fix.collect::<String>()));
    Exit::CouldNotRun
}
