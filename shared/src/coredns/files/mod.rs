//! Corefiles in the files that users give, bare or inside manifests:
//! finding them, placing findings in the user's file, and editing them there.

pub mod answers;
pub mod charts;
pub mod checked;
mod cluster_dns;
pub mod codes;
mod corefile;
pub(crate) mod idle_keys;
mod index;
mod inventory;
pub mod kustomize;
pub(crate) mod pairing;
mod rendering;
mod survey;
pub mod verdict;

use std::{cell::OnceCell, collections::BTreeMap};

use serde_json::Value;

use self::rendering::{Origin, Rendering};
use crate::{
    kubernetes::ObjectRef,
    plan::Location,
    yaml::{
        self,
        scalar::{Scalar, Spelling, split_margins},
    },
};

pub(crate) use self::cluster_dns::ClusterDns;
pub use self::{
    corefile::ManifestCorefile,
    inventory::Inventory,
    verdict::{FileFacts, FileRequest},
};

/// Whether a file that starts so is YAML or JSON rather than a Corefile.
pub fn is_manifest(name: &str, start: &str) -> bool {
    let mut lines = start.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', '%']));
    let is_structure = |c: char| c.is_whitespace() || "{[-".contains(c);
    let first = lines.find(|line| !line.trim_matches(is_structure).is_empty() && !line.starts_with("--- #"));
    let first = first.unwrap_or_default().trim_start_matches(is_structure);
    let starts_with_field = first.split_once(':').is_some_and(|(key, value)| {
        let word = key.trim_end().trim_matches(['"', '\'']);
        let is_set_off = key.ends_with(['"', '\'', ' ']) || value.is_empty() || value.starts_with([' ', '\t']);
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphabetic()) && is_set_off
    });
    starts_with_field || yaml::is_manifest_name(name.as_ref()) && !first.ends_with(" {")
}

pub struct Manifest {
    /// The file's name in findings.
    pub name: String,
    pub text: String,
    objects: Vec<Value>,
    index: OnceCell<index::Index>,
    /// Set if the objects were built from a Kustomize folder, and are in no text.
    rendering: Option<Rendering>,
}

/// A key of a ConfigMap in one of several manifests.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub manifest: usize,
    /// Among the manifest's objects.
    object: usize,
    pub config_map: ObjectRef,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the Corefile cannot be changed without changing another value, as with a YAML anchor that is used elsewhere")]
pub struct Entangled;

impl Manifest {
    pub fn parse(name: String, text: String, reader: &mut yaml::Reader) -> Result<Self, yaml::SyntaxError> {
        Ok(Self { objects: reader.objects(&text)?, name, text, index: OnceCell::new(), rendering: None })
    }

    pub fn value(&self, key: &Key) -> &str {
        self.objects[key.object]["data"][&key.name].as_str().unwrap_or_default()
    }

    /// Empty when the key comes from an alias of a whole map.
    fn scalars(&self, key: &Key) -> impl Iterator<Item = &Scalar> {
        let identity = (key.config_map.namespace.clone(), key.config_map.name.clone(), key.name.clone());
        let (found, value) = (self.index.get_or_init(|| index::of(&self.text)).get(&identity), self.value(key));
        found.into_iter().flatten().filter(move |scalar| scalar.value == value)
    }

    /// Turns places in the key's value into places in this file, if it spells the value out.
    fn relocate(&self, key: &Key, locations: Vec<&mut Location>) {
        if let Some(origin) = self.origin(key) {
            return origin.relocate(locations);
        }
        let Some(scalar) = self.scalars(key).next() else { return };
        let mut places = locations.iter().map(|location| ((location.line, location.column), (0, 0))).collect();
        scalar.place(&self.text, &mut places);
        for location in locations {
            (location.line, location.column) = places[&(location.line, location.column)];
            location.file.clone_from(&self.name);
        }
    }

    /// How many lines of the file precede the value's first, if its lines are the file's.
    pub fn lines_before(&self, key: &Key) -> Option<usize> {
        self.scalars(key).next()?.lines_before()
    }

    /// The text with new values for some keys. Parsing it again has shown that nothing else differs.
    pub fn rewrite(&self, values: &BTreeMap<Key, String>) -> Result<String, Entangled> {
        let with_old_margins = |(key, new): (&Key, &String)| {
            let [before, _, after] = split_margins(self.value(key));
            let is_bare = !self.value(key).contains('\r');
            if is_bare { [before, split_margins(new)[1], after].concat() } else { new.clone() }
        };
        let values: Vec<_> = values.keys().zip(values.iter().map(with_old_margins)).collect();
        let mut expected = self.objects.clone();
        for (key, value) in &values {
            expected[key.object]["data"][&key.name] = value.as_str().into();
        }
        let attempt = |way| {
            let mut splices = BTreeMap::new();
            for (key, value) in &values {
                for scalar in self.scalars(key) {
                    let (bytes, spelled) = scalar.respell(&self.text, value, way)?;
                    splices.insert(bytes.start, (bytes.end, spelled));
                }
            }
            let (mut text, mut copied) = (String::with_capacity(self.text.len()), 0);
            for (start, (end, spelled)) in splices {
                text.extend([self.text.get(copied..start)?, &spelled]);
                copied = end;
            }
            text.push_str(&self.text[copied..]);
            (yaml::objects(&text).ok()? == expected).then_some(text)
        };
        [Spelling::ChangedLines, Spelling::LiteralBlock, Spelling::Quoted]
            .into_iter()
            .find_map(attempt)
            .ok_or(Entangled)
    }
}
