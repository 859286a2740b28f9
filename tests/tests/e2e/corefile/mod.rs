//! The `corefile-` commands, through the real binary.

mod answers;
mod check;
mod ci;
mod cluster;
mod field_reports;
mod limits;
mod manifests;
mod migrate;

use std::{fs, path::PathBuf, process::Command};

use kcp_tests::{Output, Run, repository_path, tools};
use serde_json::Value;

/// Loads on 1.6.7, and from 1.7.0 only without its third line.
const OLD: &str = ".:53 {\n    kubernetes cluster.local {\n        upstream\n        ttl 5\n    }\n    forward . 192.0.2.1 # ours\n}\n";
const UP: &str = "--from 1.6.7 --to 1.8.4";

fn without_upstream(text: &str) -> String {
    text.split_inclusive('\n').filter(|line| line.trim() != "upstream").collect()
}

/// A ConfigMap and Deployment at 1.6.7, with `upstream` on line 16.
pub fn example_cluster() -> String {
    fs::read_to_string(repository_path("tests/examples/cluster.yaml")).unwrap()
}

fn config_map(name: &str, key: &str, text: &str) -> String {
    let block: String = text.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  namespace: kube-system\ndata:\n  {key}: |\n{block}"
    )
}

/// A working folder for commands.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = tools::isolated(tools::plugin());
        command.args(line.split_whitespace()).current_dir(&self.0);
        command
    }

    pub fn check(&self, arguments: &str) -> Output {
        self.command(&format!("corefile-check {arguments}")).run()
    }

    fn migrate(&self, arguments: &str) -> Output {
        self.command(&format!("corefile-migrate {arguments}")).run()
    }

    /// Runs a script in which `kcp` is the plugin.
    pub fn shell(&self, script: &str) -> Output {
        let script = format!("kcp() {{ \"$0\" \"$@\"; }}; {script}");
        tools::isolated("sh").args(["-c", &script]).arg(tools::plugin()).current_dir(&self.0).run()
    }
}

/// Each finding of `-o json` as `severity code file:line:column`.
fn findings(output: &Output) -> Vec<String> {
    let envelope = output.json();
    let all = envelope["plans"].as_array().unwrap().iter().flat_map(|plan| plan["findings"].as_array().unwrap());
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    all.map(|finding| {
        let place = finding.get("location").map(|at| format!(" {}:{}:{}", text(&at["file"]), at["line"], at["column"]));
        format!("{} {}{}", text(&finding["severity"]), text(&finding["code"]), place.unwrap_or_default())
    })
    .collect()
}

fn errors(output: &Output) -> Vec<String> {
    findings(output).iter().filter_map(|finding| Some(finding.strip_prefix("error ")?.to_owned())).collect()
}
