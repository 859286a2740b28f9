//! Finds KCPs and the objects that belong to each, with one list for each kind.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    CLUSTER, Controller, KCP, Kcp, Machine, Topology,
    objects::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, KUBEADM_CONFIG, MACHINE},
};
use crate::kubernetes::{
    Input, Kind, ObjectRef, Selection, Snapshot,
    metadata::{self, has_controller, label, owner},
};

/// Which KCPs to find. With no namespace, in all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Debug)]
pub struct ControlPlanes<'a> {
    pub controller: Controller,
    /// By namespace and name. `Absent` means that the cluster serves no KCPs, or lacks the one named.
    pub control_planes: Input<Vec<ControlPlane<'a>>>,
}

#[derive(Clone, Debug)]
pub struct ControlPlane<'a> {
    pub reference: ObjectRef,
    pub raw: &'a Value,
    pub cluster_name: Option<&'a str>,
    pub cluster: Input<&'a Value>,
    pub template: Input<&'a Value>,
    /// By name.
    pub members: Input<Vec<Member<'a>>>,
    /// Control-plane Machines of the same cluster that belong to something else.
    pub foreign: Vec<&'a str>,
    /// Whether the objects come from a cluster, where a list leaves nothing out.
    pub is_live: bool,
}

/// A Machine, with the objects that say how it was made.
#[derive(Clone, Debug)]
pub struct Member<'a> {
    pub reference: ObjectRef,
    pub machine: Result<Machine<'a>, String>,
    pub config: Input<&'a Value>,
    pub infrastructure: Input<&'a Value>,
}

/// A namespace and a name.
type Key<'a> = (&'a str, &'a str);

struct Reader<'a> {
    snapshot: &'a Snapshot,
    namespace: Option<&'a str>,
    /// Narrows the lists when one KCP is wanted.
    cluster_name: Option<&'a str>,
    indexes: HashMap<(Kind, bool), Input<HashMap<Key<'a>, &'a Value>>>,
}

impl<'a> Reader<'a> {
    /// A manifest with no namespace lands where kubectl would put it.
    fn namespace_of(&self, object: &'a Value) -> &'a str {
        let stated = object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        stated.or(self.namespace).unwrap_or("default")
    }

    fn reference(&self, object: &'a Value) -> Option<ObjectRef> {
        Some(ObjectRef { namespace: Some(self.namespace_of(object).to_owned()), ..ObjectRef::of(object)? })
    }

    /// With `narrow`, a cluster sends only what is labelled as part of a control plane.
    fn list(&self, kind: &Kind, narrow: bool) -> Input<Vec<&'a Value>> {
        let mut selection = Selection { namespace: self.namespace.map(str::to_owned), ..Selection::all(kind.clone()) };
        if narrow && self.snapshot.is_live() {
            selection = selection.labelled(CONTROL_PLANE_LABEL, None);
            if self.cluster_name.is_some() {
                selection = selection.labelled(CLUSTER_NAME_LABEL, self.cluster_name);
            }
        }
        self.snapshot.raw_list(&selection)
    }

    fn look_up(&mut self, kind: &Kind, narrow: bool, key: Key<'a>) -> Input<Option<&'a Value>> {
        let index = (kind.clone(), narrow);
        if !self.indexes.contains_key(&index) {
            let keyed = |object| ((self.namespace_of(object), metadata::name(object)), object);
            let objects = self.list(kind, narrow).map(|objects| objects.into_iter().map(keyed).collect());
            self.indexes.insert(index.clone(), objects);
        }
        self.indexes[&index].as_ref().map(|objects| objects.get(&key).copied())
    }

    fn found(&self, object: Option<&'a Value>) -> Input<&'a Value> {
        object.map_or(if self.snapshot.is_live() { Input::Absent } else { Input::NotSupplied }, Input::Present)
    }

    /// KCP labels what it makes, but compares an object that has lost the labels all the same.
    fn part(&mut self, kind: &Kind, key: Key<'a>) -> Input<&'a Value> {
        let object = match self.look_up(kind, true, key) {
            Input::Present(None) if self.snapshot.is_live() => self.look_up(kind, false, key),
            labelled => labelled,
        };
        match object {
            Input::Absent => Input::Unreadable("the cluster does not serve its kind".to_owned()),
            object => object.and_then(|object| self.found(object)),
        }
    }

    fn member(&mut self, raw: &'a Value) -> Option<Member<'a>> {
        let namespace = self.namespace_of(raw);
        let machine = Machine::read(raw);
        let config = match &machine {
            Ok(Machine { config: Some(to), .. }) => self.part(&KUBEADM_CONFIG, (namespace, to.name)),
            _ => Input::Absent,
        };
        let infrastructure = match &machine {
            Ok(Machine { infrastructure: Some(to), .. }) => self.part(&to.any_version(), (namespace, to.name)),
            _ => Input::Absent,
        };
        Some(Member { reference: self.reference(raw)?, machine, config, infrastructure })
    }

    /// An object that has no control-plane label to narrow a list by.
    fn single(&mut self, kind: &Kind, key: Key<'a>) -> Input<&'a Value> {
        match self.cluster_name {
            Some(_) => self.snapshot.raw(&kind.within(key.0, key.1)),
            None => self.look_up(kind, false, key).and_then(|object| self.found(object)),
        }
    }
}

fn cluster_name_of(kcp: &Value) -> Option<&str> {
    owner(kcp, &CLUSTER).or_else(|| label(kcp, CLUSTER_NAME_LABEL))
}

impl<'a> ControlPlanes<'a> {
    pub fn read(snapshot: &'a Snapshot, scope: &'a Scope) -> Self {
        let mut reader =
            Reader { snapshot, namespace: scope.namespace.as_deref(), cluster_name: None, indexes: HashMap::new() };
        let kcps = match scope {
            Scope { namespace: Some(namespace), name: Some(name) } => {
                snapshot.raw(&KCP.within(namespace, name)).map(|kcp| vec![kcp])
            }
            Scope { name, .. } => reader.list(&KCP, false).map(|mut kcps| {
                kcps.retain(|kcp| name.as_ref().is_none_or(|name| name == metadata::name(kcp)));
                kcps
            }),
        };
        match kcps.present().map(Vec::as_slice) {
            Some([kcp]) if scope.name.is_some() && scope.namespace.is_some() => {
                reader.cluster_name = cluster_name_of(kcp)
            }
            // These will be needed whatever the KCPs are, so they are asked for at once.
            None if scope.name.is_none() => {
                for (kind, narrow) in [(MACHINE, true), (KUBEADM_CONFIG, true), (CLUSTER, false)] {
                    reader.list(&kind, narrow);
                }
            }
            _ => {}
        }
        let controller = Controller::find(snapshot, kcps.present().and_then(|kcps| kcps.first().copied()));
        Self { controller, control_planes: kcps.map(|kcps| assemble(reader, kcps)) }
    }
}

/// The KCPs that there are in place of the one that `scope` names.
pub fn alternatives<'a>(snapshot: &'a Snapshot, scope: &Scope) -> Vec<&'a str> {
    let selection = Selection { namespace: scope.namespace.clone(), ..Selection::all(KCP) };
    snapshot.raw_list(&selection).into_present().into_iter().flatten().map(metadata::name).collect()
}

fn assemble<'a>(mut reader: Reader<'a>, mut kcps: Vec<&'a Value>) -> Vec<ControlPlane<'a>> {
    let machines = reader.list(&MACHINE, true);
    let mut owned: HashMap<Key, Vec<&Value>> = HashMap::new();
    let mut by_cluster: HashMap<Key, Vec<&Value>> = HashMap::new();
    for &machine in machines.present().into_iter().flatten() {
        let namespace = reader.namespace_of(machine);
        if let Some(kcp) = owner(machine, &KCP) {
            owned.entry((namespace, kcp)).or_default().push(machine);
        }
        if let Some(cluster) = label(machine, CONTROL_PLANE_LABEL).and(label(machine, CLUSTER_NAME_LABEL)) {
            by_cluster.entry((namespace, cluster)).or_default().push(machine);
        }
    }
    // A KCP from Git has no owner yet, but its Cluster names it.
    let mut claimed: HashMap<Key, &str> = HashMap::new();
    if kcps.iter().any(|kcp| cluster_name_of(kcp).is_none()) {
        for cluster in reader.list(&CLUSTER, false).into_present().into_iter().flatten() {
            let claim = &cluster["spec"]["controlPlaneRef"];
            if claim["kind"] == *KCP.kind
                && let Some(kcp) = claim["name"].as_str()
            {
                claimed.insert((reader.namespace_of(cluster), kcp), metadata::name(cluster));
            }
        }
    }

    let mut control_planes = Vec::with_capacity(kcps.len());
    kcps.sort_by_key(|kcp| (reader.namespace_of(kcp), metadata::name(kcp)));
    for raw in kcps {
        let Some(reference) = reader.reference(raw) else { continue };
        let key @ (namespace, name) = (reader.namespace_of(raw), metadata::name(raw));
        let mut own = owned.remove(&key).unwrap_or_default();
        let cluster_name = (cluster_name_of(raw).or_else(|| claimed.get(&key).copied()))
            .or_else(|| own.iter().find_map(|machine| label(machine, CLUSTER_NAME_LABEL)));
        let mut foreign = Vec::new();
        for &machine in cluster_name.and_then(|cluster| by_cluster.get(&(namespace, cluster))).into_iter().flatten() {
            match owner(machine, &KCP) {
                Some(kcp) if kcp == name => {}
                // KCP adopts a Machine that nothing controls.
                None if !has_controller(machine) => own.push(machine),
                _ => foreign.push(metadata::name(machine)),
            }
        }
        own.sort_by_key(|machine| metadata::name(machine));
        control_planes.push(ControlPlane {
            reference,
            raw,
            cluster_name,
            cluster: cluster_name.map_or(Input::Absent, |cluster| reader.single(&CLUSTER, (namespace, cluster))),
            template: match Kcp::template_of(raw) {
                Ok(template) => reader.single(&template.any_version(), (namespace, template.name)),
                Err(reason) => Input::Unreadable(reason),
            },
            members: machines.as_ref().map(|_| own.into_iter().filter_map(|machine| reader.member(machine)).collect()),
            foreign,
            is_live: reader.snapshot.is_live(),
        });
    }

    control_planes
}

impl<'a> ControlPlane<'a> {
    pub fn topology(&self) -> Option<Topology<'a>> {
        Topology::of(self.cluster.present()?)
    }

    /// Whether a ClusterClass owns it.
    pub(crate) fn has_class(&self) -> bool {
        self.topology().is_some() || Kcp::is_topology_owned(self.raw)
    }

    /// For a plan's `cluster`.
    pub fn name_of_cluster(&self) -> &str {
        self.cluster_name.unwrap_or(&self.reference.name)
    }

    pub fn namespace(&self) -> &str {
        self.reference.namespace.as_deref().unwrap_or_default()
    }
}
