//! Judges a server's certificate. Like Go, and unlike the Web's rules, it also accepts one that is
//! itself among the trusted certificates.

use std::sync::LazyLock;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{
        CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
        verify_tls13_signature_with_raw_key,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_parser::{certificate::X509Certificate, parse_x509_certificate};

use super::p521;

static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    p521::added_to(CryptoProvider::get_default().expect("installed at the start").signature_verification_algorithms)
});

#[derive(Debug)]
pub(crate) enum Verifier {
    Trusting {
        certificates: Vec<CertificateDer<'static>>,
        roots: RootCertStore,
    },
    /// `insecure-skip-tls-verify`.
    Anyone,
}

impl Default for Verifier {
    fn default() -> Self {
        Self::trusting(Vec::new())
    }
}

impl Verifier {
    pub(crate) fn trusting(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Self::Trusting { certificates, roots }
    }
}

fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    Ok(parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?.1)
}

fn check_dates(certificate: &CertificateDer<'_>, now: UnixTime) -> Result<(), Error> {
    let (validity, now) = (parse(certificate)?.validity().clone(), now.as_secs().cast_signed());
    if now < validity.not_before.timestamp() {
        Err(CertificateError::NotValidYet.into())
    } else if now > validity.not_after.timestamp() {
        Err(CertificateError::Expired.into())
    } else {
        Ok(())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Self::Trusting { certificates, roots } = self {
            let parsed = ParsedCertificate::try_from(leaf)?;
            if certificates.contains(leaf) {
                check_dates(leaf, now)?;
            } else {
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, ALGORITHMS.all)?;
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &ALGORITHMS)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Trusting { .. } => verify_tls13_signature(message, certificate, signature, &ALGORITHMS),
            // Only the key matters, so the certificate may be of X.509 v1, which the library refuses.
            Self::Anyone => {
                let key = parse(certificate)?.tbs_certificate.subject_pki.raw.into();
                verify_tls13_signature_with_raw_key(message, &key, signature, &ALGORITHMS)
            }
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}
