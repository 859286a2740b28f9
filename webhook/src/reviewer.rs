//! Takes one review from its bytes to its answer, its log line and its count.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kcp_shared::{
    admission::{
        Answer, ClusterState, Following, Guarded, Judge, Outcome, Reliance, Verdict, codes::REVIEW_NOT_CHECKED,
        judge_control_plane,
    },
    budget::{Allowance, Budget},
    coredns::codes::NOT_CHECKED,
    corefile::Knowledge,
    kubernetes::{ApiServer, Snapshot},
    plan::Code,
};
use tokio::{sync::Mutex, time::Instant};
use tracing::info;

use crate::{
    cache::Cache,
    lanes::{Lanes, Size, TooBusy, Turn},
    lookup::Lookup,
    metrics::Metrics,
    options::{Mode, Options},
    request::{self, Header, Reviewed, Stage},
    response::{self, Audit},
    server::body::Body,
};

/// How long the API server waits for an answer, and since when.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub since: Instant,
    pub length: Duration,
}

impl Patience {
    /// When to answer "not checked", so that the API server does not skip the webhook in silence.
    pub(crate) fn deadline(self) -> Instant {
        self.since + self.length * 9 / 10
    }

    /// When to go on without an object that is being read.
    fn reading_deadline(self) -> Instant {
        (Instant::now() + self.length / 2).min(self.since + self.length * 17 / 20)
    }
}

/// What stays the same from one review to the next.
struct Rules {
    knowledge: &'static Knowledge,
    guarded: Guarded,
    mode: Mode,
    patch_tolerations: bool,
}

/// All that is kept of a judgement while its review waits: its objects and findings can be large.
struct Ruling {
    header: Header<'static>,
    /// As the log and the metrics call it.
    verdict: &'static str,
    code: Option<Code>,
    answer: Answer,
    reliance: Reliance,
}

pub(crate) struct Reviewer {
    rules: Arc<Rules>,
    lanes: Lanes,
    cache: Arc<Cache>,
    lookup: Lookup,
    metrics: Arc<Metrics>,
}

impl Reviewer {
    pub(crate) fn new(
        options: &Options,
        knowledge: &'static Knowledge,
        lanes: Lanes,
        cache: Arc<Cache>,
        lookup: Lookup,
        metrics: Arc<Metrics>,
    ) -> Self {
        // An alert on `increase()` misses the first event of a series that did not start at zero.
        for stage in [Stage::Validate, Stage::Mutate] {
            metrics.reviews(stage, "unchecked", REVIEW_NOT_CHECKED.name);
        }
        metrics.reviews(Stage::Validate, "warned", NOT_CHECKED.name);
        let Options { mode, patch_tolerations, .. } = *options;
        let rules = Arc::new(Rules { knowledge, guarded: options.guarded(), mode, patch_tolerations });
        Self { rules, lanes, cache, lookup, metrics }
    }

    pub(crate) async fn review(&self, stage: Stage, body: Body, patience: Patience) -> Vec<u8> {
        let body = Arc::new(body);
        match self.confirmed_ruling(stage, &body, patience).await {
            Ok(ruling) => self.answer(stage, ruling),
            Err(TooBusy) => self.too_busy(stage, &body.bytes),
        }
    }

    /// The answer to a review that found no turn in time, given the start of its body.
    pub(crate) fn too_busy(&self, stage: Stage, start: &[u8]) -> Vec<u8> {
        let header = Header { uid: request::leading_uid(start).unwrap_or_default().into(), ..Header::default() };
        self.answer(stage, self.rules.ruling(&header, Verdict::unchecked("other large reviews took all its time")))
    }

    fn answer(&self, stage: Stage, Ruling { header, verdict, code, answer, .. }: Ruling) -> Vec<u8> {
        self.metrics.reviews(stage, verdict, code.map_or("", |code| code.name)).inc();
        let mode = match self.rules.mode {
            Mode::Enforce => "enforce",
            Mode::Warn => "warn",
        };
        let audit = code.map(|code| Audit { verdict, code: code.name, mode });
        if let Some(Audit { verdict, code, mode }) = audit {
            let Header { uid, kind, name, operation, user, dry_run } = &header;
            let said = answer.denial.as_ref().or(answer.warnings.first());
            info!(verdict, code, mode, %user, %kind, %name, %operation, dry_run, %uid, said, "review");
        }
        response::encode(&header.uid, &answer, audit)
    }

    async fn confirmed_ruling(&self, stage: Stage, body: &Arc<Body>, patience: Patience) -> Result<Ruling, TooBusy> {
        let cached = self.cache.state();
        let ruling = self.ruling_by(&cached, stage, body, patience).await?;
        let stands = match ruling.reliance {
            Reliance::None => true,
            Reliance::Watched => self.cache.vouches_for(&cached),
            Reliance::Fresh => false,
        };
        if stands {
            return Ok(ruling);
        }
        let fresh = self.cache.read_afresh(patience.reading_deadline()).await;
        if fresh == cached {
            return Ok(ruling);
        }
        self.ruling_by(&fresh, stage, body, patience).await
    }

    /// Judges again until the judgement asks for no more objects. Its rounds share one budget.
    async fn ruling_by(
        &self,
        cluster: &Arc<ClusterState>,
        stage: Stage,
        body: &Arc<Body>,
        patience: Patience,
    ) -> Result<Ruling, TooBusy> {
        let snapshot = Arc::new(Mutex::new(Snapshot::of_cluster()));
        let judgement = || {
            let (rules, body, cluster, snapshot) =
                (self.rules.clone(), body.clone(), cluster.clone(), snapshot.clone());
            move |budget: &Budget| {
                let snapshot = snapshot.try_lock().expect("nothing is read during a judgement");
                rules.judge(stage, &body.bytes, &cluster, &snapshot, budget)
            }
        };
        let mut turn =
            Turn { size: Size::of(&body.bytes), work: Allowance::REVIEW.work, deadline: patience.deadline() };
        let mut ruling = self.lanes.run(&mut turn, judgement()).await?;
        let inquiry = self.lookup.inquiry(patience.reading_deadline());
        while matches!(inquiry.answer_questions(&mut *snapshot.lock().await).await, Ok(true)) {
            turn.size = turn.size.max(inquiry.size());
            ruling = self.lanes.run(&mut turn, judgement()).await?;
        }
        Ok(ruling)
    }
}

impl Rules {
    fn judge(&self, stage: Stage, body: &[u8], cluster: &ClusterState, snapshot: &Snapshot, budget: &Budget) -> Ruling {
        let (header, subject) = request::decode(body, &self.guarded);
        let judge = Judge { knowledge: self.knowledge, guarded: &self.guarded, cluster, meter: budget.meter() };
        let following = Following { judge, snapshot, is_dry_run: header.dry_run };
        let verdict = || match (stage, &subject) {
            (_, Err(cause)) => Verdict::unchecked(cause),
            (Stage::Validate, Ok(Reviewed::Deployment(write))) => following.deployment(write),
            (Stage::Validate, Ok(Reviewed::ConfigMap(write))) => following.config_map(&header.name, write),
            (Stage::Validate, Ok(Reviewed::ControlPlane(write))) => {
                judge_control_plane(self.knowledge, write, snapshot, Timestamp::now(), budget.meter())
            }
            (Stage::Mutate, Ok(Reviewed::Deployment(write))) => following.mutation(write, |judge| {
                let tolerations = self.patch_tolerations.then(|| judge.tolerations(write, || request::templates(body)));
                judge.spending_the_token(write, tolerations.unwrap_or(Verdict::UNTOUCHED), || request::objects(body))
            }),
            _ => Verdict::UNTOUCHED,
        };
        // A judgement is pure, so a panic leaves nothing half changed.
        let verdict = match catch_unwind(AssertUnwindSafe(verdict)) {
            Ok(verdict) if budget.fell_short() => verdict.past_the_budget(),
            Ok(verdict) => verdict,
            Err(_) => Verdict::unchecked("the webhook had an internal error"),
        };
        let ruling = self.ruling(&header, verdict);
        match subject {
            Ok(Reviewed::Other) => Ruling { verdict: "ignored", ..ruling },
            // All that it went by was read for this review.
            Ok(Reviewed::ControlPlane(_)) => Ruling { reliance: Reliance::None, ..ruling },
            _ => ruling,
        }
    }

    fn ruling(&self, header: &Header, verdict: Verdict) -> Ruling {
        let (code, reliance) = (verdict.code(), verdict.reliance);
        let name = match verdict.outcome {
            Outcome::Denied(_) => "denied",
            Outcome::Overridden(_) => "overridden",
            Outcome::Patched(..) => "patched",
            Outcome::Admitted if code == Some(REVIEW_NOT_CHECKED) => "unchecked",
            Outcome::Admitted if code.is_some() => "warned",
            Outcome::Admitted => "admitted",
        };
        let answer = match self.mode {
            Mode::Enforce => verdict.enforced(),
            Mode::Warn => verdict.advised(),
        };
        Ruling { header: header.shortened(), verdict: name, code, answer, reliance }
    }
}
