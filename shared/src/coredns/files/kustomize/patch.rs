//! Applies one entry of `patches`, or of its older forms.

use std::{collections::BTreeMap, rc::Rc};

use serde_json::Value;

use super::{
    Kustomizer,
    gaps::Doubt,
    merge::{deletes, merge},
    resource::{KINDS, Resource, origins_in},
    settings::{PatchEntry, Selector},
};
use crate::{
    coredns::{
        NAME,
        files::{Manifest, Origin},
    },
    kubernetes::{ObjectRef, metadata},
    yaml,
};

impl Kustomizer<'_> {
    pub(super) fn patch(
        &mut self,
        folder: &str,
        file: &str,
        entry: &PatchEntry,
        resources: &mut Vec<Resource>,
    ) -> Result<(), String> {
        let is_inline = entry.path.is_empty();
        let patch = if is_inline {
            let parsed = Manifest::parse(file.to_owned(), entry.patch.clone(), &mut yaml::Reader::default());
            Rc::new(parsed.map_err(|error| format!("in a patch in {file}: {error}"))?)
        } else {
            self.manifest(&self.file(folder, &entry.path)?)?
        };
        self.gaps.note_text(&patch.text);
        let (name, target) = (&patch.name, entry.target.as_ref());
        let mut is_applied = false;
        if patch.objects.first().is_some_and(|first| first.get("op").is_some()) {
            let target = target.ok_or_else(|| format!("a patch in {name} has no target"))?;
            for index in selected(resources, target, file)? {
                apply_operations(&mut resources[index], &patch)?;
                is_applied = true;
            }
        } else {
            for (object, changes) in patch.objects.iter().enumerate().filter(|(_, changes)| changes.is_object()) {
                let targets = match target {
                    Some(target) => selected(resources, target, file)?,
                    None => self.named_by(changes, resources, name),
                };
                let mut origins = origins_in(&patch, object);
                if is_inline {
                    origins.values_mut().for_each(|origin| *origin = Origin::Inline(file.to_owned()));
                }
                for index in targets.into_iter().rev() {
                    if deletes(changes) {
                        resources.remove(index);
                    } else {
                        apply_merge(&mut resources[index], changes, origins.clone());
                    }
                    is_applied = true;
                }
            }
        }
        // A patch for a remote base is left to be judged by itself.
        if is_applied && !is_inline {
            self.used.insert(name.clone());
        }
        Ok(())
    }

    fn named_by(&mut self, patch: &Value, resources: &[Resource], file: &str) -> Vec<usize> {
        let (kind, name) = (metadata::kind(patch), metadata::name(patch));
        let namespace = metadata::namespace(patch).unwrap_or_default();
        let found = resources.iter().position(|resource| resource.is_called(kind, namespace, name));
        if found.is_none() && KINDS.contains(&kind) && name.contains(NAME) {
            let reason = format!("{file} patches {}, which is not among the files", metadata::title(patch));
            self.gaps.add(Doubt::Incomplete, reason);
        }
        Vec::from_iter(found)
    }
}

fn selected(resources: &[Resource], target: &Selector, file: &str) -> Result<Vec<usize>, String> {
    let mut indices = Vec::new();
    for (index, resource) in resources.iter().enumerate() {
        match resource.is_selected_by(target) {
            Some(true) => indices.push(index),
            None if resource.concerns_coredns() => {
                return Err(format!("a patch's `target` in {file} was not followed"));
            }
            _ => {}
        }
    }
    Ok(indices)
}

/// The patch's own type and name count for nothing where a `target` chose the object.
fn apply_merge(resource: &mut Resource, changes: &Value, origins: BTreeMap<String, Origin>) {
    let Some(ObjectRef { kind, namespace, name }) = ObjectRef::of(&resource.object) else { return };
    let identity = serde_json::json!({
        "apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name, "namespace": namespace},
    });
    resource.object = merge(merge(resource.object.take(), changes), &identity);
    resource.origins.extend(origins);
}

fn apply_operations(resource: &mut Resource, patch: &Manifest) -> Result<(), String> {
    let mut object = resource.object.clone();
    // The library's errors may quote a value.
    let operations = serde_json::from_value::<json_patch::Patch>(patch.objects.clone().into());
    let applies = operations.is_ok_and(|operations| operations.iter().all(|it| apply_operation(&mut object, it)));
    if !applies || ObjectRef::of(&object).is_none() {
        let reason = format!("a patch in {} does not apply to {}", patch.name, metadata::title(&resource.object));
        return if resource.concerns_coredns() { Err(reason) } else { Ok(()) };
    }
    for (key, value) in object["data"].as_object().into_iter().flatten() {
        if resource.object["data"][key] != *value {
            resource.origins.insert(key.clone(), Origin::Inline(patch.name.clone()));
        }
    }
    resource.remember_name();
    resource.object = object;
    Ok(())
}

/// Kustomize lets `replace` add a field that is missing.
fn apply_operation(object: &mut Value, operation: &json_patch::PatchOperation) -> bool {
    use json_patch::{AddOperation, PatchOperation, ReplaceOperation};
    match operation {
        // It can double the object at each step.
        PatchOperation::Copy(_) => false,
        PatchOperation::Replace(ReplaceOperation { path, value }) if object.pointer(path.as_str()).is_none() => {
            let add = PatchOperation::Add(AddOperation { path: path.clone(), value: value.clone() });
            json_patch::patch(object, &[add]).is_ok()
        }
        _ => json_patch::patch(object, std::slice::from_ref(operation)).is_ok(),
    }
}
