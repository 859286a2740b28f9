//! The move from one `kubelet-config-1.x` for each minor to a single `kubelet-config`.

use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    grants::{KUBELET_CONFIG, manifest},
    nodes,
    state::{Checked, Consent, Repair, State},
};
use crate::{
    coredns::{
        NAMESPACE,
        views::{ClusterRoleBinding as Binding, ConfigMap},
    },
    object::{Kind, Object, ObjectRef},
    plan::Step,
    snapshot::Selection,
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

pub fn unversioned(state: &State) -> Checked {
    let (config_maps, access) =
        (state.in_kube_system::<ConfigMap>(Kind::CONFIG_MAP), KUBELET_CONFIG.ensure_for_tokens(state));
    let config_maps = config_maps?;
    if config_maps.iter().any(|config_map| config_map.reference.name == NAME) {
        return access;
    }
    let newest = versioned(&config_maps, NAME).max_by_key(|old| minor_in(&old.reference.name, NAME));
    let (false, Some(newest)) = (state.exists(&reference())?, newest) else { return Ok(None) };

    // kubeadm tells an edited configuration from its own by an annotation.
    let content = json!({"metadata": {"annotations": newest.raw["metadata"]["annotations"]}, "data": newest.view.data});
    let copy = Step::create(
        format!("Copy {} to the new name", newest.reference.name),
        &reference(),
        manifest(&reference(), content),
    );
    let message = format!("{} is missing, and kubeadm reads no other from 1.25", reference());
    let mut repair = Repair::new(message, Some(&reference()), [copy]);
    if let Some(access) = access?.filter(|access| !access.steps.is_empty()) {
        repair.steps.extend(access.steps);
        (repair.consent, repair.grants_rights) = (access.consent, true);
    }
    repair.precedes_upgrade = state.crosses(Version::new(1, 25, 0));
    Ok(Some(match state.target.minor_release() == UNVERSIONED {
        true => repair.only_when_named("1.24 may still be set to use the old name"),
        false => repair,
    }))
}

pub fn leftovers(state: &State) -> Checked {
    let (config_maps, roles, bindings) = (
        state.in_kube_system::<IgnoredAny>(Kind::CONFIG_MAP),
        state.in_kube_system::<IgnoredAny>(Kind::ROLE),
        state.in_kube_system::<Binding>(Kind::ROLE_BINDING),
    );
    let (config_maps, roles, bindings) = (config_maps?, roles?, bindings?);
    let is_old = |name: &str| minor_in(name, KUBELET_CONFIG.name).is_some();
    let is_borrowed = |role: &&Object<IgnoredAny>| {
        bindings
            .iter()
            .any(|binding| binding.view.role_ref.name == role.reference.name && !is_old(&binding.reference.name))
    };
    let old_bindings = versioned(&bindings, KUBELET_CONFIG.name).map(|binding| (&binding.reference, binding.raw));
    let others =
        versioned(&roles, KUBELET_CONFIG.name).filter(|role| !is_borrowed(role)).chain(versioned(&config_maps, NAME));
    let old = old_bindings.chain(others.map(|object| (&object.reference, object.raw)));
    let steps: Vec<_> =
        old.map(|(object, raw)| Step::delete("Delete what kubelet-config replaced", object, raw)).collect();
    if steps.is_empty() {
        return Ok(None);
    }

    let mut names: Vec<_> = steps.iter().map(|step| step.object.name.trim_start_matches("kubeadm:")).collect();
    names.sort_unstable();
    names.dedup();
    let mut repair = Repair::new(format!("left from before 1.24: {}", some_of(names)), None, steps.clone());
    let nodes = state.list(&Selection::all(Kind::NODE))?;
    if !state.exists(&reference())? || KUBELET_CONFIG.ensure(state)?.is_some() {
        repair.consent = Consent::Impossible("first apply the migration kubelet-config".to_owned());
    } else if let Some(names) = nodes::older_than(&nodes, UNVERSIONED) {
        repair.consent = Consent::Impossible(format!("first upgrade these Nodes to 1.24: {names}"));
    } else if state.running < OLD_KUBELETS_UNSUPPORTED {
        repair = repair.only_when_named("a Machine older than 1.24 could still join");
    }
    Ok(Some(repair))
}
