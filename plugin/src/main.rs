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

use rustls::crypto::{
    CryptoProvider,
    ring::{self, kx_group},
};

fn main() -> ExitCode {
    let cli = commands::parse();
    install_cryptography();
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

/// The library's first key exchange, P-384, would take half of a plan's CPU time. kubectl prefers X25519 too.
fn install_cryptography() {
    #[expect(deprecated, reason = "ring is the workspace's one crypto provider")]
    let usual = ring::default_provider();
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    let _ = CryptoProvider { kx_groups, ..usual }.install_default();
}
