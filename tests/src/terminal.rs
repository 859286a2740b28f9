//! A command on a real pseudo-terminal, and the screen that its user would see.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rexpect::process::{PtyProcess, WaitStatus};
use tempfile::NamedTempFile;

use crate::{Output, process::describe, wait_for};

pub const COLUMNS: u16 = 80;
/// So many that nothing scrolls out of sight.
const ROWS: u16 = 200;

/// The command is ended on drop.
pub struct Terminal {
    process: PtyProcess,
    keyboard: File,
    printed: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

/// `command` behind a shell that sets the terminal up. It gets only the variables that were set on it.
fn sized(command: &Command) -> Command {
    let mut shell = Command::new("sh");
    // A test run that was started in the background would pass its deafness to Ctrl-C on.
    shell.args(["-c", &format!(r#"stty cols {COLUMNS} rows {ROWS} echo && exec env --default-signal=INT "$@""#), "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell.env_clear().env("TERM", "xterm");
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if let Some(folder) = command.get_current_dir() {
        shell.current_dir(folder);
    }
    shell
}

impl Terminal {
    pub fn start(command: &Command) -> Self {
        Self::spawn(sized(command))
    }

    /// Runs a command to its end with standard output on a terminal, no colour, and standard error kept apart.
    pub fn run(command: &Command) -> Output {
        let errors = NamedTempFile::with_prefix("kcp-stderr-").expect("a scratch file");
        let mut shell = sized(command);
        shell.env("NO_COLOR", "1").stderr(errors.reopen().expect("the scratch file"));
        let terminal = Self::spawn(shell);
        let code = match terminal.wait_for_exit() {
            WaitStatus::Exited(_, code) => code,
            _ => -1,
        };
        let stdout = String::from_utf8_lossy(&terminal.printed()).replace("\r\n", "\n");
        Output { command: describe(command), code, stdout, stderr: fs::read_to_string(errors).expect("text") }
    }

    fn spawn(command: Command) -> Self {
        let mut process = PtyProcess::new(command).expect("a pseudo-terminal");
        process.set_kill_timeout(Some(1000));
        let keyboard = process.get_file_handle().expect("the terminal's file");
        let mut display = keyboard.try_clone().expect("the terminal's file");
        let printed = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&printed);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 4096];
            // Reading fails once the command has closed its end.
            while let Ok(length @ 1..) = display.read(&mut buffer) {
                sink.lock().expect("the output").extend_from_slice(&buffer[..length]);
            }
        });
        Self { process, keyboard, printed, reader }
    }

    fn printed(&self) -> Vec<u8> {
        self.printed.lock().expect("the output").clone()
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).expect("an open terminal");
    }

    /// The rows as they look now, without the empty ones at the end.
    pub fn screen(&self) -> String {
        let [rows, columns] = [ROWS, COLUMNS].map(|size| size.try_into().expect("a size"));
        let mut parser = vt100::Parser::new(rows, columns, 0);
        parser.process(&self.printed());
        let rows: Vec<_> = parser.screen().rows(0, COLUMNS).map(|row| row.trim_end().to_owned()).collect();
        rows.join("\n").trim_end().to_owned()
    }

    /// Waits until the screen meets `condition`, and returns it. Fails at once if the command ends first.
    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&str) -> bool) -> String {
        wait_for(what, || {
            let has_ended = self.reader.is_finished();
            let screen = self.screen();
            if condition(&screen) {
                return Some(screen);
            }
            assert!(!has_ended, "the command ended before {what}:\n{screen}");
            None
        })
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> WaitStatus {
        wait_for("the command to end", || self.reader.is_finished().then_some(()));
        self.process.wait().expect("the command's status")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the screen\n{}", self.screen());
        }
    }
}
