//! A manifest that was built from a Kustomize folder, and the way back from its keys to the user's files.

use std::{
    collections::{BTreeMap, HashSet},
    rc::Rc,
};

use super::{Key, Manifest};
use crate::{
    coredns::{COREFILE_KEY, container},
    kubernetes::{Deployment, metadata, view_of},
    plan::Location,
};

pub(super) struct Rendering {
    pub folder: String,
    /// Another folder that was given builds on it.
    pub is_base: bool,
    /// For each object, by the key under its `data`.
    pub origins: Vec<BTreeMap<String, Origin>>,
}

/// Where a ConfigMap key is spelled.
#[derive(Clone)]
pub(super) enum Origin {
    /// It is this whole file.
    File(String),
    Value(Rc<Manifest>, Key),
    /// Somewhere in this file, in a form whose lines cannot be told.
    Inline(String),
}

impl Origin {
    pub(super) fn file(&self) -> &str {
        match self {
            Self::File(file) | Self::Inline(file) => file,
            Self::Value(manifest, _) => &manifest.name,
        }
    }

    pub(super) fn relocate(&self, locations: Vec<&mut Location>) {
        match self {
            Self::File(file) => locations.into_iter().for_each(|location| location.file.clone_from(file)),
            Self::Value(manifest, key) => manifest.relocate(key, locations),
            Self::Inline(_) => {}
        }
    }
}

impl Manifest {
    pub(super) fn origin(&self, key: &Key) -> Option<&Origin> {
        self.rendering.as_ref()?.origins[key.object].get(&key.name)
    }

    /// The user's file that spells the key.
    pub(super) fn file_of(&self, key: &Key) -> &str {
        self.origin(key).map_or(&self.name, Origin::file)
    }

    pub(super) fn is_base(&self) -> bool {
        self.rendering.as_ref().is_some_and(|rendering| rendering.is_base)
    }

    /// A base is checked only for the Corefiles that no overlay on it keeps.
    pub fn mark_as_base(&mut self) {
        self.rendering.iter_mut().for_each(|rendering| rendering.is_base = true);
    }

    /// The files that a generator made into keys which a CoreDNS pod of this manifest mounts.
    pub fn mounted_files(&self) -> impl Iterator<Item = &str> {
        let workloads = self.objects.iter().filter_map(|object| view_of::<Deployment>(object).ok());
        let mut mounted = HashSet::new();
        for workload in
            workloads.filter(|it| container::find(it.pod()).is_some_and(|(_, it)| container::runs_coredns(it)))
        {
            mounted.extend(workload.pod().config_map_names().map(str::to_owned));
        }
        self.generated_files(move |config_map, _| mounted.contains(config_map))
    }

    /// The files that a generator made into a key called `Corefile`.
    pub fn generated_corefiles(&self) -> impl Iterator<Item = &str> {
        self.generated_files(|_, key| key == COREFILE_KEY)
    }

    fn generated_files(&self, is_wanted: impl Fn(&str, &str) -> bool) -> impl Iterator<Item = &str> {
        let objects = self.objects.iter().zip(self.rendering.iter().flat_map(|rendering| &rendering.origins));
        let keys = objects.flat_map(|(object, origins)| origins.iter().map(move |(key, origin)| (object, key, origin)));
        keys.filter_map(move |(object, key, origin)| match origin {
            Origin::File(file) if is_wanted(metadata::name(object), key) => Some(file.as_str()),
            _ => None,
        })
    }
}
