//! What stands in the way of giving a KCP new `dns` fields.

use serde_json::json;

use super::{KcpSide, codes, planner::KcpPlanner, reconcile::Reconcile};
use crate::{
    cluster_api::{DNS, Kcp, SKIP_ANNOTATION, TOPOLOGY_MANAGER, dns::changed_fields},
    coredns::CorednsRequest,
    kubeadm::DnsImage,
    kubernetes::{Image, metadata::managers},
    plan::Finding,
    rollout::{self, Fate, Forecast},
};

impl KcpPlanner<'_> {
    /// Blocks unless a KCP with `dns` would be content with the `target` image, or is kept away from it.
    pub(crate) fn mismatch(&self, dns: &DnsImage, target: &Image) -> Option<Finding> {
        let outcome = match self.reconcile(self.settings.with_dns(dns), target) {
            _ if self.annotation_stays() => return None,
            Reconcile::Nothing => return None,
            Reconcile::Installs(image) => format!("would replace {target} with {image}, and rewrite the ConfigMap"),
            Reconcile::Fails(cause) => format!("would fail on every reconcile: {cause}"),
        };
        let has_digest = target.pin.digest.is_some();
        let instead = if has_digest { "go to a tag without a digest" } else { "choose an image that it can compute" };
        let fix = format!("{instead}, or keep it away from CoreDNS for good with --keep-skip-annotation");
        Some(codes::MISMATCH.error(format!("afterwards the KubeadmControlPlane {outcome}")).with_fix(fix))
    }

    /// The change to make in a ClusterClass, if one sets a field that `dns` changes.
    pub(crate) fn cluster_class(&self, dns: &DnsImage) -> Option<Finding> {
        let of_class = managers(self.kcp.raw).iter().find(|entry| entry["manager"] == TOPOLOGY_MANAGER);
        let is_set_by_class = |field: &str, value: &str| match of_class {
            Some(entry) => {
                let path = DNS.split('.').chain([field]);
                !path.fold(&entry["fieldsV1"], |owned, name| &owned[format!("f:{name}")]).is_null()
            }
            None => Kcp::is_topology_owned(self.kcp.raw) && !value.is_empty(),
        };
        let present = self.settings.dns();
        let changes = changed_fields(&present, dns);
        if !changes.iter().any(|change| is_set_by_class(change.field, change.old)) {
            return None;
        }
        let message = "a ClusterClass sets the KubeadmControlPlane's `dns`, and would revert an edit. \
                       Make its template or variable give:";
        let (finding, first) = if self.annotation_stays() {
            (codes::CLUSTER_CLASS.warning(message), "make that change after this apply")
        } else {
            (codes::CLUSTER_CLASS.error(message), "apply with --keep-skip-annotation, then make that change")
        };
        let fix = format!("{first}, and only then remove {SKIP_ANNOTATION}");
        Some(finding.with_details(changes.iter().map(ToString::to_string)).with_fix(fix))
    }

    /// Whether setting `dns` replaces Machines.
    pub(crate) fn machines(&self, request: &CorednsRequest, dns: &DnsImage) -> Vec<Finding> {
        let KcpSide { control_plane, releases, now, .. } = self.side;
        let harmless =
            || vec![codes::MACHINES.info(format!("editing `dns` replaces no Machine on Cluster API {releases}"))];
        if !releases.rules().any(|(_, rules)| rules.compares_dns) {
            return harmless();
        }
        let mut edited = self.kcp.raw.clone();
        let fields = json!({"imageRepository": dns.image_repository, "imageTag": dns.image_tag});
        let patch = json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"dns": fields}}}});
        json_patch::merge(&mut edited, &patch);
        let mut findings = Vec::new();
        let mut message = "editing `dns` may replace every Machine, as it does up to Cluster API v1.6.3".to_owned();
        let mut fix = "state the release with --capi-version";
        if let Some(members) = control_plane.members.present()
            && (control_plane.is_live || !members.is_empty())
            && let Ok(edited) = Kcp::read(&edited)
        {
            let forecast = Forecast::of_edit(&self.kcp, &edited, members, releases, now);
            if forecast.count(Fate::Kept) == forecast.total() {
                return harmless();
            }
            findings = rollout::machine_findings(&forecast, members);
            // A Machine that this edit spares may be going for another reason.
            findings.retain(|finding| finding.code != rollout::codes::MACHINE_KEPT);
            if forecast.rolls() {
                message = format!("on Cluster API {releases}, editing `dns` replaces Machines");
                fix = "upgrade Cluster API to v1.6.4 or later";
            }
        }
        let finding = codes::MACHINES.finding(request.unless_forced(), message);
        findings.push(finding.with_fix(format!("{fix}, or apply with --force")));
        findings
    }
}
