//! The writes to the KCP: the skip annotation goes on first and comes off last, with `dns` set just before.
//!
//! If `dns` came first, KCP would start its own upgrade. If the cluster came first and the annotation
//! were not there, KCP would fail on every reconcile in between, or put its own image back.

use serde_json::Value;

use crate::{
    cluster_api::{DnsSettings, SKIP_ANNOTATION, Skip, dns::HELD},
    kubeadm::DnsImage,
    kubernetes::{Edit, ObjectRef, Path, path},
    plan::{Step, Steps, Trial},
};

/// The steps on the KCP that go around those in its workload cluster.
pub(crate) struct Frame<'a> {
    pub reference: &'a ObjectRef,
    pub kcp: &'a Value,
    pub dns: &'a DnsImage,
    /// KCP would get in the way of the steps.
    pub needs_hold: bool,
    pub keeps_annotation: bool,
    /// KCP's webhook would refuse the new tag over the old one, and accepts any tag over none.
    pub clears_tag_first: bool,
    /// KCP would write nothing wherever the steps stop, so the annotation can come off after any failure.
    pub is_safe_midway: bool,
}

fn annotation_path() -> Path {
    path!["metadata", "annotations", SKIP_ANNOTATION]
}

fn dns_path(field: &str) -> Path {
    path!["spec", "kubeadmConfigSpec", "clusterConfiguration", "dns", field]
}

/// v1beta2 refuses empty texts and empty maps.
fn set_dns(edit: &mut Edit, dns: &DnsImage) {
    let fields = [("imageRepository", &dns.image_repository), ("imageTag", &dns.image_tag)];
    for (field, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
        edit.set(&dns_path(field), value.as_str());
    }
    for (field, _) in fields.into_iter().filter(|(_, value)| value.is_empty()) {
        let mut path = dns_path(field);
        let is_alone = |path: &Path| {
            let parent = path.parent().and_then(|parent| edit.result().pointer(parent.as_str())?.as_object());
            edit.result().pointer(path.as_str()).is_some() && parent.is_some_and(|parent| parent.len() == 1)
        };
        while path.count() > 3 && is_alone(&path) {
            path.pop_back();
        }
        edit.remove(&path);
    }
}

impl Frame<'_> {
    /// `inner` are the steps of the plan for the workload cluster.
    pub(crate) fn around(&self, mut inner: Vec<Step>, workload: &str) -> Steps {
        let mut steps = Steps::default();
        let hold = self.hold();
        let held = hold.as_ref().and_then(Step::result).unwrap_or(self.kcp);
        let declarations = self.declarations(held, hold.is_some());
        let declared = declarations.last().and_then(Step::result).unwrap_or(held);
        let release = self.release(declared).map(|step| Step { bookkeeping: declarations.is_empty(), ..step });

        for step in &mut inner {
            step.on_failure.iter_mut().for_each(|undo| undo.cluster = Some(workload.to_owned()));
            step.cluster = Some(workload.to_owned());
            if !self.is_safe_midway && !step.on_failure.is_empty() {
                step.on_failure.extend(release.clone());
            }
        }
        let hold = hold.map(|step| steps.push(step));
        steps.append(inner);
        steps.push_in_turn(hold, declarations);
        if let Some(release) = release {
            steps.push_after(hold, release);
        }
        steps
    }

    fn annotation(&self) -> &'static str {
        if self.keeps_annotation { "true" } else { HELD }
    }

    fn hold(&self) -> Option<Step> {
        let period = match DnsSettings::of(self.kcp).skip {
            Skip::Unset | Skip::Held if self.keeps_annotation => "from now on",
            Skip::Unset if self.needs_hold => "meanwhile",
            _ => return None,
        };
        let mut edit = Edit::of(self.kcp);
        edit.set(&annotation_path(), self.annotation());
        let step =
            Step::patch(format!("Annotate the KubeadmControlPlane to skip CoreDNS {period}"), self.reference, edit)?;
        Some(Step { bookkeeping: !self.keeps_annotation, ..step })
    }

    /// The writes of `dns` to `kcp`.
    fn declarations(&self, kcp: &Value, follows_hold: bool) -> Vec<Step> {
        let clear = |edit: &mut Edit| edit.remove(&dns_path("imageTag"));
        let set = |edit: &mut Edit| set_dns(edit, self.dns);
        let mut steps: Vec<Step> = Vec::new();
        let mut declare = |description: &str, change: &dyn Fn(&mut Edit)| {
            let mut edit = Edit::of(steps.last().and_then(Step::result).unwrap_or(kcp));
            edit.require(&annotation_path());
            change(&mut edit);
            let Some(mut step) = Step::patch(description, self.reference, edit) else { return };
            // Whether the edit is admitted depends on the annotation, so the two are tried as one write.
            if follows_hold && steps.is_empty() {
                let mut both = Edit::of(self.kcp);
                both.set(&annotation_path(), self.annotation());
                change(&mut both);
                step.trial =
                    Step::patch(description, self.reference, both).map_or(Trial::Usual, |both| Trial::As(both.into()));
            }
            steps.push(step);
        };
        if self.clears_tag_first {
            declare("Clear dns.imageTag, since this Cluster API release refuses the change in one write", &clear);
        }
        if *self.dns != DnsSettings::of(self.kcp).dns() {
            declare("Make the KubeadmControlPlane declare the image that runs", &set);
        }
        steps
    }

    fn release(&self, kcp: &Value) -> Option<Step> {
        if DnsSettings::of(kcp).skip != Skip::Held {
            return None;
        }
        let mut edit = Edit::of(kcp);
        edit.remove(&annotation_path());
        let step = Step::patch("Let the KubeadmControlPlane manage CoreDNS again", self.reference, edit)?;
        Some(Step { always: self.is_safe_midway, ..step })
    }
}
