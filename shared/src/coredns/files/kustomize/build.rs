//! Goes through one kustomization, in Kustomize's order.

use super::{
    Entry, Kustomizer,
    gaps::{Doubt, shown},
    resource::{KINDS, Resource, origins_in},
    settings::{Kustomization, PatchEntry, Replacement},
    transform,
};
use crate::kubernetes::{ObjectRef, view_of};

const MAX_DEPTH: usize = 64;

fn is_remote(entry: &str) -> bool {
    let host = entry.split(['/', ':']).next().unwrap_or(entry);
    entry.contains("://") || host.len() < entry.len() && host.contains('.') && !host.starts_with('.')
}

impl Kustomizer<'_> {
    /// `resources` is empty, except for a component, which works on those of its user.
    pub(super) fn add_folder(&mut self, folder: &str, resources: &mut Vec<Resource>) {
        match self.settings_of(folder) {
            Ok((file, settings)) => {
                self.open_folders.push(folder.to_owned());
                self.gather(folder, &file, &settings, resources);
                self.change(folder, &file, &settings, resources);
                self.open_folders.pop();
            }
            Err(reason) => self.gaps.add(Doubt::Incomplete, reason),
        }
    }

    fn settings_of(&mut self, folder: &str) -> Result<(String, Kustomization), String> {
        if self.open_folders.iter().any(|open| open == folder) {
            return Err(format!("{folder} builds on itself"));
        } else if self.open_folders.len() == MAX_DEPTH {
            return Err(format!("{folder} is past the limit of {MAX_DEPTH} bases on top of each other"));
        }
        let file = self.kustomization_in(folder).ok_or_else(|| format!("{folder} has no kustomization"))?;
        let manifest = self.manifest(&file)?;
        self.gaps.note_text(&manifest.text);
        let settings = manifest.objects.first().map(view_of).transpose();
        let settings = settings.map_err(|reason| format!("in {file}, {reason}"))?;
        Ok((file, settings.unwrap_or_default()))
    }

    fn gather(&mut self, folder: &str, file: &str, settings: &Kustomization, resources: &mut Vec<Resource>) {
        for entry in settings.resources.iter().chain(&settings.bases) {
            match self.disk.locate(folder, entry) {
                Some(Entry::Folder(base)) => {
                    let mut built = Vec::new();
                    self.add_folder(&base, &mut built);
                    resources.append(&mut built);
                    self.bases.insert(base);
                }
                Some(Entry::File(name)) => {
                    if let Err(reason) = self.add_file(&name, resources) {
                        self.gaps.add(Doubt::Incomplete, reason);
                    }
                }
                None if is_remote(entry) => self.gaps.add_source("remote base", entry, file),
                None => self.gaps.add(Doubt::Incomplete, format!("`{}` in {file} does not exist", shown(entry))),
            }
        }
        for generator in &settings.config_map_generator {
            if let Err(reason) = self.generate(folder, file, generator, &settings.generator_options, resources) {
                self.gaps.add(Doubt::Altered, reason);
            }
        }
        settings.helm_charts.iter().for_each(|chart| self.gaps.add_source("Helm chart", &chart.name, file));
        settings.generators.iter().for_each(|generator| self.gaps.add_source("generator", generator, file));
        for entry in &settings.components {
            if let Some(Entry::Folder(component)) = self.disk.locate(folder, entry) {
                self.add_folder(&component, resources);
            } else {
                self.gaps.add_source("component", entry, file);
                self.may_alter(resources, format!("the component `{}` in {file} was not followed", shown(entry)));
            }
        }
    }

    fn add_file(&mut self, file: &str, resources: &mut Vec<Resource>) -> Result<(), String> {
        let manifest = self.manifest(file)?;
        for (index, object) in manifest.objects.iter().enumerate().filter(|(_, object)| !object.is_null()) {
            let reference =
                ObjectRef::of(object).ok_or_else(|| format!("an object in {file} lacks its type or its name"))?;
            if KINDS.contains(&&*reference.kind.kind) {
                resources.push(Resource::new(object.clone(), origins_in(&manifest, index)));
            }
        }
        self.used.insert(file.to_owned());
        Ok(())
    }

    fn change(&mut self, folder: &str, file: &str, settings: &Kustomization, resources: &mut Vec<Resource>) {
        let merges = settings.patches_strategic_merge.iter().map(|entry| {
            let mut patch = PatchEntry::default();
            *(if entry.contains(": ") { &mut patch.patch } else { &mut patch.path }) = entry.clone();
            patch
        });
        self.patch_all(folder, file, &merges.collect::<Vec<_>>(), resources);
        self.patch_all(folder, file, &settings.patches, resources);
        transform::set_metadata(settings, resources);
        self.patch_all(folder, file, &settings.patches_json6902, resources);
        transform::set_images(&settings.images, resources);
        transform::follow_renames(resources);

        let reaches_coredns = |Replacement { targets }: &Replacement| {
            let may_select = |resource: &Resource| {
                targets.is_empty() || targets.iter().any(|it| resource.is_selected_by(&it.select) != Some(false))
            };
            resources.iter().filter(|resource| resource.concerns_coredns()).any(may_select)
        };
        if settings.replacements.iter().any(reaches_coredns) {
            self.gaps.add(Doubt::Altered, format!("the `replacements` in {file} were not followed"));
        }
        if !settings.transformers.is_empty() {
            self.may_alter(resources, format!("the `transformers` in {file} were not followed"));
        }
    }

    fn patch_all(&mut self, folder: &str, file: &str, entries: &[PatchEntry], resources: &mut Vec<Resource>) {
        for entry in entries {
            if let Err(reason) = self.patch(folder, file, entry, resources) {
                self.may_alter(resources, reason);
            }
        }
    }

    fn may_alter(&mut self, resources: &[Resource], reason: String) {
        if resources.iter().any(Resource::concerns_coredns) {
            self.gaps.add(Doubt::Altered, reason);
        }
    }
}
