//! Checks all that an inventory holds: each Corefile, the keys beside it, and the images.

use std::collections::{HashMap, HashSet};

use super::{
    FileFacts, Inventory, ManifestCorefile,
    checked::Checked,
    idle_keys::{self, KeyUse, Mentions},
    inventory::Found,
    verdict::SUBJECT,
};
use crate::{
    coredns::{COREFILE_KEY, versions},
    corefile::Environment,
    kubernetes::{ConfigMap, ObjectRef},
    plan::{Finding, Plan},
};

impl<'a> Inventory<'a> {
    /// `environment` counts where there is no workload to tell it.
    pub fn check(&'a self, wanted_key: Option<&str>, environment: &dyn Environment) -> Vec<Checked> {
        let subjects = self.subjects(wanted_key);
        let mut all: Vec<_> = subjects.iter().map(|subject| subject.checked(environment)).collect();
        let mut manifests: Vec<_> = subjects.iter().map(ManifestCorefile::manifest_index).collect();
        if wanted_key.is_none() {
            add_idle_keys(&subjects, &mut all);
            let mut others = self.idle_custom_keys(&subjects, &mut all);
            others.extend(self.faulty_images(&subjects));
            for (manifest, checked) in others {
                manifests.push(manifest);
                all.push(checked);
            }
        }
        // A base may hold what only its overlays make whole, so it is judged through them if they keep it.
        let is_base = |manifest: usize| self.manifests[manifest].is_base();
        let of_overlays = all.iter().zip(&manifests).filter(|(_, manifest)| !is_base(**manifest));
        let kept: HashSet<_> = of_overlays.map(|(checked, _)| checked.source()).collect();
        let wanted = all.into_iter().zip(manifests).filter(|(it, at)| !is_base(*at) || !kept.contains(&it.source()));
        wanted.map(|(checked, _)| checked).collect()
    }

    fn about(&self, manifest: usize, object: &ObjectRef, outcome: &str, findings: Vec<Finding>) -> (usize, Checked) {
        let file = &self.manifests[manifest].name;
        let title = format!("{object} in {file}");
        let mut plan: Plan<FileFacts> = Plan::new(SUBJECT, format!("{title} {outcome}"), findings);
        plan.facts.file = Some(file.clone());
        (manifest, Checked { title, ..Checked::of_file(file.clone(), plan) })
    }

    /// Adds them to the verdict on another key of the same ConfigMap, or else returns one of their own.
    fn idle_custom_keys(&self, subjects: &[ManifestCorefile], all: &mut [Checked]) -> Vec<(usize, Checked)> {
        let Some(customs) = self.config_maps.get(idle_keys::CUSTOM) else { return Vec::new() };
        let mut corefiles = Mentions::default();
        let texts = self.config_maps.values().flatten().filter_map(|found| found.view.data.get(COREFILE_KEY));
        texts.for_each(|text| corefiles.add(text));
        let mut first_subjects = HashMap::new();
        for (index, subject) in subjects.iter().enumerate() {
            for found in subject.config_maps.values() {
                first_subjects.entry(found.place()).or_insert(index);
            }
        }
        let mut own = Vec::new();
        for found in customs.iter().filter(|found| !self.manifests[found.manifest].is_base()) {
            let subject = first_subjects.get(&found.place()).copied();
            if subject.is_some_and(|index| subjects[index].workload.is_some()) {
                continue;
            }
            let mut findings = idle_keys::of_custom(&found.reference, &found.view, &corefiles);
            findings.iter_mut().for_each(|finding| self.place_in(found, finding));
            match subject {
                Some(index) => all[index].plan.findings.append(&mut findings),
                None if findings.is_empty() => {}
                None => own.push(self.about(found.manifest, &found.reference, "has nothing to import", findings)),
            }
        }
        own
    }

    fn place_in(&self, config_map: &Found<ConfigMap>, finding: &mut Finding) {
        if let Some(location) = &mut finding.location {
            self.manifests[config_map.manifest].relocate(&config_map.key(&location.file), vec![location]);
        }
    }

    /// Those of the workloads that have no verdict on a Corefile to carry them.
    fn faulty_images(&self, subjects: &[ManifestCorefile]) -> Vec<(usize, Checked)> {
        let judged: HashSet<_> = subjects.iter().filter_map(|it| Some(it.workload?.0.place())).collect();
        let unjudged = self.workloads.iter().filter(|(found, _)| !judged.contains(&found.place()));
        let unpullable =
            unjudged.filter_map(|(found, it)| Some((found, versions::pull_fault(self.request.knowledge, &it.image)?)));
        let malformed = self.malformed.iter().map(|(found, fault)| (found, fault.clone()));
        let faults = unpullable.chain(malformed).filter(|(found, _)| !self.manifests[found.manifest].is_base());
        let checked = faults.map(|(Found { manifest, reference, .. }, fault)| {
            let outcome = if fault.is_error() { "has an image that cannot be pulled" } else { "names no release" };
            let (manifest, checked) = self.about(*manifest, reference, outcome, vec![fault.on(reference)]);
            (manifest, Checked { workload: Some(reference.clone()), ..checked })
        });
        checked.collect()
    }
}

/// A key is idle only if it is so for every workload that has its ConfigMap.
fn add_idle_keys(subjects: &[ManifestCorefile], all: &mut [Checked]) {
    let uses: Vec<_> =
        subjects.iter().map(|it| it.with_pod(None, |pod| KeyUse::of(&pod)).unwrap_or_default()).collect();
    let (mut readers, mut idlers) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    for (subject, key_use) in subjects.iter().zip(&uses).filter(|(subject, _)| subject.workload.is_some()) {
        subject.config_maps.values().for_each(|found| *readers.entry(found.place()).or_default() += 1);
        for (config_map, key) in key_use.idle.keys() {
            *idlers.entry((subject.config_maps[config_map.as_str()].place(), key)).or_default() += 1;
        }
    }
    for ((subject, key_use), checked) in subjects.iter().zip(&uses).zip(all) {
        let idle = key_use.idle.iter().filter(|((config_map, key), _)| {
            let place = subject.config_maps[config_map.as_str()].place();
            idlers[&(place, key)] == readers[&place]
        });
        let mut findings: Vec<_> = idle.map(|(_, finding)| finding.clone()).collect();
        subject.place(&mut findings);
        checked.plan.findings.append(&mut findings);
        checked.plan.findings.sort_by_key(|finding| finding.severity);
    }
}
