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

use crate::Cluster;
use crate::http::{Failure, runtime, serving};
use crate::pki::Authority;

pub struct Pods {
    authority: Authority,
    /// While false, no rollout finishes and every webhook fails.
    pub healthy: AtomicBool,
}

impl Pods {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { authority: Authority::new("services"), healthy: AtomicBool::new(true) })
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

    /// Does once what the Deployment controller and cert-manager's CA injector would. A write that
    /// loses a race is made on the next round.
    pub fn reconcile(&self, cluster: &Cluster) {
        let items = |path: &str| cluster.get(path)["items"].as_array().cloned().unwrap_or_default();
        let put = |path: String, object: &Value| {
            cluster.request("PUT", &format!("{path}?fieldManager=stand-in"), "application/json", Some(object))
        };
        let bundle = Value::from(BASE64_STANDARD.encode(self.authority.pem()));
        for kind in ["validating", "mutating"] {
            let collection = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
            for mut configuration in items(&collection) {
                let webhooks = configuration["webhooks"].as_array_mut().into_iter().flatten();
                let old = webhooks.map(|it| std::mem::replace(&mut it["clientConfig"]["caBundle"], bundle.clone()));
                if old.filter(|old| *old != bundle).count() > 0 {
                    put(
                        format!("{collection}/{}", configuration["metadata"]["name"].as_str().unwrap_or_default()),
                        &configuration,
                    );
                }
            }
        }
        for mut deployment in items("/apis/apps/v1/deployments") {
            let (metadata, replicas) = (deployment["metadata"].clone(), deployment["spec"]["replicas"].clone());
            if deployment["status"]["observedGeneration"] == metadata["generation"]
                || !self.healthy.load(Ordering::SeqCst)
            {
                continue;
            }
            deployment["status"] = json!({
                "observedGeneration": metadata["generation"], "conditions": [{"type": "Available", "status": "True"}],
                "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
            });
            let [namespace, name] = ["namespace", "name"].map(|field| metadata[field].as_str().unwrap_or_default());
            put(format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}/status"), &deployment);
        }
    }
}
