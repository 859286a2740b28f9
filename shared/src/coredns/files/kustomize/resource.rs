//! An object on its way through a build.

use std::{collections::BTreeMap, rc::Rc};

use serde_json::Value;

use super::settings::{Pairs, Selector};
use crate::{
    coredns::{
        COREFILE_KEY, NAME,
        files::{Key, Manifest, Origin},
    },
    corefile::glob_matches,
    kubernetes::{ObjectRef, metadata, text, workload},
};

/// Objects of other kinds say nothing about a Corefile.
pub(super) const KINDS: [&str; 5] = ["ConfigMap", "Deployment", "DaemonSet", "StatefulSet", "Service"];

pub(super) struct Resource {
    /// It has a kind and a name.
    pub object: Value,
    /// Its earlier namespaces and names, by which later layers may still call it.
    pub former: Vec<(String, String)>,
    /// Of the keys under `data`.
    pub origins: BTreeMap<String, Origin>,
    pub needs_hash: bool,
}

/// The keys under `data` of a manifest's object.
pub(super) fn origins_in(manifest: &Rc<Manifest>, object: usize) -> BTreeMap<String, Origin> {
    let raw = &manifest.objects[object];
    let origin = |name: &String| match ObjectRef::of(raw) {
        Some(config_map) => {
            Origin::Value(manifest.clone(), Key { manifest: 0, object, config_map, name: name.clone() })
        }
        None => Origin::Inline(manifest.name.clone()),
    };
    raw["data"].as_object().into_iter().flatten().map(|(name, _)| (name.clone(), origin(name))).collect()
}

impl Resource {
    pub(super) fn new(object: Value, origins: BTreeMap<String, Origin>) -> Self {
        Self { object, former: Vec::new(), origins, needs_hash: false }
    }

    pub(super) fn kind(&self) -> &str {
        metadata::kind(&self.object)
    }

    pub(super) fn name(&self) -> &str {
        metadata::name(&self.object)
    }

    pub(super) fn namespace(&self) -> &str {
        metadata::namespace(&self.object).unwrap_or_default()
    }

    pub(super) fn runs_coredns(&self) -> bool {
        workload::containers(&self.object).any(|it| it["name"] == NAME || text(&it["image"]).contains(NAME))
    }

    pub(super) fn concerns_coredns(&self) -> bool {
        let is_its_config = self.name().contains(NAME) || self.object["data"].get(COREFILE_KEY).is_some();
        self.runs_coredns() || self.kind() == "ConfigMap" && is_its_config
    }

    pub(super) fn remember_name(&mut self) {
        self.former.push((self.namespace().to_owned(), self.name().to_owned()));
    }

    /// Sets `name` or `namespace`.
    pub(super) fn rename(&mut self, field: &str, value: String) {
        self.remember_name();
        self.object["metadata"][field] = value.into();
    }

    /// Adds to `labels` or `annotations`.
    pub(super) fn mark(&mut self, field: &str, pairs: &Pairs) {
        for (key, value) in pairs {
            set_entry(&mut self.object["metadata"][field], key, value.as_str().into());
        }
    }

    fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        let former = self.former.iter().map(|(namespace, name)| (namespace.as_str(), name.as_str()));
        former.chain([(self.namespace(), self.name())])
    }

    /// An empty namespace stands for any.
    pub(super) fn is_called(&self, kind: &str, namespace: &str, name: &str) -> bool {
        let is_within = |own: &str| own == namespace || own.is_empty() || namespace.is_empty();
        self.kind() == kind && self.names().any(|(own_namespace, own)| own == name && is_within(own_namespace))
    }

    /// `None` if the selector is too intricate to tell.
    pub(super) fn is_selected_by(&self, selector: &Selector) -> Option<bool> {
        let api_version = text(&self.object["apiVersion"]);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let answers = [
            matches(&selector.group, [group]),
            matches(&selector.version, [version]),
            matches(&selector.kind, [self.kind()]),
            matches(&selector.name, self.names().map(|(_, name)| name)),
            matches(&selector.namespace, self.names().map(|(namespace, _)| namespace)),
            has_pairs(&selector.label_selector, &self.object["metadata"]["labels"]),
            has_pairs(&selector.annotation_selector, &self.object["metadata"]["annotations"]),
        ];
        if answers.contains(&Some(false)) {
            return Some(false);
        }
        answers.iter().all(Option::is_some).then_some(true)
    }
}

/// Whatever stands in place of the map gives way to one.
pub(super) fn set_entry(map: &mut Value, key: &str, value: Value) {
    if !map.is_object() {
        *map = Value::Null;
    }
    map[key] = value;
}

/// Knows the regular expressions that are made of names, `.`, `.*` and `|`.
fn matches<'a>(pattern: &str, names: impl IntoIterator<Item = &'a str>) -> Option<bool> {
    let parts = pattern.split(".*");
    if !parts.flat_map(str::chars).all(|c| c.is_ascii_alphanumeric() || "-_.|".contains(c)) {
        return None;
    }
    let globs = pattern.replace(".*", "*").replace('.', "?");
    Some(pattern.is_empty() || names.into_iter().any(|name| globs.split('|').any(|glob| glob_matches(glob, name))))
}

/// Knows the label selectors that have no sets.
fn has_pairs(selector: &str, pairs: &Value) -> Option<bool> {
    let holds = |term: &str| {
        if let Some((key, value)) = term.split_once("!=") {
            pairs[key.trim()] != value.trim()
        } else if let Some((key, value)) = term.split_once('=') {
            pairs[key.trim()] == value.trim_start_matches('=').trim()
        } else if let Some(key) = term.strip_prefix('!') {
            pairs.get(key).is_none()
        } else {
            term.is_empty() || pairs.get(term).is_some()
        }
    };
    (!selector.contains('(')).then(|| selector.split(',').map(str::trim).all(holds))
}
