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
mod source;

use std::process::ExitCode;

fn main() -> ExitCode {
    let cli = commands::parse();
    #[expect(deprecated, reason = "ring is the workspace's one crypto provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.map_err(|error| outcome::Failure::new(format!("cannot start: {error}"))).and_then(|runtime| {
            let outcome = runtime.block_on(commands::run(cli));
            // A name lookup that timed out must not keep the process alive.
            runtime.shutdown_background();
            outcome
        });
    outcome.unwrap_or_else(|failure| failure.report()).into()
}
