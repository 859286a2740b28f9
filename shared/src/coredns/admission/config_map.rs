//! Judges a write to a ConfigMap: by whether the Deployment's pods could still start with it.

use std::collections::HashSet;

use super::{
    Denial, Judge, Reliance, Verdict, Write,
    codes::{MID_UPGRADE, OVERRIDE_SPENT},
    faults::{self, Comparison},
    verdict::{annotate_command, fixes_of},
};
use crate::{
    coredns::{
        BACKUP_SUFFIX, COREFILE_KEY, codes, kubeadm, overrides,
        pod::{declared_plugins, is_load_error, with_place},
        versions::Release,
        views::{ConfigMap, Deployment},
    },
    corefile::{
        Scope,
        check::{
            Build, Context,
            codes::{UNKNOWN_OPTION, UNKNOWN_PLUGIN},
        },
        lexer,
        migrate::{Options, migrate},
    },
    finding::Finding,
    object::{Input, Kind},
    text::fingerprint,
    version::Version,
};

/// A write to one of the ConfigMaps that a Deployment may mount.
struct Case<'a> {
    judge: &'a Judge<'a>,
    deployment: &'a Deployment,
    running: Release,
    name: &'a str,
    old: Option<&'a ConfigMap>,
    new: &'a ConfigMap,
}

impl Judge<'_> {
    pub fn config_map(&self, name: &str, write: &Write<ConfigMap>) -> Verdict {
        let (old, new) = (write.old.as_ref(), &write.new);
        if old.is_some_and(|old| old.data == new.data && old.keys().eq(new.keys())) {
            return Verdict::UNTOUCHED;
        }
        // kubeadm tries a create first, and fails on any other answer than "exists".
        if old.is_none() && self.cluster.config_map(name).present().is_some() {
            return Verdict::admit(Vec::new(), Reliance::Fresh);
        }
        let not_checked = |reason: &str| {
            let warning = codes::NOT_CHECKED.warning(format!("the Corefile was not checked: {reason}"));
            Verdict::admit(vec![warning], Reliance::Watched)
        };
        let Input::Present(deployment) = &self.cluster.deployment else {
            let reference = Kind::DEPLOYMENT.within(&self.guarded.namespace, &self.guarded.deployment);
            return match self.cluster.deployment.gap(reference) {
                Some(gap) => not_checked(&gap.reason),
                None => Verdict::admit(Vec::new(), Reliance::Watched),
            };
        };
        match self.release_of(deployment).filter(|release| release.version.is_some()) {
            Some(running) => Case { judge: self, deployment, running, name, old, new }.verdict(),
            None => not_checked("the Deployment's image names no CoreDNS release"),
        }
    }
}

impl Case<'_> {
    fn verdict(&self) -> Verdict {
        let Comparison { faults, mut remarks } = self.compare(self.new, &self.running);
        let Some(first) = faults.first() else {
            remarks.extend(self.leftover_token());
            return Verdict::admit(remarks, Reliance::Watched);
        };
        let release = self.running.image.label();
        if self.is_step_of_an_upgrade() {
            let message = format!(
                "admitted as a step of an upgrade, but new pods of CoreDNS {release} cannot come up with it: {}",
                with_place(first)
            );
            remarks.insert(0, MID_UPGRADE.warning(message));
            return Verdict::admit(remarks, Reliance::Watched);
        }

        let content = |config_map: &ConfigMap| {
            fingerprint(config_map.data.iter().flat_map(|(key, text)| [key.as_str(), text.as_str()]))
        };
        let token = overrides::token(&self.old.map(content).unwrap_or_default(), &content(self.new), &faults);
        let denial = Denial {
            code: first.code,
            headline: match faults.iter().any(is_load_error) {
                _ if self.old.is_none() => format!(
                    "CoreDNS {release} would not come up with this new ConfigMap; none exists now, so create a corrected one"
                ),
                true => format!("the Corefile would not load, and CoreDNS {release} would crash at its next restart"),
                false => "after this edit, new CoreDNS pods would not come up".to_owned(),
            },
            fixes: fixes_of(&faults),
            faults,
            way_out: match self.old {
                Some(_) => annotate_command(&self.judge.guarded.namespace, &format!("cm/{}", self.name), &token),
                None => format!("add the annotation {}: \"{token}\" to the new ConfigMap", overrides::ANNOTATION),
            },
            token,
        };
        Verdict::deny(denial, [self.old.map(|old| &old.metadata), Some(&self.new.metadata)], remarks)
    }

    /// Taking it off would need a second review of every write to a ConfigMap, so the admin is asked to.
    fn leftover_token(&self) -> Option<Finding> {
        overrides::carried_by(&self.new.metadata)?;
        Some(OVERRIDE_SPENT.warning(format!(
            "this edit needs no override token; remove it with: kubectl -n {} annotate cm/{} {}-",
            self.judge.guarded.namespace,
            self.name,
            overrides::ANNOTATION
        )))
    }

    /// How the pods would fare with `written` on `release`, against how they fare today.
    fn compare(&self, written: &ConfigMap, release: &Release) -> Comparison {
        let cluster = self.judge.cluster;
        let stored = self.old.map_or(Input::Absent, Input::Present);
        let before = |name: &str| if name == self.name { stored.clone() } else { cluster.config_map(name) };
        let after = |name: &str| if name == self.name { Input::Present(written) } else { cluster.config_map(name) };
        let plugins = declared_plugins(self.deployment);
        faults::compare(
            &self.judge.pod(self.deployment, &self.running, &plugins, &before),
            &self.judge.pod(self.deployment, release, &plugins, &after),
        )
    }

    /// kubeadm and KubeadmControlPlane write the next release's Corefile while the old image still
    /// mounts it, and drop every key but their own. Their user name is no guide, so the write's
    /// shape has to be.
    fn is_step_of_an_upgrade(&self) -> bool {
        let Some((old, corefile)) = self.old.zip(self.new.data.get(COREFILE_KEY)) else { return false };
        let backup_key = format!("{COREFILE_KEY}{BACKUP_SUFFIX}");
        let only_their_keys = self.new.keys().all(|key| key == COREFILE_KEY || *key == backup_key);
        let mut with_lost_keys = self.new.clone();
        if only_their_keys {
            with_lost_keys.binary_data = old.binary_data.clone();
            with_lost_keys.data = old.data.clone().into_iter().chain(with_lost_keys.data).collect();
        }

        let Some(backup) = self.new.data.get(&backup_key) else {
            // kubeadm goes on to replace the whole pod template, probes included.
            let is_stock = only_their_keys && kubeadm::is_stock_corefile(corefile);
            return is_stock && self.suits_a_release(&with_lost_keys, is_load_error, |_| true);
        };
        // The backup outlives an upgrade that changed nothing. The next edit by hand then has this
        // shape too, so without a new backup the Corefile must be a migration of the old one.
        let backed_up_now = old.data.get(&backup_key) != Some(backup);
        old.data.get(COREFILE_KEY) == Some(backup)
            && self.suits_a_release(
                &with_lost_keys,
                |fault| ![codes::IMAGE_NEEDS, codes::ARGUMENT].contains(&fault.code),
                |release| backed_up_now || self.is_migration(backup, corefile, release),
            )
    }

    /// Whether, on the running release or a later one that is `eligible`, it brings no fault that `counts`.
    fn suits_a_release(
        &self,
        written: &ConfigMap,
        counts: impl Fn(&Finding) -> bool,
        eligible: impl Fn(Version) -> bool,
    ) -> bool {
        let later = self.judge.knowledge.releases().iter().copied().filter(|&next| Some(next) > self.running.version);
        for version in self.running.version.into_iter().chain(later.rev()) {
            let faults = self.compare(written, &Release { version: Some(version), ..self.running.clone() }).faults;
            if faults.iter().any(|fault| [UNKNOWN_PLUGIN, UNKNOWN_OPTION].contains(&fault.code)) {
                // No release knows that word.
                return false;
            }
            if !faults.iter().any(&counts) && eligible(version) {
                return true;
            }
        }
        false
    }

    /// Compares words and not text, because upstream's library lays the file out anew.
    fn is_migration(&self, old: &str, new: &str, to: Version) -> bool {
        let Some(from) = self.running.version else { return false };
        let target = Context { build: Build::Custom, ..Context::new(self.judge.knowledge, to) };
        let migrated = migrate(old, &target, &Options { from, new_defaults: true, scope: Scope::File }).text;
        let known: HashSet<_> = lexer::tokens(old).chain(lexer::tokens(&migrated)).map(|token| token.text).collect();
        lexer::tokens(new).all(|token| known.contains(&token.text))
    }
}
