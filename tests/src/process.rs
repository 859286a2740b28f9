//! Commands that run to their end, and servers that end with the test.

use std::ffi::OsStr;
use std::fmt;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::wait::{wait_for, wait_until};

/// What a finished command printed. Displays as all of it, for assertion messages.
#[derive(Clone, Debug)]
pub struct Output {
    pub command: String,
    /// The exit status, or -1 after a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit status {code}: {self}");
        self
    }

    /// Asserts that standard output or standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(said, "expected {text:?}: {self}");
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "`{}` exited with {}", self.command, self.code)?;
        write!(f, "--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}

/// Runs a [`Command`] to its end, off a terminal.
pub trait Run {
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Output;

    fn run(&mut self) -> Output {
        self.run_with_input("")
    }
}

impl Run for Command {
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Output {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = spawn(self);
        let mut stdin = child.stdin.take().expect("a pipe");
        let input = input.as_ref();
        let output = thread::scope(|scope| {
            // A command may exit without reading its input.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().expect("the command's output")
        });
        Output {
            command: describe(self),
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

pub(crate) fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    let words = program.into_iter().chain(command.get_args());
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    words.join(" ")
}

fn spawn(command: &mut Command) -> Child {
    let child = command.spawn();
    child.unwrap_or_else(|error| panic!("cannot start `{}`: {error}", describe(command)))
}

/// A shell command that runs if this process ends without dropping the value, as happens to a
/// `static` or on a kill.
#[derive(Debug)]
pub(crate) struct LastWill(Child);

impl LastWill {
    pub(crate) fn new(script: &str, argument: impl AsRef<OsStr>) -> Self {
        // `read` returns when our end of the pipe closes.
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {script}"), "sh"]);
        shell.arg(argument).stdin(Stdio::piped());
        Self(spawn(shell.stdout(Stdio::null()).stderr(Stdio::null())))
    }
}

impl Drop for LastWill {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A background process, killed on drop. Its output is kept, and shown when a test fails.
#[derive(Debug)]
pub struct Daemon {
    name: String,
    child: Child,
    log: NamedTempFile,
    will: Option<LastWill>,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::with_prefix("kcp-log-").expect("a log file");
        let sink = || log.as_file().try_clone().expect("the log file");
        let child = spawn(command.stdin(Stdio::null()).stdout(sink()).stderr(sink()));
        let program = Path::new(command.get_program()).file_name();
        Self {
            name: program.unwrap_or_default().to_string_lossy().into_owned(),
            will: Some(LastWill::new(r#"kill -9 "$1""#, child.id().to_string())),
            child,
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).expect("the log file")).into_owned()
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("the process's status");
        if status.is_some() {
            // Its id may now go to another process.
            self.will = None;
        }
        status
    }

    /// Polls `condition`, and fails at once if the process ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(&format!("{}: {what}", self.name), || {
            if let Some(status) = self.exit_status() {
                panic!("{} ended with {status} before {what}", self.name);
            }
            condition()
        });
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for(&format!("{} to end", self.name), || self.exit_status())
    }

    /// Sends a signal by its name, such as `TERM`.
    pub fn signal(&mut self, name: &str) {
        assert!(self.exit_status().is_none(), "{} has ended", self.name);
        let script = format!("kill -s {name} {}", self.id());
        Command::new("sh").args(["-c", &script]).run().success();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.will = None;
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(8)..].join("\n");
            eprintln!("--- the end of {}'s log\n{tail}", self.name);
        }
    }
}
