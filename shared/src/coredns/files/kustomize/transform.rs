//! The fields of a kustomization that change every object: names, labels and images.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    resource::Resource,
    settings::{ImageEdit, Kustomization},
};
use crate::kubernetes::{text, workload};

pub(super) fn set_metadata(settings: &Kustomization, resources: &mut [Resource]) {
    let Kustomization { namespace, name_prefix, name_suffix, .. } = settings;
    for resource in resources {
        if !namespace.is_empty() {
            resource.rename("namespace", namespace.clone());
        }
        if !name_prefix.is_empty() || !name_suffix.is_empty() {
            resource.rename("name", format!("{name_prefix}{}{name_suffix}", resource.name()));
        }
        settings.labels.iter().for_each(|labels| resource.mark("labels", &labels.pairs));
        resource.mark("labels", &settings.common_labels);
        resource.mark("annotations", &settings.common_annotations);
    }
}

pub(super) fn set_images(edits: &[ImageEdit], resources: &mut [Resource]) {
    let containers = resources.iter_mut().flat_map(|resource| workload::containers_mut(&mut resource.object));
    for image in containers.filter_map(|container| container.get_mut("image")) {
        for edit in edits {
            if let Some(edited) = edited(text(image), edit) {
                *image = edited.into();
            }
        }
    }
}

/// The image is split as text, since a base may hold a placeholder that is no reference.
fn edited(image: &str, edit: &ImageEdit) -> Option<String> {
    let (tagged, digest) = image.split_once('@').unwrap_or((image, ""));
    let (name, tag) = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((tagged, ""));
    if ![name, tagged, image].contains(&edit.name.as_str()) {
        return None;
    }
    let (tag, digest) = if !edit.new_tag.is_empty() || !edit.digest.is_empty() {
        (edit.new_tag.clone(), edit.digest.as_str())
    } else if edit.tag_suffix.is_empty() {
        (tag.to_owned(), digest)
    } else {
        (format!("{tag}{}", edit.tag_suffix), "")
    };
    let name = if edit.new_name.is_empty() { name } else { &edit.new_name };
    let after = |mark: char, part: &str| if part.is_empty() { String::new() } else { format!("{mark}{part}") };
    Some(format!("{name}{}{}", after(':', &tag), after('@', digest)))
}

/// Points each volume at the present name of its ConfigMap.
pub(super) fn follow_renames(resources: &mut [Resource]) {
    let config_maps = || resources.iter().filter(|resource| resource.kind() == "ConfigMap");
    let entry = |map: &Resource, name: &str| ((map.namespace().to_owned(), name.to_owned()), map.name().to_owned());
    let former = config_maps().flat_map(|map| map.former.iter().map(move |(_, name)| entry(map, name)));
    let names: HashMap<_, _> = former.chain(config_maps().map(|map| entry(map, map.name()))).collect();
    for resource in resources {
        let namespace = resource.namespace().to_owned();
        for volume in list_at(&mut resource.object, "/spec/template/spec/volumes") {
            let follow = |source: &mut Value| {
                if let Some(name) = source.pointer_mut("/configMap/name")
                    && let Some(present) = names.get(&(namespace.clone(), text(name).to_owned()))
                {
                    *name = present.as_str().into();
                }
            };
            follow(volume);
            list_at(volume, "/projected/sources").for_each(follow);
        }
    }
}

fn list_at<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}
