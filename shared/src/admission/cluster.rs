//! What the webhook knows of the cluster when it judges a write.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::Guarded;
use crate::{
    coredns::{Maker, container},
    corefile::Network,
    kubernetes::{ConfigMap, Deployment, Input, PodSpec, view_of},
    text::fingerprint,
    version::Version,
};

/// What is known of the objects beside the one being written.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterState {
    pub kubernetes: Option<Version>,
    pub deployment: Input<Arc<Deployment>>,
    pub config_maps: BTreeMap<String, Input<Arc<ConfigMap>>>,
    pub revisions: Arc<[Revision]>,
    /// Whether a Node has the `master` taint, among those with the `control-plane` label and those
    /// with the `master` one.
    pub master_taint_in_use: [Option<bool>; 2],
    pub network: Network,
    pub maker: Maker,
}

impl ClusterState {
    /// Nothing is known, for this `reason`.
    pub fn unknown(guarded: &Guarded, reason: &str) -> Self {
        let config_maps = guarded.config_maps.iter().map(|name| (name.clone(), Input::Unreadable(reason.into())));
        Self {
            kubernetes: None,
            deployment: Input::Unreadable(reason.into()),
            config_maps: config_maps.collect(),
            revisions: Arc::default(),
            master_taint_in_use: [None; 2],
            network: Network::default(),
            maker: Maker::Unknown,
        }
    }

    pub(super) fn config_map(&self, name: &str) -> Input<&ConfigMap> {
        match self.config_maps.get(name) {
            Some(known) => known.as_ref().map(Arc::as_ref),
            None => Input::Unreadable("it is not among the webhook's --coredns-config-maps".into()),
        }
    }
}

/// A pod template that the Deployment has had, as one of its ReplicaSets remembers it.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub(super) number: u64,
    pub(super) image: Option<String>,
    /// Some of its pods are available.
    pub(super) is_serving: bool,
    /// A fingerprint, since a template can be large and there are many.
    template: String,
}

impl Revision {
    /// `None` if the ReplicaSet belongs to another Deployment.
    pub fn of(replica_set: &Value, deployment: &str) -> Option<Self> {
        let metadata = &replica_set["metadata"];
        let mut owners = metadata["ownerReferences"].as_array()?.iter();
        owners.find(|owner| owner["kind"] == "Deployment" && owner["name"] == deployment)?;
        let number = metadata["annotations"]["deployment.kubernetes.io/revision"].as_str()?.parse().ok()?;
        let mut template = replica_set["spec"]["template"].clone();
        template.pointer_mut("/metadata/labels")?.as_object_mut()?.remove("pod-template-hash");
        let pod: PodSpec = view_of(&template["spec"]).ok()?;
        let is_serving = replica_set["status"]["availableReplicas"].as_u64() > Some(0);
        let image = container::find(&pod).map(|(_, container)| container.image.clone());
        Some(Self { number, is_serving, image, template: fingerprint_of(template) })
    }

    pub(super) fn any_has(revisions: &[Self], template: &Value) -> bool {
        let template = fingerprint_of(template.clone());
        revisions.iter().any(|revision| revision.template == template)
    }
}

fn fingerprint_of(mut template: Value) -> String {
    template.sort_all_objects();
    fingerprint([template.to_string().as_str()])
}
