//! Orders the writes to the Deployment and its ConfigMaps so that at every moment each pod, old or
//! new, mounts a Corefile that its image loads.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    corefiles::Corefiles,
    installed::{Installed, Rewrite},
};
use crate::{
    coredns::{Release, TolerationChange, mounts::Place, overrides, versions},
    kubernetes::{Edit, Kind, Path, path},
    plan::{Action, Finding, Step, Wait},
};

/// Says that the volume's `items` are ours, added only to mount the backup.
const TEMPORARY_ITEMS: &str = "kubectl-kcp/temporary-items";

/// How a new Corefile gets to its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route<'a> {
    /// The running image loads it too, so it is written in place, and `backup` beside it.
    Direct { backup: Option<&'a str> },
    /// The running image moves to the old text in the backup first.
    OldOnBackup { old: &'a str },
    /// The new image starts on the new text in the backup. This way does not need the running image
    /// to be healthy, which suits going back.
    NewOnBackup,
}

/// The objects as the steps so far leave them.
#[derive(Clone)]
pub(crate) struct Writes<'a> {
    installed: &'a Installed<'a>,
    corefiles: Option<&'a Corefiles<'a>>,
    deployment: Value,
    config_maps: BTreeMap<&'a str, Value>,
    release: Release,
    on_backup: bool,
    /// Made with the first write, so that the webhook finds nothing to add between ours.
    tolerations: TolerationChange,
    pub steps: Vec<Step>,
}

impl<'a> Writes<'a> {
    pub(crate) fn new(
        installed: &'a Installed<'a>,
        corefiles: Option<&'a Corefiles<'a>>,
        tolerations: TolerationChange,
    ) -> Self {
        let stored = installed.config_maps.iter();
        let stored = stored.filter_map(|(name, object)| Some((name.as_str(), object.present()?.raw.clone())));
        Self {
            installed,
            corefiles,
            deployment: installed.deployment.raw.clone(),
            config_maps: stored.collect(),
            release: installed.running.clone(),
            on_backup: corefiles.is_some_and(Corefiles::is_on_backup),
            tolerations,
            steps: Vec::new(),
        }
    }

    /// The steps that `undo` adds from here, which are not part of this sequence.
    pub(crate) fn branch(&self, undo: impl FnOnce(&mut Self)) -> Vec<Step> {
        let mut branch = Self { steps: Vec::new(), ..self.clone() };
        undo(&mut branch);
        branch.steps
    }

    fn write_keys(&mut self, description: String, config_map: &str, keys: &[(&str, &str)]) {
        let Some(object) = self.config_maps.get_mut(config_map) else { return };
        let mut edit = Edit::of(object);
        keys.iter().for_each(|(key, text)| edit.set(&path!["data", key], *text));
        *object = edit.result().clone();
        let reference = Kind::CONFIG_MAP.within(&self.installed.request.namespace, config_map);
        self.steps.extend(Step::patch(description, &reference, edit));
    }

    pub(crate) fn rewrite(&mut self, verb: &str, Rewrite { config_map, key, text }: &Rewrite) {
        self.write_keys(format!("{verb} `{key}`"), config_map, &[(key, text)]);
    }

    fn mount(&self, edit: &mut Edit, files: &Corefiles, on_backup: bool) {
        let Place { volume, projection, item } = files.mounted.place;
        let volume = path!["spec", "template", "spec", "volumes", volume];
        edit.require(&volume.with_trailing_token("name"));
        let items = volume.concat(&match projection {
            Some(index) => path!["projected", "sources", index, "configMap", "items"],
            None => path!["configMap", "items"],
        });
        let marker = annotation(TEMPORARY_ITEMS);
        match item {
            _ if !on_backup && edit.result().pointer(marker.as_str()).is_some() => {
                edit.remove(&items);
                edit.remove(&marker);
            }
            Some(item) => {
                edit.set(&items.concat(&path![item, "key"]), if on_backup { &*files.backup_key } else { &*files.key })
            }
            None => {
                let config_map = self.installed.config_map(&files.mounted.config_map);
                let keys = config_map.iter().flat_map(|object| object.view.keys());
                let entries = keys.filter(|key| **key != files.backup_key);
                let entry =
                    |key: &String| json!({"key": if *key == files.key { &files.backup_key } else { key }, "path": key});
                edit.set(&items, entries.map(entry).collect::<Vec<_>>());
                edit.set(&marker, "true");
            }
        }
    }

    /// Sets the override token if this write needs one, and takes an earlier one off. Left to do that,
    /// the webhook would store something else than the later steps are conditional on.
    fn renew_token(&self, edit: &mut Edit, release: &Release) {
        // The webhook sees only the tags, whatever we were told about the releases behind them.
        let knowledge = self.installed.request.knowledge;
        let [old, new] = [&self.release, release].map(|release| Release::of(release.image.clone(), knowledge));
        let is_needed = versions::judge(knowledge, &old, &new).iter().any(Finding::is_error);
        let token = overrides::token(&old.image.to_string(), &new.image.to_string(), []);
        // A token counts on the old object too.
        if is_needed && self.deployment["metadata"]["annotations"][overrides::ANNOTATION] != token {
            edit.set(&annotation(overrides::ANNOTATION), token);
        } else {
            edit.remove(&annotation(overrides::ANNOTATION));
        }
    }

    /// One write to the pod template, and so one rollout. Returns whether there was anything to write.
    fn deploy(&mut self, release: &Release, on_backup: bool) -> bool {
        let mut edit = Edit::of(&self.deployment);
        let mut changes = Vec::new();
        let container = path!["spec", "template", "spec", "containers", self.installed.container];
        edit.require(&container.with_trailing_token("name"));
        edit.require(&container.with_trailing_token("image"));
        if release.image != self.release.image {
            edit.set(&container.with_trailing_token("image"), release.image.to_string());
            let (old, new) = (&self.release.image, &release.image);
            let name = if old.label() == new.label() { &new.to_string() } else { new.label() };
            changes.push(format!("run {name}"));
        }
        if on_backup != self.on_backup
            && let Some(files) = self.corefiles
        {
            self.mount(&mut edit, files, on_backup);
            changes.push(format!("mount `{}`", if on_backup { &files.backup_key } else { &files.key }));
        }
        if !self.tolerations.is_empty() {
            std::mem::take(&mut self.tolerations).apply_to(&mut edit);
            changes.push("update their tolerations".to_owned());
        }
        if !changes.is_empty() {
            self.renew_token(&mut edit, release);
        }
        (self.deployment, self.release, self.on_backup) = (edit.result().clone(), release.clone(), on_backup);
        let description = format!("Have the pods {}", changes.join(" and "));
        self.steps.extend(Step::patch(description, &self.installed.deployment.reference, edit));
        !changes.is_empty()
    }

    fn wait_for_backup(&mut self, files: &Corefiles, on_failure: Vec<Step>) {
        let description = format!("Wait until no pod mounts `{}`", files.key);
        let wait = Step::wait(description, &self.installed.deployment.reference, Wait::Rollout { steady: false }, true);
        self.steps.push(Step { on_failure, ..wait });
    }

    pub(crate) fn wait_for_service(&mut self, on_failure: Vec<Step>) {
        let description = "Wait until the new pods are ready and stay up";
        let wait = Step::wait(description, &self.installed.deployment.reference, Wait::Rollout { steady: true }, false);
        self.steps.push(Step { on_failure, ..wait });
    }

    /// Puts back files that only the earlier image loads, so not before every pod runs that.
    pub(crate) fn restore_after_wait(&mut self, files: &[Rewrite]) {
        let before = self.steps.len();
        files.iter().for_each(|file| self.rewrite("Restore", file));
        if self.steps.len() > before
            && let Some(Action::Wait { required, .. }) = before.checked_sub(1).map(|last| &mut self.steps[last].action)
        {
            *required = true;
        }
    }

    /// Brings the pods to `release` and the Corefile's key to `text`. Returns whether a rollout is
    /// left to wait for.
    pub(crate) fn go_to(&mut self, release: &Release, text: Option<&str>, route: Route) -> bool {
        let stored = |files: &Corefiles| {
            self.config_maps.get(&*files.mounted.config_map).and_then(|object| object["data"][&files.key].as_str())
        };
        if let Some((files, text)) = self.corefiles.zip(text).filter(|(files, text)| stored(files) != Some(text)) {
            let (name, key, backup_key) = (&files.mounted.config_map, &*files.key, &*files.backup_key);
            let mut keys = vec![(key, text)];
            let mut description = format!("Write the Corefile for {}", release.image.label());
            match route {
                Route::Direct { backup: Some(backup) } if !self.on_backup => {
                    keys.push((backup_key, backup));
                    description += &format!(", and keep the old one in `{backup_key}`");
                }
                Route::Direct { .. } => {}
                Route::OldOnBackup { .. } if self.on_backup => self.wait_for_backup(files, Vec::new()),
                Route::OldOnBackup { old } => {
                    let running = self.release.clone();
                    self.write_keys(format!("Copy `{key}` to `{backup_key}`"), name, &[(backup_key, old)]);
                    self.deploy(&running, true);
                    let mount_back = self.branch(|undo| {
                        undo.deploy(&running, false);
                        undo.wait_for_service(Vec::new());
                    });
                    self.wait_for_backup(files, mount_back);
                }
                Route::NewOnBackup => {
                    self.write_keys(format!("{description} to `{backup_key}`"), name, &[(backup_key, text)]);
                    self.deploy(release, true);
                    self.wait_for_backup(files, Vec::new());
                }
            }
            self.write_keys(description, name, &keys);
        }
        self.deploy(release, false)
    }
}

fn annotation(name: &str) -> Path {
    path!["metadata", "annotations", name]
}
