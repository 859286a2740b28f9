//! Posts reviews over TLS connections of its own, one at a time or as fast as they are answered.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::future::try_join_all;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::http::{Failure, runtime, trusting};
use crate::timing::Samples;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
}

/// A TLS server on loopback.
#[derive(Clone)]
pub struct Target {
    address: SocketAddr,
    host: &'static str,
    protocol: Protocol,
    tls: TlsConnector,
}

pub enum Connection {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Target {
    /// The server at `address`, whose certificate `ca_pem` must vouch for as `host`.
    pub fn new(address: SocketAddr, host: &'static str, ca_pem: &str, protocol: Protocol) -> Self {
        let mut config = trusting(ca_pem);
        config.alpn_protocols = vec![if protocol == Protocol::Http2 { "h2" } else { "http/1.1" }.into()];
        // A resumed session would skip the certificate.
        config.resumption = rustls::client::Resumption::disabled();
        Self { address, host, protocol, tls: Arc::new(config).into() }
    }

    pub async fn handshake(&self) -> Result<TlsStream<TcpStream>, Failure> {
        let tcp = TcpStream::connect(self.address).await?;
        tcp.set_nodelay(true)?;
        Ok(self.tls.connect(self.host.try_into()?, tcp).await?)
    }

    pub async fn connect(&self) -> Result<Connection, Failure> {
        let stream = TokioIo::new(self.handshake().await?);
        Ok(if self.protocol == Protocol::Http2 {
            let (sender, driver) = http2::handshake(TokioExecutor::new(), stream).await?;
            tokio::spawn(driver);
            Connection::Http2(sender)
        } else {
            let (sender, driver) = http1::handshake(stream).await?;
            tokio::spawn(driver);
            Connection::Http1(sender)
        })
    }

    /// Posts one body on a new connection.
    pub fn post_once(&self, path: &str, body: impl Into<Bytes>) -> Result<Bytes, Failure> {
        runtime().block_on(async { self.connect().await?.post(path, body.into()).await })
    }

    /// Posts `count` bodies over as many `connections`, and times each. Every answer must hold `expected`.
    pub fn load(&self, connections: usize, count: usize, path: &str, body: &Bytes, expected: &str) -> Samples {
        let worker = || async {
            let mut connection = self.connect().await?;
            let mut latencies = Vec::new();
            for _ in 0..count.div_ceil(connections) {
                let started = Instant::now();
                let answer = connection.post(path, body.clone()).await?;
                latencies.push(started.elapsed());
                let answer = String::from_utf8_lossy(&answer);
                assert!(answer.contains(expected), "expected {expected} in {answer}");
            }
            Ok::<_, Failure>(latencies)
        };
        // On one thread, so that the load leaves a core to the server.
        let one_thread = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let latencies = one_thread.block_on(try_join_all((0..connections).map(|_| worker())));
        Samples(latencies.expect("every review to be answered").concat())
    }
}

impl Connection {
    /// Fails on any status but 200.
    pub async fn post(&mut self, path: &str, body: Bytes) -> Result<Bytes, Failure> {
        let post = |uri: &str| Request::post(uri).header("content-type", "application/json");
        let response = match self {
            Self::Http1(sender) => {
                sender.ready().await?;
                sender.send_request(post(path).header("host", "localhost").body(body.into())?).await?
            }
            Self::Http2(sender) => {
                sender.ready().await?;
                sender.send_request(post(&format!("https://localhost{path}")).body(body.into())?).await?
            }
        };
        if response.status() != 200 {
            return Err(response.status().to_string().into());
        }
        Ok(response.into_body().collect().await?.to_bytes())
    }
}
