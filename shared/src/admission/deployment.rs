//! Judges a write to the Deployment: by its new image, against the Corefile that it will mount.

use super::{
    Denial, Judge, Reliance, Verdict, Write,
    codes::REPAIR,
    faults::{self, Baseline, Comparison},
    image_of,
    verdict::{annotate_command, fixes_of},
};
use crate::{
    coredns::{
        Release, codes, commands, overrides,
        pod::{consequence, declared_plugins, is_load_error},
        versions,
    },
    hint::Fix,
    kubernetes::{Deployment, Image, Input},
    plan::Finding,
};

impl Judge<'_> {
    pub fn deployment(&self, write: &Write<Deployment>) -> Verdict {
        let Write { old, new } = write;
        let Some(old) = old else { return self.first_deployment(new) };
        if old.spec.template == new.spec.template || new.metadata.deletion_timestamp.is_some() {
            return Verdict::UNTOUCHED;
        }
        let (Some(from), Some(to)) = (image_of(old), image_of(new)) else { return self.without_comparison(new) };
        let target = match to.parse::<Image>() {
            Ok(image) => Release::of(image, self.knowledge),
            Err(_) if from == to => return self.without_comparison(new),
            Err(cause) => {
                // What stands before an `@` in a host is a login.
                let has_login = to.split_once('@').is_some_and(|(_, after)| after.contains('/'));
                let cause = if has_login { "its name has a login in it".to_owned() } else { cause.to_string() };
                let invalid = codes::IMAGE_INVALID.error(format!("the image cannot be pulled: {cause}"));
                return self.deny_template(write, (from, to), Some(invalid), Comparison::default(), None);
            }
        };
        let Some(running) = self.release_of(old) else { return self.without_comparison(new) };

        let plugins = declared_plugins(new);
        let config_maps = |name: &str| self.cluster.config_map(name);
        let before = Baseline::new(self.pod(old, &running, &plugins, &config_maps), self.meter);
        let mut comparison = before.compare(&self.pod(new, &target, &plugins, &config_maps));
        let (broken_rules, cautions): (Vec<_>, Vec<_>) =
            versions::judge(self.knowledge, &running, &target).into_iter().partition(Finding::is_error);
        comparison.remarks.extend(cautions);
        let broken_rule = broken_rules.into_iter().next();

        if comparison.faults.is_empty() {
            let Some(rule) = &broken_rule else { return Verdict::admit(comparison.remarks, Reliance::Watched) };
            if let Some(reason) = self.why_it_is_a_repair(old, from, &target) {
                comparison.remarks.insert(0, REPAIR.warning(format!("{}, admitted because {reason}", rule.message)));
                // The Corefile was judged as part of this, and may have been edited a moment ago.
                return Verdict::admit(comparison.remarks, Reliance::Fresh);
            }
        }
        self.deny_template(write, (from, to), broken_rule, comparison, (from != to).then_some(&target))
    }

    /// A create is never denied. Either no DNS runs that it could take down, or the object exists:
    /// kubeadm tries a create before its update, and fails on any other answer than "exists".
    fn first_deployment(&self, new: &Deployment) -> Verdict {
        match self.cluster.deployment {
            Input::Present(_) => Verdict::UNTOUCHED,
            _ => self.without_comparison(new),
        }
    }

    fn without_comparison(&self, new: &Deployment) -> Verdict {
        let Some(release) = self.release_of(new) else {
            let unknown = codes::NOT_CHECKED.warning("the change was not checked: no container has a CoreDNS image");
            return Verdict::admit(vec![unknown], Reliance::None);
        };
        let config_maps = |name: &str| self.cluster.config_map(name);
        let findings =
            self.pod(new, &release, &declared_plugins(new), &config_maps).inspect_within(self.meter).findings;
        let warning = |finding: Finding| if finding.is_error() { faults::already_broken(&finding) } else { finding };
        Verdict::admit(findings.into_iter().map(warning).collect(), Reliance::Watched)
    }

    fn why_it_is_a_repair(&self, old: &Deployment, from: &str, target: &Release) -> Option<&'static str> {
        let to = &*target.image.to_string();
        // A restart makes a revision too, and does not use up the way back.
        let others = self.cluster.revisions.iter().filter(|revision| revision.image.as_deref() != Some(from));
        let previous = others.max_by_key(|revision| revision.number).and_then(|revision| revision.image.as_deref());
        // A stuck rollout leaves the Deployment available, on an image that may be several tries back.
        let serving = self.cluster.revisions.iter().filter(|revision| revision.is_serving);
        let serving = || serving.clone().filter_map(|revision| revision.image.as_deref());
        let may_follow = |image: &str| {
            let release = image.parse().map(|image| Release::of(image, self.knowledge));
            release
                .is_ok_and(|release| !versions::judge(self.knowledge, &release, target).iter().any(Finding::is_error))
        };
        if previous == Some(to) {
            Some("it goes back to the previous revision's image")
        } else if serving().any(|image| image == to) {
            Some("it goes back to the image that is still serving")
        } else if serving().all(|image| image != from) && serving().any(may_follow) {
            Some("no pod serves on the present image, and this is an upgrade from the one that does")
        } else if old.condition("Available").is_some_and(|available| available.status == "False") {
            Some("the Deployment is unavailable")
        } else {
            None
        }
    }

    fn deny_template(
        &self,
        write: &Write<Deployment>,
        (from, to): (&str, &str),
        broken_rule: Option<Finding>,
        Comparison { faults, remarks, .. }: Comparison,
        new_release: Option<&Release>,
    ) -> Verdict {
        let token = overrides::token(from, to, &faults);
        let would_not_load = faults.iter().any(is_load_error);
        let consequence = consequence(&faults);
        let headline = match (&broken_rule, new_release) {
            (Some(rule), _) if faults.is_empty() => rule.message.clone(),
            (Some(rule), _) => format!("{}, and {consequence} on it", rule.message),
            (None, Some(release)) => format!("{consequence} on CoreDNS {}", release.image.label()),
            (None, None) => format!("with this pod template, {consequence}"),
        };
        let mut fixes = Vec::new();
        // The plan migrates the Corefile along with the image, which editing it first cannot do.
        if would_not_load
            && broken_rule.is_none()
            && let (Some(release), Ok(from)) = (new_release, from.parse())
        {
            fixes.push(commands::plan(&from, &release.image).into());
        }
        let left_to_the_admin = faults.iter().filter(|fault| new_release.is_none() || !is_load_error(fault));
        fixes.extend(fixes_of(broken_rule.iter().chain(left_to_the_admin)));
        for command in fixes.iter_mut().flat_map(Fix::commands) {
            commands::select_deployment(command, &self.guarded.namespace, &self.guarded.deployment);
        }
        let denial = Denial {
            code: broken_rule.as_ref().unwrap_or_else(|| &faults[0]).code,
            headline,
            faults,
            fixes,
            way_out: annotate_command(&self.guarded.namespace, &format!("deploy/{}", self.guarded.deployment), &token),
            token,
        };
        let objects = [write.old.as_ref().map(|old| &old.metadata), Some(&write.new.metadata)];
        Verdict::deny(denial, objects, remarks)
    }
}
