//! The transport with which the plugin reads objects.

use kcp_shared::kubernetes::{ApiServer, Resources, ServerError};

use super::{
    Cluster,
    request::{ApiError, Call, Reply},
};

/// A busy server gets a few more tries. One that does not answer is reported at once.
const READ_RETRIES: u32 = 4;

impl Cluster {
    pub(crate) async fn read(&self, call: &Call) -> Result<Reply, ApiError> {
        let mut attempt = 0;
        loop {
            match self.send(call).await {
                Err(error) if error.status().is_some() && error.is_transient() && attempt < READ_RETRIES => {
                    tokio::time::sleep(error.pause(attempt)).await;
                    attempt += 1;
                }
                reply => return reply,
            }
        }
    }
}

impl ApiServer for Cluster {
    type Error = ApiError;

    async fn fetch(&self, path: &str, accept: &'static str) -> Result<impl AsRef<[u8]> + Send, ApiError> {
        Ok(self.read(&Call::get(path).accepting(accept)).await?.body)
    }

    fn resources(&self) -> &Resources {
        &self.resources
    }
}
