//! The Corefiles in a set of manifests, each with the workload that mounts it if that is there too.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    path::Path,
};

use super::{Key, Manifest};
use crate::{
    coredns::{
        COREFILE_KEY, NAME, NAMESPACE, codes as coredns_codes,
        mounts::Resolution,
        pod::{self, Pod},
        versions::Release,
        views::{ConfigMap, Deployment, Service},
    },
    corefile::{
        check::{Context, Surroundings},
        codes,
        whole::{self, Migrated, Request},
    },
    finding::Finding,
    object::{Input, ObjectRef, view_of},
    plan::Plan,
    version::Version,
};

struct Found<View> {
    manifest: usize,
    object: usize,
    reference: ObjectRef,
    view: View,
}

impl Found<ConfigMap> {
    fn key(&self, name: &str) -> Key {
        Key { manifest: self.manifest, object: self.object, config_map: self.reference.clone(), name: name.to_owned() }
    }
}

/// The objects that bear on a Corefile.
pub struct Inventory<'a> {
    request: Request<'a>,
    manifests: &'a [Manifest],
    config_maps: BTreeMap<String, Vec<Found<ConfigMap>>>,
    workloads: Vec<(Found<Deployment>, Release)>,
    cluster_dns: Vec<IpAddr>,
}

/// One Corefile, or a file for one to import.
pub struct Subject<'a> {
    inventory: &'a Inventory<'a>,
    workload: Option<&'a (Found<Deployment>, Release)>,
    config_maps: BTreeMap<&'a str, &'a Found<ConfigMap>>,
    /// Missing when the workload's volumes do not provide it.
    key: Option<Key>,
    pub image_version: Option<Version>,
}

impl<'a> Inventory<'a> {
    /// The error names a ConfigMap with a Corefile that the API server would refuse.
    pub fn of(manifests: &'a [Manifest], request: Request<'a>) -> Result<Self, String> {
        let (mut config_maps, mut workloads, mut cluster_dns) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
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
                            && let Some((_, container)) = view.pod().coredns()
                            && (container.name == NAME || container.image.contains(NAME))
                            && let Ok(image) = container.image.parse()
                        {
                            let release = Release::of(image, request.knowledge);
                            workloads.push((Found { manifest, object, reference, view }, release));
                        }
                    }
                    "Service" if reference.name == "kube-dns" => {
                        cluster_dns.extend(view_of::<Service>(raw).iter().flat_map(Service::addresses));
                    }
                    _ => {}
                }
            }
        }
        Ok(Self { request, manifests, config_maps, workloads, cluster_dns })
    }

    /// Overlays repeat a name, so the workload's own file counts first, then its folder. A tie is no answer.
    fn config_map_for(&self, workload: &Found<Deployment>, name: &str) -> Option<&Found<ConfigMap>> {
        let folder = |manifest: usize| Path::new(&self.manifests[manifest].name).parent();
        let namespace = workload.reference.namespace.as_ref();
        let distance = |found: &Found<ConfigMap>| {
            let is_elsewhere = folder(found.manifest) != folder(workload.manifest);
            (found.manifest != workload.manifest, is_elsewhere, found.reference.namespace.as_ref() != namespace)
        };
        let mut candidates: Vec<_> = self.config_maps.get(name)?.iter().collect();
        candidates.retain(|found| found.reference.namespace.as_ref().zip(namespace).is_none_or(|(a, b)| a == b));
        candidates.sort_by_key(|found| distance(found));
        match candidates[..] {
            [nearest, next, ..] if distance(nearest) == distance(next) => None,
            _ => candidates.first().copied(),
        }
    }

    fn subject_of(&'a self, workload: &'a (Found<Deployment>, Release)) -> Option<Subject<'a>> {
        let names = workload.0.view.pod().volumes.iter().flat_map(|volume| volume.config_maps());
        let found = names.filter_map(|source| Some((&*source.name, self.config_map_for(&workload.0, &source.name)?)));
        let subject = Subject {
            inventory: self,
            workload: Some(workload),
            config_maps: found.collect(),
            key: None,
            image_version: workload.1.version,
        };
        let resolution =
            subject.with_pod(None, |pod| pod.files().and_then(|(mounts, path)| Some(mounts.resolve(&path?))));
        match resolution?? {
            Resolution::Key(mounted) => {
                Some(Subject { key: Some(subject.config_maps[&*mounted.config_map].key(&mounted.key)), ..subject })
            }
            Resolution::Missing if !subject.config_maps.is_empty() => Some(subject),
            _ => None,
        }
    }

    /// What each workload reads, then the keys that no workload does: `wanted_key`, or else those
    /// whose names say what they are.
    pub fn subjects(&'a self, wanted_key: Option<&str>) -> Vec<Subject<'a>> {
        let mut subjects: Vec<_> = self.workloads.iter().filter_map(|workload| self.subject_of(workload)).collect();
        let read: BTreeSet<_> = subjects.iter().filter_map(|subject| subject.key.clone()).collect();
        let mut mounted = BTreeMap::new();
        for subject in &subjects {
            mounted.extend(subject.config_maps.values().map(|map| ((map.manifest, map.object), subject.image_version)));
        }
        let mut config_maps: Vec<_> = self.config_maps.values().flatten().collect();
        config_maps.sort_by_key(|found| (found.manifest, found.object));
        for found in config_maps {
            let mounted = mounted.get(&(found.manifest, found.object));
            let may_hold_fragments = mounted.is_none() && found.reference.name.contains(NAME);
            let is_wanted = |name: &&String| match wanted_key {
                Some(wanted) => *name == wanted,
                None => {
                    name.eq_ignore_ascii_case(COREFILE_KEY)
                        || may_hold_fragments && whole::fragment_scope(name).is_some()
                }
            };
            let keys = found.view.data.keys().filter(is_wanted).map(|name| found.key(name));
            subjects.extend(keys.filter(|key| !read.contains(key)).map(|key| Subject {
                inventory: self,
                workload: None,
                config_maps: BTreeMap::from([(&*found.reference.name, found)]),
                key: Some(key),
                image_version: mounted.copied().flatten(),
            }));
        }
        subjects.retain(|subject| wanted_key.is_none() || subject.key.as_ref().map(|key| &*key.name) == wanted_key);
        subjects
    }
}

impl Subject<'_> {
    fn manifest(&self) -> &Manifest {
        let of_key = self.key.as_ref().map(|key| key.manifest);
        &self.inventory.manifests[of_key.or(self.workload.map(|(found, _)| found.manifest)).unwrap_or_default()]
    }

    fn text(&self) -> &str {
        self.key.as_ref().map_or("", |key| self.manifest().value(key))
    }

    pub fn name(&self) -> String {
        let file = &self.manifest().name;
        match (&self.key, self.workload) {
            (Some(key), _) => format!("{} of {} in {file}", key.name, key.config_map),
            (None, Some((found, _))) => format!("{} in {file}", found.reference),
            (None, None) => file.clone(),
        }
    }

    /// Looks at the workload's pod, were it of release `version`.
    fn with_pod<T>(&self, version: Option<Version>, look: impl FnOnce(Pod) -> T) -> Option<T> {
        let ((workload, release), request) = (self.workload?, self.inventory.request);
        Some(look(Pod {
            knowledge: request.knowledge,
            spec: workload.view.pod(),
            release: &Release { version: version.or(request.version).or(release.version), ..release.clone() },
            namespace: workload.reference.namespace.as_deref().unwrap_or(NAMESPACE),
            config_maps: &|name| self.config_maps.get(name).map_or(Input::NotSupplied, |map| Input::Present(&map.view)),
            extra_plugins: &[&pod::declared_plugins(&workload.view), request.extra_plugins].concat(),
            kubernetes: request.kubernetes,
            cluster_dns: &self.inventory.cluster_dns,
        }))
    }

    /// The context of a key that no workload reads.
    fn alone<'b>(&'b self, version: Version, surroundings: &'b dyn Surroundings) -> Context<'b> {
        let path = self.key.as_ref().map_or(COREFILE_KEY, |key| &key.name);
        Context {
            cluster_dns: &self.inventory.cluster_dns,
            ..self.inventory.request.context(version, path, surroundings)
        }
    }

    /// Moves findings from ConfigMap keys to the files that spell them, and says what the plan is about.
    fn finish(&self, mut plan: Plan) -> Plan {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for Finding { object, location, .. } in &mut plan.findings {
            let name = object.as_ref().or(self.key.as_ref().map(|key| &key.config_map)).map(|object| &*object.name);
            if let Some((found, location)) = name.and_then(|name| self.config_maps.get(name)).zip(location.as_mut()) {
                *object = Some(found.reference.clone());
                by_key.entry(found.key(&location.file)).or_default().push(location);
            }
        }
        by_key
            .into_iter()
            .for_each(|(key, locations)| self.inventory.manifests[key.manifest].relocate(&key, locations));
        plan.facts["file"] = self.manifest().name.as_str().into();
        if let Some(key) = &self.key {
            plan.facts["configMap"] = serde_json::json!(key.config_map);
            plan.facts["key"] = key.name.as_str().into();
        }
        plan
    }

    /// `surroundings` count where there is no workload to tell them.
    pub fn check(&self, surroundings: &dyn Surroundings) -> Plan {
        let request = self.inventory.request;
        if let Some((workload, Release { image, version: None })) = self.workload
            && request.version.is_none()
            && image.label() != "latest"
        {
            return self.finish(whole::version_unknown(&self.name(), image, &workload.reference));
        }
        let (version, _) = request.choose_version(self.image_version);
        let findings = self
            .with_pod(Some(version), |pod| pod.inspect().findings)
            .unwrap_or_else(|| whole::check(self.text(), &self.alone(version, surroundings)));
        self.finish(request.verdict(&self.name(), self.text(), self.image_version, findings))
    }

    /// The verdict, and the new value of each key that changes.
    pub fn migrate(
        &self,
        (from, to): (Version, Version),
        new_defaults: bool,
        surroundings: &dyn Surroundings,
    ) -> (Plan, Vec<(Key, String)>) {
        let migrate = |context: &Context| whole::migrate(self.text(), context, from, new_defaults);
        let mut keys = Vec::new();
        let in_pod = self.with_pod(Some(from), |pod| {
            let Some((mounts, Some(path))) = pod.files().filter(|_| self.key.is_some()) else {
                let findings = pod.inspect().findings.into_iter();
                let findings = findings.filter(|finding| finding.code == coredns_codes::NOT_MOUNTED).collect();
                return Migrated { edits: Vec::new(), findings };
            };
            let Migrated { edits, findings } = migrate(&pod.context(to, &path, &mounts));
            keys.extend(edits.iter().map(|edit| match mounts.resolve(&edit.path) {
                Resolution::Key(mounted) => Some(self.config_maps[&*mounted.config_map].key(&mounted.key)),
                _ => None,
            }));
            Migrated { edits, findings: findings.into_iter().map(|found| pod.in_config_map(found, &mounts)).collect() }
        });
        let mut migrated = in_pod.unwrap_or_else(|| {
            keys.push(self.key.clone());
            migrate(&self.alone(to, surroundings))
        });
        if let Some((workload, release)) = self.workload.filter(|(_, release)| release.version != Some(to)) {
            let message = format!("{} still has the image {}", workload.reference, release.image);
            let fix =
                "change it in the same commit, or let `kubectl kcp coredns-plan -f FILE -o manifests` change both";
            migrated.findings.push(codes::IMAGE_UNCHANGED.warning(message).with_fix(fix).on(&workload.reference));
        }
        let plan = self.inventory.request.migration_verdict(&self.name(), from, to, &mut migrated);
        let values = keys.into_iter().zip(migrated.edits).filter_map(|(key, edit)| Some((key?, edit.after)));
        (self.finish(plan), values.collect())
    }
}
