//! Signatures on the curve P-521, which Go has and ring lacks.

use std::sync::Arc;

use p521::{
    SecretKey,
    ecdsa::{
        self, DerSignature, Signature, VerifyingKey,
        signature::{Signer as _, hazmat::PrehashVerifier},
    },
};
use ring::digest;
use rustls::{
    SignatureAlgorithm, SignatureScheme,
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, alg_id},
    sign::{Signer, SigningKey},
};

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

#[derive(Debug)]
struct Verification {
    id: AlgorithmIdentifier,
    hash: &'static digest::Algorithm,
}

static WITH_SHA256: Verification = Verification { id: alg_id::ECDSA_SHA256, hash: &digest::SHA256 };
static WITH_SHA384: Verification = Verification { id: alg_id::ECDSA_SHA384, hash: &digest::SHA384 };
static WITH_SHA512: Verification = Verification { id: alg_id::ECDSA_SHA512, hash: &digest::SHA512 };
/// TLS 1.3 takes the first, and a certificate may be signed with any.
static VERIFICATIONS: &[&dyn SignatureVerificationAlgorithm] = &[&WITH_SHA512, &WITH_SHA384, &WITH_SHA256];

pub(crate) fn added_to(usual: WebPkiSupportedAlgorithms) -> WebPkiSupportedAlgorithms {
    WebPkiSupportedAlgorithms {
        all: [usual.all, VERIFICATIONS].concat().leak(),
        mapping: [usual.mapping, &[(SCHEME, VERIFICATIONS)]].concat().leak(),
    }
}

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let key = VerifyingKey::from_sec1_bytes(public_key).map_err(|_| InvalidSignature)?;
        let signature = Signature::from_der(signature).map_err(|_| InvalidSignature)?;
        key.verify_prehash(digest::digest(self.hash, message).as_ref(), &signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.id
    }
}

#[derive(Clone, Debug)]
struct Key(ecdsa::SigningKey);

/// `None` if the key is not on this curve.
pub(crate) fn signing_key(key: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    Some(Arc::new(Key(SecretKey::from_der(key.secret_der()).ok()?.into())))
}

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as Box<dyn Signer>)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: DerSignature = self.0.sign(message);
        Ok(signature.as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}
