//! The one executor. It runs any plan's steps, and knows no subject.

mod apply;
mod image_check;
mod lease;
mod mode;
mod outage;
mod pods;
mod preflight;
mod progress;
mod review;
mod run;
mod wait;
mod write;

use std::{collections::HashMap, fmt};

use kcp_shared::plan::{Plan, Status, Step, StepId};
use tokio::time::Instant;

use self::{lease::Lease, progress::Progress, run::Run};
use crate::{
    arguments::{ApplyArgs, DryRun, Format},
    cluster::{ApiError, Cluster},
    outcome::{Exit, Failure, Result},
    terminal::{self, style},
};

/// The clusters that a plan's steps may name.
pub(crate) struct Clusters {
    /// For steps that name none.
    pub main: Cluster,
    pub named: HashMap<String, Cluster>,
}

impl Clusters {
    pub(crate) fn only(main: Cluster) -> Self {
        Self { main, named: HashMap::new() }
    }

    fn of(&self, step: &Step) -> &Cluster {
        step.cluster.as_ref().map_or(&self.main, |name| &self.named[name])
    }

    /// Where a plan is for other clusters, locking the main one too would let only one of a fleet
    /// be upgraded at a time.
    fn to_lock(&self) -> Vec<&Cluster> {
        if self.named.is_empty() { vec![&self.main] } else { self.named.values().collect() }
    }
}

enum Ending {
    NothingToDo,
    Blocked,
    Declined,
    /// Stopped before the first write.
    Refused(Fault),
    /// With the steps that were tried.
    DryRun(Vec<StepId>),
    Applied,
    Interrupted,
    Failed(Fault),
    RolledBack(Fault),
    /// The step's fault, and the one that stopped the way back.
    RollbackFailed(Fault, Fault),
}

/// Why a step did not succeed.
#[derive(Clone, Debug)]
struct Fault {
    message: String,
    details: Vec<String>,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    /// What we changed does not work.
    Unhealthy,
    /// Someone else changed the object, so going back would undo their work.
    Overruled,
    Other,
}

impl Fault {
    fn new(message: impl fmt::Display) -> Self {
        // A webhook's denial has several lines.
        let message = message.to_string();
        let mut lines = message.lines().map(str::to_owned);
        Self { message: lines.next().unwrap_or_default(), details: lines.collect(), cause: Cause::Other }
    }

    fn overruled(change: &str) -> Self {
        Self { cause: Cause::Overruled, ..Self::new(format!("{change}, and their change was left as it is")) }
    }

    fn unhealthy(message: String, details: Vec<String>) -> Self {
        Self { message, details, cause: Cause::Unhealthy }
    }
}

impl From<ApiError> for Fault {
    fn from(error: ApiError) -> Self {
        if error.is_transient() {
            Self::new(format!("timed out; the last error was: {error}"))
        } else {
            Self::new(error)
        }
    }
}

/// Repeats a request while its failure is transient and there is time.
async fn retrying<T>(deadline: Instant, mut request: impl AsyncFnMut() -> Result<T, ApiError>) -> Result<T, ApiError> {
    let mut attempt = 0;
    loop {
        // A request that starts just before the deadline still gets a moment to be answered.
        let limit = deadline.max(Instant::now() + std::time::Duration::from_secs(2));
        let answer = tokio::time::timeout_at(limit, request()).await;
        match answer.unwrap_or_else(|_| Err(ApiError::Unanswered("no reply".to_owned()))) {
            Err(error) if error.is_transient() && Instant::now() + error.pause(attempt) < deadline => {
                // A blip is not worth a line, but a silent wait for the whole timeout looks like a hang.
                if attempt == 4 {
                    terminal::to_stderr(&format!("  retrying: {}\n", style::plain(&error.to_string())));
                }
                tokio::time::sleep(error.pause(attempt)).await;
                attempt += 1;
            }
            outcome => return outcome,
        }
    }
}

/// Shows the plan that `planner` makes, asks, checks, and carries it out. `planner` reads the
/// cluster afresh, and is called again if time has passed before the first write.
pub(crate) async fn apply(
    arguments: &ApplyArgs,
    clusters: &Clusters,
    planner: impl AsyncFn() -> Result<Plan>,
) -> Result<Exit> {
    if arguments.output.output == Format::Manifests {
        return Err(Failure::new("-o manifests shows a plan, and applies nothing")
            .with_fix("use it with the matching -plan command"));
    }
    let saved = arguments.plan.as_deref().map(review::SavedPlan::read).transpose()?;
    let plan = planner().await?;
    let mut progress = Progress::new(&plan, arguments);
    if matches!(plan.status, Status::Blocked | Status::Unknown) {
        return progress.finish(Ending::Blocked);
    } else if let Some(fault) = saved.and_then(|saved| saved.difference(&plan)) {
        return progress.finish(Ending::Refused(fault));
    } else if plan.status != Status::Ready {
        return progress.finish(Ending::NothingToDo);
    }
    let is_dry_run = arguments.dry_run == DryRun::Server;
    let asks = !arguments.yes && !is_dry_run;
    if asks && !review::confirm(&plan, &progress)? {
        return progress.finish(Ending::Declined);
    }

    let deadline = Instant::now() + arguments.timeout();
    let checked = preflight::check(&plan, clusters, arguments, deadline).await;
    if is_dry_run {
        return progress.finish(checked.map_or_else(Ending::Refused, Ending::DryRun));
    }
    // While another run holds the lock, its half-done work is no reason to refuse.
    let mut leases = Vec::new();
    let mut ending = None;
    for cluster in clusters.to_lock() {
        if checked.is_err() && !Lease::is_held(cluster).await {
            break;
        }
        match Lease::acquire(cluster, deadline, &progress).await {
            Ok(lease) => leases.push(lease),
            Err(fault) => ending = Some(Ending::Refused(fault)),
        }
    }

    if ending.is_none() && (asks || leases.iter().any(|lease| lease.was_contended)) {
        let refused = |cause: &str| Some(Ending::Refused(Fault::new(cause)));
        ending = match planner().await {
            Ok(now) if now.status == Status::UpToDate => Some(Ending::NothingToDo),
            Ok(now) if review::same_steps(&plan, &now) => None,
            Ok(_) => refused("the cluster changed after this plan was made, and the plan is now another"),
            Err(failure) => refused(&failure.message),
        };
    }
    let ending = match (ending, checked) {
        (Some(ending), _) => ending,
        (None, Err(fault)) => Ending::Refused(fault),
        (None, Ok(tried)) => {
            let mut run = Run::new(clusters, arguments, deadline, &leases, &mut progress);
            match run.all_steps(&plan, tried).await {
                Ending::Failed(fault) => outage::end(&mut run, &plan, fault).await,
                other => other,
            }
        }
    };
    for lease in leases {
        lease.release().await;
    }
    if !matches!(ending, Ending::Applied | Ending::NothingToDo) {
        progress.alarms = outage::alarms(&plan, &clusters.main).await;
    }
    progress.finish(ending)
}
