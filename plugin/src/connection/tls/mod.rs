//! TLS settings that accept the certificates and keys that kubectl accepts.

mod p521;
mod verifier;

use std::{error::Error, io, iter, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, InconsistentKeys,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

use self::verifier::Verifier;
use super::{address::Address, kubeconfig::Cluster};
use crate::{
    files,
    outcome::{Failure, Result},
};

const WAY_ROUND: &str = "run `kubectl proxy` beside this command, and pass --server http://127.0.0.1:8001";
const GET_ANEW: &str = "get the kubeconfig anew";
const MAX_PEM_BYTES: usize = 16 << 20;

/// Whom to accept as the server. By default, nobody.
#[derive(Default)]
pub(crate) struct Trust {
    /// In PEM; empty where the system's authorities are trusted.
    pub authorities: Vec<u8>,
    /// What to ask for and expect in place of the server's host.
    pub server_name: Option<ServerName<'static>>,
    verifier: Arc<Verifier>,
}

/// Both in PEM.
#[derive(PartialEq)]
pub(crate) struct ClientCertificate {
    pub chain: Vec<u8>,
    pub key: Vec<u8>,
}

/// The content of the kubeconfig's `field` or `field-data`.
pub(crate) fn file_or_data(field: &str, file: &str, data: &str) -> Result<Option<Vec<u8>>> {
    let not_base64 = || Failure::new(format!("the kubeconfig's `{field}-data` is not base64")).with_fix(GET_ANEW);
    let too_large = || Failure::new(format!("{file} is too large for a `{field}`"));
    match (file, data) {
        ("", "") => Ok(None),
        (file, "") => files::read_bytes(file.as_ref(), MAX_PEM_BYTES, too_large).map(Some),
        ("", data) => BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).map(Some).map_err(|_| not_base64()),
        _ => Err(Failure::new(format!("the kubeconfig has both `{field}` and `{field}-data`")).with_fix("remove one")),
    }
}

fn certificates_in(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
    if found.is_empty() {
        return Err(Failure::new(format!("{what} holds no certificate in PEM")).with_fix(GET_ANEW));
    }
    Ok(found)
}

impl Trust {
    pub(crate) fn of(cluster: &Cluster) -> Result<Self> {
        let authorities =
            file_or_data("certificate-authority", &cluster.certificate_authority, &cluster.certificate_authority_data)?;
        let verifier = match (&authorities, cluster.insecure_skip_tls_verify) {
            (Some(_), true) => {
                let message = "the cluster has both a certificate authority and `insecure-skip-tls-verify`";
                return Err(Failure::new(message).with_fix("remove one from the kubeconfig or the flags"));
            }
            (Some(pem), false) => Verifier::trusting(certificates_in(pem, "the certificate authority")?),
            (None, true) => Verifier::Anyone,
            (None, false) => Verifier::trusting(rustls_native_certs::load_native_certs().certs),
        };
        let server_name = match cluster.tls_server_name.as_str() {
            "" => None,
            name => Some(ServerName::try_from(name.to_owned()).map_err(|_| {
                Failure::new(format!("the TLS server name `{name}` is not a host name or an IP address"))
            })?),
        };
        Ok(Self { authorities: authorities.unwrap_or_default(), server_name, verifier: Arc::new(verifier) })
    }
}

pub(crate) fn client_config(trust: &Trust, certificate: Option<&ClientCertificate>) -> Result<ClientConfig> {
    let provider = CryptoProvider::get_default().expect("installed at the start");
    let config = ClientConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()
        .expect("the provider has TLS 1.2 and 1.3")
        .dangerous()
        .with_custom_certificate_verifier(trust.verifier.clone());
    let Some(certificate) = certificate else { return Ok(config.with_no_client_auth()) };
    Ok(config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified(certificate, provider)?))))
}

fn certified(certificate: &ClientCertificate, provider: &CryptoProvider) -> Result<CertifiedKey> {
    let chain = certificates_in(&certificate.chain, "the client certificate")?;
    let key = PrivateKeyDer::from_pem_slice(&certificate.key)
        .map_err(|_| Failure::new("the client key holds no unencrypted private key in PEM").with_fix(GET_ANEW))?;
    let key = provider.key_provider.load_private_key(key.clone_key()).ok().or_else(|| p521::signing_key(&key));
    let unsupported =
        "the client key is not supported: it must be Ed25519, P-256, P-384, P-521, or RSA of 2048 to 4096 bits";
    let key = key.ok_or_else(|| Failure::new(unsupported).with_fix(WAY_ROUND))?;
    let certified = CertifiedKey::new(chain, key);
    // The library cannot parse an X.509 v1 certificate to compare its key, but the server can judge it.
    if let Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) = certified.keys_match() {
        return Err(Failure::new("the client key is not that of the client certificate").with_fix(GET_ANEW));
    }
    Ok(certified)
}

/// The failure behind an error of the handshake, if it is one that trying again will not mend.
pub(crate) fn explain(error: &(dyn Error + 'static), server: &Address) -> Option<Failure> {
    // An I/O error's `source` skips the error that it wraps.
    let mut causes = iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &dyn Error),
        None => error.source(),
    });
    let error = causes.find_map(|cause| cause.downcast_ref::<rustls::Error>())?;
    let (cause, fix) = match error {
        rustls::Error::InvalidCertificate(fault) => match fault {
            CertificateError::UnknownIssuer | CertificateError::BadSignature => (
                "its certificate is not signed by a trusted authority, with a key of at least 2048 bits".to_owned(),
                "check the cluster's `certificate-authority` in the kubeconfig",
            ),
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                (fault.to_string(), "use a name that the certificate has, or pass it as --tls-server-name")
            }
            CertificateError::Expired
            | CertificateError::ExpiredContext { .. }
            | CertificateError::NotValidYet
            | CertificateError::NotValidYetContext { .. } => (
                "its certificate has expired, or is not valid yet".to_owned(),
                "check this machine's clock, and run `kubeadm certs check-expiration` on a control-plane Node",
            ),
            _ => (format!("its certificate is of a kind that is not supported ({fault})"), WAY_ROUND),
        },
        rustls::Error::PeerIncompatible(_)
        | rustls::Error::AlertReceived(AlertDescription::HandshakeFailure | AlertDescription::ProtocolVersion) => (
            "it offers no TLS 1.2 or 1.3 cipher with ECDHE and AES-GCM or ChaCha20, or demands a client certificate"
                .to_owned(),
            WAY_ROUND,
        ),
        rustls::Error::InvalidMessage(_) => {
            ("it does not speak TLS".to_owned(), "check the scheme and the port of the server's address")
        }
        _ => return None,
    };
    Some(Failure::new(format!("cannot set up TLS with {}: {cause}", server.authority())).with_fix(fix))
}
