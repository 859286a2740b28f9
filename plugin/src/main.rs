//! `kubectl kcp`: arguments, reading objects, rendering plans and executing them. The rules are in
//! `kcp-shared`.

#![warn(unreachable_pub)]

mod arguments;
mod cluster;
mod commands;
mod completion;
mod connection;
mod execute;
mod files;
mod invocation;
mod management_cluster;
mod manifests;
mod outcome;
mod plan_key;
mod render;
mod repository;
mod runtime;
mod source;
mod terminal;

use std::process::ExitCode;

fn main() -> ExitCode {
    let outcome = commands::run(commands::parse()).and_then(|exit| terminal::check_stdout().map(|()| exit));
    outcome.unwrap_or_else(|failure| terminal::report(&failure)).into()
}
