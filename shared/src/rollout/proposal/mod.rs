//! What applying the user's manifests would make of one KCP.

mod apply;
mod dry_run;
mod ownership;
mod scope;

use serde_json::Value;

use crate::{
    cluster_api::{CLUSTER, CLUSTER_CLASS, ControlPlane, KCP, Kcp, Topology, chains_upgrades},
    kubernetes::{Input, Kind, ObjectRef, Selection, Snapshot},
};

pub(super) use self::scope::stated;
pub use self::{apply::Edit, dry_run::DryRun, scope::narrow};

/// What a ClusterClass computes a KCP from, beside the Cluster.
const CLASS_KINDS: [Kind; 2] =
    [CLUSTER_CLASS, Kind::new("controlplane.cluster.x-k8s.io/", "KubeadmControlPlaneTemplate")];

#[derive(Clone, Debug, Default)]
pub struct Proposal {
    pub edit: Option<Edit>,
    /// Why the manifests' KCP cannot be read.
    pub unreadable: Option<String>,
    /// The Cluster, if its `spec.topology` changes.
    pub cluster: Option<Value>,
    /// The Kubernetes version that the Cluster asks for, if that changes.
    pub topology_version: Option<String>,
    /// Its ClusterClass is known to take an upgrade through each minor on the way.
    pub chains_upgrades: bool,
    /// An object whose change reaches the KCP only through a ClusterClass's patches.
    pub through_class: Option<ObjectRef>,
}

impl Proposal {
    /// `None` if the `manifests` hold nothing that bears on this KCP.
    pub fn of(manifests: &Snapshot, control_plane: &ControlPlane, snapshot: &Snapshot) -> Option<Self> {
        let namespace = control_plane.namespace();
        let mut proposal = Self::default();
        let edit = match manifests.raw(&KCP.within(namespace, &control_plane.reference.name)) {
            Input::Present(manifest) => Some(Edit::of(manifest, manifests, control_plane, snapshot)),
            Input::Unreadable(cause) => Some(Err(cause)),
            _ => None,
        };
        let cluster = control_plane.cluster_name.map(|name| CLUSTER.within(namespace, name));
        let cluster = cluster.filter(|cluster| manifests.raw(cluster) != Input::NotSupplied);
        proposal.through_class = changed_class_part(manifests, control_plane, snapshot);
        if edit.is_none() && cluster.is_none() && proposal.through_class.is_none() {
            return None;
        }

        match edit.transpose() {
            Ok(edit) => proposal.edit = edit,
            Err(cause) => proposal.unreadable = Some(cause),
        }
        let Some(reference) = cluster else { return Some(proposal) };
        let Input::Present(cluster) = manifests.raw(&reference) else {
            return Some(Self { through_class: Some(reference), ..proposal });
        };
        let old = control_plane.topology();
        if let Some(new) = Topology::of(cluster).filter(|new| old.is_none_or(|old| !old.is_alike(*new))) {
            if let Some(version) = new.version()
                && old.and_then(Topology::version).as_ref() != Some(&version)
            {
                let read = |class| manifests.raw(&class).into_present().or_else(|| snapshot.raw(&class).into_present());
                proposal.chains_upgrades = new.class(namespace).and_then(read).is_some_and(chains_upgrades);
                proposal.topology_version = Some(version);
            }
            proposal.cluster = Some(cluster.clone());
            proposal.through_class = Some(reference);
        }
        Some(proposal)
    }
}

/// The first of the `manifests` that may change what a ClusterClass makes of the KCP.
fn changed_class_part(manifests: &Snapshot, control_plane: &ControlPlane, snapshot: &Snapshot) -> Option<ObjectRef> {
    if !control_plane.has_class() {
        return None;
    }
    // The KCP's machine template is a copy of the class's, which is made anew when that one changes.
    let template = Kcp::template_of(control_plane.raw).ok().map(|template| template.any_version());
    let kinds = CLASS_KINDS.into_iter().chain(template);
    kinds.flat_map(|kind| manifests.raw_list(&Selection::all(kind)).into_present()).flatten().find_map(|manifest| {
        let stated = ObjectRef::of(manifest)?;
        let object = stated.kind.within(stated.namespace.as_deref().unwrap_or(control_plane.namespace()), &stated.name);
        snapshot.raw(&object).present().is_none_or(|live| live["spec"] != manifest["spec"]).then_some(object)
    })
}
