//! The images of a release, and the `images` section of `clusterctl.yaml` that redirects them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::codes;
use crate::{
    kubernetes::{Image, items, metadata, workload},
    plan::Finding,
};

/// cert-manager starts its ACME solver pods from the image that this flag names.
const SOLVER_FLAG: &str = "--acme-http01-solver-image=";

/// By `all`, `COMPONENT` or `COMPONENT/IMAGE`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Overrides(BTreeMap<String, Override>);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, expecting = "a map of `repository`, `name` or `tag`")]
struct Override {
    repository: String,
    name: String,
    tag: String,
}

impl Overrides {
    fn alter(&self, component: &str, mut image: Image) -> Image {
        let keys = ["all", component, &format!("{component}/{}", image.name)];
        for Override { repository, name, tag } in keys.iter().filter_map(|key| self.0.get(*key)) {
            if !repository.is_empty() {
                repository.trim_end_matches('/').clone_into(&mut image.repository);
            }
            if !name.is_empty() {
                image.name.clone_from(name);
            }
            if !tag.is_empty() {
                image.pin.tag = Some(tag.clone());
            }
        }
        image
    }

    /// The repositories that the entries for this component name.
    pub fn repositories(&self, component: &str) -> BTreeSet<String> {
        let entries = self.0.iter().filter(|(key, _)| *key == "all" || key.split('/').next() == Some(component));
        let named = entries.map(|(_, entry)| entry.repository.trim_end_matches('/'));
        named.filter(|repository| !repository.is_empty()).map(str::to_owned).collect()
    }

    /// Rewrites the images of one object, and says where that falls short of what the entries suggest.
    pub fn apply(&self, component: &str, object: &mut Value) -> Result<Vec<Finding>, String> {
        let mut notes = Vec::new();
        if self.0.is_empty() || !matches!(metadata::kind(object), "Deployment" | "DaemonSet") {
            return Ok(notes);
        }
        for container in workload::containers_mut(object) {
            if let Some(Value::String(text)) = container.get_mut("image") {
                let image: Image = text.parse().map_err(|_| "a container's image is not an image reference")?;
                let altered = self.alter(component, image.clone());
                *text = altered.to_string();
                text.parse::<Image>().map_err(|error| format!("`images` in clusterctl.yaml: {error}"))?;
                if image.pin.digest.is_some() && altered.pin.tag != image.pin.tag {
                    let message = format!("{} is pinned by digest, so overriding its tag changes nothing", image.name);
                    notes.push(codes::IMAGE_OVERRIDE.warning(message));
                }
            }
            for argument in container.get_mut("args").and_then(Value::as_array_mut).into_iter().flatten() {
                notes.extend(self.redirect_solver(component, argument));
            }
        }
        Ok(notes)
    }

    /// clusterctl never redirects the solver, so mirrors made for it lack that image. Only an entry
    /// that names the solver shows that the mirror has it.
    fn redirect_solver(&self, component: &str, argument: &mut Value) -> Option<Finding> {
        let image: Image = argument.as_str()?.strip_prefix(SOLVER_FLAG)?.parse().ok()?;
        let key = format!("{component}/{}", image.name);
        let altered = self.alter(component, image.clone());
        if self.0.contains_key(&key) {
            *argument = format!("{SOLVER_FLAG}{altered}").into();
            return None;
        }
        let message = format!("HTTP-01 challenges will still pull {image}, as they do with clusterctl");
        let fix = format!("mirror it, and add `{key}: {{}}` under `images` in clusterctl.yaml");
        (altered.repository != image.repository).then(|| codes::IMAGE_OVERRIDE.warning(message).with_fix(fix))
    }
}

/// Every image that the object's pods, or the pods that they start, will pull.
pub(crate) fn of(object: &Value) -> impl Iterator<Item = &str> {
    workload::containers(object).flat_map(of_container)
}

/// The container's own image comes first.
pub(crate) fn of_container(container: &Value) -> impl Iterator<Item = &str> {
    let solvers = items(&container["args"]).iter().filter_map(|arg| arg.as_str()?.strip_prefix(SOLVER_FLAG));
    container["image"].as_str().into_iter().chain(solvers)
}
