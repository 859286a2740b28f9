//! `kubectl kcp`: arguments, reading objects, rendering plans and executing them. The rules are in
//! `kcp-shared`.

mod arguments;
mod cluster;
mod cluster_api;
mod commands;
mod completion;
mod execute;
mod files;
mod invocation;
mod outcome;
mod plan_key;
mod render;
mod repository;
mod runtime;
mod source;

use std::process::ExitCode;

fn main() -> ExitCode {
    commands::run(commands::parse()).unwrap_or_else(|failure| failure.report()).into()
}
