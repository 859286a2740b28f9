//! Which `dns` fields the KCP is given.

use super::{planner::KcpPlanner, reconcile::Reconcile};
use crate::{
    cluster_api::Skip,
    coredns::{CorednsRequest, ImageChange, NAME, Operation, Record, kcp_tag::migration_obstacle, record},
    kubeadm::{DnsImage, NAMESPACE},
    version::Version,
};

impl KcpPlanner<'_> {
    /// The fields that change least and make KCP compute the target, or else come closest.
    pub(crate) fn dns_for(&self, operation: Operation, request: &CorednsRequest, change: &ImageChange) -> DnsImage {
        let mut start = self.settings.dns();
        let tag = change.target.pin.tag.clone().unwrap_or_default();
        let mut keeps_repository = false;
        if operation == Operation::Rollback {
            if let Some(dns) = self.record().and_then(|record| record.control_plane_dns) {
                // A run that was cut short may have cleared the tag.
                if self.settings.skip == Skip::Held && start.image_tag.is_empty() {
                    start.image_tag.clone_from(&dns.written.image_tag);
                }
                start = dns.undone(&start);
                keeps_repository = start.image_repository != dns.original.image_repository;
            }
        } else {
            if request.unpin {
                start.image_tag.clear();
            } else if request.to.is_some() || change.running.pin.tag != change.target.pin.tag {
                start.image_tag.clone_from(&tag);
            }
            start.image_repository = request.image_repository.clone().unwrap_or(start.image_repository);
        }
        if !start.image_tag.is_empty() {
            start.image_tag = tag;
        }
        let moved = DnsImage { image_repository: change.target.repository.clone(), ..start.clone() };
        let mut unpinned = change.target.clone();
        unpinned.pin.digest = None;
        let fits = |dns: &DnsImage| self.reconcile(self.settings.with_dns(dns), &unpinned) == Reconcile::Nothing;
        if !keeps_repository && !fits(&start) && fits(&moved) { moved } else { start }
    }

    /// Whether the running image is one that the KCP has yet to be told of.
    pub(crate) fn is_ahead(&self, change: &ImageChange) -> bool {
        change.to < change.from || change.to == change.from && change.changes_image() && self.is_our_move(change)
    }

    /// Within one release, only the record tells our move from one that the KCP asks for.
    fn is_our_move(&self, change: &ImageChange) -> bool {
        let record = self.record().filter(|record| record.to.image == change.running.to_string());
        let Some(dns) = record.and_then(|record| record.control_plane_dns) else { return false };
        let present = self.settings.dns();
        dns.written != present
            && dns.original.image_repository == present.image_repository
            && (dns.original.image_tag == present.image_tag || present.image_tag.is_empty())
    }

    /// Up to v1.8.4, KCP's webhook checks a change of tag in spite of the skip annotation.
    pub(crate) fn refuses_in_one_write(&self, dns: &DnsImage) -> bool {
        let old = self.settings.tag.and_then(|tag| tag.parse::<Version>().ok());
        let Some((old, new)) = old.zip(dns.image_tag.parse().ok()).filter(|(old, new)| old != new) else {
            return false;
        };
        let mut checking = self.side.releases.coredns_rules().filter(|(_, rules)| !rules.skip_waives_check);
        checking.any(|(releases, _)| new < old || migration_obstacle(releases, Some(old), new).is_some())
    }

    fn record(&self) -> Option<Record> {
        Record::read(self.workload, &record::reference(NAMESPACE, NAME)).into_present()
    }
}
