//! Reads the files and folders of one side of a command: the new Corefile, or the old.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use kcp_shared::{
    coredns::files::{FileFacts, Manifest},
    plan::Plan,
    yaml,
};

use super::{
    input::{self, Input},
    overlays::{Overlays, is_kustomization},
};
use crate::{
    files,
    manifests::{FolderArgs, Found},
    outcome::{Failure, Result},
};

#[derive(Default)]
pub(crate) struct Gathered {
    /// The Corefiles that CoreDNS cannot decode, by name.
    pub undecoded: Vec<(String, Plan<FileFacts>)>,
    /// With one for each Kustomize folder.
    pub manifests: Vec<Manifest>,
    /// What installs or changes CoreDNS, and was not rendered.
    pub unjudged: Vec<Plan<FileFacts>>,
    /// What was not rendered, and shows no sign of CoreDNS.
    pub unrelated: Vec<Plan<FileFacts>>,
    /// The files that cannot be read, by name. They do not hide the faults of the others.
    pub failures: Vec<(String, Failure)>,
}

impl Gathered {
    /// `take_bare` gets each Corefile that is in no manifest.
    pub(crate) fn from(
        paths: &[PathBuf],
        folders: &FolderArgs,
        mut take_bare: impl FnMut(&Path, String),
    ) -> Result<Self> {
        let is_wanted =
            |file: &Path| yaml::is_manifest_name(file) || file.ends_with("Corefile") || is_kustomization(file);
        let found = folders.find(paths, is_wanted);
        let overlays = Overlays::among(paths, &found);
        let (mut gathered, mut held, mut reader) = (Self::default(), 0, yaml::Reader::default());
        let loose = found.iter().unique_by(|found| &found.path).filter(|found| !overlays.has_taken(&found.path));
        for Found { path, fault } in loose {
            let name = files::name_of(path);
            let bytes = fault.clone().map_or_else(|| input::read(path), Err);
            match bytes.and_then(|bytes| input::parse(path, bytes, &mut reader)) {
                Ok(Input::Corefile(text)) => take_bare(path, text),
                Ok(Input::Utf16(plan)) => gathered.undecoded.push((name, *plan)),
                Ok(Input::Manifest(manifest)) => {
                    held += manifest.text.len();
                    if held > yaml::MAX_BYTES {
                        return Err(files::past_the_limit(path));
                    }
                    gathered.unjudged.extend(manifest.passed_over((!files::is_stdin(path)).then_some(&name)));
                    gathered.manifests.push(manifest);
                }
                Err(failure) => gathered.failures.push((name, failure)),
            }
        }
        gathered.manifests.extend(overlays.manifests);
        gathered.unjudged.extend(overlays.unjudged);
        gathered.unrelated = overlays.unrelated;
        Ok(gathered)
    }
}
