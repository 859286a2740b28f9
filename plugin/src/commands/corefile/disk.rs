//! The disk, as a Kustomize build reads it.

use std::path::{Component, Path, PathBuf};

use kcp_shared::{
    coredns::files::{
        Manifest,
        kustomize::{Disk, Entry},
    },
    corefile, yaml,
};

use crate::{files, manifests::unparsed, outcome::Failure};

#[derive(Default)]
pub(crate) struct LocalDisk {
    reader: yaml::Reader,
}

/// One name for the many paths to a file: without `.` and `..`, unless a link makes that another file.
pub(crate) fn name_of(path: &Path) -> String {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if clean.file_name().is_some() => drop(clean.pop()),
            _ => clean.push(part),
        }
    }
    if clean.as_os_str().is_empty() {
        clean.push(".");
    }
    let has_parent = path.components().any(|part| part == Component::ParentDir);
    if has_parent
        && let Ok(real) = path.canonicalize()
        && clean.canonicalize().ok().as_ref() != Some(&real)
    {
        clean = real;
    }
    clean.display().to_string()
}

/// A file that is called `-` is not standard input.
fn path_of(file: &str) -> &Path {
    Path::new(if file == "-" { "./-" } else { file })
}

impl Disk for LocalDisk {
    /// Opening a pipe or a device could wait for ever, so those do not count.
    fn locate(&self, folder: &str, path: &str) -> Option<Entry> {
        let path = Path::new(folder).join(path);
        let kind = path.metadata().ok()?;
        if kind.is_dir() {
            Some(Entry::Folder(name_of(&path)))
        } else {
            kind.is_file().then(|| Entry::File(name_of(&path)))
        }
    }

    fn bytes(&mut self, file: &str) -> Result<Vec<u8>, String> {
        let too_large =
            || Failure::new(format!("{file} is larger than the limit of {} MiB", corefile::MAX_BYTES >> 20));
        files::read_bytes(path_of(file), corefile::MAX_BYTES, too_large).map_err(|failure| failure.message)
    }

    fn manifest(&mut self, file: &str) -> Result<Manifest, String> {
        let text = files::read_text(path_of(file)).map_err(|failure| failure.message)?;
        Manifest::parse(file.to_owned(), text, &mut self.reader)
            .map_err(|error| unparsed(path_of(file), &error).message)
    }
}
