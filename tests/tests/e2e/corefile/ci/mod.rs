//! What a pipeline is told about the files of a Git repository.

mod charts;
mod commits;
mod faults;
mod keys;
mod kustomize;

use std::fs;

use kcp_tests::{Output, Run, tools, tools::shared_path};
use serde_json::Value;

use super::{Folder, errors, findings};

/// A file of the outside set of Git repositories. Ask for the [`repository`] first.
fn example(name: &str) -> String {
    let set = if name.starts_with("manifests/") { "data/dns" } else { "data/dns/repositories" };
    fs::read_to_string(shared_path(set).unwrap().join(name)).unwrap()
}

/// A working folder with a copy of that set, if it is there.
fn repository() -> Option<Folder> {
    let (set, folder) = (shared_path("data/dns")?, Folder::with(&[]));
    let sources = [set.join("repositories/."), set.join("manifests")];
    tools::isolated("cp").args(["-r", "--no-preserve=mode"]).args(sources).arg(folder.path("")).run().success();
    Some(folder)
}

fn plans(output: &Output) -> Vec<Value> {
    output.json()["plans"].as_array().unwrap().clone()
}

fn statuses(output: &Output) -> Vec<String> {
    plans(output).iter().map(|plan| plan["status"].as_str().unwrap().to_owned()).collect()
}
