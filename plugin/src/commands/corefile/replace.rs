//! Replaces files so that a reader, or a crash, sees each either old or new.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::outcome::{Failure, Result};

pub(crate) struct Replacement {
    pub path: PathBuf,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

impl Replacement {
    /// Writes the new bytes beside the file that the path leads to, so that a link stays a link.
    fn stage(&self) -> io::Result<(NamedTempFile, PathBuf)> {
        let target = fs::canonicalize(&self.path)?;
        let metadata = fs::metadata(&target)?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut staged = NamedTempFile::new_in(target.parent().unwrap_or(Path::new("/")))?;
        staged.write_all(&self.new)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let ours = staged.as_file().metadata()?;
            // CoreDNS may be able to read the file only as its owner or through its group.
            if (ours.uid(), ours.gid()) != (metadata.uid(), metadata.gid()) {
                fchown(staged.as_file(), Some(metadata.uid()), Some(metadata.gid()))
                    .map_err(|error| io::Error::other(format!("its owner and group cannot be kept: {error}")))?;
            }
        }
        staged.as_file().set_permissions(metadata.permissions())?;
        staged.as_file().sync_all()?;
        if fs::read(&target)? != self.old {
            return Err(io::Error::other("it has changed since it was read"));
        }
        Ok((staged, target))
    }

    fn failure(&self, error: &io::Error) -> Failure {
        Failure::new(format!("cannot write {}: {error}", self.path.display()))
            .with_fix("the file is as it was; leave out --write to get the result on standard output")
    }
}

/// No file is replaced until all are ready.
pub(crate) fn all(replacements: &[Replacement]) -> Result<()> {
    let staged = replacements.iter().map(|file| file.stage().map_err(|error| file.failure(&error)));
    for (file, (staged, target)) in replacements.iter().zip(staged.collect::<Result<Vec<_>>>()?) {
        staged.persist(target).map_err(|error| file.failure(&error.error))?;
    }
    Ok(())
}
