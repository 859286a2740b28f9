//! The move from one `kubelet-config-1.x` for each minor to a single `kubelet-config`.

use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    grants::{KUBELET_CONFIG, manifest},
    nodes,
    state::{Checked, Consent, Repair, State},
};
use crate::{
    kubeadm::NAMESPACE,
    kubernetes::{
        ClusterRole as Role, ClusterRoleBinding as Binding, ConfigMap, Gap, Kind, Object, ObjectRef, PolicyRule,
        Selection, every_node,
    },
    plan::Step,
    text::some_of,
    version::Version,
};

const NAME: &str = "kubelet-config";
const UNVERSIONED: Version = Version::new(1, 24, 0);
/// Until this version, the skew policy lets a kubelet from before 1.24 join.
const OLD_KUBELETS_UNSUPPORTED: Version = Version::new(1, 26, 0);

fn reference() -> ObjectRef {
    Kind::CONFIG_MAP.within(NAMESPACE, NAME)
}

fn minor_in(name: &str, unversioned: &str) -> Option<u32> {
    name.strip_prefix(unversioned)?.strip_prefix("-1.")?.parse().ok()
}

fn versioned<'a, View>(objects: &'a [Object<'a, View>], name: &'a str) -> impl Iterator<Item = &'a Object<'a, View>> {
    objects.iter().filter(move |object| minor_in(&object.reference.name, name).is_some())
}

/// Those named `kubelet-config-1.x`. Of the others, which may be many and large, only the names are read.
fn old_config_maps<'a>(state: &State<'a>) -> Result<Vec<Object<'a, ConfigMap>>, Gap> {
    let all = state.list::<IgnoredAny>(&Selection::all(Kind::CONFIG_MAP).within(NAMESPACE).names_only())?;
    // All are asked for before any gap ends the search, so that one round trip brings them.
    let old: Vec<_> = versioned(&all, NAME).map(|listed| state.get(&listed.reference)).collect();
    old.into_iter().filter_map(Result::transpose).collect()
}

pub(crate) fn unversioned(state: &State) -> Checked {
    let (exists, access) = (state.exists(&reference()), KUBELET_CONFIG.ensure_for_tokens(state));
    if exists == Ok(true) {
        return access;
    }
    let newest = old_config_maps(state)?.into_iter().max_by_key(|old| minor_in(&old.reference.name, NAME));
    let (false, Some(newest)) = (exists?, newest) else { return Ok(None) };

    // kubeadm tells an edited configuration from its own by an annotation.
    let content = json!({"metadata": {"annotations": newest.raw["metadata"]["annotations"]}, "data": newest.view.data});
    let description = format!("Copy {} to the new name", newest.reference.name);
    let copy = Step::create(description, &reference(), manifest(&reference(), content));
    let message = format!("{} is missing, and kubeadm reads no other from 1.25", reference());
    let mut repair = Repair::new(message, Some(&reference()), [copy]);
    if let Some(access) = access?.filter(|access| !access.steps.is_empty()) {
        repair.steps.extend(access.steps);
        (repair.consent, repair.grants_rights) = (access.consent, true);
    }
    repair.precedes_upgrade = state.crosses(Version::new(1, 25, 0));
    repair.stops_joining = state.target.minor_release() > UNVERSIONED;
    if state.target.minor_release() == UNVERSIONED {
        repair = repair.only_when_named("1.24 may still be set to use the old name");
    }
    Ok(Some(repair))
}

fn deletion<View>(object: &Object<View>) -> Step {
    Step::delete("Delete what kubelet-config replaced", &object.reference, object.raw)
}

/// A line for each subject, rule or key that kubeadm did not write.
fn additions(bindings: &[&Object<Binding>], roles: &[&Object<Role>], config_maps: &[Object<ConfigMap>]) -> Vec<String> {
    let mut lines = Vec::new();
    for Object { reference, view, .. } in bindings {
        let added = view.subjects.iter().filter(|it| !KUBELET_CONFIG.subjects.contains(&(&it.kind, &it.name)));
        lines.extend(added.map(|subject| format!("{reference} also names the {} {}", subject.kind, subject.name)));
        if view.role_ref.name != reference.name {
            lines.push(format!("{reference} refers to {} {}", view.role_ref.kind, view.role_ref.name));
        }
    }
    for Object { reference, view, .. } in roles {
        let own = [reference.name.trim_start_matches("kubeadm:")];
        for PolicyRule { verbs, resources, resource_names, .. } in &view.rules {
            if *verbs != ["get"] || *resources != ["configmaps"] || *resource_names != own {
                lines.push(format!("{reference} also allows {} on {}", verbs.join(", "), resources.join(", ")));
            }
        }
    }
    for Object { reference, view, .. } in config_maps {
        let added = view.data.keys().chain(view.binary_data.keys()).filter(|key| *key != "kubelet");
        lines.extend(added.map(|key| format!("{reference} also has the key {key}")));
    }
    lines
}

pub(crate) fn leftovers(state: &State) -> Checked {
    let config_maps = old_config_maps(state);
    let roles = state.list::<Role>(&Selection::all(Kind::ROLE).within(NAMESPACE));
    let bindings = state.list::<Binding>(&Selection::all(Kind::ROLE_BINDING).within(NAMESPACE));
    let (config_maps, roles, bindings) = (config_maps?, roles?, bindings?);
    let others = || bindings.iter().filter(|binding| minor_in(&binding.reference.name, KUBELET_CONFIG.name).is_none());
    let is_borrowed = |role: &Object<Role>| others().any(|binding| binding.view.role_ref.name == role.reference.name);
    let old_bindings: Vec<_> = versioned(&bindings, KUBELET_CONFIG.name).collect();
    let old_roles: Vec<_> = versioned(&roles, KUBELET_CONFIG.name).filter(|role| !is_borrowed(role)).collect();

    let steps = old_bindings.iter().copied().map(deletion).chain(old_roles.iter().copied().map(deletion));
    let steps = steps.chain(config_maps.iter().map(deletion)).collect_vec();
    if steps.is_empty() {
        return Ok(None);
    }

    let names = steps.iter().map(|step| step.object.name.trim_start_matches("kubeadm:")).sorted().dedup();
    let mut repair = Repair::new(format!("left from before 1.24: {}", some_of(names)), None, steps);
    repair.details = additions(&old_bindings, &old_roles, &config_maps);
    let nodes = state.list(&every_node())?;
    if !state.exists(&reference())? || KUBELET_CONFIG.ensure(state)?.is_some() {
        repair.consent = Consent::Impossible("first apply the migration kubelet-config".to_owned());
    } else if let Some(names) = nodes::older_than(&nodes, UNVERSIONED) {
        repair.consent = Consent::Impossible(format!("first upgrade these Nodes to 1.24: {names}"));
    } else if !repair.details.is_empty() {
        repair = repair.only_when_named("what was added to them would be deleted too");
    } else if state.running < OLD_KUBELETS_UNSUPPORTED {
        repair = repair.only_when_named("a Machine older than 1.24 could still join");
    }
    Ok(Some(repair))
}
