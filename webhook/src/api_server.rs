//! The connection to the API server.

use std::{error::Error, path::PathBuf, time::Duration};

use kube::{
    config::{KubeConfigOptions, Kubeconfig},
    runtime::watcher,
};
use rustls::crypto::CryptoProvider;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectError {
    #[error("cannot use --kubeconfig {0}: {1}")]
    Kubeconfig(PathBuf, &'static str),
    #[error("cannot use the pod's service account: {0}")]
    ServiceAccount(kube::config::InClusterError),
    #[error("cannot set up the connection to the API server: {0}")]
    Client(kube::Error),
}

/// Never falls back to a kubeconfig that was not named, since the webhook writes to its cluster.
pub(crate) async fn connect(kubeconfig: Option<PathBuf>) -> Result<Option<kube::Client>, ConnectError> {
    // Fails only if a provider is installed already.
    let _ = crypto().install_default();
    let mut config = match kubeconfig {
        Some(path) => {
            // The parser's own message would quote the file, tokens and all.
            let refuse = |problem| ConnectError::Kubeconfig(path.clone(), problem);
            let file = Kubeconfig::read_from(&path).map_err(|cause| match cause {
                kube::config::KubeconfigError::ReadConfig(..) => refuse("the file is missing or unreadable"),
                _ => refuse("it is not a kubeconfig"),
            })?;
            let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            config.map_err(|_| refuse("its current context names no usable cluster and user"))?
        }
        // This takes the API server's IP address from the environment, so it needs no cluster DNS.
        None if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
            kube::Config::incluster_env().map_err(ConnectError::ServiceAccount)?
        }
        None => return Ok(None),
    };
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(5));
    kube::Client::try_from(config).map(Some).map_err(ConnectError::Client)
}

/// Why a call to the API server failed, without the text of any object.
pub(crate) fn failure(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        kube::Error::SerdeError(_) => "the API server's answer cannot be read".to_owned(),
        _ => {
            let root = std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last();
            format!("the API server is out of reach: {}", root.unwrap_or(error))
        }
    }
}

/// RBAC that is limited to a name allows only the lists and watches that select that name.
pub(crate) fn named(name: &str) -> watcher::Config {
    every().fields(&format!("metadata.name={name}"))
}

/// The server ends each watch after this many seconds. One that has not ended five seconds later has gone
/// silent, and is made again.
pub(crate) fn every() -> watcher::Config {
    watcher::Config::default().timeout(30)
}

pub(crate) fn crypto() -> CryptoProvider {
    #[expect(deprecated, reason = "ring is the workspace's one crypto provider")]
    rustls::crypto::ring::default_provider()
}
