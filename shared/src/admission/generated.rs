//! Follows ConfigMaps whose names end in a hash of their content, as Kustomize's `configMapGenerator` makes them.
//!
//! Old ones pile up, so none is watched or kept. A review asks for those that its pods mount.

use std::{collections::BTreeSet, sync::Arc};

use super::{Guarded, Judge, Reliance, Verdict, Write};
use crate::{
    coredns::overrides,
    kubernetes::{ConfigMap, Deployment, Input, Kind, Snapshot},
};

/// Kustomize writes ten hexadecimal digits, with other letters for those that could spell a word.
pub const HASH_DIGITS: &str = "2456789bcdfghkmt";
pub const HASH_LENGTH: usize = 10;
/// Bounds the requests that one review makes.
const MOST_READ: usize = 8;

impl Guarded {
    /// Whether it is one of the named ConfigMaps, with or without a hash.
    pub fn has_config_map(&self, name: &str) -> bool {
        self.is_named(name) || self.is_generated(name)
    }

    fn is_named(&self, name: &str) -> bool {
        self.config_maps.iter().any(|known| known == name)
    }

    fn is_generated(&self, name: &str) -> bool {
        let is_hash = |hash: &str| hash.len() == HASH_LENGTH && hash.chars().all(|digit| HASH_DIGITS.contains(digit));
        name.rsplit_once('-').is_some_and(|(stem, hash)| is_hash(hash) && self.is_named(stem)) && !self.is_named(name)
    }
}

/// A judge that also reads generated ConfigMaps. Its verdict counts once `snapshot` has no open question.
#[derive(Clone, Copy)]
pub struct Following<'a> {
    pub judge: Judge<'a>,
    pub snapshot: &'a Snapshot,
    pub is_dry_run: bool,
}

impl Following<'_> {
    pub fn deployment(self, write: &Write<Deployment>) -> Verdict {
        self.around(write, |judge| self.allowing_for_a_dry_run(judge, |it| it.deployment(write)))
    }

    /// A patch depends on the Corefile only where there is a token to spend.
    pub fn mutation(self, write: &Write<Deployment>, mutate: impl FnOnce(Judge) -> Verdict) -> Verdict {
        if write.new.metadata.annotations.contains_key(overrides::ANNOTATION) {
            self.around(write, mutate)
        } else {
            mutate(self.judge)
        }
    }

    pub fn config_map(self, name: &str, write: &Write<ConfigMap>) -> Verdict {
        let Input::Present(deployment) = &self.judge.cluster.deployment else {
            return self.judge.config_map(name, write);
        };
        // It is judged with the write that mounts it.
        if self.judge.guarded.is_generated(name) && deployment.pod().config_map_names().all(|mounted| mounted != name) {
            return Verdict::admit(Vec::new(), Reliance::Watched);
        }
        self.reading(deployment.pod().config_map_names(), |judge| {
            self.allowing_for_a_dry_run(judge, |it| it.config_map(name, write))
        })
    }

    fn allowing_for_a_dry_run(self, judge: Judge, verdict: impl Fn(&Judge) -> Verdict) -> Verdict {
        if self.is_dry_run { judge.dry_run(verdict) } else { verdict(&judge) }
    }

    fn around(self, write: &Write<Deployment>, verdict: impl FnOnce(Judge) -> Verdict) -> Verdict {
        let Write { old, new } = write;
        let mounted = old.iter().chain([new]).flat_map(|deployment| deployment.pod().config_map_names());
        let mut generated = mounted.filter(|name| self.judge.guarded.is_generated(name)).peekable();
        if generated.peek().is_none() || old.as_ref().is_some_and(|old| old.spec.template == new.spec.template) {
            return verdict(self.judge);
        }
        self.reading(generated, verdict)
    }

    fn reading<'n>(self, mounted: impl Iterator<Item = &'n str>, verdict: impl FnOnce(Judge) -> Verdict) -> Verdict {
        let names: BTreeSet<_> = mounted.filter(|name| self.judge.guarded.is_generated(name)).collect();
        if names.is_empty() {
            return verdict(self.judge);
        }
        let mut cluster = self.judge.cluster.clone();
        for (index, name) in names.into_iter().enumerate() {
            let too_many = || Input::Unreadable(format!("a review reads at most {MOST_READ} with hashed names"));
            cluster.config_maps.insert(name.to_owned(), if index < MOST_READ { self.read(name) } else { too_many() });
        }
        if cluster.config_maps.values().any(|known| matches!(known, Input::NotSupplied)) {
            return Verdict::unchecked("its ConfigMaps were not read");
        }
        verdict(Judge { cluster: &cluster, ..self.judge })
    }

    fn read(self, name: &str) -> Input<Arc<ConfigMap>> {
        match self.snapshot.get::<ConfigMap>(&Kind::CONFIG_MAP.within(&self.judge.guarded.namespace, name)) {
            // Flux and `kubectl diff` try a whole set as dry runs, in which the new ConfigMap is not stored.
            Input::Absent if self.is_dry_run => {
                Input::Unreadable("it does not exist yet, and a dry run does not create it".to_owned())
            }
            read => read.map(|found| Arc::new(found.view)),
        }
    }
}
