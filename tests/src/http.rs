//! A blocking HTTP client.

use std::error::Error;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::pki::Identity;
use crate::wait::PATIENCE;

pub type Failure = Box<dyn Error + Send + Sync>;

/// The runtime on which the harness does its I/O.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        // Tasks run only while some thread is in `block_on`. With tokio's other scheduler, the workspace's
        // shared features would make the plugin load the maths library at each start.
        std::thread::spawn(|| RUNTIME.block_on(std::future::pending::<()>()));
        Builder::new_current_thread().enable_all().build().expect("a runtime")
    });
    &RUNTIME
}

/// TLS settings that trust exactly the certificates of `ca_pem`.
pub fn trusting(ca_pem: &str) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(ca_pem.as_bytes()) {
        roots.add(certificate.expect("PEM")).expect("a CA");
    }
    #[expect(deprecated, reason = "ring is the workspace's one crypto provider")]
    let provider = rustls::crypto::ring::default_provider();
    ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("TLS versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
}

/// TLS settings for a server with this certificate.
pub fn serving(identity: &Identity) -> Arc<ServerConfig> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).expect("PEM");
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).expect("PEM");
    let config = ServerConfig::builder_with_provider(trusting("").crypto_provider().clone());
    let config = config.with_safe_default_protocol_versions().expect("TLS versions").with_no_client_auth();
    Arc::new(config.with_single_cert(vec![certificate], key).expect("a matching key"))
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body as JSON, whatever the status.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.text) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}): {} {}", self.status, self.text),
        }
    }

    /// The body as JSON, asserting a 2xx status.
    #[track_caller]
    pub fn success(&self) -> Value {
        assert!(self.is_success(), "{} {}", self.status, self.text);
        self.json()
    }

    /// The `Warning` headers, as sent.
    pub fn warnings(&self) -> Vec<String> {
        let values = self.headers.get_all("warning").iter();
        values.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).collect()
    }
}

/// HTTP/1.1, plain or over TLS, with connections kept open.
#[derive(Clone)]
pub struct Client(legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Client {
    /// For plain HTTP, `ca_pem` may be empty.
    pub fn trusting(ca_pem: &str) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(trusting(ca_pem))
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        Self(legacy::Client::builder(TokioExecutor::new()).build(connector))
    }

    pub fn get(&self, url: &str) -> Result<Response, Failure> {
        self.send(Request::get(url).body(Bytes::new())?)
    }

    pub fn send(&self, request: Request<Bytes>) -> Result<Response, Failure> {
        let exchange = async {
            let (head, body) = self.0.request(request.map(Full::new)).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            Ok(Response {
                status: head.status.as_u16(),
                headers: head.headers,
                text: String::from_utf8_lossy(&body).into_owned(),
            })
        };
        runtime().block_on(async { tokio::time::timeout(PATIENCE, exchange).await? })
    }
}
