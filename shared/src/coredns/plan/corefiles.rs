//! Finds the Corefile to go on from, also after an interrupted upgrade, and migrates it and its imports.

use std::collections::HashSet;

use itertools::Itertools;

use super::{
    Keep,
    installed::{Installed, Rewrite},
};
use crate::{
    coredns::{BACKUP_SUFFIX, MountedKey, Release, Resolution, codes},
    corefile::{
        Context, Document, Scope,
        codes::ANSWERS_CHANGE,
        file,
        lexer::same_words,
        migrate::{self, migrate},
    },
    hint::Fix,
    kubernetes::Kind,
    plan::{Finding, Severity},
    secrets,
    version::Version,
};

/// The stored Corefile and its backup.
pub(crate) struct Corefiles<'a> {
    pub mounted: MountedKey,
    /// The key that admins edit, which is the mounted one unless an upgrade stopped midway.
    pub key: String,
    pub backup_key: String,
    pub text: &'a str,
    pub backup: Option<&'a str>,
}

/// The Corefile that a plan starts from.
pub(crate) struct Source<'a> {
    pub text: &'a str,
    /// An edit that was not chosen, which is put aside rather than overwritten.
    pub set_aside: Option<&'a str>,
}

#[derive(Default)]
pub(crate) struct Migrated {
    pub text: String,
    pub imports: Vec<Rewrite>,
    pub findings: Vec<Finding>,
}

impl<'a> Corefiles<'a> {
    pub(crate) fn find(installed: &'a Installed) -> Option<Self> {
        let mounted = installed.with_pod(&installed.running, &[], |pod| {
            let (mounts, path) = pod.files()?;
            match mounts.resolve(&path?) {
                Resolution::Key(mounted) => Some(mounted),
                _ => None,
            }
        })?;
        let stored = |key: &str| installed.stored(&mounted.config_map, key);
        let key =
            mounted.key.strip_suffix(BACKUP_SUFFIX).filter(|key| mounted.place.item.is_some() && stored(key).is_some());
        let key = key.unwrap_or(&mounted.key).to_owned();
        let backup_key = format!("{key}{BACKUP_SUFFIX}");
        stored(&mounted.key)?;
        Some(Self { text: stored(&key)?, backup: stored(&backup_key), key, backup_key, mounted })
    }

    pub(crate) fn is_on_backup(&self) -> bool {
        self.mounted.key == self.backup_key
    }

    /// What a new pod would read now.
    pub(crate) fn serving(&self) -> &'a str {
        if self.is_on_backup() { self.backup.unwrap_or(self.text) } else { self.text }
    }

    /// The rewrite that makes the pod read `text`, whichever key it mounts.
    pub(crate) fn reading(&self, text: &str) -> Rewrite {
        Rewrite { config_map: self.mounted.config_map.clone(), key: self.mounted.key.clone(), text: text.to_owned() }
    }

    /// Whether the Corefile holds nothing that the backup lacks, but what some migration made of it.
    pub(crate) fn follows_from_backup(&self, installed: &Installed) -> bool {
        let Some(backup) = self.backup else { return false };
        let knowledge = installed.request.knowledge;
        let migrated = |text, from, to, new_defaults| {
            migrate(text, &Context::new(knowledge, to), &migrate::Options { from, new_defaults, scope: Scope::File })
                .text
        };
        let running = installed.running_version;
        let left_by_rollback = installed.record.present().is_some_and(|record| {
            record.corefile.as_ref().is_some_and(|file| file.original == backup && file.wrote(self.text))
                || record.from.image == installed.running.image.to_string()
                    && migrated(self.text, record.to.version, running, false) == backup
        });
        // kubeadm and KCP only go up. Their library prints its result anew, without comments. A new comment is someone's edit.
        let comments = |text| {
            Document::parse(text, &Scope::File).map(|file| file.comments().collect::<HashSet<_>>()).unwrap_or_default()
        };
        let later = knowledge.releases().iter().copied().filter(|&to| to >= running);
        let mut results = later.cartesian_product([false, true]);
        self.text == backup
            || left_by_rollback
            || comments(self.text).is_subset(&comments(backup))
                && results.any(|(to, defaults)| same_words(&migrated(backup, running, to, defaults), self.text))
    }

    pub(crate) fn interruption(&self, installed: &Installed) -> Option<Finding> {
        let (key, backup_key) = (&self.key, &self.backup_key);
        let message = format!(
            "an earlier upgrade stopped midway: the pods mount `{backup_key}`, so edits to `{key}` have no effect"
        );
        self.is_on_backup().then(|| codes::INTERRUPTED.warning(message).on(&installed.deployment.reference))
    }

    pub(crate) fn source(&self, installed: &Installed, findings: &mut Vec<Finding>) -> Source<'a> {
        if !self.is_on_backup() {
            return Source { text: self.text, set_aside: None };
        }
        let backup = self.serving();
        let (key, backup_key) = (&self.key, &self.backup_key);
        findings.extend(self.interruption(installed));
        match (self.follows_from_backup(installed), installed.request.keep) {
            (_, Some(Keep::Corefile)) => Source { text: self.text, set_aside: None },
            (true, _) => Source { text: backup, set_aside: None },
            (false, Some(Keep::Backup)) => Source { text: backup, set_aside: Some(self.text) },
            (false, None) => {
                let (old, new) = (secrets::mask(backup), secrets::mask(self.text));
                let diff = similar::TextDiff::from_lines(&old, &new);
                let changes = diff.iter_all_changes().filter(|change| change.tag() != similar::ChangeTag::Equal);
                findings.push(
                    codes::EDITED_SINCE
                        .error(format!("`{key}` was edited after the pods moved to `{backup_key}`, and that edit has never been in effect"))
                        .with_details(changes.map(|change| format!("{} {}", change.tag(), change.value().trim_end())))
                        .with_fix(Fix::of_flags(format!("pass --keep corefile to put it into effect, or --keep backup to set it aside in `{key}-edited`")))
                        .on(&Kind::CONFIG_MAP.within(&installed.request.namespace, &self.mounted.config_map)),
                );
                Source { text: backup, set_aside: None }
            }
        }
    }

    /// Migrates `text`, and each file that it imports from a ConfigMap.
    pub(crate) fn migrate(
        &self,
        installed: &Installed,
        text: &str,
        to: &Release,
        version: Version,
        new_defaults: bool,
    ) -> Migrated {
        installed.with_pod(to, &[], |pod| {
            let Some((mounts, _)) = pod.files() else { return Migrated::default() };
            let context = pod.context(version, &self.mounted.path, &mounts);
            let file::Migrated { edits, findings } =
                file::migrate(text, &context, installed.running_version, new_defaults);
            let mut findings = findings.into_iter().map(|finding| pod.in_config_map(finding, &mounts)).collect_vec();
            // Going down is how an admin leaves a release that fails, so it is only told what that changes.
            for change in findings.iter_mut().filter(|it| it.code == ANSWERS_CHANGE && it.is_error()) {
                if version < installed.running_version {
                    change.severity = Severity::Warning;
                }
            }
            let mut migrated = Migrated { text: text.to_owned(), imports: Vec::new(), findings };
            for migrate::FileEdit { path, after, .. } in edits {
                if path == self.mounted.path {
                    migrated.text = after;
                } else if let Resolution::Key(MountedKey { config_map, key, .. }) = mounts.resolve(&path) {
                    migrated.imports.push(Rewrite { config_map, key, text: after });
                }
            }
            migrated
        })
    }
}
