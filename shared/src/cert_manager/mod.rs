//! Installs and upgrades the cert-manager of a management cluster, if it is clusterctl's to manage.

mod assessment;
pub(crate) mod codes;
mod survey;

use std::collections::BTreeSet;

use self::{
    assessment::{source, target},
    survey::Survey,
};
use crate::{
    clusterctl::{Components, Halt, Wanted},
    install::{Inputs, Sequence},
    plan::{Plan, Status},
};

pub use self::assessment::{CertManagerFacts, State};
pub(crate) use self::assessment::{Need, assess};

pub const SUBJECT: &str = "cert-manager";

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Instead of the configured release.
    pub to: Option<Wanted>,
    /// With nothing to write, wait for pods that are not available instead of warning of them.
    pub await_ready: bool,
}

pub fn plan(inputs: Inputs, options: &Options) -> Plan<Option<CertManagerFacts>> {
    let outcome = assess(inputs, options.to.as_ref(), Need::EveryObject).map(|mut assessment| {
        let mut sequence = Sequence::default();
        let (summary, facts) = (assessment.summary(), Some(assessment.facts()));
        let not_ready = assessment.not_ready();
        let mut findings = std::mem::take(&mut assessment.findings);
        match assessment.state {
            State::External => return Plan { facts, ..Plan::skipped(SUBJECT, summary, findings) },
            State::Newer => {}
            State::UpToDate if not_ready.is_empty() || !options.await_ready => findings.extend(not_ready),
            _ => assessment.add_steps(&mut sequence, false),
        }
        Plan { facts, ..Plan::new(SUBJECT, summary, findings).with_steps(sequence.into_steps()) }
    });
    inputs.conclude(SUBJECT, outcome)
}

/// The state by versions alone, with no steps, so that the release need not be fetched.
pub fn overview(inputs: Inputs) -> Plan<Option<CertManagerFacts>> {
    let outcome = assess(inputs, None, Need::Outlook).map(|assessment| {
        let status = match assessment.state {
            State::External => Status::Skipped,
            _ if assessment.writes() => Status::Ready,
            _ => Status::UpToDate,
        };
        let (summary, facts) = (assessment.summary(), Some(assessment.facts()));
        Plan { status, facts, ..Plan::new(SUBJECT, summary, assessment.findings) }
    });
    inputs.conclude(SUBJECT, outcome)
}

/// The images of the wanted release, whatever the cluster has.
pub fn images(inputs: Inputs, to: Option<&Wanted>) -> Result<BTreeSet<String>, Halt> {
    let (source, tag) = (source(inputs)?, target(inputs, to)?);
    inputs.catalog.components(&source, &tag, None).map(Components::images)
}

/// Whether the cluster's cert-manager is plainly someone else's.
pub(crate) fn is_external(inputs: Inputs) -> Result<bool, Halt> {
    Ok(inputs.config.cert_manager_is_external() || !Survey::take(inputs.snapshot)?.is_all_labelled())
}
