//! Accepts connections within limits, and drains them at the end.

pub(crate) mod body;
mod connection;

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::watch,
    task::{AbortHandle, JoinSet},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tracing::warn;

use self::connection::{Activity, Connection};

pub(crate) type Reply = Response<Full<Bytes>>;

pub(crate) trait Routes: Send + Sync + 'static {
    /// How many connections may be open. One more closes the least useful of them.
    const CONNECTIONS: usize;

    fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Reply> + Send;
}

/// The time that a connection accepted last gets to send its request.
const LAST_CALL: Duration = Duration::from_millis(500);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    #[default]
    Serving,
    /// Not ready, but the Service may still send connections. Each answer ends its connection, so
    /// that clients move elsewhere without racing against our closing it.
    Leaving,
    Refusing,
    /// Connections finish the requests that they have begun.
    Closing,
}

#[derive(Debug, Default)]
pub(crate) struct Lifecycle(watch::Sender<Phase>);

impl Lifecycle {
    pub(crate) fn is_serving(&self) -> bool {
        *self.0.borrow() == Phase::Serving
    }

    pub(crate) async fn drain(&self, delay: Duration) {
        self.0.send_replace(Phase::Leaving);
        sleep(delay).await;
        self.0.send_replace(Phase::Refusing);
        sleep(LAST_CALL).await;
        self.0.send_replace(Phase::Closing);
    }

    async fn reached(&self, phase: Phase) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|now| *now >= phase).await;
    }
}

pub(crate) struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    pub(crate) fn bind(mut address: SocketAddr) -> io::Result<Self> {
        // `:PORT` must also work on a node whose kernel has no IPv6.
        if address.ip() == Ipv6Addr::UNSPECIFIED && TcpSocket::new_v6().is_err() {
            address.set_ip(Ipv4Addr::UNSPECIFIED.into());
        }
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let socket = socket.listen(1024)?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    /// Returns once `lifecycle` has drained and the last connection has ended.
    pub(crate) async fn serve<R: Routes>(self, tls: Option<TlsAcceptor>, routes: R, lifecycle: Arc<Lifecycle>) {
        let routes = Arc::new(routes);
        let mut tasks = JoinSet::new();
        let mut open = Vec::new();
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                Some(_) = tasks.join_next() => continue,
                () = lifecycle.reached(Phase::Refusing) => break,
            };
            match accepted {
                Ok((stream, _)) => {
                    make_room(&mut open, R::CONNECTIONS);
                    let activity = Arc::new(Activity::new());
                    let connection =
                        Connection { routes: routes.clone(), activity: activity.clone(), lifecycle: lifecycle.clone() };
                    open.push((activity, tasks.spawn(connection.serve(stream, tls.clone()))));
                }
                Err(cause) => {
                    warn!(%cause, "cannot accept a connection");
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
        drop(self.socket);
        let all_ended = async { while tasks.join_next().await.is_some() {} };
        let _ = timeout(LAST_CALL + connection::CLOSING_TIME, all_ended).await;
    }
}

/// Refusing the newcomer instead would let idle connections lock the API server out.
fn make_room(open: &mut Vec<(Arc<Activity>, AbortHandle)>, limit: usize) {
    open.retain(|(_, task)| !task.is_finished());
    if open.len() >= limit
        && let Some(least_useful) = (0..open.len()).min_by_key(|&index| open[index].0.get())
    {
        open.swap_remove(least_useful).1.abort();
    }
}
