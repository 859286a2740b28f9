//! Plays the writes of a commit to the webhook's own judge, in each state that they pass through.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use crate::{
    admission::{ClusterState, Denial, Guarded, Judge, Outcome, Verdict, Write, faults::Baseline},
    budget::{Allowance, Budget, Meter},
    coredns::{Pod, files::FileRequest, pod::declared_plugins, versions},
    kubernetes::{ConfigMap, Deployment, Input},
    plan::Finding,
};

/// The ways to order more changed ConfigMaps are too many to try.
pub(super) const MOST_CONFIG_MAPS: usize = 6;

/// One write of a commit.
pub(super) enum Change {
    ConfigMap(String, Arc<ConfigMap>),
    Deployment(Arc<Deployment>),
}

/// The changes that are stored already, one bit for each.
type Stored = u32;

pub(super) struct Sync<'a> {
    pub request: FileRequest<'a>,
    pub guarded: Guarded,
    pub before: ClusterState,
    /// The ConfigMaps come first.
    pub changes: Vec<Change>,
}

/// What stands in the way of one change.
#[derive(Default)]
pub(super) struct Hurdles {
    /// All that it needs, whether it carries them or not.
    pub tokens: BTreeSet<String>,
    /// The first that no token overrides.
    pub denial: Option<Denial>,
}

impl Sync<'_> {
    fn everything(&self) -> Stored {
        (1 << self.changes.len()) - 1
    }

    fn state(&self, stored: Stored) -> ClusterState {
        let mut state = self.before.clone();
        for (_, change) in self.changes.iter().enumerate().filter(|(index, _)| stored & 1 << index != 0) {
            match change {
                Change::ConfigMap(name, new) => {
                    drop(state.config_maps.insert(name.clone(), Input::Present(new.clone())))
                }
                Change::Deployment(new) => state.deployment = Input::Present(new.clone()),
            }
        }
        state
    }

    fn judge<'b>(&'b self, cluster: &'b ClusterState, meter: Meter<'b>) -> Judge<'b> {
        Judge { knowledge: self.request.knowledge, guarded: &self.guarded, cluster, meter }
    }

    fn verdict(judge: &Judge, change: &Change) -> Verdict {
        match change {
            Change::ConfigMap(name, new) => {
                let old = judge.cluster.config_map(name).into_present().cloned();
                judge.config_map(name, &Write { old, new: ConfigMap::clone(new) })
            }
            Change::Deployment(new) => {
                let old = judge.cluster.deployment.present().map(|old| Deployment::clone(old));
                judge.deployment(&Write { old, new: Deployment::clone(new) })
            }
        }
    }

    fn write(&self, change: &Change, stored: Stored) -> Outcome {
        let (state, budget) = (self.state(stored), Budget::of(Allowance::REVIEW));
        Self::verdict(&self.judge(&state, budget.meter()), change).outcome
    }

    fn dry_run(&self, change: &Change) -> Outcome {
        let budget = Budget::of(Allowance::REVIEW);
        self.judge(&self.before, budget.meter()).dry_run(|judge| Self::verdict(judge, change)).outcome
    }

    /// By the index of the change. A sync tries all against the old state, then writes the ConfigMaps in
    /// any order, then the Deployment.
    pub(super) fn hurdles(&self) -> BTreeMap<usize, Hurdles> {
        let config_maps = self.changes.iter().filter(|change| matches!(change, Change::ConfigMap(..))).count();
        let all_config_maps: Stored = (1 << config_maps) - 1;
        let mut found = BTreeMap::<_, Hurdles>::new();
        for (index, change) in self.changes.iter().enumerate() {
            let first_state = if index < config_maps { 0 } else { all_config_maps };
            let states = (first_state..=all_config_maps).filter(|stored| stored & 1 << index == 0);
            for outcome in [self.dry_run(change)].into_iter().chain(states.map(|stored| self.write(change, stored))) {
                if let Outcome::Denied(denial) | Outcome::Overridden(denial) = &outcome {
                    found.entry(index).or_default().tokens.insert(denial.token.clone());
                }
                if let Outcome::Denied(denial) = outcome {
                    found.entry(index).or_default().denial.get_or_insert(denial);
                }
            }
        }
        found
    }

    /// An order in which the changes are admitted as they are, one at a time.
    pub(super) fn order(&self) -> Option<Vec<usize>> {
        self.order_after(0, &mut HashSet::new())
    }

    fn order_after(&self, stored: Stored, tried: &mut HashSet<Stored>) -> Option<Vec<usize>> {
        if stored == self.everything() {
            return Some(Vec::new());
        } else if !tried.insert(stored) {
            return None;
        }
        self.changes.iter().enumerate().find_map(|(index, change)| {
            if stored & 1 << index != 0 || matches!(self.write(change, stored), Outcome::Denied(_)) {
                return None;
            }
            Some([vec![index], self.order_after(stored | 1 << index, tried)?].concat())
        })
    }

    /// The new faults that are left when all is written. No token makes such a commit sound.
    pub(super) fn lasting_faults(&self) -> Vec<Finding> {
        let after = self.state(self.everything());
        let judge = self.judge(&after, Meter::UNLIMITED);
        let (Some(old), Some(new)) = (self.before.deployment.present(), after.deployment.present()) else {
            return Vec::new();
        };
        let (Some(from), Some(to)) = (judge.release_of(old), judge.release_of(new)) else { return Vec::new() };
        let plugins = [&declared_plugins(new), self.request.extra_plugins].concat();
        let old_config_maps = |name: &str| self.before.config_map(name);
        let new_config_maps = |name: &str| after.config_map(name);
        let is_air_gapped = self.request.is_air_gapped;
        let old_pod = Pod { is_air_gapped, ..judge.pod(old, &from, &plugins, &old_config_maps) };
        let new_pod = Pod { is_air_gapped, ..judge.pod(new, &to, &plugins, &new_config_maps) };
        let mut faults = Baseline::new(old_pod, Meter::UNLIMITED).compare(&new_pod).faults;
        if from.image != to.image {
            faults.extend(versions::pull_fault(self.request.knowledge, &to.image));
        }
        faults
    }
}
