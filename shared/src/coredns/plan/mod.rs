//! Plans a CoreDNS upgrade or rollback.
//!
//! Both read what is `Installed`, settle on a `Goal`, and hand it to one builder that checks the end
//! state and orders the writes so that every prefix of them is safe.

mod build;
mod by_hand;
mod check;
mod corefiles;
mod discovery;
mod facts;
mod goal;
mod installed;
mod obstacles;
mod opened;
mod pinning;
mod rbac;
mod recording;
mod rollback;
mod route;
mod target;
mod upgrade;
mod writes;

use self::installed::Installed;
use super::{NAME, commands};
use crate::{
    corefile::Knowledge,
    kubeadm::{DnsImage, NAMESPACE},
    kubernetes::{Pin, Snapshot},
    plan::{Plan, Severity},
    version::Version,
};

pub(crate) use self::obstacles::owned_by_another;
pub use self::{
    check::check,
    facts::{CorednsFacts, ImageChange, TargetChoice},
    opened::open,
};

pub const SUBJECT: &str = "coredns";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Upgrade,
    Rollback,
}

impl Operation {
    pub fn plan(self, snapshot: &Snapshot, request: &CorednsRequest) -> Plan<CorednsFacts> {
        let mut plan = match Installed::read_to_change(snapshot, request) {
            Ok(installed) if by_hand::is_needed(&installed) => by_hand::plan(&installed),
            Ok(installed) if self == Self::Upgrade => upgrade::plan(&installed),
            Ok(installed) => rollback::plan(&installed),
            Err(plan) => *plan,
        };
        plan.commands()
            .for_each(|command| commands::select_deployment(command, &request.namespace, &request.deployment));
        plan
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// The newest release in the data.
    Latest,
    Tag(Pin),
}

/// Which text to go on with when the pods run on the backup and the Corefile was edited since.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Corefile,
    Backup,
}

/// What a KubeadmControlPlane declares, which then counts in place of `kubeadm-config`.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    /// Its name in a sentence, such as "KubeadmControlPlane prod/cp".
    pub source: String,
    pub image_repository: String,
    pub dns: DnsImage,
    /// What the upgrade will make of `dns`, if it sets it.
    pub next_dns: Option<DnsImage>,
}

#[derive(Clone)]
pub struct CorednsRequest<'a> {
    pub knowledge: &'a Knowledge,
    pub namespace: String,
    pub deployment: String,
    pub to: Option<Wanted>,
    pub image_repository: Option<String>,
    /// The release that runs, where the image does not say or says wrongly.
    pub from: Option<Version>,
    /// The Kubernetes version to plan for, if not the running one.
    pub kubernetes: Option<Version>,
    pub declared: Option<Declared>,
    /// Exactly what `kubeadm-config` is to say, in place of the least that makes kubeadm agree.
    pub kubeadm_dns: Option<DnsImage>,
    pub allow_downgrade: bool,
    pub new_defaults: bool,
    pub unpin: bool,
    pub keep: Option<Keep>,
    pub extra_plugins: Vec<String>,
    pub is_air_gapped: bool,
    /// In place of the one that kubeadm's settings give.
    pub cluster_domain: Option<String>,
    pub manage_tolerations: bool,
    /// The plan is about to be applied unforced, so another owner blocks it.
    pub strict: bool,
    /// The user accepts that the new release was not checked against all that it needs.
    pub accepts_unchecked: bool,
}

impl<'a> CorednsRequest<'a> {
    /// kubeadm's CoreDNS, with no wishes.
    pub fn new(knowledge: &'a Knowledge) -> Self {
        Self {
            knowledge,
            namespace: NAMESPACE.to_owned(),
            deployment: NAME.to_owned(),
            to: None,
            image_repository: None,
            from: None,
            kubernetes: None,
            declared: None,
            kubeadm_dns: None,
            allow_downgrade: false,
            new_defaults: false,
            unpin: false,
            keep: None,
            extra_plugins: Vec::new(),
            is_air_gapped: false,
            cluster_domain: None,
            manage_tolerations: true,
            strict: false,
            accepts_unchecked: false,
        }
    }

    fn has_kubeadms_names(&self) -> bool {
        self.namespace == NAMESPACE && self.deployment == NAME
    }

    /// An error where the plan is about to be applied, and otherwise a warning.
    pub(crate) fn unless_forced(&self) -> Severity {
        if self.strict { Severity::Error } else { Severity::Warning }
    }

    /// Of a check that could not be made, and without which the new pods may not serve.
    fn unchecked(&self) -> Severity {
        if self.accepts_unchecked { Severity::Warning } else { Severity::Error }
    }
}
