//! What the variables that are set do to an object, and what a plan may show of its settings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    codes, flags,
    resets::{Part, Setting, listed, settings},
};
use crate::{
    clusterctl::{Component, placeholders},
    kubernetes::{self, ObjectRef, workload},
    plan::Finding,
    text::is_switch,
};

/// An error for each feature gate or Boolean flag that a variable gives a value on which the controller would exit.
pub(crate) fn invalid_switches(component: &Component, booleans: &BTreeSet<String>) -> Vec<Finding> {
    let Some(marked) = component.marked.as_ref().map(settings) else { return Vec::new() };
    let wanted = settings(&component.object);
    let findings = marked.iter().filter_map(|(setting, text)| {
        let variables = placeholders::set(text);
        let is_boolean = setting.field == "args" && placeholders::is_mark(text) && variables.is_subset(booleans);
        let switch = match &setting.part {
            Part::Gate(gate) => format!("feature gate {}", placeholders::shown(gate)),
            Part::Flag(flag) if is_boolean => format!("the flag {flag}"),
            _ => return None,
        };
        if variables.is_empty() || is_switch(wanted.get(setting)?.trim()) {
            return None;
        }
        let (object, variables) = (&component.reference, listed(&variables));
        let message = format!("{variables} is neither true nor false, so {switch} would crash {object}");
        let fix = format!("set {variables}=true or {variables}=false");
        Some(codes::GATE_INVALID.error(message).with_fix(fix).naming(object))
    });
    findings.collect()
}

/// A live setting that gets another value from a variable.
pub(crate) struct Replacement {
    setting: Setting,
    live: String,
    variables: BTreeSet<String>,
}

/// Leaves out switches and images, which a plan shows.
pub(crate) fn replacements(component: &Component, live: &Value) -> Vec<Replacement> {
    let Some(marked) = component.marked.as_ref().map(settings) else { return Vec::new() };
    let (wanted, mut own) = (settings(&component.object), settings(live));
    let found = marked.into_iter().filter_map(|(setting, text)| {
        let (variables, new, live) = (placeholders::set(&text), wanted.get(&setting)?, own.remove(&setting)?);
        let is_gate = setting.is_list_of_gates() || matches!(setting.part, Part::Gate(_));
        let is_shown = setting.field == "image" || is_gate || is_switch(new) && is_switch(&live);
        let is_replaced = !variables.is_empty() && !is_shown && setting.is_overwritten(&live, new);
        is_replaced.then_some(Replacement { setting, live, variables })
    });
    found.collect()
}

/// `previous` is the object as the installed release gives it with today's variables. Where that is the
/// live value, the new release only words it differently.
pub(crate) fn warn_of(mut found: Vec<Replacement>, object: &ObjectRef, previous: Option<&Value>) -> Option<Finding> {
    let previous = previous.map(settings).unwrap_or_default();
    found.retain(|it| previous.get(&it.setting) != Some(&it.live));
    let names = listed(&found.iter().flat_map(|it| it.variables.clone()).collect());
    let message = format!("{object} holds another value than that of {names}, which replaces it");
    let fields = found.iter().map(|it| placeholders::shown(&it.setting.to_string()));
    let fix = format!("check that {names} is meant for this cluster");
    (!found.is_empty())
        .then(|| codes::VALUE_REPLACED.warning(message).with_details(fields).with_fix(fix).naming(object))
}

/// Each image and feature gate that changes, as `old → new`.
pub(crate) fn transitions(manifest: &Value, live: &Value) -> Vec<String> {
    fn gates(container: &Value) -> BTreeMap<&str, &str> {
        let flags = flags::parse(&container["command"]).chain(flags::parse(&container["args"]));
        flags.flat_map(|flag| flag.gates()).filter(|(_, value)| is_switch(value)).collect()
    }
    let mut lines = Vec::new();
    for wanted in workload::containers(manifest) {
        let live = workload::container(live, &wanted["name"]).unwrap_or(&Value::Null);
        let (old, new) = (live["image"].as_str().unwrap_or("none"), kubernetes::text(&wanted["image"]));
        lines.extend((old != new).then(|| format!("image: {old} → {new}")));
        let (old, new) = (gates(live), gates(wanted));
        for gate in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let [old, new] = [&old, &new].map(|gates| gates.get(gate).copied().unwrap_or("unset"));
            lines.extend((old != new).then(|| format!("feature gate {gate}: {old} → {new}")));
        }
    }
    lines
}
