//! What the benchmarks share: running either tool, and printing the two times side by side.

use std::{path::Path, process::Command, time::Duration};

use kcp_tests::{Cluster, Run, timing::Samples, tools};
use serde_json::Value;

/// The plugin by itself, without the start of the kubectl that would call it.
pub fn plugin(cluster: &Cluster, words: &str) -> Command {
    let mut command = cluster.aim(tools::isolated(tools::plugin()));
    command.args(words.split_whitespace());
    command
}

pub fn kubectl(cluster: &Cluster, words: &str) -> Command {
    let mut command = cluster.kubectl_command();
    command.args(words.split_whitespace());
    command
}

/// The work of running a command that must succeed.
pub fn running(mut command: Command) -> impl FnMut() {
    move || drop(command.run().success())
}

/// The peer of a plan from files: kubectl reading them, and printing no more than names.
pub fn kubectl_reading(file: &Path) -> impl FnMut() + use<> {
    let mut command = tools::isolated(tools::kubectl());
    command.args(["annotate", "--local", "-o", "name", "read=yes", "-f"]).arg(file);
    running(command)
}

/// The peer of an apply: kubectl making the writes of the first plan in `envelope`.
pub fn kubectl_writing(cluster: &Cluster, envelope: &Value) {
    for step in envelope["plans"][0]["steps"].as_array().expect("steps") {
        let [namespace, kind, name] =
            ["namespace", "kind", "name"].map(|key| step["object"][key].as_str().unwrap_or("default"));
        let (words, input) = match step["action"].as_str() {
            Some("create") => ("create --validate=false -f -".to_owned(), step["manifest"].to_string()),
            Some("patch") => (
                format!("patch -n {namespace} {kind} {name} --type=json --patch-file=/dev/stdin"),
                step["patch"].to_string(),
            ),
            Some("delete") => (format!("delete -n {namespace} {kind} {name} --wait=false"), String::new()),
            Some("wait") => continue,
            other => panic!("no kubectl command stands for {other:?}"),
        };
        kubectl(cluster, &words).run_with_input(input).success();
    }
}

pub fn print_heading() {
    println!("| Work | kubectl-kcp | kubectl | Times as fast |\n|---|--:|--:|--:|");
}

pub fn print_row(work: &str, [ours, theirs]: [Samples; 2]) {
    let [ours, theirs] = [ours, theirs].map(|samples| samples.median());
    println!("| {work} | {} | {} | {:.1} |", rounded(ours), rounded(theirs), theirs.div_duration_f64(ours));
}

pub fn rounded(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds >= 1.0 => format!("{seconds:.2} s"),
        seconds if seconds >= 0.1 => format!("{:.0} ms", seconds * 1e3),
        seconds => format!("{:.1} ms", seconds * 1e3),
    }
}
