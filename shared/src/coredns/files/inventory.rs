//! Finds the Corefiles in a set of manifests, and the workloads that mount them.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
};

use super::{Key, Manifest, verdict::FileRequest};
use crate::{
    coredns::{COREFILE_KEY, Release, codes, container, network},
    corefile::Network,
    kubernetes::{ConfigMap, Deployment, ObjectRef, Service, view_of},
    plan::Finding,
};

/// An object, and where it stands among the manifests.
pub(super) struct Found<View> {
    pub manifest: usize,
    pub object: usize,
    pub reference: ObjectRef,
    pub view: View,
}

impl<View> Found<View> {
    pub(super) fn place(&self) -> (usize, usize) {
        (self.manifest, self.object)
    }
}

impl Found<ConfigMap> {
    pub(crate) fn key(&self, name: &str) -> Key {
        Key { manifest: self.manifest, object: self.object, config_map: self.reference.clone(), name: name.to_owned() }
    }
}

/// A place and a namespace in which to look for a ConfigMap.
#[derive(PartialEq, Eq, Hash)]
struct Search<'a> {
    name: String,
    within: Within<'a>,
    namespace: Namespace,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Within<'a> {
    File(usize),
    Folder(Option<&'a Path>),
    Anywhere,
}

impl<'a> Within<'a> {
    /// From the nearest to the farthest.
    fn around(manifest: usize, manifests: &'a [Manifest]) -> [Self; 3] {
        [Self::File(manifest), Self::Folder(Path::new(&manifests[manifest].name).parent()), Self::Anywhere]
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Namespace {
    /// `None` is for objects that name none.
    Only(Option<String>),
    Any,
}

/// The objects that bear on a Corefile.
pub struct Inventory<'a> {
    pub(super) request: FileRequest<'a>,
    pub(super) manifests: &'a [Manifest],
    pub(super) config_maps: BTreeMap<String, Vec<Found<ConfigMap>>>,
    /// The first two ConfigMaps that each search finds, by their index among those of that name.
    nearby: HashMap<Search<'a>, Vec<usize>>,
    pub(super) workloads: Vec<(Found<Deployment>, Release)>,
    /// The workloads whose image is no reference.
    pub(super) malformed: Vec<(Found<Deployment>, Finding)>,
    pub(super) network: Network,
    /// For the manifests that have a DNS Service of their own, as each overlay may.
    own_networks: HashMap<usize, Network>,
}

/// The image is not quoted, since it may hold a login.
fn malformed_image(image: &str) -> Finding {
    if image.contains(['$', '{', '<', '%']) {
        let message = "the image is a placeholder, so the release is not known and the pod was not checked";
        codes::NOT_CHECKED.warning(message).with_fix("fill it in first")
    } else {
        let fix = "write it as REPOSITORY/NAME:TAG";
        codes::IMAGE_INVALID.error("the image cannot be pulled: it is no valid reference").with_fix(fix)
    }
}

impl<'a> Inventory<'a> {
    /// The error names a ConfigMap with a Corefile that the API server would refuse.
    pub fn of(manifests: &'a [Manifest], request: FileRequest<'a>) -> Result<Self, String> {
        let (mut config_maps, mut workloads) = (BTreeMap::<_, Vec<Found<_>>>::new(), Vec::new());
        let (mut network, mut services, mut malformed) = (Network::default(), Vec::new(), Vec::new());
        for (manifest, file) in manifests.iter().enumerate() {
            for (object, raw) in file.objects.iter().enumerate() {
                let Some(reference) = ObjectRef::of(raw) else {
                    if raw["kind"] == "ConfigMap" && raw["data"].get(COREFILE_KEY).is_some() {
                        return Err(format!(
                            "{}: the Corefile's ConfigMap lacks `apiVersion` or `metadata.name`",
                            file.name
                        ));
                    }
                    continue;
                };
                match &*reference.kind.kind {
                    "ConfigMap" => match view_of(raw) {
                        Ok(view) => {
                            let namesakes = config_maps.entry(reference.name.clone()).or_default();
                            namesakes.push(Found { manifest, object, reference, view });
                        }
                        Err(reason) if raw["data"].get(COREFILE_KEY).is_some() => {
                            return Err(format!("{}: in {reference}, {reason}", file.name));
                        }
                        Err(_) => {}
                    },
                    "Deployment" | "DaemonSet" | "StatefulSet" => {
                        if let Ok(view) = view_of::<Deployment>(raw)
                            && let Some((_, container)) = container::find(view.pod())
                            && container::runs_coredns(container)
                            && !container.image.is_empty()
                        {
                            let release = container.image.parse().map(|image| Release::of(image, request.knowledge));
                            let release = release.map_err(|_| Box::new(malformed_image(&container.image)));
                            let found = Found { manifest, object, reference, view };
                            match release {
                                Ok(release) => workloads.push((found, release)),
                                Err(fault) => malformed.push((found, *fault)),
                            }
                        }
                    }
                    "Service" if network::is_dns_service(raw) => {
                        services.extend(view_of::<Service>(raw).map(|service| (manifest, service)));
                    }
                    _ => {}
                }
            }
        }
        services.iter().for_each(|(_, service)| network::note_service(&mut network, service));
        let with_workload: HashSet<_> = workloads.iter().map(|(found, _)| found.manifest).collect();
        let mut nearby = HashMap::<_, Vec<_>>::new();
        for (index, found) in config_maps.values().flat_map(|namesakes| namesakes.iter().enumerate()) {
            let ObjectRef { name, namespace, .. } = &found.reference;
            // An overlay with its own pod is a cluster to itself.
            let is_whole = manifests[found.manifest].rendering.is_some() && with_workload.contains(&found.manifest);
            for within in Within::around(found.manifest, manifests).into_iter().take(if is_whole { 1 } else { 3 }) {
                for namespace in [Namespace::Only(namespace.clone()), Namespace::Any] {
                    let known = nearby.entry(Search { name: name.clone(), within, namespace }).or_default();
                    if known.len() < 2 {
                        known.push(index);
                    }
                }
            }
        }
        for found in network::SETTINGS.iter().filter_map(|name| config_maps.get(*name)?.first()) {
            network::note_settings(&mut network, &manifests[found.manifest].objects[found.object]);
        }
        network.domain = request.cluster_domain.map(str::to_owned).or(network.domain);
        let mut own_networks = HashMap::new();
        for (manifest, service) in &services {
            network::note_service(own_networks.entry(*manifest).or_insert_with(|| network.clone()), service);
        }
        Ok(Self { request, manifests, config_maps, nearby, workloads, malformed, network, own_networks })
    }

    pub(super) fn network_of(&self, manifest: usize) -> &Network {
        self.own_networks.get(&manifest).unwrap_or(&self.network)
    }

    /// Overlays repeat a name, so the workload's own file counts first, then its folder. A tie is no answer.
    pub(super) fn config_map_for(&self, workload: &Found<Deployment>, name: &str) -> Option<&Found<ConfigMap>> {
        self.config_map_near(Some(workload.manifest), &workload.reference.namespace, name)
    }

    pub(super) fn config_map_near(
        &self,
        manifest: Option<usize>,
        own: &Option<String>,
        name: &str,
    ) -> Option<&Found<ConfigMap>> {
        // An object with no namespace may be applied to any.
        let other = if own.is_some() { Namespace::Only(None) } else { Namespace::Any };
        let namespaces = [Namespace::Only(own.clone()), other];
        let places = manifest.map_or([Within::Anywhere; 3], |manifest| Within::around(manifest, self.manifests));
        let mut searches = places
            .into_iter()
            .flat_map(|within| namespaces.clone().map(|namespace| Search { name: name.to_owned(), within, namespace }));
        match searches.find_map(|search| self.nearby.get(&search))?[..] {
            [only] => Some(&self.config_maps[name][only]),
            _ => None,
        }
    }
}
