//! One connection, from its handshake to its end, with a deadline on every stage.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use http::{HeaderValue, Request, Version, header::CONNECTION};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader},
    net::TcpStream,
    time::{Instant, sleep_until, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{Lifecycle, Phase, Routes};

const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// From accepting a connection to the end of its first request's headers.
const FIRST_HEADER_TIME: Duration = Duration::from_secs(10);
/// From one request's headers to the next one's. The API server drops an idle connection after
/// 90 seconds, and closing it sooner would race with a review.
const NEXT_HEADER_TIME: Duration = Duration::from_secs(120);
/// For the requests under way on a connection that is being closed.
pub(crate) const CLOSING_TIME: Duration = Duration::from_secs(7);

const HEADER_BYTES: u32 = 16 * 1024;
const READ_BUFFER_BYTES: usize = 32 * 1024;
const TLS_RECORD_BYTES: usize = 16 * 1024;
const STREAMS: u32 = 32;
/// A connection's window exceeds the sum of its streams', so that those that wait for memory hold up no other.
const STREAM_WINDOW_BYTES: u32 = 64 * 1024;

/// What a connection last did. The least is the first to be closed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Seen {
    Accepted(Instant),
    Request(Instant),
}

pub(crate) struct Activity(Mutex<Seen>);

impl Activity {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Seen::Accepted(Instant::now())))
    }

    pub(crate) fn get(&self) -> Seen {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_request(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Seen::Request(Instant::now());
    }

    async fn ceased(&self) {
        loop {
            let deadline = match self.get() {
                Seen::Accepted(at) => at + FIRST_HEADER_TIME,
                Seen::Request(at) => at + NEXT_HEADER_TIME,
            };
            if deadline <= Instant::now() {
                return;
            }
            sleep_until(deadline).await;
        }
    }
}

pub(crate) struct Connection<R> {
    pub routes: Arc<R>,
    pub activity: Arc<Activity>,
    pub lifecycle: Arc<Lifecycle>,
}

impl<R: Routes> Connection<R> {
    pub(crate) async fn serve(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = tls else { return self.speak_http(stream).await };
        // rustls asks for 4 KiB at a time, which makes three system calls of one review.
        let buffered = BufReader::with_capacity(TLS_RECORD_BYTES, stream);
        if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIME, tls.accept(buffered)).await {
            // Boxed, so that a peer that never shakes hands costs little memory.
            Box::pin(self.speak_http(stream)).await;
        }
    }

    async fn speak_http(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { routes, activity, lifecycle } = self;
        let service = service_fn(|request: Request<Incoming>| {
            activity.note_request();
            let (routes, lifecycle) = (routes.clone(), lifecycle.clone());
            async move {
                let version = request.version();
                let mut reply = routes.answer(request).await;
                if version < Version::HTTP_2 && !lifecycle.is_serving() {
                    reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(reply)
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().header_read_timeout(None).max_buf_size(READ_BUFFER_BYTES);
        builder.http2().max_concurrent_streams(STREAMS).max_header_list_size(HEADER_BYTES);
        builder.http2().initial_stream_window_size(STREAM_WINDOW_BYTES);
        builder.http2().initial_connection_window_size(2 * STREAMS * STREAM_WINDOW_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            () = activity.ceased() => if matches!(activity.get(), Seen::Accepted(_)) { return },
            () = lifecycle.reached(Phase::Closing) => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = timeout(CLOSING_TIME, connection).await;
    }
}
