//! The admission webhook: a TLS server, a cache of cluster objects, certificates and metrics.
//!
//! It decides nothing itself. Every verdict comes from [`kcp_shared::admission`].

#![warn(unreachable_pub)]

mod api_server;
mod cache;
mod certificates;
mod json;
mod lanes;
mod lookup;
mod metrics;
mod options;
mod registration;
mod request;
mod response;
mod reviewer;
mod routes;
mod server;

use std::{
    error::Error,
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use clap::Parser;
use kcp_shared::corefile::Knowledge;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{Level, error, info, warn};
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    cache::Cache,
    certificates::{Certificates, files::Files, managed::Manager},
    lanes::Lanes,
    lookup::Lookup,
    metrics::Metrics,
    options::{Options, read_text},
    reviewer::Reviewer,
    routes::{AdminRoutes, ReviewRoutes},
    server::{Lifecycle, Listener},
};

#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error(transparent)]
    Connect(#[from] api_server::ConnectError),
    #[error("cannot use --data {0}: {1}")]
    Data(PathBuf, Box<dyn Error>),
    #[error(
        "there is no cluster to keep certificates in: give --kubeconfig, or --tls-cert-file and --tls-private-key-file"
    )]
    NoCertificates,
    #[error(transparent)]
    CertificateFiles(#[from] certificates::files::FilesError),
    #[error("cannot listen on {0} {1}: {2}")]
    Listen(&'static str, SocketAddr, io::Error),
    #[error("cannot start a thread: {0}")]
    Threads(io::Error),
    #[error("cannot handle signals: {0}")]
    Signals(#[from] io::Error),
}

// One thread serves thousands of reviews a second. It hands the costly ones to the lanes.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(io::stderr);
    // The client library's own messages can quote objects, the Secret among them.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target(module_path!(), Level::INFO)).init();
    std::panic::set_hook(Box::new(|panic| {
        error!(at = panic.location().map(ToString::to_string), "internal error");
    }));
    run(options).await.unwrap_or_else(|cause| {
        error!("{cause}");
        ExitCode::from(2)
    })
}

async fn run(options: Options) -> Result<ExitCode, StartError> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop_requested = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    let knowledge = options.data.as_deref().map_or_else(|| Ok(Knowledge::builtin()), load_data)?;
    let metrics = Arc::new(Metrics::new());
    let certificates = Arc::new(Certificates::new(metrics.clone()));
    let client = api_server::connect(options.kubeconfig.clone()).await?;
    if client.is_none() {
        warn!("no --kubeconfig and not in a pod: only the rules that need no other object apply");
    }
    let lookup = Lookup::new(client.clone());
    let cache = Cache::start(client.clone(), &options, metrics.clone());
    if let Some((certificate, key)) = options.tls_cert_file.clone().zip(options.tls_private_key_file.clone()) {
        tokio::spawn(Files::load(certificate, key, certificates.clone())?.follow());
    } else {
        let client = client.ok_or(StartError::NoCertificates)?;
        tokio::spawn(Manager::new(client, &options, certificates.clone(), cache.clone()).run());
    }

    let bind = |flag, address| Listener::bind(address).map_err(|cause| StartError::Listen(flag, address, cause));
    let (reviews, admin) = (bind("--listen", options.listen)?, bind("--admin-listen", options.admin_listen)?);
    info!(listen = %reviews.address, admin_listen = %admin.address, version = env!("CARGO_PKG_VERSION"), "listening");
    let lifecycle = Arc::new(Lifecycle::default());
    let lanes = Lanes::start().map_err(StartError::Threads)?;
    let reviewer = Reviewer::new(&options, knowledge, lanes, cache.clone(), lookup, metrics.clone());
    let review_routes = ReviewRoutes::new(reviewer, metrics.clone());
    let serving = tokio::spawn(reviews.serve(Some(certificates.acceptor()), review_routes, lifecycle.clone()));
    let admin_routes = AdminRoutes { metrics, cache, certificates, lifecycle: lifecycle.clone() };
    // Probes are answered to the very end.
    tokio::spawn(admin.serve(None, admin_routes, Arc::default()));

    stop_requested().await;
    info!("draining");
    let drained = async {
        lifecycle.drain(options.shutdown_delay).await;
        serving.await
    };
    tokio::select! {
        _ = drained => Ok(ExitCode::SUCCESS),
        () = stop_requested() => {
            warn!("stopped by a second signal before draining");
            Ok(ExitCode::FAILURE)
        }
    }
}

fn load_data(path: &Path) -> Result<&'static Knowledge, StartError> {
    let load = || Ok(Knowledge::with_overlay(&read_text(path)?)?);
    let knowledge = load().map_err(|cause| StartError::Data(path.to_owned(), cause))?;
    Ok(Box::leak(Box::new(knowledge)))
}
