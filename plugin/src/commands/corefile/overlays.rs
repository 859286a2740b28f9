//! Builds the Kustomize folders among the files that were given, and those that a bare Corefile belongs to.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use kcp_shared::{
    coredns::files::{
        FileFacts, Manifest,
        kustomize::{FILE_NAMES, Kustomizer, Overlay},
    },
    plan::{Plan, Severity, Status},
    yaml,
};

use super::disk::{self, LocalDisk};
use crate::{files, manifests::Found};

#[derive(Default)]
pub(crate) struct Overlays {
    pub manifests: Vec<Manifest>,
    /// What bears on CoreDNS and was not followed.
    pub unjudged: Vec<Plan<FileFacts>>,
    /// What was not followed in the folders that show no sign of CoreDNS.
    pub unrelated: Vec<Plan<FileFacts>>,
    /// The files that are judged as part of a build.
    taken: HashSet<String>,
}

pub(crate) fn is_kustomization(path: &Path) -> bool {
    FILE_NAMES.iter().any(|name| path.ends_with(name))
}

fn folder_of(file: &Path) -> String {
    disk::name_of(file.parent().unwrap_or(file))
}

/// For something that was not checked, and that must not fail the run.
pub(crate) fn as_warning(mut plan: Plan<FileFacts>) -> Plan<FileFacts> {
    plan.findings.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    Plan { status: Status::Skipped, ..plan }
}

impl Overlays {
    /// `found` is what the paths that were `given` stand for.
    pub(crate) fn among(given: &[PathBuf], found: &[Found]) -> Self {
        let (mut overlays, mut disk) = (Self::default(), LocalDisk::default());
        let mut kustomizer = Kustomizer::new(&mut disk);
        let paths = || found.iter().filter(|found| found.fault.is_none()).map(|found| &found.path);
        let folders = paths().filter(|path| is_kustomization(path)).map(|path| folder_of(path)).unique();
        let built = folders.filter_map(|folder| Some((kustomizer.build(&folder)?, folder))).collect_vec();

        let named = given.iter().map(|path| if is_kustomization(path) { folder_of(path) } else { disk::name_of(path) });
        let (named, mut seen): (HashSet<_>, HashSet<_>) = (named.collect(), HashSet::new());
        for (mut overlay, folder) in built {
            if kustomizer.is_base(&folder) && !named.contains(&folder) {
                overlay.manifest.iter_mut().for_each(Manifest::mark_as_base);
                overlay.unfollowed = None;
            }
            overlays.add(overlay);
            seen.insert(folder);
        }
        overlays.unjudged.extend(kustomizer.used_manifests().flat_map(|it| it.passed_over(Some(&it.name))));
        overlays.taken.extend(kustomizer.used_manifests().map(|manifest| manifest.name.clone()));

        let is_bare = |path: &&PathBuf| !files::is_stdin(path) && !yaml::is_manifest_name(path) && path.is_file();
        for file in given.iter().filter(is_bare) {
            overlays.add_user_of(file, &mut kustomizer, &mut seen);
        }
        overlays
    }

    /// Kustomize takes files only from a kustomization's own folder and those below it.
    fn add_user_of(&mut self, file: &Path, kustomizer: &mut Kustomizer, seen: &mut HashSet<String>) {
        let name = disk::name_of(file);
        for folder in Path::new(&name).ancestors().skip(1).map(disk::name_of) {
            if self.taken.contains(&name) || seen.contains(&folder) {
                return;
            }
            let Some(overlay) = kustomizer.build(&folder).filter(|it| it.generated_from.contains(&name)) else {
                continue;
            };
            if overlay.manifest.iter().flat_map(Manifest::mounted_files).contains(name.as_str()) {
                self.add(overlay);
            } else {
                // Only the file was asked about, and it is still judged by itself.
                self.unjudged.extend(overlay.unfollowed.map(as_warning));
            }
            seen.insert(folder);
        }
    }

    fn add(&mut self, Overlay { manifest, unfollowed, concerns_coredns, .. }: Overlay) {
        let plans = if concerns_coredns { &mut self.unjudged } else { &mut self.unrelated };
        plans.extend(unfollowed);
        if let Some(manifest) = manifest {
            self.taken.extend(manifest.mounted_files().chain(manifest.generated_corefiles()).map(str::to_owned));
            self.manifests.push(manifest);
        }
    }

    pub(crate) fn has_taken(&self, path: &Path) -> bool {
        !self.taken.is_empty() && self.taken.contains(&disk::name_of(path))
    }
}
