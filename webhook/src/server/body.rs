//! Reads request bodies within limits on their size, their time and their sum.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

const MIB: usize = 1024 * 1024;
const LARGEST: usize = 8 * MIB;
/// Ordinary reviews are smaller than this. They draw on memory that large ones cannot use up.
const SMALL: usize = 64 * 1024;
const READ_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum BodyError {
    #[error("a review may have at most 8 MiB")]
    TooLarge,
    #[error("the body did not arrive within 5 seconds")]
    TooSlow,
    #[error("the body was cut short")]
    Truncated,
    #[error("too many bodies are being read at once")]
    Busy,
}

/// The memory that all the bodies in hand may take, in bytes.
pub struct Budget {
    small: Semaphore,
    large: Semaphore,
}

/// A whole body, which counts against the budget until dropped.
pub struct Body<'budget> {
    pub bytes: Vec<u8>,
    share: Option<SemaphorePermit<'budget>>,
}

impl Budget {
    pub fn new() -> Self {
        Self { small: Semaphore::new(16 * MIB), large: Semaphore::new(32 * MIB) }
    }

    pub async fn read(&self, mut incoming: Incoming) -> Result<Body<'_>, BodyError> {
        let announced = usize::try_from(incoming.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > LARGEST {
            return Err(BodyError::TooLarge);
        }
        let read_all = async {
            let mut body = Body { bytes: Vec::new(), share: None };
            while let Some(frame) = incoming.frame().await {
                let Ok(data) = frame.map_err(|_| BodyError::Truncated)?.into_data() else { continue };
                let needed = body.bytes.len() + data.len();
                if needed > body.bytes.capacity() {
                    // Memory follows what was sent: announcing a length reserves nothing.
                    let hoped_for = if announced >= needed { announced } else { LARGEST };
                    self.grow(&mut body, needed.max(hoped_for.min(needed * 4)))?;
                }
                body.bytes.extend_from_slice(&data);
            }
            Ok(body)
        };
        timeout(READ_TIME, read_all).await.unwrap_or(Err(BodyError::TooSlow))
    }

    fn grow<'budget>(&'budget self, body: &mut Body<'budget>, capacity: usize) -> Result<(), BodyError> {
        let bytes = u32::try_from(capacity).ok().filter(|_| capacity <= LARGEST).ok_or(BodyError::TooLarge)?;
        let pool = if capacity <= SMALL { &self.small } else { &self.large };
        body.share = None;
        body.share = Some(pool.try_acquire_many(bytes).map_err(|_| BodyError::Busy)?);
        body.bytes.reserve_exact(capacity - body.bytes.len());
        Ok(())
    }
}
