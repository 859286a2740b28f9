//! What KCP would do if it were left to itself: as it stands, or with the new `dns`.

use super::{
    codes,
    planner::KcpPlanner,
    reconcile::{Reconcile, disagreement},
};
use crate::{
    cluster_api::{DnsSettings, Skip},
    coredns::ImageChange,
    kubeadm::DnsImage,
    plan::Finding,
};

impl KcpPlanner<'_> {
    pub(crate) fn own_upgrade(&self, change: &ImageChange, dns: &DnsImage) -> Vec<Finding> {
        if self.settings.skip == Skip::Set {
            let message = "the KubeadmControlPlane's skip annotation stays, so it leaves CoreDNS alone";
            return vec![codes::SKIPPED.info(message)];
        }
        let mut findings = Vec::new();
        match self.reconcile(self.settings, &change.running) {
            Reconcile::Installs(image) => {
                let claim = format!("the KubeadmControlPlane will install {image} by itself");
                let certain = codes::DRIFT.warning(format!("{claim}, once it is neither paused nor rolling"));
                return vec![self.installation(certain, &claim, self.settings, change)];
            }
            Reconcile::Fails(cause) if self.settings.skip == Skip::Unset => {
                let message = format!("the KubeadmControlPlane fails on every reconcile: {cause}");
                findings.push(codes::DRIFT.warning(message));
            }
            _ => {}
        }
        let edited = self.settings.with_dns(dns);
        match self.reconcile(edited, &change.running) {
            _ if !change.changes_image() => {}
            Reconcile::Installs(image) => {
                let claim = format!("the new `dns` alone would make the KubeadmControlPlane install {image}");
                findings.push(self.installation(codes::OWN_UPGRADE.info(&claim), &claim, edited, change));
            }
            Reconcile::Fails(cause) => {
                let message = format!("the KubeadmControlPlane could not make this change by itself: {cause}");
                findings.push(crate::coredns::codes::KCP_CANNOT_MIGRATE.info(message));
            }
            Reconcile::Nothing => {}
        }
        findings
    }

    /// Adds the losses to a finding that makes this `claim`, and hedges it if only some releases bear it out.
    fn installation(&self, mut finding: Finding, claim: &str, settings: DnsSettings, change: &ImageChange) -> Finding {
        let runs = disagreement(settings, &change.running, self.kcp.kubernetes, self.side.releases);
        if !runs.is_empty() {
            finding.message = format!("whether {claim} depends on the Cluster API release");
            finding = finding.with_details(runs).with_fix("state the release with --capi-version vX.Y.Z");
        }
        finding
            .with_details(self.losses(change).into_iter().map(|loss| format!("it would lose {loss}")))
            .with_details(["it would not wait for the new pods, nor go back if they fail".to_owned()])
    }
}
