//! What keeps a provider's objects from being written.

use super::{Options, codes, inventory::Inventory, queue::Item};
use crate::{
    clusterctl::LABEL,
    install::Release,
    kubernetes::{ObjectRef, metadata},
    plan::Finding,
};

/// Signs that the provider is someone else's, or not the release that the inventory suggests.
pub(crate) fn find(options: &Options, inventory: &Inventory, item: &Item, release: &Release) -> Vec<Finding> {
    let Item { provider, tag, .. } = item;
    let owned = release.owned_by_others().into_iter().next().map(|(object, owner)| {
        let message = format!("{object} belongs to {}, which would undo a change", owner.tool);
        let finding = if options.for_owner {
            codes::OWNED.info(message).with_fix(format!("put these manifests into {}", owner.source))
        } else {
            let fix =
                format!("change {provider} in {}; providers-plan prints the objects with -o manifests", owner.source);
            codes::OWNED.error(message).with_fix(fix)
        };
        finding.naming(object)
    });
    if owned.is_some() || item.installed.is_some() {
        // A downgrade that the inventory shows is reported already, and an image that is down may be left.
        let is_judged =
            item.installed.is_some_and(|entry| entry.version.is_after(tag)) || inventory.has_failed(provider);
        let newer = if is_judged { None } else { release.newer_image() };
        let findings = newer.map(|image| {
            let message = format!("{provider} runs image {image}, so writing {tag} would be a downgrade");
            let fix = format!("name that release: {}", provider.arguments(image).join(" "));
            codes::DOWNGRADE.error(message).with_fix(fix)
        });
        return owned.into_iter().chain(findings).collect();
    }

    let same_name = release.existing_deployments().map(|(_, live)| live);
    let running = metadata::distinct(inventory.controllers_of(provider).chain(same_name));
    let is_this_release = release.images().all(|(live, wanted)| live.pin.tag == wanted.pin.tag);
    let findings = running.into_iter().filter_map(|live| {
        let object = ObjectRef::of(live)?;
        let message = format!("{object} runs {provider} without an inventory entry");
        let is_component = release.deployments().any(|(component, _)| component.reference == object);
        let finding = if metadata::label(live, LABEL).is_none() {
            let fix = "keep managing it the way it was installed, or remove that installation first";
            codes::NOT_IN_INVENTORY.error(message).with_fix(fix)
        } else if is_component && is_this_release {
            codes::NOT_IN_INVENTORY
                .warning(format!("{message}, as after an interrupted install, which this plan finishes"))
        } else {
            let fix = "finish that install first, by naming its release and its --target-namespace";
            codes::NOT_IN_INVENTORY.error(format!("{message}, and is not {tag} in this namespace")).with_fix(fix)
        };
        Some(finding.naming(&object))
    });
    findings.collect()
}
