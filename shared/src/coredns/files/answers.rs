//! The verdicts of `corefile-trace` and `corefile-diff`.

use std::collections::HashSet;

use itertools::Itertools;
use serde::Serialize;

use super::{FileFacts, FileRequest, verdict::SUBJECT};
use crate::{
    corefile::{
        Environment, codes,
        resolution::{self, Change, Loaded, Outcome, Query, Resolver, Route},
    },
    plan::{Finding, Plan, Severity, Status},
    text::counted,
    version::Version,
};

/// A Corefile that can be asked, or the verdict on one that cannot be read.
pub type Opened = Result<Answering, Box<Plan<FileFacts>>>;

/// A Corefile that would replace a cluster's.
pub struct Proposed {
    pub name: String,
    pub text: String,
    /// The other keys of its ConfigMap, if it came in one.
    pub siblings: Vec<(String, String)>,
}

/// A Corefile as one release would serve it.
pub struct Answering {
    /// Its name in a sentence.
    name: String,
    resolver: Resolver,
    /// Why CoreDNS would not start.
    faults: Vec<Finding>,
    warnings: Vec<Finding>,
    /// What makes every answer less sure.
    doubts: Vec<Finding>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct TraceFacts {
    pub version: Option<Version>,
    pub query: Option<Query>,
    pub outcomes: Vec<Outcome>,
    #[serde(skip)]
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct DiffFacts {
    pub from: Option<Version>,
    pub to: Option<Version>,
    pub changes: Vec<Change>,
}

impl FileRequest<'_> {
    /// For a Corefile that is in no manifest.
    pub fn open(&self, name: &str, text: &str, environment: &dyn Environment) -> Answering {
        let (version, _) = self.choose_version(None);
        let loaded = resolution::load(text, &self.context(version, name, environment));
        Answering::new(name.to_owned(), loaded, self)
    }
}

impl Answering {
    pub(crate) fn new(name: String, Loaded { findings, resolver, .. }: Loaded, request: &FileRequest) -> Self {
        let stops = |finding: &Finding| finding.is_error() && finding.code != codes::NOT_SERVING;
        let doubts = request.doubt_about(resolver.version()).into_iter().collect();
        let (faults, mut warnings): (Vec<_>, Vec<_>) = findings.into_iter().partition(stops);
        warnings.retain(|finding| finding.severity == Severity::Warning && finding.code != codes::NOT_CHECKED);
        Self { name, resolver, faults, warnings, doubts }
    }

    pub fn version(&self) -> Version {
        self.resolver.version()
    }

    fn refusal<Facts: Default>(&self) -> Option<Plan<Facts>> {
        let summary = format!("{} will not run on CoreDNS {}", self.name, self.version());
        (!self.faults.is_empty()).then(|| Plan::new(SUBJECT, summary, self.faults.clone()))
    }

    pub fn trace(&self, query: &Query) -> Plan<TraceFacts> {
        if let Some(refusal) = self.refusal() {
            return refusal;
        }
        let routes = self.resolver.trace(query);
        let outcomes = routes.iter().flat_map(Route::conditional_outcomes).collect_vec();
        let is_sure = self.doubts.is_empty() && outcomes.iter().all(|outcome| outcome.unknown.is_none());
        let summary = format!("{} {} in {} on CoreDNS {}", query.name, query.record_type, self.name, self.version());
        Plan {
            status: if is_sure { Status::UpToDate } else { Status::Unknown },
            facts: TraceFacts { version: Some(self.version()), query: Some(query.clone()), outcomes, routes },
            ..Plan::new(SUBJECT, summary, self.doubts.clone())
        }
    }

    /// What would change if `new` took this one's place.
    pub fn diff(&self, new: &Self) -> Plan<DiffFacts> {
        if let Some(refusal) = new.refusal() {
            return refusal;
        } else if let Some(refusal) = self.refusal::<DiffFacts>() {
            let summary = format!("nothing was compared, as {}", refusal.summary);
            return Plan::unknown(SUBJECT, summary, refusal.findings);
        }
        let comparison = resolution::compare(&self.resolver, &new.resolver);
        let gaps = comparison.not_compared.iter();
        let gaps = gaps.map(|(names, why)| codes::NOT_CHECKED.warning(format!("{names} was not compared: {why}")));
        let doubts = self.doubts.iter().chain(&new.doubts).dedup().cloned().chain(gaps).collect_vec();
        let mut tally = counted(comparison.changes.len(), "change");
        if let broken @ 1.. = comparison.changes.iter().filter(|change| change.breaks).count() {
            tally += &format!(", {broken} with names that no longer resolve");
        }
        let (status, outcome) = match comparison.changes.len() {
            0 if comparison.losses.is_empty() && doubts.is_empty() => {
                (Status::UpToDate, "no name resolves differently".to_owned())
            }
            _ if !comparison.losses.is_empty() => (Status::Blocked, "names would stop resolving".to_owned()),
            0 => (Status::Unknown, "no change was found, but not all was compared".to_owned()),
            _ if doubts.is_empty() => (Status::Ready, tally),
            _ => (Status::Unknown, format!("{tally}; not all was compared")),
        };
        let known: HashSet<_> = self.warnings.iter().map(|warning| &warning.message).collect();
        let warnings = new.warnings.iter().filter(|warning| !known.contains(&warning.message)).cloned().collect();
        let (from, to) = (self.version(), new.version());
        let releases = if from == to { format!("on CoreDNS {to}") } else { format!("from CoreDNS {from} to {to}") };
        let files = if self.name == new.name { new.name.clone() } else { format!("{} → {}", self.name, new.name) };
        Plan {
            status,
            facts: DiffFacts { from: Some(from), to: Some(to), changes: comparison.changes },
            ..Plan::new(
                SUBJECT,
                format!("{outcome} ({files}, {releases})"),
                [comparison.losses, doubts, warnings].concat(),
            )
        }
    }
}

/// The verdict of `ask`, or why there is nothing to ask.
pub fn asking<Facts: Default>(opened: &Opened, ask: impl FnOnce(&Answering) -> Plan<Facts>) -> Plan<Facts> {
    match opened {
        Ok(corefile) => ask(corefile),
        Err(unread) => Plan { status: Status::Unknown, ..unread.clone().map_facts(|_| Facts::default()) },
    }
}
