//! Throwaway certificates.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// A certificate authority.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let root = CertifiedIssuer::self_signed(authority_named(name), new_key());
        Self(root.expect("a CA"))
    }

    /// An intermediate authority below this one.
    pub fn delegate(&self, name: &str) -> Self {
        let intermediate = CertifiedIssuer::signed_by(authority_named(name), new_key(), &self.0);
        Self(intermediate.expect("an intermediate CA"))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A serving certificate for `localhost` and `127.0.0.1`.
    pub fn loopback_server(&self) -> Identity {
        let names = ["localhost".to_owned(), "127.0.0.1".to_owned()];
        let params = CertificateParams::new(names).expect("valid names");
        self.issue(params, "localhost", ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A serving certificate for one name.
    pub fn server(&self, name: &str) -> Identity {
        let params = CertificateParams::new([name.to_owned()]).expect("a valid name");
        self.issue(params, "server", ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A client certificate that an API server reads as this user.
    pub fn client(&self, user: &str) -> Identity {
        let params = CertificateParams::default();
        self.issue(params, user, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(&self, mut params: CertificateParams, name: &str, purpose: ExtendedKeyUsagePurpose) -> Identity {
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages.push(purpose);
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).expect("a certificate");
        Identity { certificate: certificate.pem(), key: key.serialize_pem() }
    }
}

fn authority_named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

pub(crate) fn new_key() -> KeyPair {
    KeyPair::generate().expect("a key")
}
