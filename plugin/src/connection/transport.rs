//! Carries requests to one server, directly or through a proxy.
//!
//! A plan's concurrent reads share one HTTP/2 connection where the server allows that, and so one
//! handshake. Nagle's algorithm is off: it can hold a connection's first request for 40 ms.

use std::{
    error::Error,
    iter,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::{
        self,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_http::decompression::Decompression;

use super::{Destination, address::Address};

/// How soon a connection that has gone silent, as behind a load balancer that lost its server, is replaced.
const PING: Duration = Duration::from_secs(10);
/// A server that ends each connection after one request serves a plan's concurrent reads one at a time.
const MAX_RESENDS: usize = 32;

/// To the server, or to a proxy that may itself speak TLS.
type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type Dialer<S> = BoxCloneSyncService<Uri, S, BoxError>;
type Pool = legacy::Client<Dialer<MaybeHttpsStream<Stream>>, Full<Bytes>>;

pub(crate) struct Transport {
    /// Only a pool that is sure of HTTP/2 lets concurrent first requests wait for one connection.
    multiplexed: Pool,
    any_version: Pool,
    lacks_http2: Arc<AtomicBool>,
    accepts_gzip: bool,
}

fn dialer(proxy: Option<&Address>, tls: &ClientConfig) -> Dialer<Stream> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = proxy else { return Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(Into::into)) };
    // As for kubectl, a proxy that speaks TLS must be trusted in the way that the cluster is.
    let to_proxy = HttpsConnector::from((tcp, tls.clone()));
    let scheme = if proxy.is_tls() { "https" } else { "http" };
    let url: Uri = format!("{scheme}://{}:{}", proxy.host, proxy.port()).parse().expect("parts of a valid URL");
    if proxy.scheme.starts_with("socks") {
        let mut socks = SocksV5::new(url, to_proxy);
        if let Some(login) = &proxy.login {
            socks = socks.with_auth(login.user.clone(), login.password.clone());
        }
        Dialer::new(socks.map_err(|error| error.to_string().into()))
    } else {
        let mut tunnel = Tunnel::new(url, to_proxy);
        if let Some(login) = &proxy.login {
            tunnel = tunnel.with_auth(login.as_header());
        }
        Dialer::new(tunnel.map_err(Into::into))
    }
}

/// Whether the server is known to have done nothing with the request, so that even a write can be sent again.
///
/// An API server ends a connection in good order when it shuts down, sheds load (`--goaway-chance`) or
/// refuses a token, and turns away the requests that were on their way.
fn was_never_processed(error: &legacy::Error) -> bool {
    iter::successors(error.source(), |&cause| cause.source()).any(|cause| {
        let is_turned_away = |error: &h2::Error| {
            error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
        };
        cause.downcast_ref().is_some_and(is_turned_away) || cause.downcast_ref().is_some_and(hyper::Error::is_canceled)
    })
}

impl Transport {
    pub(crate) fn new(destination: &Destination, tls: ClientConfig) -> Self {
        let dialer = dialer(destination.proxy.as_ref(), &tls);
        let mut secured = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = &destination.trust.server_name {
            secured = secured.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        let secured = Dialer::new(secured.enable_all_versions().wrap_connector(dialer));

        let lacks_http2 = Arc::new(AtomicBool::new(!destination.server.is_tls()));
        let (negotiating, noted) = (secured.clone(), Arc::clone(&lacks_http2));
        let only_http2 = Dialer::new(service_fn(move |uri: Uri| {
            let (connecting, noted) = (negotiating.clone().oneshot(uri), Arc::clone(&noted));
            async move {
                let stream = connecting.await?;
                let is_http2 = stream.connected().is_negotiated_h2();
                noted.store(!is_http2, Ordering::Relaxed);
                is_http2.then_some(stream).ok_or_else(|| BoxError::from("the server does not speak HTTP/2"))
            }
        }));
        let mut pool = legacy::Client::builder(TokioExecutor::new());
        pool.timer(TokioTimer::new()).http2_keep_alive_interval(PING).http2_keep_alive_timeout(PING);
        Self {
            any_version: pool.build(secured),
            multiplexed: pool.http2_only(true).build(only_http2),
            lacks_http2,
            accepts_gzip: !destination.cluster.disable_compression,
        }
    }

    pub(crate) async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, BoxError> {
        let inflating = Decompression::new(service_fn(|request| self.over_best_version(request)));
        let (head, body) = inflating.gzip(self.accepts_gzip).oneshot(request).await?.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }

    async fn over_best_version(&self, request: Request<Bytes>) -> Result<Response<Incoming>, legacy::Error> {
        let request = request.map(Full::new);
        let mut resends = 0..MAX_RESENDS;
        while !self.lacks_http2.load(Ordering::Relaxed) {
            match self.multiplexed.request(request.clone()).await {
                Err(_) if self.lacks_http2.load(Ordering::Relaxed) => {}
                Err(error) if was_never_processed(&error) && resends.next().is_some() => {}
                outcome => return outcome,
            }
        }
        self.any_version.request(request).await
    }
}
