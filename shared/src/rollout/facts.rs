//! A forecast in figures, for scripts and for the reports that sum several up.

use serde::Serialize;

use super::{
    forecast::{Fate, Forecast, Outlook, Reason},
    notes::Notes,
};
use crate::{
    cluster_api::{Evidence, Member, Releases},
    kubernetes::ObjectRef,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutFacts {
    #[serde(flatten)]
    pub forecast: Option<MachineFacts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane: Option<ObjectRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineFacts {
    version: String,
    target_version: String,
    cluster_api: ClusterApi,
    kept: usize,
    pub replaced: usize,
    pub unknown: usize,
    pub machines: Vec<MachineFate>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    by_release: Vec<UnderReleases>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct ClusterApi {
    releases: String,
    evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MachineFate {
    name: String,
    fate: Fate,
    reasons: Vec<Reason>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct UnderReleases {
    releases: String,
    machines: Vec<MachineFate>,
}

impl MachineFacts {
    pub(super) fn of(Notes { stored, kcp, controller, members, .. }: &Notes, forecast: &Forecast) -> Self {
        let fate = |(member, outlook): (&Member, &Outlook)| MachineFate {
            name: member.reference.name.clone(),
            fate: outlook.fate,
            reasons: outlook.reasons.clone(),
        };
        let fates = |outlooks: &[Outlook]| members.iter().zip(outlooks).map(fate).collect();
        let under = |(run, outlooks): &(Releases, Vec<_>)| UnderReleases {
            releases: run.to_string(),
            machines: fates(outlooks),
        };
        Self {
            version: stored.version.clone(),
            target_version: kcp.version.clone(),
            cluster_api: ClusterApi { releases: controller.releases.to_string(), evidence: controller.evidence },
            kept: forecast.count(Fate::Kept),
            replaced: forecast.count(Fate::Replaced),
            unknown: forecast.count(Fate::Unknown),
            machines: fates(&forecast.outlooks),
            by_release: forecast.by_release.iter().map(under).collect(),
        }
    }
}
