//! Finds the files that a command is given, and reads the Kubernetes objects in them.

use std::{
    collections::HashSet,
    fs::DirEntry,
    io,
    path::{Component, Path, PathBuf},
};

use clap::Args;
use itertools::Itertools;
use kcp_shared::{corefile::glob_matches, kubernetes::ObjectRef, text::shell_word, yaml};
use serde_json::Value;

use crate::{
    files::{self, name_of},
    outcome::{Failure, Result},
};

/// The files that stand in for a cluster.
#[derive(Args, Clone, Debug, Default)]
pub(crate) struct ManifestArgs {
    /// Read manifests instead of a cluster: a file, a folder, or - for standard input (repeatable)
    #[arg(id = "files", short = 'f', long = "filename", value_name = "FILE")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub folders: FolderArgs,
}

impl ManifestArgs {
    pub(crate) fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }
}

#[derive(Args, Clone, Debug, Default)]
pub(crate) struct FolderArgs {
    /// Within folders, leave out the files and folders with this name or path; * matches any part of a
    /// name (repeatable)
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
}

/// A file to read, or something in a folder that cannot be.
pub(crate) struct Found {
    pub path: PathBuf,
    pub fault: Option<Failure>,
}

impl FolderArgs {
    /// The paths themselves, and the wanted files under those that are folders, in order and without
    /// hidden ones such as `.git`.
    pub(crate) fn find<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a PathBuf>,
        is_wanted: fn(&Path) -> bool,
    ) -> Vec<Found> {
        let (mut found, mut walked) = (Vec::new(), HashSet::new());
        for path in paths {
            if path.is_dir() {
                self.walk(path, is_wanted, &mut walked, &mut found);
            } else {
                found.push(Found { path: path.clone(), fault: None });
            }
        }
        found
    }

    fn walk(&self, folder: &Path, is_wanted: fn(&Path) -> bool, walked: &mut HashSet<PathBuf>, found: &mut Vec<Found>) {
        // Links may lead to a folder twice, or in a circle.
        if folder.canonicalize().is_ok_and(|real| !walked.insert(real)) {
            return;
        }
        let mut entries = match folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => entries,
            Err(error) => {
                return found.push(Found { path: folder.to_owned(), fault: Some(files::unreadable(folder, &error)) });
            }
        };
        entries.sort_by_key(DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            if entry.file_name().as_encoded_bytes().starts_with(b".") || self.excludes(&path) {
                continue;
            }
            if path.is_dir() {
                self.walk(&path, is_wanted, walked, found);
            } else if is_wanted(&path) {
                // Opening a pipe waits for a writer, who may never come.
                let is_special = path.metadata().is_ok_and(|file| !file.is_file());
                let fault = is_special.then(|| {
                    Failure::new(format!("{} is not a regular file", path.display())).with_fix(leave_out(&path))
                });
                found.push(Found { path, fault });
            }
        }
    }

    /// A pattern of several parts is matched against as many of the path's last parts.
    fn excludes(&self, path: &Path) -> bool {
        let parts = |path: &Path| {
            let named = path.components().filter(|part| *part != Component::CurDir);
            named.map(|part| part.as_os_str().to_string_lossy().into_owned()).rev().collect::<Vec<_>>()
        };
        let names = parts(path);
        self.exclude.iter().map(|pattern| parts(pattern.as_ref())).any(|patterns| {
            (1..=names.len()).contains(&patterns.len())
                && patterns.iter().zip(&names).all(|(pattern, name)| pattern == name || glob_matches(pattern, name))
        })
    }

    /// Every Kubernetes object in the files and folders.
    pub(crate) fn read_objects(&self, paths: &[PathBuf]) -> Result<Vec<Value>> {
        self.read_objects_noting(paths, |_, _| {})
    }

    /// The same, showing `note` each object with the name of its file, unless that is standard input.
    pub(crate) fn read_objects_noting(
        &self,
        paths: &[PathBuf],
        mut note: impl FnMut(Option<&str>, &Value),
    ) -> Result<Vec<Value>> {
        let (mut objects, mut room, mut reader) = (Vec::new(), yaml::MAX_BYTES, yaml::Reader::default());
        for Found { path, fault } in self.find(paths, yaml::is_manifest_name) {
            fault.map_or(Ok(()), Err)?;
            let text = files::read_within(&path, room)?;
            room = room.saturating_sub(text.len());
            let (name, found) = (name_of(&path), reader.objects(&text).map_err(|error| unparsed(&path, &error))?);
            objects
                .extend(found.into_iter().inspect(|object| note((!files::is_stdin(&path)).then_some(&name), object)));
        }
        objects.retain(|object| ObjectRef::of(object).is_some());
        if objects.is_empty() {
            let names = paths.iter().map(|path| name_of(path)).join(", ");
            let fix =
                "an object needs `apiVersion`, `kind` and `metadata.name`; for a bare Corefile use corefile-check";
            return Err(Failure::new(format!("found no Kubernetes object in {names}")).with_fix(fix));
        }
        Ok(objects)
    }
}

fn leave_out(path: &Path) -> String {
    format!("leave it out with --exclude {}", shell_word(&path.to_string_lossy()))
}

/// Why a file is no manifest. All the templates of a chart give the same failure.
pub(crate) fn unparsed(path: &Path, error: &yaml::SyntaxError) -> Failure {
    let is_chart = |folder: &&Path| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file();
    match path.ancestors().find(is_chart) {
        Some(templates) => {
            Failure::new(format!("{} holds the unrendered templates of a Helm chart", templates.display()))
                .with_fix(format!("give what `helm template` writes, or {}", leave_out(templates)))
        }
        None => Failure::new(format!("{}: {error}", name_of(path)))
            .with_fix("correct it there; a template must be rendered first, or left out with --exclude"),
    }
}
