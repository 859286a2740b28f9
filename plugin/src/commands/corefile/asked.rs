//! Opens the Corefile that `corefile-trace` or `corefile-diff` is asked about.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use kcp_shared::{
    coredns::files::{
        FileRequest, Inventory, Manifest, ManifestCorefile,
        answers::{Opened, Proposed},
    },
    version::Version,
};

use super::{ReaderArgs, environment::Local, gather::Gathered, input};
use crate::{
    files,
    manifests::FolderArgs,
    outcome::{Failure, Result},
};

/// Files that hold one Corefile. They are read once, since one may be standard input.
pub(crate) struct Asked<'a> {
    reader: &'a ReaderArgs,
    bare: Option<(PathBuf, String)>,
    manifests: Vec<Manifest>,
}

fn several(names: impl IntoIterator<Item = String>) -> Failure {
    Failure::new(format!("found several Corefiles: {}", names.into_iter().take(5).join("; ")))
        .with_fix("name the files of one CoreDNS, or choose a ConfigMap's key with --key")
}

impl<'a> Asked<'a> {
    pub(crate) fn read(paths: &[PathBuf], folders: &FolderArgs, reader: &'a ReaderArgs) -> Result<Self> {
        let mut bare = Vec::new();
        let Gathered { undecoded, manifests, unjudged, failures, .. } =
            Gathered::from(paths, folders, |path, text| bare.push((path.to_owned(), text)))?;
        let unread = undecoded.into_iter().map(|(_, plan)| plan).chain(unjudged).flat_map(|plan| plan.findings);
        let unread = unread.map(|finding| Failure { message: finding.message, fix: finding.fix });
        if let Some(failure) = failures.into_iter().map(|(_, failure)| failure).chain(unread).next() {
            return Err(failure);
        } else if bare.len() > 1 {
            return Err(several(bare.iter().map(|(path, _)| files::name_of(path))));
        }
        Ok(Self { reader, bare: bare.pop(), manifests })
    }

    /// Looks at the Corefile in the manifests, unless there is a bare one.
    fn with_corefile<T>(
        &self,
        request: FileRequest,
        bare: impl FnOnce(&Path, &str) -> T,
        held: impl FnOnce(&ManifestCorefile) -> T,
    ) -> Result<T> {
        let (inventory, key) =
            (Inventory::of(&self.manifests, request).map_err(Failure::new)?, self.reader.key.as_deref());
        let mut subjects = inventory.subjects(key);
        subjects.retain(|subject| key.is_some() || !subject.is_fragment());
        match (&self.bare, &subjects[..]) {
            (Some((path, text)), []) => Ok(bare(path, text)),
            (None, [only]) => Ok(held(only)),
            (None, []) => Err(input::no_corefile(&self.manifests, key)),
            (bare, _) => {
                let bare = bare.iter().map(|(path, _)| files::name_of(path));
                Err(several(bare.chain(subjects.iter().map(ManifestCorefile::name))))
            }
        }
    }

    /// The release of the image that reads it, if the files have that.
    pub(crate) fn image_version(&self, request: FileRequest) -> Result<Option<Version>> {
        self.with_corefile(request, |_, _| None, |held| held.image_version)
    }

    pub(crate) fn open(&self, request: FileRequest) -> Result<Opened> {
        let variables = &self.reader.variables;
        self.with_corefile(
            request,
            |path, text| Ok(request.open(&files::name_of(path), text, &Local::of_file(path, variables))),
            |held| held.open(&Local::of_config_map(variables)),
        )
    }

    /// For a cluster's pod to read. `None` if the files bring a pod of their own.
    pub(crate) fn proposed(&self, request: FileRequest) -> Result<Option<Proposed>> {
        let bare = |path: &Path, text: &str| {
            Some(Proposed { name: files::name_of(path), text: text.to_owned(), siblings: Vec::new() })
        };
        self.with_corefile(request, bare, |held| held.proposed())
    }
}
