//! Commands run in one scratch folder, and the record of what they printed.

use std::{fs, path::PathBuf, process::Command};

use kcp_tests::{Output, Run, terminal::Terminal, tools};
use serde_json::Value;
use tempfile::TempDir;

pub struct Transcript {
    folder: TempDir,
    record: String,
    settings: insta::Settings,
}

impl Transcript {
    pub fn new() -> Self {
        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path("expected");
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        // The digest of what is withheld has a random salt.
        settings.add_filter(r#""digest": "[\w-]+:[\w-]{43}""#, r#""digest": "[SALTED]""#);
        Self { folder: TempDir::with_prefix("kcp-snapshot-").unwrap(), record: String::new(), settings }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn write_objects(&self, name: &str, objects: &[Value]) {
        let documents: Vec<_> = objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
        self.write(name, &documents.join("---\n"));
    }

    /// Replaces what differs from run to run.
    pub fn filter(&mut self, pattern: &str, replacement: &str) {
        self.settings.add_filter(pattern, replacement);
    }

    /// The plugin refuses this API URL, so that no mistake here can reach the built-in repositories.
    fn command(&self, line: &str) -> Command {
        let mut command = tools::isolated(tools::plugin());
        command.args(line.split_whitespace()).current_dir(&self.folder);
        command.env("HOME", self.folder.path()).env("GITHUB_API_URL", "refused");
        command
    }

    /// On a terminal of 80 columns.
    pub fn text(&mut self, line: &str) {
        self.add(line, &Terminal::run(&self.command(line)));
    }

    /// Into a pipe, where nothing is wrapped.
    pub fn piped(&mut self, line: &str) {
        self.add(&format!("{line} | cat"), &self.command(line).run());
    }

    pub fn json(&mut self, line: &str) {
        let line = format!("{line} -o json");
        self.add(&line, &self.command(&line).run());
    }

    pub fn text_and_json(&mut self, line: &str) {
        self.text(line);
        self.json(line);
    }

    fn add(&mut self, line: &str, output: &Output) {
        self.note(&format!("$ kubectl kcp {line}\nexit status: {}", output.code));
        for (name, text) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
            if !text.is_empty() {
                self.record += &format!("--- {name}\n{text}");
            }
        }
    }

    /// Records a file that a command has written.
    pub fn show(&mut self, name: &str) {
        self.note(&format!("$ cat {name}\n{}", fs::read_to_string(self.path(name)).unwrap()));
    }

    pub fn note(&mut self, text: &str) {
        self.record += &format!("\n{text}\n");
    }

    /// Compares the record with `expected/NAME.snap`.
    pub fn check(self, name: &str) {
        // A release is no change of output.
        let mut record = self.record;
        for lead in ["kubectl-kcp ", "kubectl kcp ", "\"version\": \""] {
            record = record.replace(&format!("{lead}{}", env!("CARGO_PKG_VERSION")), &format!("{lead}[VERSION]"));
        }
        self.settings.bind(|| insta::assert_snapshot!(name, record.trim_start()));
    }
}
