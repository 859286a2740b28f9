//! Builds a Kustomize folder, as far as it bears on CoreDNS, and remembers which file spells each ConfigMap key.

mod build;
mod gaps;
mod generate;
mod merge;
mod patch;
mod resource;
mod settings;
mod transform;

use std::{
    collections::{BTreeMap, HashSet},
    rc::Rc,
};

use self::{gaps::Gaps, resource::Resource};
use super::{FileFacts, Manifest, Rendering};
use crate::{plan::Plan, yaml};

/// The names that Kustomize looks for in a folder.
pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// What each use of a file costs at least, so that folders which include each other many times come to an end.
const LEAST_COST: usize = 4096;

/// Something on disk, by the one name that findings give it.
pub enum Entry {
    File(String),
    Folder(String),
}

/// The errors say why, and name the file.
pub trait Disk {
    fn locate(&self, folder: &str, path: &str) -> Option<Entry>;
    fn bytes(&mut self, file: &str) -> Result<Vec<u8>, String>;
    fn manifest(&mut self, file: &str) -> Result<Manifest, String>;
}

/// What a folder builds.
pub struct Overlay {
    /// Missing where something that was not followed may change CoreDNS's objects.
    pub manifest: Option<Manifest>,
    /// Names what was not followed.
    pub unfollowed: Option<Plan<FileFacts>>,
    pub concerns_coredns: bool,
    /// The files that its generators read.
    pub generated_from: HashSet<String>,
}

/// Builds any number of folders, and parses each file once.
pub struct Kustomizer<'a> {
    disk: &'a mut dyn Disk,
    parsed: BTreeMap<String, Result<Rc<Manifest>, String>>,
    /// The resources and patches that went into a build.
    used: HashSet<String>,
    /// The folders that another one builds on.
    bases: HashSet<String>,
    /// How many more bytes may be taken from files.
    room: usize,
    /// Of the build that is under way.
    open_folders: Vec<String>,
    gaps: Gaps,
    generated_from: HashSet<String>,
}

impl<'a> Kustomizer<'a> {
    pub fn new(disk: &'a mut dyn Disk) -> Self {
        let (parsed, used, bases, open_folders, gaps, generated_from) = Default::default();
        Self { disk, parsed, used, bases, room: yaml::MAX_BYTES, open_folders, gaps, generated_from }
    }

    /// `None` for a folder that is not built by itself, such as a component.
    pub fn build(&mut self, folder: &str) -> Option<Overlay> {
        let file = self.kustomization_in(folder)?;
        if self.manifest(&file).ok()?.objects.first()?["kind"] == "Component" {
            return None;
        }
        let mut resources = Vec::new();
        self.add_folder(folder, &mut resources);
        generate::add_hashes(&mut resources);
        transform::follow_renames(&mut resources);

        let gaps = std::mem::take(&mut self.gaps);
        let has_workload = resources.iter().any(Resource::runs_coredns);
        Some(Overlay {
            concerns_coredns: gaps.mentions_coredns || resources.iter().any(Resource::concerns_coredns),
            manifest: gaps.leave_the_rest_true().then(|| rendered(&file, folder, resources)),
            generated_from: std::mem::take(&mut self.generated_from),
            unfollowed: gaps.into_plan(folder, &file, has_workload),
        })
    }

    pub fn has_used(&self, file: &str) -> bool {
        self.used.contains(file)
    }

    pub fn is_base(&self, folder: &str) -> bool {
        self.bases.contains(folder)
    }

    pub fn used_manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.parsed.values().flatten().map(Rc::as_ref).filter(|manifest| self.has_used(&manifest.name))
    }

    fn kustomization_in(&self, folder: &str) -> Option<String> {
        FILE_NAMES.iter().find_map(|name| self.file(folder, name).ok())
    }

    fn file(&self, folder: &str, path: &str) -> Result<String, String> {
        match self.disk.locate(folder, path) {
            Some(Entry::File(file)) => Ok(file),
            _ => Err(format!("there is no file `{}` in {folder}", gaps::shown(path))),
        }
    }

    fn manifest(&mut self, file: &str) -> Result<Rc<Manifest>, String> {
        let parsed = self.parsed.entry(file.to_owned()).or_insert_with(|| self.disk.manifest(file).map(Rc::new));
        let manifest = parsed.clone()?;
        self.pay(manifest.text.len())?;
        Ok(manifest)
    }

    fn pay(&mut self, bytes: usize) -> Result<(), String> {
        self.room = self.room.saturating_sub(bytes.max(LEAST_COST));
        if self.room == 0 {
            return Err(format!("the builds together are past the limit of {} MiB", yaml::MAX_BYTES >> 20));
        }
        Ok(())
    }
}

fn rendered(file: &str, folder: &str, resources: Vec<Resource>) -> Manifest {
    let (objects, origins) = resources.into_iter().map(|resource| (resource.object, resource.origins)).unzip();
    Manifest {
        name: file.to_owned(),
        text: String::new(),
        objects,
        index: Default::default(),
        rendering: Some(Rendering { folder: folder.to_owned(), is_base: false, origins }),
    }
}
