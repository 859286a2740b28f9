//! A certificate that something else keeps in two files.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use super::{Certificates, Pair, PairError};
use crate::options::read_text;

/// Reading the files again sees every kind of change, such as the kubelet's swap of a symlink.
const POLL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum FilesError {
    #[error("cannot read {0} {1}: {2}")]
    Read(&'static str, PathBuf, io::Error),
    #[error("cannot use --tls-cert-file {0} with --tls-private-key-file {1}: {2}")]
    Pair(PathBuf, PathBuf, PairError),
}

pub(crate) struct Files {
    chain: PathBuf,
    key: PathBuf,
    served: Option<[String; 2]>,
    certificates: Arc<Certificates>,
}

impl Files {
    pub(crate) fn load(chain: PathBuf, key: PathBuf, certificates: Arc<Certificates>) -> Result<Self, FilesError> {
        let mut files = Self { chain, key, served: None, certificates };
        files.reload()?;
        Ok(files)
    }

    pub(crate) async fn follow(mut self) {
        let mut reported = None;
        loop {
            tokio::time::sleep(POLL).await;
            let failure = self.reload().err().map(|cause| cause.to_string());
            if let Some(cause) = &failure
                && failure != reported
            {
                self.certificates.report(cause);
            }
            reported = failure;
        }
    }

    fn reload(&mut self) -> Result<(), FilesError> {
        let read = |flag, path: &Path| read_text(path).map_err(|cause| FilesError::Read(flag, path.into(), cause));
        let contents = [read("--tls-cert-file", &self.chain)?, read("--tls-private-key-file", &self.key)?];
        if self.served.as_ref() != Some(&contents) {
            let pair = Pair::from_pem(contents[0].as_bytes(), contents[1].as_bytes(), Timestamp::now())
                .map_err(|cause| FilesError::Pair(self.chain.clone(), self.key.clone(), cause))?;
            self.certificates.serve(pair);
            self.served = Some(contents);
        }
        Ok(())
    }
}
