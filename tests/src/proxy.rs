//! Loopback proxies in front of an API server, through which a test can see and fail requests or connections.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
};

use crate::{
    Cluster, Daemon,
    http::{Client, Failure, Response, runtime},
};

/// A request on its way to the server.
pub struct Intercepted {
    pub method: String,
    /// With its query.
    pub path: String,
    request: http::Request<Bytes>,
    client: Client,
}

impl Intercepted {
    /// Whether it changes one of a plan's objects, as opposed to a lock, a review, a trial pod or a dry run.
    pub fn is_write(&self) -> bool {
        let is_dry_delete = self.method == "DELETE" && String::from_utf8_lossy(self.request.body()).contains("All");
        self.method != "GET"
            && !is_dry_delete
            && !["dryRun", "/leases", "accessreviews", "/pods"].iter().any(|part| self.path.contains(part))
    }

    /// The server's reply, or `None` if it is down.
    pub fn forward(self) -> Option<Response> {
        self.client.send(self.request).ok()
    }
}

/// A refusal in the server's own form.
pub fn refusal(status: u16, message: &str) -> Option<Response> {
    let text = json!({"kind": "Status", "status": "Failure", "code": status, "message": message}).to_string();
    Some(Response { status, headers: http::HeaderMap::new(), text })
}

pub struct Proxy {
    /// Reaches the cluster as its admin, through the proxy.
    pub kubeconfig: PathBuf,
    accepting: JoinHandle<()>,
}

impl Proxy {
    /// `handle` may block. Where it returns `None`, the connection is cut with no reply.
    pub fn start(cluster: &Cluster, handle: impl Fn(Intercepted) -> Option<Response> + Send + Sync + 'static) -> Self {
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
        let address = listener.local_addr().expect("an address");
        let config = json!({
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": format!("http://{address}")}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        });
        let kubeconfig = cluster.write_file(&format!("proxy-{}.kubeconfig", address.port()), config.to_string());

        let upstream = Arc::new((cluster.url(), format!("Bearer {}", cluster.token()), cluster.client.clone(), handle));
        let service = service_fn(move |request: http::Request<Incoming>| {
            let upstream = Arc::clone(&upstream);
            async move {
                let (mut head, body) = request.into_parts();
                let (method, path) = (head.method.to_string(), head.uri.to_string());
                head.uri = format!("{}{path}", upstream.0).parse()?;
                head.headers.insert("authorization", upstream.1.parse()?);
                head.headers.remove("accept-encoding");
                let request = http::Request::from_parts(head, body.collect().await?.to_bytes());
                let intercepted = Intercepted { method, path, request, client: upstream.2.clone() };
                let response = tokio::task::spawn_blocking(move || (upstream.3)(intercepted)).await?.ok_or("cut")?;
                let mut reply =
                    http::Response::builder().status(response.status).body(Full::new(Bytes::from(response.text)))?;
                *reply.headers_mut() = response.headers;
                Ok::<_, Failure>(reply)
            }
        });
        let accepting = runtime().spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Self { kubeconfig, accepting }
    }
}

/// Runs the command that `command` makes for a kubeconfig, and kills it once the server has made this
/// many of its writes. Returns false if it ended by itself, with fewer.
pub fn kill_after_writes(cluster: &Cluster, writes: usize, command: impl FnOnce(&Path) -> Command) -> bool {
    let ((written, was_written), (resume, may_resume)) = (mpsc::channel(), mpsc::channel::<()>());
    let (started, ended, may_resume) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(may_resume));
    let proxy = Proxy::start(cluster, move |request| {
        if !request.is_write() {
            return request.forward();
        }
        // Writes may come several at once. Those past the count never reach the server.
        if started.fetch_add(1, Ordering::SeqCst) < writes {
            let response = request.forward();
            if ended.fetch_add(1, Ordering::SeqCst) + 1 < writes {
                return response;
            }
            written.send(()).expect("the test is waiting");
        }
        let _ = may_resume.lock().map(|may_resume| may_resume.recv());
        None
    });
    let mut apply = Daemon::start(&mut command(&proxy.kubeconfig));
    while was_written.recv_timeout(Duration::from_millis(20)).is_err() {
        if let Some(status) = apply.exit_status() {
            assert!(status.success(), "{}", apply.log());
            return false;
        }
    }
    drop((apply, resume));
    true
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

/// Passes connections on to an API server, as the load balancer in front of several does.
pub struct Relay {
    /// Reaches the cluster as its admin, through the relay.
    pub kubeconfig: PathBuf,
    /// Whether new connections are passed on. Each change silences those that are open.
    is_passing: watch::Sender<bool>,
    accepting: JoinHandle<()>,
}

impl Relay {
    pub fn start(cluster: &Cluster) -> Self {
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
        let address = listener.local_addr().expect("an address");
        let config = std::fs::read_to_string(cluster.kubeconfig()).expect("the kubeconfig");
        let config = config.replace(&cluster.url(), &format!("https://{address}"));
        let kubeconfig = cluster.write_file(&format!("relay-{}.kubeconfig", address.port()), config);
        let (server, is_passing) = (cluster.url().replace("https://", ""), watch::Sender::new(true));
        let switch = is_passing.clone();
        let accepting = runtime().spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (server, mut is_passing) = (server.clone(), switch.subscribe());
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(server).await.expect("the API server");
                    if *is_passing.borrow() {
                        tokio::select! {
                            biased;
                            _ = is_passing.changed() => {}
                            _ = copy_bidirectional(&mut client, &mut server) => return,
                        }
                    }
                    let _ = tokio::io::copy(&mut client, &mut tokio::io::sink()).await;
                });
            }
        });
        Self { kubeconfig, is_passing, accepting }
    }

    /// The open connections stay open and are never answered again. New ones work.
    pub fn silence_open_connections(&self) {
        self.is_passing.send_replace(true);
    }

    pub fn silence_all_connections(&self) {
        self.is_passing.send_replace(false);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}
