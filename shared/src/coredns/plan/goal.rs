//! The state that an upgrade or a rollback is to end in.

use super::{
    corefiles::{Corefiles, Migrated, Source},
    installed::Rewrite,
};
use crate::{
    coredns::{Record, Release},
    kubeadm::DnsImage,
    version::Version,
};

pub(crate) struct Goal<'a> {
    pub release: Release,
    pub version: Version,
    /// `None` when the Corefile cannot be seen.
    pub corefile: Option<(&'a Corefiles<'a>, Source<'a>, Migrated)>,
    pub kubeadm_dns: Option<DnsImage>,
    pub direction: Direction,
}

pub(crate) enum Direction {
    /// With the record to store first, and to go back by if the new pods fail.
    Forward { record: Option<Box<Record>> },
    /// With the imported files to put back at the end.
    Back { imports: Vec<Rewrite> },
}
