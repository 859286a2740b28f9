//! A CA and the one serving certificate that it signed.
//!
//! The CA's key is dropped after signing, so there is none to steal, and a renewal replaces both.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use super::{Pair, expiry_of};
use crate::api_server::crypto;

/// How far the API server's clock may lag behind ours.
const BACKDATING: Duration = Duration::from_hours(1);

const CA: &str = "ca.crt";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

pub(crate) type SecretData = BTreeMap<String, ByteString>;
pub(crate) type Ca = CertificateDer<'static>;

#[derive(Clone, Debug)]
pub(crate) struct Generation {
    pub ca: Ca,
    pub pair: Pair,
}

impl Generation {
    /// What a Secret holds, if a client that trusts its CA would accept it for `host` at `now`.
    pub(crate) fn read(data: &SecretData, host: &str, now: Timestamp) -> Option<Self> {
        let ca = CertificateDer::from_pem_slice(&data.get(CA)?.0).ok()?;
        let pair = Pair::from_pem(&data.get(CERTIFICATE)?.0, &data.get(KEY)?.0, now).ok()?;
        let mut roots = RootCertStore::empty();
        roots.add(ca.clone()).ok()?;
        let client = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto().into()).build().ok()?;
        let (leaf, intermediates) = pair.key.cert.split_first()?;
        let now = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
        client.verify_server_cert(leaf, intermediates, &ServerName::try_from(host).ok()?, &[], now).ok()?;
        Some(Self { ca, pair })
    }

    pub(crate) fn issue(host: &str, now: Timestamp, lifetime: Duration) -> Result<SecretData, rcgen::Error> {
        let params = |name: String, hosts: Vec<String>| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = (SystemTime::from(now) - BACKDATING).into();
            params.not_after = (SystemTime::from(now) + lifetime).into();
            Ok::<_, rcgen::Error>(params)
        };
        // Go looks for an issuer by name, so the CAs of one bundle are named apart.
        let mut ca = params(format!("kcp-webhook CA {now}"), Vec::new())?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut leaf = params("kcp-webhook".to_owned(), vec![host.to_owned()])?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let files = [(CA, ca.pem()), (CERTIFICATE, leaf.signed_by(&key, &ca)?.pem()), (KEY, key.serialize_pem())];
        Ok(files.into_iter().map(|(name, pem)| (name.to_owned(), ByteString(pem.into_bytes()))).collect())
    }
}

/// The CAs that a registration must trust.
pub(crate) struct Trust<'a> {
    /// Those of the Secret's certificate and of the one that this replica serves.
    pub required: Vec<&'a Ca>,
    /// Whether another replica may still serve a certificate from an earlier CA.
    pub keep_others: bool,
    pub now: Timestamp,
}

impl Trust<'_> {
    /// The `caBundle` that should replace `current`, unless that one will do.
    pub(crate) fn corrected_bundle(&self, current: &[u8]) -> Option<String> {
        let current: Vec<Ca> = CertificateDer::pem_slice_iter(current).map_while(Result::ok).collect();
        let in_use = |ca: &Ca| self.keep_others && expiry_of(ca).is_some_and(|expiry| expiry > self.now);
        let mut wanted: Vec<&Ca> = current.iter().filter(|ca| self.required.contains(ca) || in_use(ca)).collect();
        for ca in &self.required {
            if !wanted.contains(ca) {
                wanted.push(ca);
            }
        }
        (!current.iter().eq(wanted.iter().copied())).then(|| wanted.into_iter().map(pem).collect())
    }
}

fn pem(ca: &Ca) -> String {
    let lines: String = ca.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "kcp-webhook.kcp-system.svc";
    const DAY: Duration = Duration::from_hours(24);
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn ca_issued(at: Timestamp) -> Ca {
        Generation::read(&Generation::issue(HOST, at, DAY).unwrap(), HOST, at).unwrap().ca
    }

    #[test]
    fn a_secret_is_used_only_if_a_client_would_accept_it() {
        let data = Generation::issue(HOST, NOW, DAY).unwrap();
        assert_eq!(Generation::read(&data, HOST, NOW).unwrap().pair.expires, NOW + DAY);
        assert!(Generation::read(&data, HOST, NOW - BACKDATING / 2).is_some());
        assert!(Generation::read(&data, HOST, NOW + DAY).is_none());
        assert!(Generation::read(&data, "other.kcp-system.svc", NOW).is_none());
        let other = Generation::issue(HOST, NOW, DAY).unwrap();
        for file in [CA, CERTIFICATE, KEY] {
            for replacement in [other[file].clone(), ByteString(b"garbage".to_vec())] {
                let mut damaged = data.clone();
                damaged.insert(file.to_owned(), replacement);
                assert!(Generation::read(&damaged, HOST, NOW).is_none(), "{file}");
            }
        }
    }

    #[test]
    fn an_earlier_ca_stays_trusted_until_the_overlap_ends_or_it_expires() {
        let (expired, earlier, latest) = (ca_issued(NOW - DAY * 2), ca_issued(NOW - DAY / 2), ca_issued(NOW));
        let trust = |keep_others| Trust { required: vec![&latest], keep_others, now: NOW };
        let both = trust(true).corrected_bundle((pem(&expired) + &pem(&earlier)).as_bytes()).unwrap();
        assert_eq!(both, pem(&earlier) + &pem(&latest));
        assert_eq!(trust(true).corrected_bundle(both.as_bytes()), None);
        assert_eq!(trust(false).corrected_bundle(both.as_bytes()), Some(pem(&latest)));
        assert_eq!(trust(true).corrected_bundle(b"\n"), Some(pem(&latest)));
    }
}
