//! Stands in for the pods of cert-manager and the providers, which cannot run here.
//!
//! The API server reaches Services only through a Unix socket of ours, so the real manifests keep
//! their webhooks and no call leaves the machine.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinHandle;
use tokio_rustls::LazyConfigAcceptor;

use super::{injector::Injector, workloads};
use crate::Cluster;
use crate::http::{Failure, runtime, serving};
use crate::pki::Authority;

pub struct Pods {
    authority: Authority,
    pub injector: Injector,
    /// While false, no rollout finishes and every webhook fails.
    pub healthy: AtomicBool,
}

impl Pods {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            authority: Authority::new("services"),
            injector: Injector::default(),
            healthy: AtomicBool::new(true),
        })
    }

    /// Admits everything, for any Service.
    pub fn serve_webhooks(self: &Arc<Self>, socket: &Path) -> JoinHandle<()> {
        let _inside = runtime().enter();
        let (listener, pods) = (UnixListener::bind(socket).expect("a socket"), Arc::clone(self));
        runtime().spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(Arc::clone(&pods).converse(stream));
            }
        })
    }

    async fn converse(self: Arc<Self>, mut stream: UnixStream) -> Result<(), Failure> {
        let mut connect = Vec::new();
        while !connect.ends_with(b"\r\n\r\n") {
            connect.push(stream.read_u8().await?);
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        let handshake = LazyConfigAcceptor::new(Default::default(), stream).await?;
        let identity = self.authority.server(handshake.client_hello().server_name().ok_or("no name")?);
        let stream = handshake.into_stream(serving(&identity)).await?;
        let service = service_fn(|request| self.admit(request));
        Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
    }

    async fn admit(&self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let review: Value = serde_json::from_slice(&body).unwrap_or_default();
        let response = json!({"uid": review["request"]["uid"], "allowed": true});
        let answer = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
        let status = if self.healthy.load(Ordering::SeqCst) { 200 } else { 503 };
        let head = Response::builder().status(status).header("content-type", "application/json");
        Ok(head.body(answer.to_string().into()).expect("a response"))
    }

    /// Does once what Kubernetes' controllers, the kubelet and cert-manager's CA injector would. A write
    /// that loses a race is made on the next round.
    pub fn reconcile(&self, cluster: &Cluster) {
        self.injector.inject(cluster, &BASE64_STANDARD.encode(self.authority.pem()));
        if self.healthy.load(Ordering::SeqCst) {
            workloads::run(cluster);
        }
    }
}
