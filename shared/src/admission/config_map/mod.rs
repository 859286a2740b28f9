//! Judges a write to a ConfigMap: by whether the Deployment's pods could still start with it.

mod upgrade;

use self::upgrade::{Likeness, may_be_of_an_upgrade};
use super::{
    Denial, Judge, Reliance, Verdict, Write,
    codes::{MID_UPGRADE, OVERRIDE_SPENT},
    faults::{self, Baseline, Comparison},
    verdict::{annotate_command, fixes_of},
};
use crate::{
    coredns::{
        Release, codes, overrides,
        pod::{declared_plugins, is_load_error, with_place},
    },
    corefile::codes::NOT_SERVING,
    kubernetes::{ConfigMap, Deployment, Input, Kind},
    plan::Finding,
    text::fingerprint,
};

/// A write to one of the ConfigMaps that a Deployment may mount.
struct Case<'a> {
    judge: &'a Judge<'a>,
    deployment: &'a Deployment,
    plugins: &'a [String],
    running: &'a Release,
    today: Baseline<'a>,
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
                None if old.is_some() => not_checked(&format!("there is no Deployment {}", self.guarded.deployment)),
                None => Verdict::admit(Vec::new(), Reliance::Watched),
            };
        };
        let Some(running) = &self.release_of(deployment).filter(|release| release.version.is_some()) else {
            return not_checked("the Deployment's image names no CoreDNS release");
        };
        let stored = old.map_or(Input::Absent, Input::Present);
        let before = |other: &str| if other == name { stored.clone() } else { self.cluster.config_map(other) };
        let plugins = &declared_plugins(deployment);
        let today = Baseline::new(self.pod(deployment, running, plugins, &before), self.meter);
        Case { judge: self, deployment, plugins, running, today, name, old, new }.verdict()
    }
}

impl Case<'_> {
    fn verdict(&self) -> Verdict {
        let Comparison { faults, mut remarks, .. } = self.compare(self.new, self.running);
        let Some(first) = faults.first() else {
            remarks.extend(self.leftover_token());
            return Verdict::admit(remarks, Reliance::Watched);
        };
        let release = self.running.image.label();
        let excuse = match self.likeness_to_an_upgrade() {
            Likeness::Step => Some(MID_UPGRADE.warning(format!(
                "admitted as a step of an upgrade, but new pods of CoreDNS {release} cannot come up with it: {}",
                with_place(first)
            ))),
            Likeness::Untold if faults.iter().all(may_be_of_an_upgrade) => Some(faults::in_doubt(first)),
            Likeness::Untold | Likeness::None => None,
        };
        if let Some(excuse) = excuse {
            remarks.insert(0, excuse);
            return Verdict::admit(remarks, Reliance::Watched);
        }

        let content = |config_map: &ConfigMap| {
            fingerprint(config_map.data.iter().flat_map(|(key, text)| [key.as_str(), text.as_str()]))
        };
        let token = overrides::token(&self.old.map(content).unwrap_or_default(), &content(self.new), &faults);
        let headline = if self.old.is_none() {
            format!(
                "CoreDNS {release} would not come up with this new ConfigMap; none exists now, so create a corrected one"
            )
        } else if faults.iter().any(is_load_error) {
            format!("the Corefile would not load, and CoreDNS {release} would crash at its next restart")
        } else if faults.iter().all(|fault| fault.code == NOT_SERVING) {
            "after this edit, the pods would stay ready and names would stop resolving".to_owned()
        } else {
            "after this edit, new CoreDNS pods would not come up".to_owned()
        };
        let way_out = match self.old {
            Some(_) => annotate_command(&self.judge.guarded.namespace, &format!("cm/{}", self.name), &token),
            None => format!("add the annotation {}: \"{token}\" to the new ConfigMap", overrides::ANNOTATION).into(),
        };
        let denial = Denial { code: first.code, headline, fixes: fixes_of(&faults), faults, way_out, token };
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
        let after = |name: &str| if name == self.name { Input::Present(written) } else { cluster.config_map(name) };
        self.today.compare(&self.judge.pod(self.deployment, release, self.plugins, &after))
    }
}
