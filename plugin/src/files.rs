//! Reads a file or standard input, within a limit.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use kcp_shared::{secrets, yaml};

use crate::outcome::{Failure, Result};

const PEM_IN_BASE64: &str = "LS0tLS1CRUdJTi";

pub(crate) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// The name of a file in messages.
pub(crate) fn name_of(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Failure {
    let name = name_of(path);
    // It may be a kubeconfig or a key.
    if name.contains('\n') || name.starts_with(PEM_IN_BASE64) || error.kind() == io::ErrorKind::InvalidFilename {
        return Failure::new("a file's content seems to be given in place of its path")
            .with_fix("save it to a file, and name that");
    }
    Failure::new(format!("cannot read {}: {error}", secrets::mask(&name)))
        .with_fix("check the path and its permissions")
}

/// Refuses more than `limit` bytes, without reading them where the size is known.
pub(crate) fn read_bytes(path: &Path, limit: usize, too_large: impl Fn() -> Failure) -> Result<Vec<u8>> {
    read_bytes_by_start(path, 0, |_| limit, |_| too_large())
}

/// The same, with a limit that depends on the first `start` bytes.
pub(crate) fn read_bytes_by_start(
    path: &Path,
    start: usize,
    limit: impl Fn(&[u8]) -> usize,
    too_large: impl Fn(usize) -> Failure,
) -> Result<Vec<u8>> {
    let read = || -> io::Result<Result<Vec<u8>>> {
        let (mut reader, size): (Box<dyn Read>, _) = if is_stdin(path) {
            (Box::new(io::stdin().lock()), 0)
        } else {
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            (Box::new(file), size)
        };
        let mut bytes = Vec::new();
        // A terminal would wait for a second end of input.
        let has_ended = reader.by_ref().take(start as u64).read_to_end(&mut bytes)? < start;
        let limit = limit(&bytes);
        if !has_ended && size <= limit as u64 {
            bytes.try_reserve_exact((size as usize).saturating_sub(bytes.len()))?;
            reader.take((limit + 1).saturating_sub(bytes.len()) as u64).read_to_end(&mut bytes)?;
        }
        Ok(if size.max(bytes.len() as u64) > limit as u64 { Err(too_large(limit)) } else { Ok(bytes) })
    };
    read().map_err(|error| unreadable(path, &error))?
}

pub(crate) fn past_the_limit(path: &Path) -> Failure {
    let message = format!("{} takes the input past the limit of {} MiB", name_of(path), yaml::MAX_BYTES >> 20);
    Failure::new(message).with_fix("export only the objects that the command reads")
}

pub(crate) fn read_within(path: &Path, limit: usize) -> Result<String> {
    text_of(path, &read_bytes(path, limit, || past_the_limit(path))?)
}

pub(crate) fn text_of(path: &Path, bytes: &[u8]) -> Result<String> {
    decode(bytes).ok_or_else(|| {
        Failure::new(format!("{} is not UTF-8 or UTF-16 text", name_of(path))).with_fix("save it as UTF-8")
    })
}

pub(crate) fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

/// UTF-8, or the UTF-16 that PowerShell's `>` writes.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    read_within(path, yaml::MAX_BYTES)
}
