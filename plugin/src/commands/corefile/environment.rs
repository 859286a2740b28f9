//! What lies around a Corefile that no pod describes: the files on disk, and variables from `--env`.

use std::{
    cell::RefCell,
    collections::HashMap,
    ffi::OsString,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use kcp_shared::{
    budget::Meter,
    corefile::{Contents, Environment, FileNames, Imported, MAX_BYTES, bytes, codes, glob_matches},
    plan::Finding,
};

use crate::files;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    File,
    /// Imports are looked for in the working folder, which may not be where the text came from.
    Stdin,
    /// Imports are paths in a container, which say nothing about this disk.
    ConfigMap,
}

pub(crate) struct Local<'a> {
    origin: Origin,
    variables: &'a [(String, String)],
    folders: RefCell<Vec<String>>,
    /// Each folder is read once, however many patterns look into it.
    listings: RefCell<HashMap<PathBuf, Listing>>,
}

struct Listing {
    names: Vec<OsString>,
    index: FileNames,
}

impl Listing {
    fn of(folder: &Path) -> io::Result<Self> {
        let names = folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        Ok(Self { index: FileNames::of(names.iter().map(|name| name.to_string_lossy())), names })
    }

    /// A name also matches itself, since the Corefile's own folder is no pattern.
    fn matching(&self, glob: &str) -> impl Iterator<Item = &OsString> {
        let candidates = self.index.candidates(glob, Meter::UNLIMITED).into_iter().map(|index| &self.names[index]);
        candidates.filter(move |name| *name == glob || glob_matches(glob, &name.to_string_lossy()))
    }
}

impl<'a> Local<'a> {
    pub(crate) fn of_file(path: &Path, variables: &'a [(String, String)]) -> Self {
        let origin = if files::is_stdin(path) { Origin::Stdin } else { Origin::File };
        Self { origin, ..Self::of_config_map(variables) }
    }

    pub(crate) fn of_config_map(variables: &'a [(String, String)]) -> Self {
        Self { origin: Origin::ConfigMap, variables, folders: RefCell::default(), listings: RefCell::default() }
    }

    /// The errors that only the disk shows.
    pub(crate) fn take_faults(&self) -> Vec<Finding> {
        let fault = |folder| {
            codes::IMPORT
                .error(format!("an `import` matches the folder {folder}, and CoreDNS exits on importing a folder"))
                .with_fix("match only files, with a pattern such as `*.server`")
        };
        self.folders.take().into_iter().sorted().dedup().map(fault).collect()
    }

    /// Where a file that a plugin names would be on this disk.
    fn on_disk(&self, path: &str, corefile: &str) -> Option<PathBuf> {
        let folder = if self.origin == Origin::File { Path::new(corefile).parent()? } else { Path::new(".") };
        (self.origin != Origin::ConfigMap && !self.is_elsewhere(path)).then(|| folder.join(path))
    }

    /// Whether finding nothing says nothing, because the pattern may mean the disk on which CoreDNS runs.
    fn is_elsewhere(&self, pattern: &str) -> bool {
        let fixed = pattern.split(['*', '?', '[']).next().unwrap_or(pattern);
        let Some(folder) = fixed.rfind('/').map(|slash| Path::new(&fixed[..=slash])) else { return false };
        // That `/` or `/etc` exists here does not make this the server.
        let is_everywhere = folder.has_root() && folder.parent().and_then(Path::parent).is_none();
        is_everywhere || (folder.has_root() || self.origin == Origin::Stdin) && !folder.is_dir()
    }
}

/// Opening a pipe or a device could wait for ever.
fn read_small(path: &Path) -> Option<String> {
    let is_small = path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_BYTES as u64);
    if is_small { std::fs::read(path).ok().map(bytes::to_text) } else { None }
}

/// Go's `filepath.Glob`.
fn glob(pattern: &str, listings: &mut HashMap<PathBuf, Listing>) -> io::Result<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::from(if pattern.starts_with('/') { "/" } else { "" })];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let mut matches = Vec::new();
        for folder in paths {
            let listed = Path::new(".").join(&folder);
            if !part.contains(['*', '?', '[', '\\']) {
                matches.extend(folder.join(part).try_exists()?.then(|| folder.join(part)));
            } else if listed.is_dir() {
                if !listings.contains_key(&listed) {
                    listings.insert(listed.clone(), Listing::of(&listed)?);
                }
                matches.extend(listings[&listed].matching(part).map(|name| folder.join(name)));
            }
        }
        paths = matches;
    }
    paths.sort();
    Ok(paths)
}

impl Environment for Local<'_> {
    fn import(&self, pattern: &str) -> Imported {
        if self.origin == Origin::ConfigMap {
            return Imported::Unknown;
        }
        let Ok(paths) = glob(pattern, &mut self.listings.borrow_mut()) else { return Imported::Unknown };
        if paths.is_empty() && self.is_elsewhere(pattern) {
            return Imported::Unknown;
        }
        // One byte past the limit is enough for the checker to refuse them all.
        let (mut files, mut room) = (Vec::new(), MAX_BYTES + 1);
        for path in paths {
            let (name, mut content) = (path.display().to_string(), Vec::new());
            if path.is_dir() {
                self.folders.borrow_mut().push(name);
                continue;
            }
            // Opening a pipe or a device could wait for ever.
            let read = |file: File| file.take(room as u64).read_to_end(&mut content);
            if !path.is_file() || File::open(&path).and_then(read).is_err() {
                return Imported::Unknown;
            }
            room -= content.len();
            files.push((name, bytes::to_text(content)));
        }
        Imported::Files(files)
    }

    fn file(&self, path: &str, corefile: &str) -> Contents {
        // This is not the server's disk, so a file that is not here may well be there.
        self.on_disk(path, corefile).and_then(|path| read_small(&path)).map_or(Contents::Unknown, Contents::Text)
    }

    fn files_under(&self, folder: &str, corefile: &str) -> Option<Vec<(String, String)>> {
        let paths = self.on_disk(folder, corefile)?.read_dir().ok()?.map(|entry| Some(entry.ok()?.path()));
        let file = |path: PathBuf| Some((path.file_name()?.to_string_lossy().into_owned(), read_small(&path)?));
        paths.collect::<Option<Vec<_>>>()?.into_iter().sorted().map(file).collect()
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.variables.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.clone())
    }

    fn has_placeholders(&self) -> bool {
        true
    }
}
