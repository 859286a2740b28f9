//! Reaches the server that kubectl would reach, as the same user and through the same proxy.
//!
//! No error here quotes a value that could be a credential, or what a library says of one.

mod address;
mod credential;
mod destination;
mod flags;
mod kubeconfig;
mod proxy;
mod tls;
mod transport;

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use http::{Request, Response, StatusCode, header};
use hyper::body::Bytes;

use self::{credential::Credential, transport::Transport};
use crate::{
    outcome::{Failure, Result, causes},
    terminal,
};

pub(crate) use self::{
    destination::Destination,
    flags::ConnectionArgs,
    kubeconfig::{Kubeconfig, not_in_kubeconfig},
};

/// From this `-v` on, kubectl too prints each request.
const REQUEST_VERBOSITY: u8 = 6;

/// Why a request got no reply.
pub(crate) enum SendError {
    Network(String),
    /// The credential or the certificates are at fault, and the failure says how to mend them.
    Setup(Failure),
}

/// One credential, and the connections that were made with it.
struct Session {
    credential: Credential,
    transport: Transport,
}

/// Concurrent requests share one run of a credential plugin, which outlives any that gives up.
type Login = Shared<BoxFuture<'static, Result<Arc<Session>>>>;

pub(crate) struct Connection {
    pub destination: Arc<Destination>,
    login: Mutex<Login>,
    was_accepted: AtomicBool,
    timeout: Duration,
    logs_requests: bool,
}

fn log_in(destination: &Arc<Destination>) -> Login {
    let destination = Arc::clone(destination);
    let session = async move {
        let credential = credential::obtain(&destination).await?;
        let tls = tls::client_config(&destination.trust, credential.certificate.as_ref())?;
        Ok(Arc::new(Session { transport: Transport::new(&destination, tls), credential }))
    };
    session.boxed().shared()
}

impl Connection {
    /// Gets the first credential, which may wait for a person to log in. Contacts no server.
    pub(crate) async fn open(destination: Destination, flags: &ConnectionArgs) -> Result<Self> {
        let destination = Arc::new(destination);
        let login = log_in(&destination);
        login.clone().await?;
        Ok(Self {
            destination,
            login: Mutex::new(login),
            was_accepted: AtomicBool::new(false),
            timeout: if flags.request_timeout.is_zero() { Duration::MAX } else { flags.request_timeout },
            logs_requests: flags.verbosity >= REQUEST_VERBOSITY,
        })
    }

    /// Whether the server has accepted this user before, and a later credential may be another.
    pub(crate) fn may_be_accepted_again(&self) -> bool {
        self.was_accepted.load(Ordering::Relaxed) && self.destination.user.is_renewable()
    }

    /// Sends a request whose URI is a path. After a 401 it is sent once more, if there is a new credential.
    pub(crate) async fn send(&self, request: &Request<Bytes>) -> Result<Response<Bytes>, SendError> {
        let mut login = self.login.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if !login.clone().await.is_ok_and(|session| !session.credential.has_expired()) {
            login = self.login_after(&login);
        }
        let session = login.clone().await.map_err(SendError::Setup)?;
        let response = self.exchange(&session, request).await?;
        if response.status() != StatusCode::UNAUTHORIZED || !self.destination.user.is_renewable() {
            return Ok(response);
        }
        let renewed = self.login_after(&login).await.map_err(SendError::Setup)?;
        if renewed.credential.is_same_as(&session.credential) {
            return Ok(response);
        }
        self.exchange(&renewed, request).await
    }

    /// Starts a new login, unless another request has already replaced `stale`.
    fn login_after(&self, stale: &Login) -> Login {
        let mut latest = self.login.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.ptr_eq(stale) {
            *latest = log_in(&self.destination);
        }
        latest.clone()
    }

    async fn exchange(&self, session: &Session, request: &Request<Bytes>) -> Result<Response<Bytes>, SendError> {
        let mut request = request.clone();
        let (method, url) = (request.method().clone(), format!("{}{}", self.destination.server, request.uri()));
        *request.uri_mut() = url.parse().map_err(|error| SendError::Network(causes(&error)))?;
        let headers = request.headers_mut();
        headers.extend(self.destination.impersonation.clone());
        headers.extend(session.credential.authorization.clone().map(|value| (header::AUTHORIZATION, value)));

        let started = Instant::now();
        let timely = tokio::time::timeout(self.timeout, session.transport.send(request)).await;
        let sent = timely.map_err(|_| SendError::Network(format!("no reply within {:?}", self.timeout)))?;
        let response = sent.map_err(|error| match tls::explain(&*error, &self.destination.server) {
            Some(failure) => SendError::Setup(failure),
            None => SendError::Network(causes(&*error).replace("client error (Connect): ", "")),
        })?;
        if response.status() != StatusCode::UNAUTHORIZED {
            self.was_accepted.store(true, Ordering::Relaxed);
        }
        if self.logs_requests {
            let (status, milliseconds) = (response.status(), started.elapsed().as_millis());
            terminal::to_stderr(&format!("{method} {url} {status} in {milliseconds} ms\n"));
        }
        Ok(response)
    }
}
