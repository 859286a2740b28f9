//! What has gone out of date in `kubeadm-config`, and in the KCP that it is written from.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    codes, nodes,
    state::{Checked, Consent, Repair, State},
};
use crate::{
    cluster_api::patch_command,
    hint::Fix,
    kubeadm::{FROZEN_REGISTRY, FeatureGate, Kubeadm, KubeadmConfig, REGISTRY, removed_gates},
    kubernetes::{ConfigMap, Edit, ObjectRef, path},
    plan::{Finding, Step},
    version::Version,
    yaml,
};

fn refusal(holder: &ObjectRef, gates: &[(&FeatureGate, &Value)]) -> String {
    let names = gates.iter().map(|(gate, _)| format!("{} from 1.{}", gate.name, gate.removed.minor)).join(", ");
    format!("kubeadm refuses the feature gates of {holder}: {names}")
}

/// An earlier kubeadm takes the new registry for a mirror, and computes a wrong image for CoreDNS.
fn has_frozen_registry(configuration: &Value, version: Version) -> bool {
    let has_moved = Kubeadm::of(version).map_or(version.minor > 24, |kubeadm| kubeadm.registry == REGISTRY);
    has_moved && configuration["imageRepository"] == FROZEN_REGISTRY
}

fn frozen(holder: &ObjectRef) -> String {
    format!("imageRepository of {holder} is {FROZEN_REGISTRY}, which is frozen")
}

/// `order` tells a person to make the same change.
fn edited(config: &KubeadmConfig, text: Option<String>, message: String, order: &str) -> Repair {
    let reference = KubeadmConfig::reference();
    let mut repair = Repair::new(message, Some(&reference), []);
    match text {
        Some(text) => repair.steps.extend(Step::patch(order, &reference, config.edit_to(text))),
        None => repair.consent = Consent::Impossible(format!("its YAML cannot be edited in place. {order} yourself")),
    }
    repair
}

pub(crate) fn cluster_status(state: &State) -> Checked {
    let reference = KubeadmConfig::reference();
    let Some(config_map) = state.get::<ConfigMap>(&reference)? else { return Ok(None) };
    let mut edit = Edit::of(config_map.raw);
    edit.remove(&path!["data", "ClusterStatus"]);
    let Some(step) = Step::patch("Remove ClusterStatus", &reference, edit) else { return Ok(None) };
    let mut repair =
        Repair::new(format!("{reference} has a ClusterStatus, unused from 1.22"), Some(&reference), [step]);
    if let Some(names) = nodes::older_than(&nodes::control_plane(state)?, Version::new(1, 22, 0)) {
        repair.consent = Consent::Impossible(format!("first upgrade these Nodes to 1.22: {names}"));
    }
    Ok(Some(repair))
}

pub(crate) fn image_repository(state: &State) -> Checked {
    let config = state.kubeadm_config()?.filter(|config| has_frozen_registry(&config.document, state.running));
    Ok(config.map(|config| {
        let (message, order) = (frozen(&KubeadmConfig::reference()), format!("Set imageRepository to {REGISTRY}"));
        edited(&config, yaml::with_value(config.text, "imageRepository", REGISTRY), message, &order)
    }))
}

pub(crate) fn feature_gates(state: &State) -> Checked {
    let Some(config) = state.kubeadm_config()? else { return Ok(None) };
    // A KCP writes its own gates here before it upgrades, so only workers that join until then matter.
    let version = if state.request.control_plane.is_some() { state.running } else { state.target };
    let gates = removed_gates(&config.document, version);
    let takes_effect = |(gate, value): &&(&FeatureGate, &Value)| {
        gate.removed > state.running && **value != gate.on_by_default.is_some_and(|since| since <= state.running)
    };
    if gates.is_empty() {
        return Ok(None);
    }
    let text = yaml::with_fields(config.text, "featureGates", gates.iter().map(|(gate, _)| (gate.name, "")));
    let message = refusal(&KubeadmConfig::reference(), &gates);
    let mut repair = edited(&config, text, message, "Remove those feature gates");
    repair.precedes_upgrade = state.target > state.running;
    if let Some((gate, value)) = gates.iter().find(takes_effect) {
        repair = repair.only_when_named(format!("{}={value} still has an effect on {}", gate.name, state.running));
    }
    Ok(Some(repair))
}

/// A change to a KCP's configuration replaces its Machines, so it is never a step. It is best made
/// together with the change of version.
pub(crate) fn of_control_plane(reference: &ObjectRef, kcp: &Value, target: Version) -> Vec<Finding> {
    let configuration = &kcp["spec"]["kubeadmConfigSpec"]["clusterConfiguration"];
    let fix = |change: Value| {
        let spec = json!({"kubeadmConfigSpec": {"clusterConfiguration": change}});
        let namespace = reference.namespace.as_deref().unwrap_or("default");
        let patch = patch_command(namespace, "kubeadmcontrolplane", &reference.name, spec);
        Fix::run("this replaces its Machines, so best make it in one edit with a new version: ", patch)
    };
    let mut findings = Vec::new();
    let gates = removed_gates(configuration, target);
    if !gates.is_empty() {
        let unset = Value::from_iter(gates.iter().map(|(gate, _)| (gate.name, Value::Null)));
        let finding = codes::FEATURE_GATES.warning(refusal(reference, &gates));
        findings.push(finding.with_fix(fix(json!({"featureGates": unset}))).naming(reference));
    }
    if has_frozen_registry(configuration, target) {
        let finding = codes::IMAGE_REPOSITORY.warning(frozen(reference));
        findings.push(finding.with_fix(fix(json!({"imageRepository": REGISTRY}))).naming(reference));
    }
    findings
}
