//! Recognises the writes that kubeadm and KubeadmControlPlane make to the ConfigMap in an upgrade.
//!
//! They write the next release's Corefile while the old image still mounts it, and drop every key but
//! their own. Their user name is no guide, so the write's shape has to be.

use std::collections::HashSet;

use super::Case;
use crate::{
    budget::Meter,
    coredns::{BACKUP_SUFFIX, COREFILE_KEY, Release, codes, pod::is_load_error, stock_corefile},
    corefile::{
        Build, Context, Environment, Imported, Scope,
        codes::{IMPORT, NOT_SERVING, TOO_NEW, UNKNOWN_OPTION, UNKNOWN_PLUGIN},
        lexer,
        migrate::{self, Options, migrate},
    },
    kubernetes::ConfigMap,
    plan::Finding,
    version::Version,
};

pub(super) enum Likeness {
    Step,
    None,
    /// It has the shape of a step, and the budget ran out before a release was found that it suits.
    Untold,
}

/// Whether a step of an upgrade brings faults of this kind: a later release's words, or a lost key.
pub(super) fn may_be_of_an_upgrade(fault: &Finding) -> bool {
    [TOO_NEW, IMPORT, codes::NOT_MOUNTED].contains(&fault.code)
}

impl Case<'_> {
    pub(super) fn likeness_to_an_upgrade(&self) -> Likeness {
        let Some((old, corefile)) = self.old.zip(self.new.data.get(COREFILE_KEY)) else { return Likeness::None };
        let backup_key = format!("{COREFILE_KEY}{BACKUP_SUFFIX}");
        let only_their_keys = self.new.keys().all(|key| key == COREFILE_KEY || *key == backup_key);
        let with_lost_keys = || {
            let mut whole = self.new.clone();
            if only_their_keys {
                whole.binary_data = old.binary_data.clone();
                for (key, text) in &old.data {
                    whole.data.entry(key.clone()).or_insert_with(|| text.clone());
                }
            }
            whole
        };

        match self.new.data.get(&backup_key) {
            // kubeadm goes on to replace the whole pod template, probes included.
            None if only_their_keys && stock_corefile::is_stock_corefile(corefile) => self.find_a_release(
                &with_lost_keys(),
                |fault| is_load_error(fault) || fault.code == NOT_SERVING,
                |_| true,
            ),
            Some(backup) if old.data.get(COREFILE_KEY) == Some(backup) => {
                // The backup outlives an upgrade that changed nothing. The next edit by hand then has this
                // shape too, so without a new backup the Corefile must be a migration of the old one.
                let backed_up_now = old.data.get(&backup_key) != Some(backup);
                self.find_a_release(
                    &with_lost_keys(),
                    |fault| ![codes::IMAGE_NEEDS, codes::ARGUMENT].contains(&fault.code),
                    |release| backed_up_now || self.is_migration(backup, corefile, release),
                )
            }
            _ => Likeness::None,
        }
    }

    /// Looks for a release, the running one or a later one, that is `eligible` and on which the write
    /// brings no fault that `counts`.
    fn find_a_release(
        &self,
        written: &ConfigMap,
        counts: impl Fn(&Finding) -> bool,
        eligible: impl Fn(Version) -> bool,
    ) -> Likeness {
        let later = self.judge.knowledge.releases().iter().copied().filter(|&next| Some(next) > self.running.version);
        for version in self.running.version.into_iter().chain(later.rev()) {
            let trial = self.compare(written, &Release { version: Some(version), ..self.running.clone() });
            if trial.faults.iter().any(|fault| [UNKNOWN_PLUGIN, UNKNOWN_OPTION].contains(&fault.code)) {
                // No release knows that word.
                return Likeness::None;
            }
            if trial.is_partial {
                return Likeness::Untold;
            }
            if !trial.faults.iter().any(&counts) {
                let eligible = self.judge.meter.step(100, || eligible(version));
                if eligible.fell_short {
                    return Likeness::Untold;
                } else if eligible.value {
                    return Likeness::Step;
                }
            }
        }
        Likeness::None
    }

    /// Compares words and not text, because upstream's library lays the file out anew.
    fn is_migration(&self, old: &str, new: &str, to: Version) -> bool {
        let (Some(from), meter) = (self.running.version, self.judge.meter) else { return false };
        if !migrate::pay_in_advance(old, meter) || !meter.spend(30 * new.len()) {
            return false;
        }
        let target =
            Context { build: Build::Custom, environment: &Unseen(meter), ..Context::new(self.judge.knowledge, to) };
        let migrated = migrate(old, &target, &Options { from, new_defaults: true, scope: Scope::File }).text;
        let known: HashSet<_> = lexer::tokens(old).chain(lexer::tokens(&migrated)).map(|token| token.text).collect();
        lexer::tokens(new).all(|token| known.contains(&token.text))
    }
}

/// Upstream's library sees neither imports nor variables.
struct Unseen<'a>(Meter<'a>);

impl Environment for Unseen<'_> {
    fn import(&self, _pattern: &str) -> Imported {
        Imported::Unknown
    }

    fn variable(&self, _name: &str) -> Option<String> {
        None
    }

    fn meter(&self) -> Meter<'_> {
        self.0
    }
}
