//! Reads request bodies within limits on their size, their time and their sum.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout_at},
};

use crate::lanes::Size;

const MIB: usize = 1024 * 1024;
/// etcd stores objects of 1.5 MiB, a review has two, and JSON spells some characters in six bytes.
const LARGEST: usize = 19 * MIB;
/// Ordinary reviews are smaller than this. Of a larger one, so much is read before it waits for memory.
const SMALL: usize = 32 * 1024;
/// Each is room for four, which keeps a lane busy while some wait for the API server.
const MIDDLING_AT_ONCE: usize = 2 * MIB;
const LARGE_AT_ONCE: usize = 10 * MIB;
const READ_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("a review may have at most 19 MiB")]
    TooLarge,
    #[error("the body did not arrive within 5 seconds")]
    TooSlow,
    #[error("the body was cut short")]
    Truncated,
    #[error("too many bodies are being read at once")]
    Busy,
}

impl BodyError {
    pub(crate) const ALL: [Self; 4] = [Self::TooLarge, Self::TooSlow, Self::Truncated, Self::Busy];

    /// In the metrics.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::TooLarge => "too-large",
            Self::TooSlow => "too-slow",
            Self::Truncated => "truncated",
            Self::Busy => "busy",
        }
    }
}

/// The bytes that all the bodies in hand may take. Each size has its own, which larger ones cannot use up.
pub(crate) struct Memory {
    small: Arc<Semaphore>,
    middling: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

/// Counts against the memory until dropped.
pub(crate) struct Body {
    pub bytes: Vec<u8>,
    _share: OwnedSemaphorePermit,
}

pub(crate) enum Read {
    Whole(Body),
    /// Other bodies had the memory for the rest until the deadline.
    Start(Body),
}

impl Memory {
    pub(crate) fn new() -> Self {
        let pool = |bytes| Arc::new(Semaphore::new(bytes));
        Self { small: pool(8 * MIB), middling: pool(MIDDLING_AT_ONCE), large: pool(LARGE_AT_ONCE) }
    }

    pub(crate) async fn read(&self, mut incoming: Incoming, deadline: Instant) -> Result<Read, BodyError> {
        let most = incoming.size_hint().exact().map_or(LARGEST, |bytes| bytes.try_into().unwrap_or(usize::MAX));
        if most > LARGEST {
            return Err(BodyError::TooLarge);
        }
        let share = self.small.clone().try_acquire_many_owned(most.min(SMALL) as u32).map_err(|_| BodyError::Busy)?;
        let mut start = Body { bytes: Vec::with_capacity(most.min(SMALL)), _share: share };
        let Some(surplus) = fill(&mut start.bytes, &mut incoming, most.min(SMALL)).await? else {
            return Ok(Read::Whole(start));
        };

        // A body that is larger than its pool has the pool to itself.
        let (pool, bytes) =
            if most <= Size::MIDDLING_BYTES { (&self.middling, most) } else { (&self.large, most.min(LARGE_AT_ONCE)) };
        let Ok(Ok(share)) = timeout_at(deadline, pool.clone().acquire_many_owned(bytes as u32)).await else {
            return Ok(Read::Start(start));
        };
        let mut body = Body { bytes: Vec::with_capacity(most), _share: share };
        body.bytes.extend_from_slice(&start.bytes);
        body.bytes.extend_from_slice(&surplus);
        drop((start, surplus));
        match fill(&mut body.bytes, &mut incoming, most).await? {
            None => Ok(Read::Whole(body)),
            Some(_) => Err(BodyError::TooLarge),
        }
    }
}

/// Reads to the end of the body, or until `bytes` has `most` and then returns what came beyond that.
async fn fill(bytes: &mut Vec<u8>, incoming: &mut Incoming, most: usize) -> Result<Option<Bytes>, BodyError> {
    let deadline = Instant::now() + READ_TIME;
    while let Some(frame) = timeout_at(deadline, incoming.frame()).await.map_err(|_| BodyError::TooSlow)? {
        let Ok(mut data) = frame.map_err(|_| BodyError::Truncated)?.into_data() else { continue };
        bytes.extend_from_slice(&data.split_to(data.len().min(most - bytes.len())));
        if !data.is_empty() {
            return Ok(Some(data));
        }
    }
    Ok(None)
}
