//! The transport with which a review reads Cluster API's objects, or ConfigMaps with hashed names.
//!
//! The writes that need them are rare and the objects are many, so none is watched.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::AsyncBufReadExt;
use http::{Request, header};
use kcp_shared::kubernetes::{ApiServer, Input, Resources, ServerError};
use kube::Client;
use serde_json::Value;
use tokio::{
    sync::{OnceCell, Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use crate::{api_server, json, lanes::Size};

/// These bound the memory that such reviews take, and their load on the API server.
const REVIEWS_AT_ONCE: usize = 2;
/// For all the answers to one review, once they are parsed.
const ANSWER_BYTES: usize = 6 << 20;
const VALUE_BYTES: usize = 150;

pub(crate) struct Lookup {
    client: Option<Client>,
    turns: Semaphore,
}

/// The questions of one review.
pub(crate) struct Inquiry<'a> {
    lookup: &'a Lookup,
    /// What is not read by then is unreadable.
    deadline: Instant,
    turn: OnceCell<Option<SemaphorePermit<'a>>>,
    resources: Resources,
    /// The bytes that the answers take so far.
    held: AtomicUsize,
}

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Unread {
    status: Option<u16>,
    reason: String,
}

impl Unread {
    fn because(reason: &str) -> Self {
        Self { status: None, reason: reason.to_owned() }
    }
}

impl From<kube::Error> for Unread {
    fn from(error: kube::Error) -> Self {
        let status = if let kube::Error::Api(status) = &error { Some(status.code) } else { None };
        Self { status, reason: api_server::failure(&error) }
    }
}

impl ServerError for Unread {
    fn status(&self) -> Option<u16> {
        self.status
    }

    fn not_found(reason: String) -> Self {
        Self { status: Some(404), reason }
    }

    fn not_json() -> Self {
        Self::because("the API server's answer cannot be read")
    }
}

impl Lookup {
    pub(crate) fn new(client: Option<Client>) -> Self {
        Self { client, turns: Semaphore::new(REVIEWS_AT_ONCE) }
    }

    pub(crate) fn inquiry(&self, deadline: Instant) -> Inquiry<'_> {
        Inquiry { lookup: self, deadline, turn: OnceCell::new(), resources: Resources::default(), held: 0.into() }
    }
}

impl Inquiry<'_> {
    /// Of the answers so far.
    pub(crate) fn size(&self) -> Size {
        if self.held.load(Ordering::Relaxed) <= Size::MIDDLING_BYTES { Size::Small } else { Size::Large }
    }

    fn hold(&self, bytes: usize) -> Result<(), Unread> {
        if self.held.fetch_add(bytes, Ordering::Relaxed) + bytes > ANSWER_BYTES {
            return Err(Unread::because("the objects are too large to read in a review"));
        }
        Ok(())
    }

    async fn read(&self, path: &str, accept: &str) -> Result<Vec<u8>, Unread> {
        let client = self.lookup.client.as_ref().ok_or(Unread::because("the webhook has no --kubeconfig"))?;
        self.turn.get_or_init(|| async { self.lookup.turns.acquire().await.ok() }).await;
        let request = Request::get(path).header(header::ACCEPT, accept).body(Vec::new());
        let mut stream = std::pin::pin!(client.request_stream(request.map_err(kube::Error::HttpError)?).await?);
        let mut text = Vec::new();
        while let chunk @ [_, ..] = stream.fill_buf().await.map_err(kube::Error::ReadEvents)? {
            self.hold(chunk.len())?;
            text.extend_from_slice(chunk);
            let length = chunk.len();
            stream.consume_unpin(length);
        }
        self.hold(VALUE_BYTES * json::values_up_to(ANSWER_BYTES, &text))?;
        Ok(text)
    }
}

impl ApiServer for Inquiry<'_> {
    type Error = Unread;

    async fn fetch(&self, path: &str, accept: &'static str) -> Result<impl AsRef<[u8]> + Send, Unread> {
        let body = timeout_at(self.deadline, self.read(path, accept)).await;
        body.map_err(|_| Unread::because("the API server did not answer in time"))?
    }

    fn resources(&self) -> &Resources {
        &self.resources
    }

    /// A review is answered whatever cannot be read.
    fn unanswered(&self, error: Unread) -> Result<Input<Value>, Unread> {
        Ok(Input::Unreadable(error.reason))
    }
}
