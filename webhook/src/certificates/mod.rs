//! The certificate that the server presents, which can change between two connections.

pub(crate) mod files;
mod generation;
pub(crate) mod managed;

use std::sync::{Arc, PoisonError, RwLock};

use jiff::Timestamp;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use crate::{api_server::crypto, metrics::Metrics};

/// None of these quotes the key or the certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PairError {
    #[error("the certificate is not PEM-encoded X.509")]
    Certificate,
    #[error("the key is not an unencrypted PEM private key")]
    Key,
    #[error("the key does not belong to the first certificate, or is of an unsupported kind")]
    Mismatch,
    #[error("the certificate expired at {0}")]
    Expired(Timestamp),
}

/// A chain with its key, known to belong together.
#[derive(Clone, Debug)]
pub(crate) struct Pair {
    key: Arc<CertifiedKey>,
    expires: Timestamp,
}

impl Pair {
    pub(crate) fn from_pem(chain: &[u8], key: &[u8], now: Timestamp) -> Result<Self, PairError> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let chain = chain.map_err(|_| PairError::Certificate)?;
        let expires = chain.first().and_then(|leaf| expiry_of(leaf)).ok_or(PairError::Certificate)?;
        if expires <= now {
            return Err(PairError::Expired(expires));
        }
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| PairError::Key)?;
        let key = CertifiedKey::from_der(chain, key, &crypto()).map_err(|_| PairError::Mismatch)?;
        Ok(Self { key: Arc::new(key), expires })
    }
}

fn expiry_of(certificate: &[u8]) -> Option<Timestamp> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    // "No expiry" is written as the end of the year 9999, which is just past what `Timestamp` holds.
    Some(Timestamp::from_second(certificate.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX))
}

#[derive(Debug)]
pub(crate) struct Certificates {
    served: RwLock<Option<Pair>>,
    metrics: Arc<Metrics>,
}

impl Certificates {
    pub(crate) fn new(metrics: Arc<Metrics>) -> Self {
        Self { served: RwLock::default(), metrics }
    }

    pub(crate) fn acceptor(self: &Arc<Self>) -> TlsAcceptor {
        let mut config = ServerConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions()
            .expect("ring supports TLS 1.2 and 1.3")
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Arc::new(config).into()
    }

    pub(crate) fn are_valid(&self) -> bool {
        self.served().is_some_and(|pair| pair.expires > Timestamp::now())
    }

    fn served(&self) -> Option<Pair> {
        self.served.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn serve(&self, pair: Pair) {
        info!(expires = %pair.expires, "serving a certificate");
        self.metrics.certificate_expiry.set(pair.expires.as_second());
        *self.served.write().unwrap_or_else(PoisonError::into_inner) = Some(pair);
    }

    fn report(&self, cause: impl std::fmt::Display) {
        warn!(%cause, "the served certificate stays as it is");
        self.metrics.certificate_errors.inc();
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.served().map(|pair| pair.key)
    }
}
