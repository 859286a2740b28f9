//! Runs asynchronous work.

use futures::{FutureExt, StreamExt, stream};
use rustls::crypto::{
    CryptoProvider,
    ring::{self, kx_group},
};

use crate::outcome::{Failure, Result};

pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    install_cryptography();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::new(format!("cannot start: {error}")))?;
    let outcome = runtime.block_on(work);
    // A name lookup that timed out must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

/// Runs `limit` pieces of work at a time, and returns their results in the order given. They end in
/// any order, so that a slow one holds up only its own slot.
pub(crate) async fn side_by_side<T>(limit: usize, work: impl Iterator<Item = impl Future<Output = T>>) -> Vec<T> {
    let numbered = work.enumerate().map(|(index, piece)| piece.map(move |result| (index, result)));
    let mut results: Vec<_> = stream::iter(numbered).buffer_unordered(limit).collect().await;
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The library's first key exchange, P-384, would take half of a plan's CPU time. kubectl prefers X25519 too.
fn install_cryptography() {
    #[expect(deprecated, reason = "ring is the workspace's one crypto provider")]
    let usual = ring::default_provider();
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    let _ = CryptoProvider { kx_groups, ..usual }.install_default();
}
