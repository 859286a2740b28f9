//! The writes to the KCP: the skip annotation goes on first and comes off last, with `dns` set just before.
//!
//! If `dns` came first, KCP would start its own upgrade. If the cluster came first and the annotation
//! were not there, KCP would fail on every reconcile in between, or put its own image back.

use serde_json::Value;

use crate::{
    cluster_api::dns::{DnsSettings, HELD, SKIP_ANNOTATION, Skip},
    kubeadm::DnsImage,
    kubernetes::{Edit, ObjectRef, Path, path},
    plan::Step,
};

type Change<'a> = &'a dyn Fn(&mut Edit);

/// The steps on the KCP that go around those in its workload cluster.
pub struct Frame<'a> {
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
    /// `inner` are the steps in the workload cluster, numbered among themselves.
    pub fn around(&self, mut inner: Vec<Step>, workload: &str) -> Vec<Step> {
        let settings = DnsSettings::of(self.kcp);
        let mut current = self.kcp.clone();
        let mut write = |description: &str, change: Change| {
            let mut edit = Edit::of(&current);
            change(&mut edit);
            current = edit.result().clone();
            Step::patch(description, self.reference, edit)
        };
        let (value, description) = match settings.skip {
            Skip::Unset | Skip::Held if self.keeps_annotation => {
                (Some("true"), "Annotate the KubeadmControlPlane to skip CoreDNS from now on")
            }
            Skip::Unset if self.needs_hold => {
                (Some(HELD), "Annotate the KubeadmControlPlane to skip CoreDNS meanwhile")
            }
            _ => (None, ""),
        };
        let annotate = |edit: &mut Edit| value.into_iter().for_each(|value| edit.set(&annotation_path(), value));
        let hold = write(description, &annotate);

        let clear = |edit: &mut Edit| edit.remove(&dns_path("imageTag"));
        let set = |edit: &mut Edit| set_dns(edit, self.dns);
        let mut changes: Vec<(&str, Change)> = Vec::new();
        if self.clears_tag_first {
            changes
                .push(("Clear dns.imageTag, since this Cluster API release refuses the change in one write", &clear));
        }
        if *self.dns != settings.dns() {
            changes.push(("Make the KubeadmControlPlane declare the image that runs", &set));
        }
        let mut declarations: Vec<Step> = (changes.iter())
            .filter_map(|(description, change)| {
                write(description, &|edit| {
                    edit.require(&annotation_path());
                    change(edit);
                })
            })
            .collect();
        // Whether the edit is admitted depends on the annotation, so the two are tried as one write.
        if let (Some(first), Some((description, change)), Some(_)) = (declarations.first_mut(), changes.first(), &hold)
        {
            let mut both = Edit::of(self.kcp);
            annotate(&mut both);
            change(&mut both);
            first.rehearsal = Step::patch(*description, self.reference, both).map(Box::new);
        }

        let is_held = !self.keeps_annotation && (settings.skip == Skip::Held || hold.is_some());
        let release = is_held.then(|| {
            write("Let the KubeadmControlPlane manage CoreDNS again", &|edit| edit.remove(&annotation_path()))
        });
        let release = release.flatten().map(|step| Step {
            always: self.is_safe_midway,
            depends_on: Vec::from_iter(hold.as_ref().map(|_| 1)),
            bookkeeping: declarations.is_empty(),
            ..step
        });

        let mut steps = Vec::from_iter(hold.map(|step| Step { bookkeeping: !self.keeps_annotation, ..step }));
        let offset = steps.len();
        for step in &mut inner {
            step.depends_on.iter_mut().for_each(|number| *number += offset);
            step.on_failure.iter_mut().for_each(|undo| undo.cluster = Some(workload.to_owned()));
            step.cluster = Some(workload.to_owned());
            if !self.is_safe_midway && !step.on_failure.is_empty() {
                step.on_failure.extend(release.clone().map(|step| Step { depends_on: Vec::new(), ..step }));
            }
        }
        steps.append(&mut inner);
        let mut last_write = (offset > 0).then_some(offset);
        for mut step in declarations {
            step.depends_on.extend(last_write.replace(steps.len() + 1));
            steps.push(step);
        }
        steps.extend(release);
        steps
    }
}
