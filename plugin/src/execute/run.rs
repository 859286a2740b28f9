//! Runs the steps in order, and what a failure calls for.

use std::{cell::Cell, collections::HashMap, time::Duration};

use futures::{StreamExt, stream};
use kcp_shared::{
    kubernetes::ObjectRef,
    plan::{Action, Plan, Step, StepId, Wait},
};
use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use super::{
    Cause, Clusters, Ending, Fault, image_check,
    lease::Lease,
    mode::Mode,
    preflight,
    progress::{Outcome, Position, Progress},
    wait::Waiter,
    write::{self, Written},
};
use crate::arguments::ApplyArgs;

const CONCURRENT_WRITES: usize = 8;

#[derive(derive_more::From)]
pub(crate) enum Stop {
    Interrupted,
    #[from]
    Fault(Fault),
}

/// Turns true at the first Ctrl-C or SIGTERM. The second ends the process at once.
fn interruptions() -> watch::Receiver<bool> {
    let (sender, receiver) = watch::channel(false);
    #[cfg(unix)]
    let signals = [tokio::signal::unix::SignalKind::interrupt(), tokio::signal::unix::SignalKind::terminate()]
        .map(tokio::signal::unix::signal);
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()];
    for mut signal in signals.into_iter().flatten() {
        let sender = sender.clone();
        tokio::spawn(async move {
            while signal.recv().await.is_some() {
                if sender.send_replace(true) {
                    std::process::exit(1);
                }
            }
        });
    }
    receiver
}

pub(crate) struct Run<'a, 'p> {
    clusters: &'a Clusters,
    pub arguments: &'a ApplyArgs,
    leases: &'a [Lease],
    pub progress: &'a mut Progress<'p>,
    pub deadline: Instant,
    interrupted: watch::Receiver<bool>,
    /// What we last wrote of each object, so that a wait follows that generation.
    written: HashMap<(Option<String>, ObjectRef), Value>,
    /// How the writes went that were made together with an earlier step, by their ids.
    ahead: HashMap<StepId, Result<Written, Fault>>,
}

impl<'a, 'p> Run<'a, 'p> {
    pub(crate) fn new(
        clusters: &'a Clusters,
        arguments: &'a ApplyArgs,
        deadline: Instant,
        leases: &'a [Lease],
        progress: &'a mut Progress<'p>,
    ) -> Self {
        let (interrupted, written, ahead) = (interruptions(), HashMap::new(), HashMap::new());
        Self { clusters, arguments, leases, progress, deadline, interrupted, written, ahead }
    }

    pub(crate) async fn all_steps(&mut self, plan: &Plan, mut tried: Vec<StepId>) -> Ending {
        let mut ending = Ending::Applied;
        let mut done = vec![false; plan.steps.len()];
        let first_stop = plan.steps_with_ids().find(|(_, step)| step.stops).map(|(id, _)| id);
        for (id, step) in plan.steps_with_ids() {
            if first_stop == Some(id)
                && matches!(ending, Ending::Applied)
                && let Err(fault) = self.try_ahead(plan, id, &mut tried).await
            {
                ending = Ending::Failed(fault);
            }
            let is_on_course = matches!(ending, Ending::Applied);
            let is_due_anyway = step.always && step.depends_on.iter().all(|earlier| done[earlier.index()]);
            if !is_on_course && !is_due_anyway && !self.ahead.contains_key(&id) {
                continue;
            }
            let companions =
                plan.steps[id.index() + 1..].iter().take_while(|next| next.concurrent && !next.is_wait()).count();
            if is_on_course && !step.concurrent && !step.is_wait() && companions > 0 {
                self.write_ahead(&Vec::from_iter(plan.steps_with_ids().skip(id.index()).take(1 + companions))).await;
            }
            match self.step(Position::Step(id), step).await {
                Ok(()) => done[id.index()] = true,
                Err(Stop::Fault(fault)) if !is_on_course => self.progress.server_warning(&fault.message),
                Err(stop) => {
                    // Running out of time must not also leave the cluster half changed.
                    self.deadline = Instant::now() + self.arguments.timeout();
                    ending = match stop {
                        Stop::Interrupted => Ending::Interrupted,
                        Stop::Fault(fault) => self.go_back(id, step, fault).await,
                    };
                }
            }
        }
        ending
    }

    pub(crate) async fn step(&mut self, position: Position, step: &Step) -> Result<(), Stop> {
        let made = if let Position::Step(id) = position { self.ahead.remove(&id) } else { None };
        if *self.interrupted.borrow() && !step.always && made.is_none() {
            return Err(Stop::Interrupted);
        }
        if matches!(step.action, Action::Wait { required: false, .. }) && !self.arguments.wait {
            self.progress.end(position, step, Outcome::Skipped);
            return Ok(());
        }
        self.progress.begin(position, step);
        let result = self.perform(step, made).await;
        let outcome = match result {
            Ok(_) => Outcome::Done,
            Err(Stop::Interrupted) => Outcome::Interrupted,
            Err(Stop::Fault(_)) => Outcome::Failed,
        };
        self.progress.end(position, step, outcome);
        result?.iter().for_each(|warning| self.progress.server_warning(warning));
        Ok(())
    }

    pub(crate) async fn write(&self, step: &Step) -> Result<Written, Fault> {
        for lease in self.leases {
            lease.confirm(self.deadline).await?;
        }
        write::write(self.clusters.of(step), step, Mode::Real, self.deadline).await
    }

    /// Makes the writes of `steps` together, for each to be reported in its turn. After a failure or
    /// an interruption, those under way end and no more start.
    async fn write_ahead(&mut self, steps: &[(StepId, &Step)]) {
        self.progress.begin(Position::Step(steps[0].0), steps[0].1);
        let (run, has_failed) = (&*self, &Cell::new(false));
        let writes = steps.iter().map(|&(id, step)| async move {
            if has_failed.get() || *run.interrupted.borrow() {
                return None;
            }
            let outcome = run.write(step).await;
            has_failed.set(has_failed.get() || outcome.is_err());
            Some((id, outcome))
        });
        let made: Vec<_> = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;
        self.ahead.extend(made.into_iter().flatten());
    }

    /// Returns the server's warnings.
    async fn perform(&mut self, step: &Step, made: Option<Result<Written, Fault>>) -> Result<Vec<String>, Stop> {
        let (cluster, key) = (self.clusters.of(step), (step.cluster.clone(), step.object.clone()));
        if let Action::Wait { until, .. } = &step.action {
            let Step { object, hides, .. } = step;
            let waiter = Waiter { cluster, object, hides, deadline: self.deadline, progress: self.progress };
            let waited = tokio::select! {
                waited = wait(&waiter, until, self.written.get(&key), self.arguments.settle) => waited.map(|()| Vec::new()).map_err(Stop::Fault),
                Ok(_) = self.interrupted.wait_for(|&interrupted| interrupted) => Err(Stop::Interrupted),
            };
            if step.pod().is_some()
                && let Err(fault) = image_check::clear(cluster, object).await
            {
                self.progress
                    .server_warning(&format!("{object} is left for the next run to delete: {}", fault.message));
            }
            return waited;
        }
        let written = match made {
            Some(outcome) => outcome?,
            None => self.write(step).await?,
        };
        self.written.insert(key, written.object);
        Ok(written.warnings)
    }

    /// Tries the writes from step `first` on that can be by now, and says how many cannot.
    async fn try_ahead(&mut self, plan: &Plan, first: StepId, tried: &mut Vec<StepId>) -> Result<(), Fault> {
        let rest = || plan.steps_with_ids().skip(first.index()).filter(|(_, step)| !step.is_wait());
        let can_be_tried = |step: &Step| step.depends_on.iter().all(|earlier| *earlier < first);
        let open: Vec<_> = rest().filter(|(id, step)| !tried.contains(id) && can_be_tried(step)).collect();
        tried.extend(preflight::try_writes(open.into_iter(), self.clusters, self.deadline).await?);
        self.progress.tried_ahead(rest().count(), rest().filter(|(id, _)| !tried.contains(id)).count());
        Ok(())
    }

    async fn go_back(&mut self, id: StepId, step: &Step, fault: Fault) -> Ending {
        if fault.cause != Cause::Unhealthy || step.on_failure.is_empty() || self.arguments.no_rollback {
            return Ending::Failed(fault);
        }
        self.progress.going_back(&fault);
        for (index, undo) in step.on_failure.iter().enumerate() {
            match self.step(Position::Recovery { of: id, index }, undo).await {
                Ok(()) => {}
                Err(Stop::Interrupted) => return Ending::RollbackFailed(fault, Fault::new("interrupted")),
                Err(Stop::Fault(second)) => return Ending::RollbackFailed(fault, second),
            }
        }
        Ending::RolledBack(fault)
    }
}

/// `written` is the object as our last write left it.
async fn wait(waiter: &Waiter<'_>, until: &Wait, written: Option<&Value>, settle: Duration) -> Result<(), Fault> {
    match until {
        Wait::Rollout { steady } => {
            let pods = waiter.rollout(written).await?;
            if *steady && !settle.is_zero() { waiter.steadiness(pods, written, settle).await } else { Ok(()) }
        }
        Wait::Stopped => waiter.stopped().await,
        Wait::Condition { condition } => waiter.condition(condition).await,
        Wait::Starts { manifest, controller, .. } => image_check::run(waiter, manifest, controller).await,
        Wait::Admitted { manifest } => waiter.admitted(manifest).await,
    }
}
