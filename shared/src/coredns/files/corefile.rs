//! One Corefile of a manifest, checked and migrated with the workload that mounts it if that is there too.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Key, Manifest, Origin,
    answers::{Answering, Opened, Proposed},
    checked::Checked,
    codes,
    idle_keys::KeyUse,
    inventory::{Found, Inventory},
    verdict::{self, FileFacts},
};
use crate::{
    coredns::{COREFILE_KEY, NAME, Pod, Release, Resolution, codes as coredns_codes, network, pod, versions},
    corefile::{
        Context, Duty, Environment, Network,
        file::{self, Migrated},
        fragment, resolution,
    },
    hint::{Command, Fix, Subcommand, Target},
    kubeadm::NAMESPACE,
    kubernetes::{ConfigMap, Deployment, Input},
    plan::{Finding, Plan},
    version::Version,
};

/// One Corefile, or a file for one to import.
pub struct ManifestCorefile<'a> {
    pub(super) inventory: &'a Inventory<'a>,
    pub(super) workload: Option<&'a (Found<Deployment>, Release)>,
    pub(super) config_maps: BTreeMap<&'a str, &'a Found<ConfigMap>>,
    /// Missing when the workload's volumes do not provide it.
    pub(super) key: Option<Key>,
    pub image_version: Option<Version>,
}

impl ManifestCorefile<'_> {
    pub(super) fn manifest_index(&self) -> usize {
        let of_key = self.key.as_ref().map(|key| key.manifest);
        of_key.or(self.workload.map(|(found, _)| found.manifest)).unwrap_or_default()
    }

    fn manifest(&self) -> &Manifest {
        &self.inventory.manifests[self.manifest_index()]
    }

    /// The user's file that spells it.
    fn file(&self) -> &str {
        self.key.as_ref().map_or(&self.manifest().name, |key| self.manifest().file_of(key))
    }

    fn text(&self) -> &str {
        self.key.as_ref().map_or("", |key| self.manifest().value(key))
    }

    pub fn name(&self) -> String {
        let file = self.file();
        match (&self.key, self.workload) {
            (Some(key), _) if self.manifest().rendering.is_some() => match self.manifest().origin(key) {
                Some(Origin::File(_)) => file.to_owned(),
                _ => format!("{} in {file}", key.name),
            },
            (Some(key), _) => format!("{} of {} in {file}", key.name, key.config_map),
            (None, Some((found, _))) => format!("{} in {file}", found.reference),
            (None, None) => file.to_owned(),
        }
    }

    /// Looks at the workload's pod, were it of release `version`.
    pub(super) fn with_pod<T>(&self, version: Option<Version>, look: impl FnOnce(Pod) -> T) -> Option<T> {
        let ((workload, release), request) = (self.workload?, self.inventory.request);
        let namespace = workload.reference.namespace.as_deref().unwrap_or(NAMESPACE);
        Some(look(Pod {
            knowledge: request.knowledge,
            spec: workload.view.pod(),
            release: &Release { version: version.or(request.version).or(release.version), ..release.clone() },
            namespace,
            config_maps: &|name| self.config_maps.get(name).map_or(Input::NotSupplied, |map| Input::Present(&map.view)),
            extra_plugins: &[&pod::declared_plugins(&workload.view), request.extra_plugins].concat(),
            kubernetes: request.kubernetes,
            network: network::served_by(&workload.view, self.inventory.network_of(workload.manifest)),
            duty: network::duty_of(&workload.view, namespace, &workload.reference.name),
            is_air_gapped: request.is_air_gapped,
        }))
    }

    /// The context of a key that no workload reads.
    fn alone<'b>(&'b self, version: Version, environment: &'b dyn Environment) -> Context<'b> {
        let path = self.key.as_ref().map_or(COREFILE_KEY, |key| &key.name);
        // A cache on each node forwards to the cluster's DNS on purpose.
        let is_cluster_dns = self.key.as_ref().is_some_and(|key| key.config_map.name.contains(NAME));
        let network = if is_cluster_dns { &self.inventory.network } else { Network::UNKNOWN };
        let duty =
            if self.key.as_ref().is_some_and(|key| {
                key.config_map.name == NAME && key.config_map.namespace.as_deref() == Some(NAMESPACE)
            }) {
                Duty::ClusterDns
            } else {
                Duty::Untold
            };
        Context { network, duty, cluster_domain: None, ..self.inventory.request.context(version, path, environment) }
    }

    /// Moves findings from ConfigMap keys to the files that spell them.
    pub(super) fn place(&self, findings: &mut [Finding]) {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for Finding { object, location, .. } in findings {
            let name = object.as_ref().or(self.key.as_ref().map(|key| &key.config_map)).map(|object| &*object.name);
            if let Some((found, location)) = name.and_then(|name| self.config_maps.get(name)).zip(location.as_mut()) {
                *object = Some(found.reference.clone());
                by_key.entry(found.key(&location.file)).or_default().push(location);
            }
        }
        for (key, locations) in by_key {
            self.inventory.manifests[key.manifest].relocate(&key, locations);
        }
    }

    /// Places the findings, and says what the plan is about.
    fn finish(&self, mut plan: Plan<FileFacts>) -> Plan<FileFacts> {
        self.place(&mut plan.findings);
        plan.facts.file = Some(self.file().to_owned());
        (plan.facts.config_map, plan.facts.key) = self.key.clone().map(|key| (key.config_map, key.name)).unzip();
        plan
    }

    fn of_unknown_release(&self) -> Option<Plan<FileFacts>> {
        let (workload, Release { image, version }) = self.workload?;
        let is_unknown = version.is_none() && self.inventory.request.version.is_none() && image.label() != "latest";
        is_unknown.then(|| self.finish(verdict::version_unknown(&self.name(), image, &workload.reference)))
    }

    /// Whether it is a file for a Corefile to import.
    pub fn is_fragment(&self) -> bool {
        self.workload.is_none() && self.key.as_ref().is_some_and(|key| fragment::scope_of(&key.name).is_some())
    }

    /// Lines are counted from the start of the key's value.
    pub fn open(&self, environment: &dyn Environment) -> Opened {
        if let Some(plan) = self.of_unknown_release() {
            return Err(Box::new(plan));
        }
        let request = self.inventory.request;
        let (version, _) = request.choose_version(self.image_version);
        let loaded = self.with_pod(Some(version), |pod| pod.load(version, None));
        let loaded = loaded.unwrap_or_else(|| Some(resolution::load(self.text(), &self.alone(version, environment))));
        let loaded = loaded.ok_or_else(|| Box::new(self.check(environment)))?;
        Ok(Answering::new(self.name(), loaded, &request))
    }

    /// For a cluster's pod to read, unless it has a workload of its own.
    pub fn proposed(&self) -> Option<Proposed> {
        let key = self.key.as_ref().filter(|_| self.workload.is_none())?;
        let siblings = self.config_maps[key.config_map.name.as_str()].view.data.clone().into_iter().collect();
        Some(Proposed { name: self.name(), text: self.text().to_owned(), siblings })
    }

    /// `environment` counts where there is no workload to tell it.
    pub fn check(&self, environment: &dyn Environment) -> Plan<FileFacts> {
        let request = self.inventory.request;
        if let Some(plan) = self.of_unknown_release() {
            return plan;
        }
        let (version, _) = request.choose_version(self.image_version);
        let mut findings = self
            .with_pod(Some(version), |pod| pod.inspect().findings)
            .unwrap_or_else(|| file::check(self.text(), &self.alone(version, environment)));
        if let Some((workload, release)) = self.workload {
            findings.extend(
                versions::pull_fault(request.knowledge, &release.image).map(|fault| fault.on(&workload.reference)),
            );
        }
        self.finish(request.verdict(&self.name(), self.text(), self.image_version, findings))
    }

    pub(super) fn checked(&self, environment: &dyn Environment) -> Checked {
        let given = self.workload.map_or(self.manifest(), |(found, _)| &self.inventory.manifests[found.manifest]);
        Checked {
            title: self.name(),
            given: given.name.clone(),
            workload: self.workload.map(|(found, _)| found.reference.clone()),
            overlay: given.rendering.as_ref().map(|rendering| rendering.folder.clone()),
            plan: self.check(environment),
        }
    }

    /// The keys that the workload's Corefile imports.
    fn imported_keys(&self) -> impl Iterator<Item = Key> {
        let imported = self.with_pod(None, |pod| KeyUse::of(&pod).imported).into_iter().flatten();
        imported.map(|(config_map, key)| self.config_maps[config_map.as_str()].key(&key))
    }

    /// The verdict, and the new value of each key that changes.
    pub fn migrate(
        &self,
        (from, to): (Version, Version),
        new_defaults: bool,
        environment: &dyn Environment,
    ) -> (Plan<FileFacts>, Vec<(Key, String)>) {
        let migrate = |context: &Context| file::migrate(self.text(), context, from, new_defaults);
        let mut keys = Vec::new();
        let in_pod = self.with_pod(Some(from), |pod| {
            let (Some(_), Some((mounts, Some(path)))) = (&self.key, pod.files()) else {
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
            migrate(&self.alone(to, environment))
        });
        if let Some((workload, release)) = self.workload.filter(|(_, release)| release.version != Some(to)) {
            let message = format!("{} still has the image {}", workload.reference, release.image);
            let command = Command::plugin(Subcommand::CorednsPlan).with(["-f", "FILE", "-o", "manifests"]);
            let fix =
                Fix::quoting("change it in the same commit, or let ", command.against(Target::Nothing), " change both");
            migrated.findings.push(codes::IMAGE_UNCHANGED.warning(message).with_fix(fix).naming(&workload.reference));
        }
        let plan = self.inventory.request.migration_verdict(&self.name(), from, to, &mut migrated);
        let values = keys.into_iter().zip(migrated.edits).filter_map(|(key, edit)| Some((key?, edit.after)));
        (self.finish(plan), values.collect())
    }
}

impl<'a> Inventory<'a> {
    fn corefile_of(&'a self, workload: &'a (Found<Deployment>, Release)) -> Option<ManifestCorefile<'a>> {
        let names = workload.0.view.pod().config_map_names();
        let found = names.filter_map(|name| Some((name, self.config_map_for(&workload.0, name)?)));
        let subject = ManifestCorefile {
            inventory: self,
            workload: Some(workload),
            config_maps: found.collect(),
            key: None,
            image_version: workload.1.version,
        };
        let resolution =
            subject.with_pod(None, |pod| pod.files().and_then(|(mounts, path)| Some(mounts.resolve(&path?))));
        match resolution?? {
            Resolution::Key(mounted) => Some(ManifestCorefile {
                key: Some(subject.config_maps[&*mounted.config_map].key(&mounted.key)),
                ..subject
            }),
            Resolution::Missing if !subject.config_maps.is_empty() => Some(subject),
            _ => None,
        }
    }

    /// What each workload reads, then the keys that no workload does: `wanted_key`, or else those
    /// whose names say what they are.
    pub fn subjects(&'a self, wanted_key: Option<&str>) -> Vec<ManifestCorefile<'a>> {
        let mut subjects: Vec<_> = self.workloads.iter().filter_map(|workload| self.corefile_of(workload)).collect();
        let mut read: BTreeSet<_> = subjects.iter().filter_map(|subject| subject.key.clone()).collect();
        if wanted_key.is_none() {
            read.extend(subjects.iter().flat_map(ManifestCorefile::imported_keys));
        }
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
                    name.eq_ignore_ascii_case(COREFILE_KEY) || may_hold_fragments && fragment::scope_of(name).is_some()
                }
            };
            let keys = found.view.data.keys().filter(is_wanted).map(|name| found.key(name));
            subjects.extend(keys.filter(|key| !read.contains(key)).map(|key| ManifestCorefile {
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
