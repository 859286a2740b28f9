//! Notices when images would come from another registry without the user having asked for that.

use serde_json::Value;

use super::codes;
use crate::{
    clusterctl::{Component, Components, Halt, Package, images, placeholders},
    kubernetes::{Image, ObjectRef, workload},
    plan::Finding,
};

/// `workloads` are the live ones of the package, and `previous` gives its installed release with today's
/// configuration.
pub(crate) fn check<'a>(
    package: &Package,
    components: &Components,
    component: &Component,
    workloads: &[&Value],
    previous: impl Fn() -> Result<Option<&'a Components>, Halt>,
) -> Result<Vec<Finding>, Halt> {
    let reference = &component.reference;
    let own = workloads.iter().find(|live| ObjectRef::of(live).as_ref() == Some(reference));
    let parse = |image: &str| image.parse::<Image>().ok();
    let mut findings = Vec::new();
    for container in workload::containers(&component.object) {
        let marked = component.marked.as_ref().and_then(|marked| workload::container(marked, &container["name"]));
        let counterpart = own.and_then(|live| workload::container(live, &container["name"]));
        for (index, wanted) in images::of_container(container).enumerate() {
            let at_same_place = |container| images::of_container(container).nth(index);
            let Some(wanted) = parse(wanted) else { continue };
            // A release may rename a Deployment or a container.
            let mut running = workloads.iter().flat_map(|live| images::of(live)).filter_map(parse);
            let same_name = || running.find(|live| live.name == wanted.name);
            let Some(live) = counterpart.and_then(at_same_place).and_then(parse).or_else(same_name) else { continue };

            let marked_image = marked.and_then(at_same_place).unwrap_or_default();
            let marked_repository = marked_image.rsplit_once('/').map_or(marked_image, |(repository, _)| repository);
            let is_chosen = components.chosen_repositories.contains(&wanted.repository)
                || !placeholders::set(marked_repository).is_empty();
            if live.repository == wanted.repository || is_chosen {
                continue;
            }
            let (from, to) = (&live.repository, &wanted.repository);
            let released = previous()?.map(Components::images).unwrap_or_default();
            let is_released =
                |image: &String| parse(image).is_some_and(|it| it.name == live.name && it.repository == *from);
            // Only an entry that names it redirects an image that is given as a flag.
            let key = if index == 0 { package.to_string() } else { format!("{package}/{}", wanted.name) };
            let entry = |repository: &str| format!("`{key}: {{repository: {repository}}}`");
            let change = format!("{reference} would pull {} from {to} instead of {from}", wanted.name);
            let keep = format!("under `images` in clusterctl.yaml, add {} to keep it", entry(from));
            let finding = if released.iter().any(is_released) {
                codes::REGISTRY_MOVED.warning(format!("{change}, as the release has moved")).with_fix(keep)
            } else {
                let finding = codes::REGISTRY_RESET.error(format!("{change}, because nothing redirects it"));
                finding.with_fix(format!("{keep}, or {} to change it", entry(to)))
            };
            findings.push(finding.naming(reference));
        }
    }
    Ok(findings)
}
