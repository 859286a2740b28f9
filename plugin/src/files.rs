//! Reads manifests from files, folders and standard input.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use kcp_shared::{object::ObjectRef, yaml};
use serde_json::Value;

use crate::outcome::{Failure, Result};

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// The name of a file in messages.
pub fn name_of(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format!("cannot read {}: {error}", name_of(path))).with_fix("check the path and its permissions")
}

/// Refuses more than `limit` bytes, without reading them where the size is known.
pub fn read_bytes(path: &Path, limit: usize, too_large: impl Fn() -> Failure) -> Result<Vec<u8>> {
    read_bytes_by_start(path, 0, |_| limit, |_| too_large())
}

/// The same, with a limit that depends on the first `start` bytes.
pub fn read_bytes_by_start(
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

pub fn past_the_limit(path: &Path) -> Failure {
    let message = format!("{} takes the input past the limit of {} MiB", name_of(path), yaml::MAX_BYTES >> 20);
    Failure::new(message).with_fix("export only the objects that the command reads")
}

fn read_within(path: &Path, limit: usize) -> Result<String> {
    let bytes = read_bytes(path, limit, || past_the_limit(path))?;
    text_of(path, &bytes)
}

pub fn text_of(path: &Path, bytes: &[u8]) -> Result<String> {
    decode(bytes).ok_or_else(|| {
        Failure::new(format!("{} is not UTF-8 or UTF-16 text", name_of(path))).with_fix("save it as UTF-8")
    })
}

pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

/// UTF-8, or the UTF-16 that PowerShell's `>` writes.
pub fn read_text(path: &Path) -> Result<String> {
    read_within(path, yaml::MAX_BYTES)
}

/// The wanted files under a folder, in order, without hidden ones such as `.git`.
pub fn find(folder: &Path, is_wanted: &dyn Fn(&Path) -> bool, found: &mut Vec<PathBuf>) -> Result<()> {
    let entries = folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| unreadable(folder, &error))?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.path();
        // Links to folders are not followed, so that a cycle cannot hold the walk.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find(&path, is_wanted, found)?;
        } else if is_wanted(&path) {
            found.push(path);
        }
    }
    Ok(())
}

/// Every Kubernetes object in the files and folders.
pub fn read_objects(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let (mut objects, mut room) = (Vec::new(), yaml::MAX_BYTES);
    for path in paths {
        let mut files = Vec::new();
        if path.is_dir() {
            find(path, &yaml::is_manifest_name, &mut files)?
        } else {
            files.push(path.clone())
        }
        for file in files {
            let text = read_within(&file, room)?;
            room = room.saturating_sub(text.len());
            objects.extend(yaml::objects(&text).map_err(|error| {
                Failure::new(format!("{}: {error}", name_of(&file)))
                    .with_fix("give what `kubectl get -o yaml`, `helm template` or `kustomize build` writes")
            })?);
        }
    }
    objects.retain(|object| ObjectRef::of(object).is_some());
    if objects.is_empty() {
        let names: Vec<_> = paths.iter().map(|path| name_of(path)).collect();
        let message = format!("found no Kubernetes object in {}", names.join(", "));
        return Err(Failure::new(message).with_fix(
            "an object needs `apiVersion`, `kind` and `metadata.name`; for a bare Corefile use corefile-check",
        ));
    }
    Ok(objects)
}
