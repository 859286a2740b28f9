//! A pod that proves that a controller's new images can start, before the old controller is stopped.

use serde_json::{Value, json};

use crate::{
    kubernetes::{Kind, ObjectRef, items, metadata, text, workload},
    plan::{IMAGE_CHECK_LABEL, Step, Wait},
};

/// What decides where a pod may run, whether it is admitted, and how its images are pulled. Rules about
/// other pods are left out: they would keep it away from the controller that still runs.
const POD_FIELDS: [&str; 11] = [
    "serviceAccountName",
    "imagePullSecrets",
    "nodeSelector",
    "nodeName",
    "tolerations",
    "securityContext",
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "hostNetwork",
    "hostUsers",
];
const CONTAINER_FIELDS: [&str; 6] = ["name", "image", "imagePullPolicy", "securityContext", "resources", "workingDir"];
/// Ends a pod that a killed run left behind.
const LIFETIME_SECONDS: u32 = 900;

pub(crate) fn reference(deployment: &ObjectRef) -> ObjectRef {
    Kind::POD.within(deployment.namespace.clone().unwrap_or_default(), format!("{}-image-check", deployment.name))
}

fn only(fields: &[&str], object: &Value) -> Value {
    fields.iter().filter_map(|&field| Some((field, object.get(field).filter(|it| !it.is_null())?.clone()))).collect()
}

/// `deployment` is as the upgrade leaves it, and `old` are the live ones that it stops. `None` if it
/// brings no new image.
pub(crate) fn step(deployment: &Value, old: &[&Value], hides: &[String]) -> Option<Step> {
    let is_running = |image: &Value| old.iter().flat_map(|it| workload::containers(it)).any(|it| it["image"] == *image);
    let new: Vec<_> = workload::containers(deployment).filter(|container| !is_running(&container["image"])).collect();
    if new.is_empty() {
        return None;
    }
    let (pod, template) = (reference(&ObjectRef::of(deployment)?), &deployment["spec"]["template"]["spec"]);
    let containers = new.iter().map(|&wanted| {
        let mut container = only(&CONTAINER_FIELDS, wanted);
        // The words after the program could make it do its real work, as those of `sh -c` would.
        if let Some(program) = items(&wanted["command"]).first() {
            container["command"] = json!([program]);
        }
        container["args"] = json!(["--help"]);
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        container
    });
    let own = json!({
        "containers": Value::from_iter(containers),
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 0,
        "activeDeadlineSeconds": LIFETIME_SECONDS,
    });
    let mut spec = only(&POD_FIELDS, template);
    json_patch::merge(&mut spec, &own);
    if let Some(nodes) = template.pointer("/affinity/nodeAffinity") {
        spec["affinity"] = json!({"nodeAffinity": nodes});
    }
    // No Service selects its one label, and no ReplicaSet adopts a pod that has a controller.
    let mut metadata = json!({"namespace": pod.namespace, "name": pod.name, "labels": {IMAGE_CHECK_LABEL: ""}});
    if let Some(owner) = old.iter().find(|it| it["metadata"]["uid"].is_string()) {
        metadata["ownerReferences"] = json!([{
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata::name(owner),
            "uid": owner["metadata"]["uid"], "controller": true,
        }]);
    }

    let images: Vec<_> = new.iter().map(|container| text(&container["image"]).to_owned()).collect();
    let verb = format!("check that {} can start, in", images.join(" and "));
    let manifest = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    let until = Wait::Starts { images, manifest, controller: MANAGER };
    Some(Step { hides: hides.to_vec(), ..Step::wait("", &pod, until, true).phrased(&verb, "", "") })
}

/// The objects without which the pod of that step would not be admitted, or could not pull.
pub(crate) fn needs(step: &Step) -> Vec<ObjectRef> {
    let Some(pod) = step.pod() else { return Vec::new() };
    let (namespace, spec) = (metadata::namespace(pod).unwrap_or_default(), &pod["spec"]);
    let secrets = items(&spec["imagePullSecrets"]).iter().map(|it| Kind::SECRET.within(namespace, text(&it["name"])));
    let others = [
        Kind::new("v1", "ServiceAccount").within(namespace, text(&spec["serviceAccountName"])),
        Kind::new("scheduling.k8s.io/v1", "PriorityClass").named(text(&spec["priorityClassName"])),
    ];
    secrets.chain(others).collect()
}

/// By Cluster API's contract, the name of a controller's container.
pub(crate) const MANAGER: &str = "manager";
