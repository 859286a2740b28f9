//! Judges a dry run. Flux and Argo CD try a whole set against the cluster as it is, so a ConfigMap that the
//! set creates is missing for the other objects of the set.

use super::{ClusterState, Judge, Outcome, Reliance, Verdict, codes::NOT_CREATED_YET};
use crate::{
    coredns::{codes::NOT_MOUNTED, pod::with_place},
    corefile::codes::IMPORT,
    kubernetes::Input,
};

impl Judge<'_> {
    /// The verdict of `judge`, but for the faults that come only from a ConfigMap that does not exist.
    pub(super) fn dry_run(&self, judge: impl Fn(&Judge) -> Verdict) -> Verdict {
        let verdict = judge(self);
        let Outcome::Denied(denial) = &verdict.outcome else { return verdict };
        // An unseen ConfigMap hides other faults too, such as a probe's. Those must stand.
        let is_about_a_file = denial.faults.iter().all(|fault| [NOT_MOUNTED, IMPORT].contains(&fault.code));
        let is_any_absent = self.cluster.config_maps.values().any(|config_map| *config_map == Input::Absent);
        if denial.faults.is_empty() || !is_about_a_file || !is_any_absent {
            return verdict;
        }

        let mut cluster = ClusterState::clone(self.cluster);
        for absent in cluster.config_maps.values_mut().filter(|config_map| **config_map == Input::Absent) {
            *absent = Input::Unreadable("it does not exist yet".to_owned());
        }
        let mut hopeful = judge(&Judge { cluster: &cluster, ..*self });
        let message = format!(
            "admitted as a dry run; create the ConfigMap before the real write: {}",
            with_place(&denial.faults[0])
        );
        hopeful.warnings.insert(0, NOT_CREATED_YET.warning(message));
        Verdict { reliance: Reliance::Fresh, ..hopeful }
    }
}
