//! Takes one review from its bytes to its answer, its log line and its count.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kcp_shared::{
    coredns::admission::{
        ClusterState, Guarded, Judge, Outcome, Reliance, Verdict, codes::REVIEW_NOT_CHECKED, judge_control_plane,
    },
    corefile::knowledge::Knowledge,
};
use tokio::time::Instant;
use tracing::info;

use crate::{
    cache::Cache,
    lookup::Lookup,
    metrics::Metrics,
    options::{Mode, Options},
    request::{self, Header, Subject},
    response::{self, Audit},
};

const LOGGED_USER_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Validate,
    Mutate,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Mutate => "mutate",
        }
    }
}

pub struct Reviewer {
    knowledge: &'static Knowledge,
    guarded: Guarded,
    mode: Mode,
    patch_tolerations: bool,
    cache: Arc<Cache>,
    lookup: Lookup,
    metrics: Arc<Metrics>,
}

impl Reviewer {
    pub fn new(
        options: &Options,
        knowledge: &'static Knowledge,
        cache: Arc<Cache>,
        lookup: Lookup,
        metrics: Arc<Metrics>,
    ) -> Self {
        // An alert on `increase()` misses the first event of a series that did not start at zero.
        for stage in [Stage::Validate, Stage::Mutate] {
            metrics.reviews(stage, "unchecked", REVIEW_NOT_CHECKED.name);
        }
        let Options { mode, patch_tolerations, .. } = *options;
        Self { knowledge, guarded: options.guarded(), mode, patch_tolerations, cache, lookup, metrics }
    }

    /// `patience` is how long the API server waits for the answer.
    pub async fn review(&self, stage: Stage, body: &[u8], patience: Duration) -> Vec<u8> {
        let mut scratch = String::new();
        let (header, subject) = request::decode(body, &mut scratch, &self.guarded);
        let verdict = match &subject {
            Ok(subject) => self.confirmed_verdict(stage, &header, subject, body, patience).await,
            Err(cause) => unchecked(cause),
        };
        let code = verdict.code();
        let name = match verdict.outcome {
            Outcome::Denied(_) => "denied",
            Outcome::Overridden(_) => "overridden",
            Outcome::Patched(..) => "patched",
            Outcome::Admitted if code == Some(REVIEW_NOT_CHECKED) => "unchecked",
            Outcome::Admitted if code.is_some() => "warned",
            Outcome::Admitted if matches!(subject, Ok(Subject::Other)) => "ignored",
            Outcome::Admitted => "admitted",
        };
        self.metrics.reviews(stage, name, code.map_or("", |code| code.name)).inc();
        let (mode, answer) = match self.mode {
            Mode::Enforce => ("enforce", verdict.enforced()),
            Mode::Warn => ("warn", verdict.advised()),
        };
        let audit = code.map(|code| Audit { verdict: name, code: code.name, mode });
        if let Some(Audit { verdict, code, mode }) = audit {
            let Header { uid, kind, name, operation, user, dry_run } = &header;
            let user = &user[..user.floor_char_boundary(LOGGED_USER_BYTES)];
            let said = answer.denial.as_ref().or(answer.warnings.first());
            info!(verdict, code, mode, user, %kind, %name, %operation, dry_run, %uid, said, "review");
        }
        response::encode(&header.uid, &answer, audit)
    }

    async fn confirmed_verdict(
        &self,
        stage: Stage,
        header: &Header<'_>,
        subject: &Subject,
        body: &[u8],
        patience: Duration,
    ) -> Verdict {
        if let (Stage::Validate, Subject::ControlPlane(write)) = (stage, subject) {
            let judge =
                |snapshot: &_| or_unchecked(|| judge_control_plane(self.knowledge, write, snapshot, Timestamp::now()));
            return self.lookup.settle(Instant::now() + patience / 2, judge).await;
        }
        let judge_by = |cluster: &ClusterState| {
            let judge = Judge { knowledge: self.knowledge, guarded: &self.guarded, cluster };
            let verdict = || match (stage, subject) {
                (Stage::Validate, Subject::Deployment(write)) => judge.deployment(write),
                (Stage::Validate, Subject::ConfigMap(write)) => judge.config_map(&header.name, write),
                (Stage::Mutate, Subject::Deployment(write)) => {
                    let tolerations =
                        self.patch_tolerations.then(|| judge.tolerations(write, || request::templates(body)));
                    judge
                        .spending_the_token(write, tolerations.unwrap_or(Verdict::UNTOUCHED), || request::objects(body))
                }
                _ => Verdict::UNTOUCHED,
            };
            or_unchecked(verdict)
        };
        let verdict = judge_by(&self.cache.state());
        let stands = match verdict.reliance {
            Reliance::None => true,
            Reliance::Watched => self.cache.is_current(),
            Reliance::Fresh => false,
        };
        if stands {
            return verdict;
        }
        drop(verdict);
        judge_by(&*self.cache.read_afresh(Instant::now() + patience / 2).await)
    }
}

/// A judgement is pure, so a panic leaves nothing half changed.
fn or_unchecked(judge: impl FnOnce() -> Verdict) -> Verdict {
    catch_unwind(AssertUnwindSafe(judge)).unwrap_or_else(|_| unchecked("the webhook had an internal error"))
}

fn unchecked(cause: impl std::fmt::Display) -> Verdict {
    let warning = REVIEW_NOT_CHECKED.warning(format!("kcp-webhook admitted this review unchecked: {cause}"));
    Verdict::admit(vec![warning], Reliance::None)
}
