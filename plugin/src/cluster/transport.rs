//! The connection under a [`kube::Client`].
//!
//! kube's own speaks HTTP/1.1, so each of a plan's concurrent reads costs a TLS handshake, and it
//! leaves Nagle's algorithm on, which can hold a connection's first request for 40 ms. This one
//! sends them all over one HTTP/2 connection where the server allows that.

use std::{
    error::Error,
    iter,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{Request, Response, Uri, uri::Scheme};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{Connection, HttpConnector},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};
use tower_http::decompression::DecompressionLayer;

/// How soon a connection that has gone silent, as behind a load balancer that lost its server, is replaced.
const PING: Duration = Duration::from_secs(10);
/// A server that ends each connection after one request serves a plan's concurrent reads one at a time.
const MAX_RESENDS: usize = 32;

fn connector(config: &Config) -> Result<HttpsConnector<HttpConnector>, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|error| kube::Error::Service(Box::new(error)))?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(tls.enable_all_versions().wrap_connector(tcp))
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

pub fn client(mut config: Config) -> Result<kube::Client, kube::Error> {
    if config.proxy_url.is_some() {
        return config.try_into();
    }
    let authorization = config.auth_layer()?;
    if authorization.is_some() {
        // The credential plugin gave a token, and need not run again to be asked for a certificate.
        config.auth_info.exec = None;
    }
    let connector = connector(&config)?;

    let lacks_http2 = Arc::new(AtomicBool::new(config.cluster_url.scheme() != Some(&Scheme::HTTPS)));
    let (negotiating, noted) = (connector.clone(), Arc::clone(&lacks_http2));
    let only_http2 = service_fn(move |uri: Uri| {
        let (connecting, noted) = (negotiating.clone().oneshot(uri), Arc::clone(&noted));
        Box::pin(async move {
            let stream = connecting.await?;
            let is_http2 = stream.connected().is_negotiated_h2();
            noted.store(!is_http2, Ordering::Relaxed);
            is_http2.then_some(stream).ok_or_else(|| BoxError::from("the server does not speak HTTP/2"))
        })
    });
    let mut pool = legacy::Client::builder(TokioExecutor::new());
    pool.timer(TokioTimer::new()).http2_keep_alive_interval(PING).http2_keep_alive_timeout(PING);
    let any_version = pool.build(connector);
    // Only a pool that is sure of HTTP/2 lets concurrent first requests wait for one connection.
    let multiplexed = pool.http2_only(true).build(only_http2);

    let transport = service_fn(move |request: Request<Body>| {
        let (multiplexed, any_version, lacks_http2) =
            (multiplexed.clone(), any_version.clone(), Arc::clone(&lacks_http2));
        async move {
            let (head, body) = request.into_parts();
            let mut resends = 0..MAX_RESENDS;
            while let Some(body) = body.try_clone().filter(|_| !lacks_http2.load(Ordering::Relaxed)) {
                match multiplexed.request(Request::from_parts(head.clone(), body)).await {
                    Err(_) if lacks_http2.load(Ordering::Relaxed) => {}
                    Err(error) if was_never_processed(&error) && resends.next().is_some() => {}
                    outcome => return Ok(outcome?),
                }
            }
            Ok::<Response<Incoming>, BoxError>(any_version.request(Request::from_parts(head, body)).await?)
        }
    });
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(authorization)
        .layer(config.extra_headers_layer()?)
        .service(transport);
    Ok(kube::Client::new(service, config.default_namespace))
}
