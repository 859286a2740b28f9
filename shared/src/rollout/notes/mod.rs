//! What there is to say about a rollout, beside which Machines it replaces.

mod checks;
mod schedule;
mod unsure_machines;

use jiff::Timestamp;

use super::{
    Proposal,
    forecast::{Fate, Forecast, Outlook},
    proposal::Edit,
};
use crate::{
    cluster_api::{ControlPlane, Controller, Kcp, Machine, Member, PAUSED},
    kubernetes::metadata::annotation,
};

pub(crate) use self::unsure_machines::doubt_leftovers;

pub(crate) struct Notes<'a> {
    pub control_plane: &'a ControlPlane<'a>,
    pub members: &'a [Member<'a>],
    pub proposal: Option<&'a Proposal>,
    pub stored: &'a Kcp<'a>,
    /// The KCP that is planned for.
    pub kcp: &'a Kcp<'a>,
    pub controller: Controller,
    pub now: Timestamp,
}

/// A Machine, and what becomes of it.
struct Prospect<'a> {
    name: &'a str,
    machine: &'a Machine<'a>,
    outlook: &'a Outlook,
}

impl<'a> Notes<'a> {
    /// Each readable Machine that is not going already.
    fn machines(&self, forecast: &'a Forecast) -> impl Iterator<Item = Prospect<'a>> {
        let present = self.members.iter().zip(&forecast.outlooks).filter(|(_, outlook)| outlook.fate != Fate::Deleting);
        present.filter_map(|(member, outlook)| {
            Some(Prospect { name: &member.reference.name, machine: member.machine.as_ref().ok()?, outlook })
        })
    }

    /// What pauses the KCP, if anything.
    fn pause(&self) -> Option<String> {
        if self.control_plane.cluster.present().is_some_and(|cluster| cluster["spec"]["paused"] == true) {
            return Some("the Cluster has spec.paused".to_owned());
        }
        annotation(self.kcp.raw, PAUSED).map(|_| format!("the KubeadmControlPlane has the annotation {PAUSED}"))
    }

    fn edit(&self) -> Option<&'a Edit> {
        self.proposal?.edit.as_ref()
    }
}
